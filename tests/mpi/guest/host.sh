#!/bin/bash
# Sets a guest up as a host. n1 then runs the job and powers off, while n2 only serves ssh.
# shellcheck disable=SC2154 # `name` comes from the kernel's command line, and the others from boot.sh's settings
set -eu
# shellcheck source=/dev/null
. /run/settings
export PATH=/usr/sbin:/usr/bin

mount_file_systems() {
    mount -t proc none /proc
    mount -t sysfs none /sys
    mount -t cgroup2 none /sys/fs/cgroup
    mount -t devtmpfs none /dev
    mkdir -p /dev/shm /dev/pts /run/state /run/home /run/tmp /run/sshd
    ln -s /proc/self/fd /dev/fd
    ln -s /proc/self/fd/0 /dev/stdin
    ln -s /proc/self/fd/1 /dev/stdout
    ln -s /proc/self/fd/2 /dev/stderr
    mount -t tmpfs none /dev/shm
    mount -t devpts none /dev/pts
    mount -t 9p -o trans=virtio,msize=512000 folder "$folder"
    mount -t 9p -o trans=virtio state /run/state
}

# eth0 gets the address 10.77.0.N, eth1 10.78.0.N and so on. Each card but the first gets a soft-RoCE device.
set_up_network() {
    local link
    echo "$name" >/proc/sys/kernel/hostname
    printf '127.0.0.1 localhost\n10.77.0.1 n1\n10.77.0.2 n2\n' >/etc/hosts
    echo 'hosts: files' >/etc/nsswitch.conf
    ip link set lo up
    for link in 0 1 2; do
        [ -e "/sys/class/net/eth$link" ] || break
        ip address add "10.$((77 + link)).0.${name#n}/24" dev "eth$link"
        ip link set "eth$link" up
        [ $link = 0 ] || rdma link add "rxe$((link - 1))" type rxe netdev "eth$link"
    done
    # Without this, UCX drops each datagram that has an IPv4 address, and its first send hangs.
    mkdir -p /etc/ucx
    echo UCX_UD_VERBS_ETH_DGID_CHECK=n >/etc/ucx/ucx.conf
}

# Later connections share the first, since emulation makes an exchange of keys slow.
start_sshd() {
    printf 'root:*:0:0::/run/home:/bin/sh\nsshd:*:101:65534::/run/sshd:/bin/false\nnobody:*:65534:65534::/:/bin/false\n' >/etc/passwd
    printf '%s\n' 'IdentityFile /run/key' 'StrictHostKeyChecking no' 'LogLevel ERROR' 'KexAlgorithms curve25519-sha256' \
        'ControlMaster auto' 'ControlPath /run/ssh-%h' 'ControlPersist yes' >/etc/ssh/ssh_config
    printf '%s\n' 'HostKey /run/key' 'AuthorizedKeysFile /run/key.pub' 'StrictModes no' 'SetEnv TMPDIR=/run/tmp' >/run/sshd_config
    LD_LIBRARY_PATH=$root/files/usr/lib/x86_64-linux-gnu "$root/files/usr/sbin/sshd" -f /run/sshd_config
}

run_job() {
    export PATH=$search_path:/usr/sbin:$root/files/usr/bin MPITRIAL_CACHE=$cache HOME=/run/home TMPDIR=/run/tmp
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    # By default libfabric sizes its queues for 1,024 peers, which is more than soft-RoCE allows.
    export FI_UNIVERSE_SIZE=8
    cd "$folder"
    if [ -n "$script" ]; then
        stty raw -echo
        bash "$script"
    else
        TERM=xterm setsid --ctty --wait bash -i
    fi
}

mount_file_systems
set_up_network
ulimit -l unlimited
if [ "$layout" = pair ]; then
    start_sshd
    [ "$name" = n1 ] || while true; do sleep 1h; done
    for _ in $(seq 300); do
        ssh n2 true 2>/dev/null && break
        sleep 0.2
    done
fi
status=0
run_job <>/dev/hvc0 >&0 2>&0 || status=$?
echo "$status" >/run/state/status
echo o >/proc/sysrq-trigger
sleep 1m
