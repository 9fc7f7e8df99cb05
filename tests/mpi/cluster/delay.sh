#!/bin/sh
# Delays each packet between two of the hosts n1 to n$1 by $2 microseconds. It runs on `head` of hosts.sh, which
# becomes their router and sends all that it forwards through relay.c. The relay ends with the namespaces.
set -eu
[ "$(hostname)" = head ] || { echo "run me on the host head of hosts.sh" >&2; exit 1; }

ip tuntap add slow mode tun
ip link set slow txqueuelen 4096 up
settings=/proc/sys/net/ipv4
echo 1 >$settings/ip_forward
for device in all eth0 slow; do
    echo 0 >"$settings/conf/$device/rp_filter"
    echo 0 >"$settings/conf/$device/send_redirects"
done
ip route add 10.77.0.0/24 dev slow table 77
ip rule add iif eth0 table 77

for number in $(seq "$1"); do
    # This route is narrower than the interface's own, and leaves out only `head`.
    ./agent "n$number" ip route add 10.77.0.0/25 via 10.77.0.254
done

# Spinning ranks must not keep the relay from a CPU.
chrt --fifo 1 ./relay slow "$2"
