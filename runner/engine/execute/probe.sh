#!/bin/sh
# Each rank of a probe runs this script. It checks that its host sees the run's files, and then
# starts the worker. A shell goes first because no launcher says clearly which host lacks what.
#
# Usage: probe.sh REQUEST WORKING_FOLDER FRESH_FOLDER CHECKSUM WORKER [CHECKSUM FILE]...
#
# probe.rs reads the lines that start with "mpitrial-". The script is sent on one line, so keep to
# the forms that `on_one_line` in base/text/script.rs allows.

request=$1
folder=$2
fresh_folder=$3
worker=$5
shift 3
host=$(uname -n)

# Succeeds if the file $2 can be read and has the checksum $1. The checksum "any" fits all files.
sees() {
    [ -r "$2" ] || return
    [ "$1" = any ] || [ "$1" = "$(cksum <"$2" | tr -cd 0-9)" ] || return
    [ "$2" != "$worker" ] || [ -x "$worker" ]
}

[ -d "$folder" ] || echo "mpitrial-elsewhere $host $folder" >&2
[ -d "$fresh_folder" ] || echo "mpitrial-unshared $host $fresh_folder" >&2

# Each launcher has a variable of its own for the rank.
rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${FLUX_TASK_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
echo "mpitrial-here $rank $host ${SLURMD_NODENAME:-$host}" >&2

sees_all=yes
while [ $# -gt 0 ]; do
    if ! sees "$1" "$2"; then
        echo "mpitrial-cannot-see $host $2" >&2
        sees_all=no
    fi
    shift 2
done

# A host that lacks a file still exits with 0, so that the launcher lets the other hosts report.
if [ "$sees_all" = yes ]; then
    exec "$worker" "$request"
fi
