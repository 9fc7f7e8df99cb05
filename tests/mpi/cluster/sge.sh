#!/bin/sh
# usage: sge DAEMONS
# Starts Grid Engine, as unpacked in DAEMONS, on the hosts of hosts.sh: its master on `head`, and n1 and n2
# as execution hosts. `. rig/sge.env` then puts its commands on the path.
set -eu
rig=$(dirname "$0")
root=$rig/gridengine
programs=$1/usr/lib/gridengine
share=$1/usr/share/gridengine
arch=$("$share/util/arch")
mkdir -p "$root/default/common" "$root/bin" "$root/utilbin" "$root/lib" "$root/db" "$root/master" "$root/execd"
cd "$root"
# Its spooling library is looked for where Debian installs it. Each host has mounts of its own.
mount -t overlay -o "lowerdir=/usr/lib:$1/usr/lib" none /usr/lib
ln -s "$share/util" util
for folder in bin utilbin lib; do ln -s "$programs" "$folder/$arch"; done
variables="SGE_ROOT=$root SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445"
echo "export $variables PATH=$programs:\$PATH" >"$rig/sge.env"
# shellcheck disable=SC1091 # written just above
. "$rig/sge.env"

echo head >default/common/act_qmaster
sed "s|^admin_user .*|admin_user none|; s|^spooling_params .*|spooling_params $root/db|
     s|^binary_path .*|binary_path $root/bin|; s|^qmaster_spool_dir .*|qmaster_spool_dir $root/master|" \
    "$share/default-bootstrap" >default/common/bootstrap
sed "s|^execd_spool_dir .*|execd_spool_dir $root/execd|; s|^\(min_.id\) .*|\1 0|; s|^mailer .*|mailer /bin/true|
     s|^login_shells .*|login_shells none|; s|^load_report_time .*|load_report_time 1|" \
    "$share/default-configuration" >configuration
spoolinit berkeleydb libspoolb "$root/db" init
spooldefaults configuration configuration
spooldefaults complexes util/resources/centry
spooldefaults usersets util/resources/usersets
spooldefaults managers root
sge_qmaster
until qconf -sh >/dev/null 2>&1; do sleep 0.1; done

# qconf edits a template with this in place of an editor.
edit() {
    printf '#!/bin/sh\nsed -i "%s" "$@"; touch -d tomorrow "$@"\n' "$1" >editor
    chmod +x editor
    shift
    EDITOR=$root/editor qconf "$@"
}
for host in head n1 n2; do
    qconf -as $host
    [ $host = head ] || qconf -ah $host
done
edit 's/^schedule_interval .*/schedule_interval 0:0:1/' -msconf
edit 's/^slots .*/slots 99/; s/^allocation_rule .*/allocation_rule 2/; s/^control_slaves .*/control_slaves TRUE/; s/^job_is_first_task .*/job_is_first_task FALSE/' -ap mpi
# A job on two hosts must pass over these: no queue lists the first, and the second lets no launcher reach a host.
qconf -sp mpi | sed 's/^pe_name .*/pe_name idle/' >idle
qconf -sp mpi | sed 's/^pe_name .*/pe_name loose/; s/^control_slaves .*/control_slaves FALSE/' >loose
qconf -Ap idle
qconf -Ap loose
edit 's/^hostlist .*/hostlist n1 n2/; s/^slots .*/slots 2/; s/^pe_list .*/pe_list loose mpi/; s/^load_thresholds .*/load_thresholds NONE/; s|^tmpdir .*|tmpdir /run/tmp|' -aq bench
for host in n1 n2; do
    "$rig/agent" $host "$variables $programs/sge_execd"
done
for _ in $(seq 200); do
    [ "$(qselect -qs u 2>/dev/null)" ] || exit 0
    sleep 0.1
done
tail master/messages execd/*/messages >&2
exit 1
