#!/bin/bash
# Runs an MPI's `setup`, loads its `modules`, and reports the environment at each stage.
#
# Arguments: the number of commands, the commands, and then the modules.
# The report goes to standard output, and all else to standard error. Its items end in NUL. An item
# `=NAME` begins a section, and shell.rs reads the sections.
#
# The commands run in this very shell, so all of its own names start with `_mpitrial`.
# shellcheck disable=SC2317 # traps and the commands call the functions
# shellcheck source=/dev/null

exec {_mpitrial_report}>&1 1>&2
_mpitrial_commands=("${@:2:$1}")
_mpitrial_modules=("${@:$1+2}")
_mpitrial_env=$(type -P env)
_mpitrial_exports=
# A script that is sourced without arguments would take ours for its own.
set --

_mpitrial_tell() {
    printf '%s\0' "=$1" "$2" >&"$_mpitrial_report"
}

_mpitrial_list() {
    printf '%s\0' "=$1" >&"$_mpitrial_report"
    "$_mpitrial_env" -0 >&"$_mpitrial_report"
}

# Ends the shell, also from within a substitution like that of `eval "$(tool --sh)"`.
_mpitrial_fail() {
    _mpitrial_tell failed "$1"
    _mpitrial_list last
    [ "$BASHPID" = $$ ] || kill $$
    exit 1
}

# `module`, `spack` and `conda` are shell functions, which the user's shell may not have handed
# down. Unless a function is there, this makes it source the first readable file on its first call.
_mpitrial_offer() {
    local name=$1 file
    shift
    declare -F "$name" >/dev/null && return
    for file in "$@"; do
        if [ -r "$file" ]; then
            eval "$name() { unset -f $name; _mpitrial_source $(printf %q "$file"); $name \"\$@\"; }"
            return
        fi
    done
}

_mpitrial_source() {
    local _mpitrial_file=$1
    shift
    . "$_mpitrial_file"
}

# An earlier command may have put a tool on PATH, so this is called before each command.
_mpitrial_offer_tools() {
    local spack conda
    spack=$(type -P spack)
    conda=$(type -P conda)
    _mpitrial_offer module "${MODULESHOME:-}/init/bash" /etc/profile.d/{z00_lmod,lmod,modules}.sh
    _mpitrial_offer spack {"${spack%/bin/spack}","${SPACK_ROOT:-}"}/share/spack/setup-env.sh
    _mpitrial_offer conda {"${conda%/*/conda}","${CONDA_EXE%/*/conda}"}/etc/profile.d/conda.sh
}

# The last environment shows which secrets the output of a failed command may hold.
trap '_mpitrial_list last' EXIT

# Intel's setvars.sh refuses to run where this variable says that it, or another version, has run.
_mpitrial_setvars=${SETVARS_COMPLETED:-}
unset SETVARS_COMPLETED

_mpitrial_list start
_mpitrial_limits=$(ulimit -a)
for _mpitrial_index in "${!_mpitrial_commands[@]}"; do
    _mpitrial_offer_tools
    _mpitrial_tell command "$_mpitrial_index"
    # Vendors' scripts are not written for `set -e`. So only a failure outside any sourced script or
    # function counts, and those are judged by the status that they return.
    set -ET
    trap '_mpitrial_status=$?; ((${#BASH_SOURCE[@]})) || _mpitrial_fail $_mpitrial_status' ERR
    trap '[[ $BASH_COMMAND != export\ * ]] || _mpitrial_exports+=" $BASH_COMMAND"' DEBUG
    eval "${_mpitrial_commands[_mpitrial_index]}"
    { _mpitrial_status=$?; set +euxET; trap - ERR DEBUG; } 2>/dev/null
    [ "$_mpitrial_status" = 0 ] || _mpitrial_fail "$_mpitrial_status"
done
if [ -n "$_mpitrial_setvars" ]; then
    export SETVARS_COMPLETED=${SETVARS_COMPLETED:-$_mpitrial_setvars}
fi
[ "$(ulimit -a)" = "$_mpitrial_limits" ] || _mpitrial_tell limits changed
_mpitrial_tell exports "$_mpitrial_exports"
_mpitrial_list set-up

if ((${#_mpitrial_modules[@]})); then
    _mpitrial_offer_tools
    if ! declare -F module >/dev/null; then
        echo "there is no module command here"
        exit 1
    fi
    (
        module unload "${_mpitrial_modules[@]}" >/dev/null 2>&1
        _mpitrial_list unloaded
    )
    module load "${_mpitrial_modules[@]}" || exit
fi
_mpitrial_list end && _mpitrial_tell complete yes
