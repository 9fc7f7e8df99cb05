#!/bin/sh
# Starts Slurm on the hosts of hosts.sh: its controller on `head`, and n1 to n$1 as nodes.
set -eu
rig=$(dirname "$0")
cd "$rig"
nodes=$1
mkdir state
head -c 128 /dev/urandom >munge.key
chmod 600 munge.key
munged --force --key-file=munge.key --socket="$rig/munge" --pid-file="$rig/munge.pid" \
    --log-file="$rig/munge.log" --seed-file="$rig/munge.seed"

cat >slurm.conf <<END
ClusterName=rig
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket=$rig/munge
StateSaveLocation=$rig/state
SlurmdSpoolDir=$rig/%n
SlurmctldLogFile=$rig/slurmctld.log
SlurmdLogFile=$rig/%n.log
TmpFS=/run/tmp
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
KillWait=10
GresTypes=gpu
NodeName=n[1-$nodes] $(slurmd -C | head -n 1 | cut -d ' ' -f 2-6) Gres=gpu:2
PartitionName=debug Nodes=ALL Default=YES
PartitionName=bench Nodes=ALL
END
# slurmd wants to know a version of cgroups, though nothing here uses them.
echo CgroupPlugin=cgroup/v1 >cgroup.conf
# Slurm deals out any device files as GPUs, and tells each task their numbers.
echo Name=gpu File=/dev/zero,/dev/full >gres.conf
slurmctld -c
for host in $(seq --format=n%g "$nodes"); do
    mkdir "$host"
    ./agent "$host" env SLURM_CONF="$rig/slurm.conf" slurmd
done
for _ in $(seq 150); do
    [ "$(sinfo --noheader --partition=debug --format=%D%t)" = "${nodes}idle" ] && exit
    sleep 0.1
done
tail ./*.log >&2
exit 1
