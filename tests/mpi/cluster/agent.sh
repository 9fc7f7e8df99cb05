#!/bin/sh
# Stands in for ssh among the hosts of hosts.sh. Like ssh, it hands the command to a shell and passes
# on no variables, so a launcher that forgets one is found out.
rig=$(dirname "$0")
while [ "${1#-}" != "$1" ]; do shift; done
host=$1
shift
if [ ! -s "$rig/$host.pid" ]; then
    echo "agent: connect to host $host: No route to host" >&2
    exit 255
fi
exec nsenter --target "$(cat "$rig/$host.pid")" --net --uts --mount \
    env -i HOME=/run/tmp TMPDIR=/run/tmp PATH=/usr/sbin:/usr/bin:/sbin:/bin sh -c "$*"
