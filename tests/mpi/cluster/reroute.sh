#!/bin/sh
# usage: reroute NAME LMC ROOTS
# Has OpenSM route a simulated fat tree through its first ROOTS spines, and keeps the topology and the
# tables in the folder NAME. The tree has 4 leaves of 4 hosts, and 4 spines.
set -eu
mkdir -p "$1"
cd "$1"
for leaf in 1 2 3 4; do
    for port in 1 2 3 4; do
        printf 'Hca 1 "node%s"\n[1] "leaf%s"[%s]\n\n' $leaf$port $leaf $port
    done
    printf 'Switch 8 "leaf%s"\n' $leaf
    for port in 1 2 3 4; do
        printf '[%s] "node%s"[1]\n[%s] "spine%s"[%s]\n' $port $leaf$port $((port + 4)) $port $leaf
    done
    printf '\nswitchguid=0x70000%s\nSwitch 8 "spine%s"\n' $leaf $leaf
    for port in 1 2 3 4; do
        printf '[%s] "leaf%s"[%s]\n' $port $port $((leaf + 4))
    done
    printf '\nswitchguid=0x80%s000\n' $leaf
done >fabric.net
seq -f 0x70000%g "$3" >roots.txt

export IBSIM_SOCKNAME="fabric$$" SIM_HOST=node11 OSM_CACHE_DIR="$PWD" OSM_TMP_DIR="$PWD"
ibsim -s -n fabric.net >ibsim.log 2>&1 &
trap 'kill $!' EXIT
# Its clients wait for ever if it is not up.
until grep -q "$IBSIM_SOCKNAME:ctl" /proc/net/unix; do kill -0 $!; sleep 0.02; done
shim=$(find /usr/lib -name libumad2sim.so | head -n 1)
timeout 30 env LD_PRELOAD="${shim:?}" opensm --once -f opensm.log -D 0x43 -R updn -a roots.txt --lmc "$2" >/dev/null
timeout 30 env LD_PRELOAD="$shim" ibnetdiscover >topology.txt
