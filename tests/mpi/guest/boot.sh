#!/usr/bin/env bash
# usage: boot.sh [--kernel 6.1] [--cpu max] pair|numa|one [SCRIPT]
#
# Boots emulated Linux hosts, and runs the bash SCRIPT on the first, n1. Without a script it gives a shell there.
#
#   pair   n1 and n2, with a CPU each. eth0 carries ssh and TCP. The soft-RoCE devices rxe0 and rxe1 are on eth1 and eth2.
#   one    n1 alone, with 2 CPUs and rxe0.
#   numa   n1 alone, with 2 sockets of 2 cores of 2 threads, a NUMA node without CPUs, and a card on node 1.
#
# The guests see this machine's files, but only what they write into the current folder lasts. They inherit
# PATH and MPITRIAL_CACHE. Their cards are joined only to each other, so they have no way out.
# Times mean nothing under emulation, but transports, counters and placement are real.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
root=${MPITRIAL_TEST_GUESTS:-/var/tmp/mpitrial-test-guests}

usage() {
    sed -n '2s/^# //p' "$0" >&2
    exit 2
}

kernel=6.12
# Vector instructions are slow to emulate. Intel MPI needs them, and so `--cpu max`.
cpu=Nehalem
while [ $# -gt 2 ]; do
    case $1 in
    --kernel) kernel=$2 ;;
    --cpu) cpu=$2 ;;
    *) usage ;;
    esac
    shift 2
done
layout=${1-}
script=${2:+$(realpath --canonicalize-existing "$2")}
case $layout in pair | numa | one) ;; *) usage ;; esac
"$here/../../../.ci/install-guests" >&2
[ -d "$root/linux-$kernel" ] || usage

state=$(mktemp --directory)
others=()
# shellcheck disable=SC2317 # the trap calls it
clean_up() {
    [ ${#others[@]} = 0 ] || kill "${others[@]}"
    wait
    rm -rf "$state"
}
trap clean_up EXIT

# The first files of a guest: BusyBox, the kernel's modules, init.sh, and what host.sh needs to know.
make_initramfs() {
    local tree=$state/initramfs
    mkdir -p "$tree/bin"
    cp "$root/files/bin/busybox" "$tree/bin"
    cp -r "$root/linux-$kernel/modules" "$tree"
    cp "$here/init.sh" "$tree/init"
    local folder=$PWD search_path=$PATH cache=${MPITRIAL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mpitrial}
    declare -p layout script root folder search_path cache >"$tree/settings"
    cp "$here/host.sh" "$tree"
    ssh-keygen -q -t ed25519 -N '' -f "$tree/key"
    (cd "$tree" && find . | bin/busybox cpio -o -H newc 2>/dev/null) >"$state/initramfs.cpio"
}

# run_qemu NAME OPTION...: becomes a guest's emulator, which ends with this script.
run_qemu() {
    local name=$1 libraries=$root/files/usr/lib/x86_64-linux-gnu
    shift
    # Without random addresses, QEMU can use its translation of a library for every process.
    local boot="console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests tsc=reliable norandmaps init_on_alloc=0 name=$name"
    # With a thread for each CPU, one of them may run a stale breakpoint while Linux patches its own code, and panic.
    LD_LIBRARY_PATH=$libraries:$root/files/lib/x86_64-linux-gnu QEMU_MODULE_DIR=$libraries/qemu \
        exec setpriv --pdeathsig KILL "$root/files/usr/bin/qemu-system-x86_64" \
        -L "$root/files/usr/share/qemu" -L "$root/files/usr/share/seabios" \
        -accel tcg,thread=single -machine q35 -cpu "$cpu" -m 2G -nodefaults -nic none -display none -no-reboot \
        -device virtio-rng-pci -serial "file:$state/$name.console" \
        -kernel "$root/linux-$kernel/vmlinuz" -initrd "$state/initramfs.cpio" -append "$boot" \
        -virtfs local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap \
        -virtfs "local,path=${PWD//,/,,},mount_tag=folder,security_model=none,multidevs=remap" \
        -virtfs "local,path=$state,mount_tag=state,security_model=none" "$@"
}

# cards NUMBER: prints the options for the three cards of a host of the pair. n2 listens, and n1 connects.
cards() {
    local link listens=off
    [ "$1" = 1 ] || listens=on
    for link in 0 1 2; do
        echo -netdev "stream,id=link$link,server=$listens,addr.type=unix,addr.path=$state/link$link"
        echo -device "virtio-net-pci,netdev=link$link,romfile=,host_mtu=9000,mac=52:54:00:00:0$link:0$1"
    done
}

make_initramfs
# shellcheck disable=SC2046,SC2054,SC2207 # `cards` prints words, and QEMU's options hold commas
case $layout in
pair)
    # A second CPU would make a guest half as fast.
    run_qemu n2 -smp 1 $(cards 2) 2>"$state/n2.errors" &
    others+=($!)
    until [ -S "$state/link2" ]; do
        kill -0 $! 2>/dev/null || { others=() && cat "$state/n2.errors" >&2 && exit 1; }
        sleep 0.1
    done
    hardware=(-smp 1 $(cards 1))
    ;;
one)
    hardware=(-smp 2)
    for link in 0 1; do
        hardware+=(-netdev "hubport,id=link$link,hubid=0" -device "virtio-net-pci,netdev=link$link,romfile=,host_mtu=9000")
    done
    ;;
numa)
    hardware=(
        -smp 8,sockets=2,cores=2,threads=2
        -object memory-backend-ram,id=near,size=896M -numa node,nodeid=0,cpus=0-3,memdev=near
        -object memory-backend-ram,id=other,size=896M -numa node,nodeid=1,cpus=4-7,memdev=other
        -object memory-backend-ram,id=far,size=256M -numa node,nodeid=2,memdev=far
        -numa dist,src=0,dst=1,val=21 -numa dist,src=0,dst=2,val=28 -numa dist,src=1,dst=2,val=14
        -device pxb-pcie,id=bridge,bus_nr=128,numa_node=1,bus=pcie.0 -device pcie-root-port,id=port1,bus=bridge,chassis=1
        -netdev hubport,id=link0,hubid=0 -device virtio-net-pci,netdev=link0,bus=port1,romfile=
    )
    ;;
esac

# QEMU warns of a card that leads nowhere, which is meant. So its messages are shown only after a failure.
(run_qemu n1 "${hardware[@]}" -chardev stdio,id=terminal,signal=off \
    -device virtio-serial-pci,bus=pcie.0 -device virtconsole,chardev=terminal 2>"$state/n1.errors") || true
if [ ! -s "$state/status" ]; then
    echo "boot.sh: n1 ended before its job did" >&2
    tail -n 30 "$state"/*.errors "$state"/*.console >&2
    exit 1
fi
exit "$(cat "$state/status")"
