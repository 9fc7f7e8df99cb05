#!/usr/bin/env bash
# Builds dist/mpitrial: one file, with the kits of both MPI families inside, that needs only glibc.
# Beside it go a wheel, the licences of what it carries, and checksums. Run it on Debian 12 or later.
# On x86-64, `package.sh aarch64` builds the same for aarch64, into dist-aarch64.
set -euo pipefail
cd "$(dirname "$0")"

fail() {
    echo "package.sh: $*" >&2
    exit 1
}

glibc=2.28
machine=${1:-$(uname -m)}
target=$machine-unknown-linux-gnu
# Both machines' builds share cargo's folder, and so the build scripts and macros that it has compiled.
cargo_folder=$PWD/target/package/target
work=$PWD/target/package${1:+/$1}
sysroot=$work/glibc-$glibc/$machine-conda-linux-gnu/sysroot
dist=dist${1:+-$1}
# KIT_PROFILE=kit builds the kits as a user's machine does: without LTO, in half the time.
kit_profile=${KIT_PROFILE:-packaged-kit}

[ $# -le 1 ] || fail "usage: package.sh [aarch64]"
case "$machine on $(uname -m)" in
"x86_64 on x86_64") platform=linux-64 ;;
"aarch64 on aarch64" | "aarch64 on x86_64") platform=linux-aarch64 ;;
*) fail "cannot build for $machine on $(uname -m): x86_64 builds for x86_64 or aarch64, and aarch64 for itself" ;;
esac

# Installs packages of conda-forge into a folder, unless they are there.
conda_install() {
    local prefix=$1
    shift
    [ ! -e "$prefix/.installed" ] || return 0
    command -v micromamba >/dev/null || fail "glibc $glibc comes from conda-forge: install micromamba and put it on PATH"
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
    touch "$prefix/.installed"
}

# Writes a script that runs a command with the script's own arguments appended.
write_wrapper() {
    local file=$1
    shift
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "$@")" >"$file"
    chmod +x "$file"
}

# A folder of libraries that take the place of this machine's, and a linker that looks there first.
make_linker() {
    local renames=() name
    mkdir -p "$work/lib"
    cp "$work/glibc-$glibc"/lib/gcc/*/*/libgcc_eh.a "$work/lib"
    echo 'INPUT(-lgcc_eh -lgcc)' >"$work/lib/libgcc_s.so"

    for name in dlopen udev_new; do renames+=(--redefine-sym "$name=absent_$name"); done
    # Newer C libraries rename these, only to read binary numbers as well.
    for name in strtol strtoul strtoull; do renames+=(--redefine-sym "__isoc23_$name=$name"); done
    for name in sscanf fscanf; do renames+=(--redefine-sym "__isoc23_$name=__isoc99_$name"); done
    "$objcopy" "${renames[@]}" "$hwloc" "$work/lib/libhwloc.a"
    "$cc" -O2 -fPIC -Wall -Werror -c package/hwloc-alone.c -o "$work/lib/hwloc-alone.o"
    "$ar" rs "$work/lib/libhwloc.a" "$work/lib/hwloc-alone.o"

    # Our hwloc is hidden, so that an MPI library keeps its own. That library needs a newer glibc than ours.
    write_wrapper "$work/linker" "$cc" --sysroot="$sysroot" -B"$sysroot/usr/lib64" \
        -L"$work/lib" -L"$sysroot/usr/lib64" -L"$sysroot/lib64" \
        -Wl,--exclude-libs,libhwloc.a -Wl,--allow-shlib-undefined
}

build() {
    cargo build --locked --target "$target" --target-dir "$cargo_folder" "$@"
}

# Fails if a program needs more than glibc, apart from the libraries that the pattern names.
check_needs() {
    local file=$1 allowed="lib(c|m|dl|rt|util|pthread)\.so|ld-linux${2:+|$2}" other newest
    other=$(readelf --dynamic "$file" | grep NEEDED | grep -Ev "\[($allowed)" || true)
    [ -z "$other" ] || fail "$file needs more than glibc: $other"
    newest=$({ readelf --version-info "$file" | grep -o 'GLIBC_[0-9.]*' && echo "GLIBC_$glibc"; } | sort -V | tail -n 1)
    [ "$newest" = "GLIBC_$glibc" ] || fail "$file needs $newest"
    [ "$(readelf --wide --dyn-syms "$file" | grep -c hwloc_)" = 0 ] || fail "$file shows its hwloc to other libraries"
}

# Fails if an aarch64 program could not be loaded by a kernel with pages of 64 KiB, as large Arm servers have.
check_alignment() {
    local alignment
    [ "$machine" = aarch64 ] || return 0
    for alignment in $(readelf --wide --segments "$1" | awk '$1 == "LOAD" { print $NF }'); do
        ((alignment >= 65536)) || fail "$1 has a segment that is aligned to only $((alignment)) bytes"
    done
}

# Debian's are the oldest MPIs at hand, and a kit runs on its family's later ones.
build_kit() {
    local family=$1 built=$cargo_folder/$target/$kit_profile file
    # The bindings are not made again when MPICC changes.
    cargo clean --quiet --target "$target" --target-dir "$cargo_folder" --profile "$kit_profile" --package mpi-sys
    rm -f "$built"/examples/*.so
    MPITRIAL_KIT_RPATH='' MPICC=$mpicc.$family build --profile "$kit_profile" --no-default-features --features worker --bin mpitrial-worker --examples
    mkdir -p "$work/kits/$family"
    for file in "$built/mpitrial-worker" "$built"/examples/*.so; do
        case $file in *-????????????????.so) continue ;; esac # cargo's own name for the same file
        check_needs "$file" 'libmpi(ch)?\.so'
        check_alignment "$file"
        gzip --best --no-name <"$file" >"$work/kits/$family/${file##*/}.gz"
    done
}

./install.sh --for-package
# Our programs are linked against an old C library, and carry the unwinder that was built for it.
conda_install "$work/glibc-$glibc" "sysroot_$platform=$glibc" "libgcc-devel_$platform=14"
cc=cc ar=ar objcopy=objcopy mpicc=mpicc
hwloc=$(pkg-config --variable=libdir hwloc)/libhwloc.a
if [ "$machine" != "$(uname -m)" ]; then
    source package/cross.sh
    prepare_cross_build
fi
make_linker

unset MPI_PKG_CONFIG CRAY_MPICH_DIR RUSTFLAGS CARGO_BUILD_BUILD_DIR MPITRIAL_BUILD_PORTABLE
export HWLOC_NO_PKG_CONFIG=1 CARGO_INCREMENTAL=0 CARGO_PROFILE_KIT_STRIP=true
flags=("-Clinker=$work/linker" "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo")
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}")
export CARGO_ENCODED_RUSTFLAGS

rm -rf "$work/kits" "$dist"
build_kit openmpi
build_kit mpich
MPITRIAL_PACKAGED_KITS=$work/kits build --profile dist --bin mpitrial
check_needs "$cargo_folder/$target/dist/mpitrial"
check_alignment "$cargo_folder/$target/dist/mpitrial"

mkdir "$dist"
cp "$cargo_folder/$target/dist/mpitrial" "$dist"
python3 package/licences.py "$target" >"$dist/LICENCES.txt"
python3 package/make_wheel.py "$dist" "manylinux_${glibc/./_}_$machine"
(cd "$dist" && sha256sum mpitrial ./*.whl LICENCES.txt | sed 's| \./| |' >SHA256SUMS)
ls -l "$dist"
