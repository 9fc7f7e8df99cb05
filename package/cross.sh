# The part of package.sh that builds for aarch64 on an x86-64 machine. All that it fetches goes into $work.
# shellcheck shell=bash disable=SC2034,SC2154 # package.sh sets and reads the variables

# Debian's cross compiler is unpacked, because installing it would remove gcc-multilib.
unpack_cross_compiler() {
    local gcc tool
    gcc=$(cc -dumpversion)
    package/unpack.sh amd64 "$work/compiler" binutils-aarch64-linux-gnu \
        "gcc-$gcc-aarch64-linux-gnu" "cpp-$gcc-aarch64-linux-gnu" "libgcc-$gcc-dev-arm64-cross"
    local prefix=(env "LD_LIBRARY_PATH=$work/compiler/usr/lib/x86_64-linux-gnu")
    write_wrapper "$work/cc" "${prefix[@]}" "$work/compiler/usr/bin/aarch64-linux-gnu-gcc-$gcc" --sysroot="$sysroot"
    for tool in ar objcopy; do
        write_wrapper "$work/$tool" "${prefix[@]}" "$work/compiler/usr/bin/aarch64-linux-gnu-$tool"
    done
    cc=$work/cc
    ar=$work/ar
    objcopy=$work/objcopy
    export AR_aarch64_unknown_linux_gnu=$ar
    export BINDGEN_EXTRA_CLANG_ARGS_aarch64_unknown_linux_gnu="--sysroot='$sysroot'"
}

# Stands in for an MPI's mpicc, which the bindings ask for its flags and then use as their compiler.
write_mpicc() {
    local family=$1 include=$2 lib=$3 library=$4
    cat >"$work/mpicc.$family" <<END
#!/usr/bin/env bash
flags=($(printf '%q ' -I"$include" -L"$lib" -l"$library"))
[ "\$*" = -show ] || exec $(printf '%q' "$cc") "\$@" "\${flags[@]}"
printf '%q ' cc "\${flags[@]}"
END
    chmod +x "$work/mpicc.$family"
}

unpack_cross_libraries() {
    local lib=$work/debian/usr/lib/aarch64-linux-gnu
    package/unpack.sh arm64 "$work/debian" libhwloc-dev libopenmpi-dev libmpich-dev \
        "$(mpi_library_package openmpi)" "$(mpi_library_package mpich)"
    write_mpicc openmpi "$lib/openmpi/include" "$lib/openmpi/lib" mpi
    write_mpicc mpich "$work/debian/usr/include/aarch64-linux-gnu/mpich" "$lib" mpich
    mpicc=$work/mpicc
    hwloc=$lib/libhwloc.a
}

# Prints the name of the package with a family's shared library, which differs between Debian's releases.
mpi_library_package() {
    dpkg-query --show --showformat='${Depends}' "lib$1-dev" | grep --only-matching "lib$1-\?[0-9][0-9a-z]*" | head -n 1
}

# A standard library works only with its own release of rustc, and conda-forge lacks some releases for aarch64.
# So where rustup cannot add the target, the compiler is conda-forge's as well.
install_cross_rust() {
    [ ! -d "$(rustc --print target-libdir --target "$target")" ] || return 0
    if command -v rustup >/dev/null && rustup target add "$target"; then
        return
    fi
    echo "package.sh: rustup cannot add $target, so conda-forge's Rust builds it" >&2
    conda_install "$work/rust" --no-deps rust=1.94 "rust-std-$target=1.94" rust-std-x86_64-unknown-linux-gnu=1.94
    PATH=$work/rust/bin:$PATH
}

prepare_cross_build() {
    install_cross_rust
    unpack_cross_compiler
    unpack_cross_libraries
}
