#!/usr/bin/env bash
# Builds dist/mpitrial: one file, with the kits of both MPI families inside, that needs only glibc.
# Beside it go a wheel, the licences of what it carries, and checksums. Run it on Debian 12 or later.
set -euo pipefail
cd "$(dirname "$0")"

glibc=2.28
machine=$(uname -m)
target=$machine-unknown-linux-gnu
work=$PWD/target/package

fail() {
    echo "package.sh: $*" >&2
    exit 1
}

# Our programs are linked against an old C library, and carry the unwinder that was built for it.
install_old_glibc() {
    local platform
    case $machine in
    x86_64) platform=linux-64 ;;
    aarch64) platform=linux-aarch64 ;;
    *) fail "only x86_64 and aarch64 are packaged, not $machine" ;;
    esac
    [ -e "$work/glibc-$glibc/.installed" ] && return
    command -v micromamba >/dev/null || fail "glibc $glibc comes from conda-forge: install micromamba and put it on PATH"
    rm -rf "$work/glibc-$glibc"
    micromamba create --quiet --yes --prefix "$work/glibc-$glibc" --override-channels --channel conda-forge \
        "sysroot_$platform=$glibc" "libgcc-devel_$platform=14"
    touch "$work/glibc-$glibc/.installed"
}

# A folder of libraries that take the place of this machine's, and a linker that looks there first.
make_linker() {
    local sysroot=$work/glibc-$glibc/$machine-conda-linux-gnu/sysroot renames=() name
    mkdir -p "$work/lib"
    cp "$work/glibc-$glibc"/lib/gcc/*/*/libgcc_eh.a "$work/lib"
    echo 'INPUT(-lgcc_eh -lgcc)' >"$work/lib/libgcc_s.so"

    for name in dlopen udev_new; do renames+=(--redefine-sym "$name=absent_$name"); done
    # Newer C libraries rename these, only to read binary numbers as well.
    for name in strtol strtoul strtoull; do renames+=(--redefine-sym "__isoc23_$name=$name"); done
    for name in sscanf fscanf; do renames+=(--redefine-sym "__isoc23_$name=__isoc99_$name"); done
    objcopy "${renames[@]}" "$(pkg-config --variable=libdir hwloc)/libhwloc.a" "$work/lib/libhwloc.a"
    cc -O2 -fPIC -Wall -Werror -c package/hwloc-alone.c -o "$work/lib/hwloc-alone.o"
    ar rs "$work/lib/libhwloc.a" "$work/lib/hwloc-alone.o"

    # Our hwloc is hidden, so that an MPI library keeps its own. That library needs a newer glibc than ours.
    printf '#!/usr/bin/env bash\nexec cc %s "$@"\n' "$(printf '%q ' --sysroot="$sysroot" -B"$sysroot/usr/lib64" \
        -L"$work/lib" -L"$sysroot/usr/lib64" -L"$sysroot/lib64" \
        -Wl,--exclude-libs,libhwloc.a -Wl,--allow-shlib-undefined)" >"$work/linker"
    chmod +x "$work/linker"
}

build() {
    cargo build --locked --target "$target" --target-dir "$work/target" "$@"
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

# Debian's are the oldest MPIs at hand, and a kit runs on its family's later ones.
build_kit() {
    local family=$1 built=$work/target/$target/kit file
    # The bindings are not made again when MPICC changes.
    cargo clean --quiet --target "$target" --target-dir "$work/target" --profile kit --package mpi-sys
    rm -f "$built"/examples/*.so
    MPITRIAL_KIT_RPATH='' MPICC=mpicc.$family build --profile kit --no-default-features --features worker --bin mpitrial-worker --examples
    mkdir -p "$work/kits/$family"
    for file in "$built/mpitrial-worker" "$built"/examples/*.so; do
        case $file in *-????????????????.so) continue ;; esac # cargo's own name for the same file
        check_needs "$file" 'libmpi(ch)?\.so'
        gzip --best --no-name <"$file" >"$work/kits/$family/${file##*/}.gz"
    done
}

./install.sh --for-package
install_old_glibc
make_linker

unset MPI_PKG_CONFIG CRAY_MPICH_DIR RUSTFLAGS CARGO_BUILD_BUILD_DIR
export HWLOC_NO_PKG_CONFIG=1 CARGO_INCREMENTAL=0 CARGO_PROFILE_KIT_STRIP=true
flags=("-Clinker=$work/linker" "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo")
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}")
export CARGO_ENCODED_RUSTFLAGS

rm -rf "$work/kits" dist
build_kit openmpi
build_kit mpich
MPITRIAL_PACKAGED_KITS=$work/kits build --profile dist --bin mpitrial
check_needs "$work/target/$target/dist/mpitrial"

mkdir dist
cp "$work/target/$target/dist/mpitrial" dist
python3 package/licences.py "$target" >dist/LICENCES.txt
python3 package/make_wheel.py dist "manylinux_${glibc/./_}_$machine"
(cd dist && sha256sum mpitrial ./*.whl LICENCES.txt | sed 's| \./| |' >SHA256SUMS)
ls -l dist
