#!/bin/sh
# A host runs this script to store a file that the runner sends on its standard input.
#
# Usage: receive.sh PRIVATE_FOLDER FILE
#
# FILE lies below PRIVATE_FOLDER, which lies in a temporary folder that all users share. The script
# is sent on one line, so keep to the forms that `on_one_line` in base/text/script.rs allows.

private=$1
file=$2
umask 077

# Hosts may share the folder, so each writes under a name of its own and then renames the result.
partial="$file.$(uname -n).$$"

give_up() {
    rm -f "$partial"
    exit 1
}

# Whoever owns the folder, or has put a link in its place, could replace the code that we run.
mkdir -p "$private" || exit
# POSIX lacks -O, but the usual shells have it, and under any other the folder is refused.
# shellcheck disable=SC3067
if ! [ -O "$private" ] || [ -L "$private" ]; then
    echo "$private is another user's" >&2
    exit 1
fi

mkdir -p "${file%/*}" || give_up
cat >"$partial" || give_up
chmod 700 "$partial" || give_up
if ! [ -x "$partial" ]; then
    echo "$private is mounted noexec" >&2
    give_up
fi
mv -f "$partial" "$file" || give_up
