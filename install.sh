#!/bin/sh
# Installs mpitrial from this checkout, after the Debian or Ubuntu packages that it needs.
# With --for-tests or --for-package it installs only packages: those, and what the tests or package.sh use.
set -eu
cd "$(dirname "$0")"

packages="build-essential pkg-config libclang-dev libhwloc-dev openmpi-bin libopenmpi-dev mpich libmpich-dev"
for_tests="git procps util-linux iproute2 netpipe-openmpi netpipe-mpich2 chromium fonts-dejavu-core poppler-utils
    slurm-wlm munge opensm ibsim-utils libumad2sim0 infiniband-diags shellcheck busybox-static environment-modules python3-venv
    gfortran hpcc python3-mpi4py openssh-client libwrap0 libjemalloc2 libdb5.3 libtirpc3"

case "$*" in
"") ;;
--for-tests) packages="$packages $for_tests" ;;
--for-package) packages="$packages python3" ;;
*)
    echo "usage: $0 [--for-tests | --for-package]" >&2
    exit 2
    ;;
esac

if ! command -v cargo >/dev/null; then
    echo "mpitrial is built with Rust 1.89 or later: install it with rustup (https://rustup.rs) first" >&2
    exit 1
fi

if command -v apt-get >/dev/null; then
    missing=
    for package in $packages; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
    done
    if [ -n "$missing" ]; then
        as_root=
        [ "$(id -u)" = 0 ] || as_root=sudo
        if [ -n "$as_root" ] && ! command -v sudo >/dev/null; then
            echo "ask an administrator to run: apt-get install$missing" >&2
            echo "or, with an MPI, hwloc and libclang of your own: cargo install --locked --path ." >&2
            exit 1
        fi
        $as_root apt-get update
        # shellcheck disable=SC2086 # one word for each package
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing
    fi
else
    echo "no apt-get here: see that an MPI, hwloc 2, libclang and a C compiler are installed, with their headers" >&2
fi

[ -n "$*" ] || cargo install --locked --path .
