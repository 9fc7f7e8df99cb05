#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process. It puts a layer in memory over the real machine's files, and goes on with host.sh there.
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done

mkdir /machine /memory /guest
# The machine's files are cached, so a guest may miss a change that is made after it has read one.
mount -t 9p -o trans=virtio,msize=512000,cache=loose,ro root /machine
mount -t tmpfs none /memory
mkdir /memory/changes /memory/scratch
mount -t overlay -o lowerdir=/machine,upperdir=/memory/changes,workdir=/memory/scratch none /guest
mount -t tmpfs none /guest/run
cp /settings /host.sh /key /key.pub /guest/run
exec switch_root /guest /bin/bash /run/host.sh
