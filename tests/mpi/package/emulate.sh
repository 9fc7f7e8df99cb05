#!/bin/sh
# Runs a command in namespaces where aarch64 programs start under QEMU, and find Debian's arm64 libraries
# in /usr/lib. Only loopback is there. It needs Linux 6.7, from which a user namespace has its own binfmt_misc.
# Usage: emulate.sh FOLDER COMMAND..., where FOLDER is the one that .ci/install-arm has filled.
set -eu
if [ "$1" != --inside ]; then
    exec unshare --user --map-root-user --mount --net "$0" --inside "$@"
fi
arm=$2
shift 2

ip link set lo up
mount -t sysfs none /sys
mount -t overlay -o "lowerdir=/usr/lib:$arm/root/usr/lib:$arm/root/lib" none /usr/lib
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
# Debian's rule names the path at which the emulator would be installed.
sed "s|:/usr/libexec/.*|:$arm/qemu/usr/bin/qemu-aarch64-static:F|" "$arm/qemu/usr/lib/binfmt.d/qemu-aarch64.conf" \
    >/proc/sys/fs/binfmt_misc/register
exec "$@"
