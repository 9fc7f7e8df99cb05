#!/bin/bash
# usage: module.sh COMPILER ARGUMENT...
# Prints what `module ARGUMENT...` says, after loading the module COMPILER unless that is empty.
# shellcheck source=/dev/null

compiler=$1
arguments=("${@:2}")
# A script that is sourced without arguments would take ours for its own.
set --

# `module` is a shell function, which the user's shell may not have handed down.
for init in "${MODULESHOME:-}/init/bash" /etc/profile.d/{z00_lmod,lmod,modules}.sh; do
    if ! declare -F module >/dev/null && [ -r "$init" ]; then
        . "$init" >&2
    fi
done
if ! declare -F module >/dev/null; then
    echo "there is no module command here" >&2
    exit 1
fi

if [ -n "$compiler" ]; then
    module load "$compiler" >&2 || exit
fi
# Listings go to standard error, or to standard output if the site wants that.
if ! text=$(module "${arguments[@]}" 2>&1); then
    printf '%s\n' "$text" >&2
    exit 1
fi
printf '%s\n' "$text"
