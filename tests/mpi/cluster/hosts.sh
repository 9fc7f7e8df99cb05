#!/bin/sh
# Makes the hosts n1 to n$1 around a bridge on the host `head`, and keeps them until its input ends.
# It is process 1 of fresh namespaces, so nothing has a route out, and the kernel ends and removes
# all of it when this script does.
set -eu
[ $$ = 1 ] || { echo "run me under unshare --pid --fork --net --mount --uts" >&2; exit 1; }

own='mount -t tmpfs none /run && mount -t tmpfs none /dev/shm && mount -t sysfs none /sys &&
     mkdir -m 1777 /run/tmp && ip link set lo up'
eval "$own"
hostname head
ip link add eth0 type bridge
ip address add 10.77.0.254/24 dev eth0
ip link set eth0 up
printf '127.0.0.1 localhost\n10.77.0.254 head\n' >hosts
mount --bind hosts /etc/hosts
echo 1 >head.pid

for number in $(seq "$1"); do
    host=n$number
    echo "10.77.0.$number $host" >>hosts
    unshare --net --uts --mount sh -c "$own && hostname $host && echo \$\$ >$host.pid && exec sleep infinity" &
    until [ -s "$host.pid" ]; do kill -0 $!; sleep 0.01; done
    ln -s "$host.pid" "10.77.0.$number.pid"
    ip link add "to-$host" master eth0 up type veth peer name eth0 netns $!
    nsenter --target $! --net sh -c "ip address add 10.77.0.$number/24 dev eth0 && ip link set eth0 up"
done

echo ready
read -r _
