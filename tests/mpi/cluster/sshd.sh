#!/bin/sh
# usage: sshd DAEMONS
# Starts OpenSSH's server, as unpacked in DAEMONS, on n1, n2 and n3 of hosts.sh, with keys made for the purpose.
# Each host has mounts of its own, so the files that are put over /etc's are seen nowhere else.
set -eu
rig=$(dirname "$0")
cd "$rig"
ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f user_key
echo "* $(cat host_key.pub)" >known_hosts
printf 'IdentityFile %s\nUserKnownHostsFile %s\nBatchMode yes\n' "$rig/user_key" "$rig/known_hosts" >ssh_config
printf 'root:*:0:0::/run/tmp:/bin/sh\nsshd:*:101:65534::/run/sshd:/usr/sbin/nologin\n' >passwd
cat >sshd_config <<END
HostKey $rig/host_key
AuthorizedKeysFile $rig/user_key.pub
PidFile none
StrictModes no
PasswordAuthentication no
SetEnv TMPDIR=/run/tmp
END
mounts="mount --bind $rig/ssh_config /etc/ssh/ssh_config && mount --bind $rig/passwd /etc/passwd"
eval "$mounts"
for host in n1 n2 n3; do
    ./agent $host "$mounts && mkdir /run/sshd && $1/usr/sbin/sshd -f $rig/sshd_config -E $rig/sshd-$host.log"
    until ssh $host true 2>/dev/null; do sleep 0.05; done
done
