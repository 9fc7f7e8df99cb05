#!/bin/sh
# A host runs this script to store one piece of a file that the runner sends.
#
# Usage: receive.sh PRIVATE_FOLDER FILE TRANSFER PIECE PIECES [TEXT]...
#
# PIECE counts from 1 to PIECES, and TRANSFER is a word that all pieces of the file have in common.
# The piece is the standard input, or else the TEXT, which is part of the gzipped file in base64.
#
# FILE lies below PRIVATE_FOLDER, which lies in a temporary folder that all users share. The script
# is sent on one line, so keep to the forms that `on_one_line` in base/text/script.rs allows.

private=$1
file=$2
transfer=$3
piece=$4
pieces=$5
shift 5
umask 077

# Hosts may share the folder, so each writes under a name of its own and then renames the result.
[ "$pieces" != 1 ] || transfer=$$
partial="$file.$(uname -n).$transfer"

give_up() {
    rm -f "$partial" "$partial.text"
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
[ "$piece" != 1 ] || rm -f "$partial" "$partial.text"
if [ $# = 0 ]; then
    cat >>"$partial" || give_up
else
    printf %s "$@" >>"$partial.text" || give_up
fi
[ "$piece" = "$pieces" ] || exit 0

if [ $# != 0 ]; then
    base64 -d <"$partial.text" | gzip -d >"$partial" || give_up
    rm -f "$partial.text"
fi
chmod 700 "$partial" || give_up
if ! [ -x "$partial" ]; then
    echo "$private is mounted noexec" >&2
    give_up
fi
mv -f "$partial" "$file" || give_up
