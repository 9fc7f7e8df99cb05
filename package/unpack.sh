#!/usr/bin/env bash
# Unpacks Debian packages of any architecture into a folder, without root and without installing them.
# apt works on a state of its own here, so the machine's package lists and architectures stay as they are.
set -euo pipefail

usage() {
    echo "usage: $0 [--with-dependencies] ARCHITECTURE FOLDER PACKAGE..." >&2
    exit 2
}

fetch=(download)
if [ "${1-}" = --with-dependencies ]; then
    fetch=(install --download-only --no-install-recommends --yes)
    shift
fi
[ $# -ge 3 ] || usage
architecture=$1
folder=$(realpath --canonicalize-missing "$2")
shift 2

wanted="$architecture ${fetch[0]} $*"
[ "$(cat "$folder/.unpacked" 2>/dev/null)" != "$wanted" ] || exit 0

state=$(mktemp --directory)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/archives/partial" "$folder"
touch "$state/status"
cat >"$state/apt.conf" <<END
#clear APT::Architectures;
#clear APT::Update::Post-Invoke-Success;
#clear Acquire::IndexTargets::deb::DEP-11;
APT::Architecture "$architecture";
APT::Architectures { "$architecture"; };
APT::Sandbox::User "$(id -un)";
Debug::NoLocking "true";
Dir::Cache "$state";
Dir::State "$state";
Dir::State::status "$state/status";
END

cd "$state/archives"
# A source that cannot be reached does no harm unless it has one of these packages, and then the download fails.
apt-get -qq --config-file "$state/apt.conf" update || true
apt-get -qq --config-file "$state/apt.conf" "${fetch[@]}" "$@"
for package in *.deb; do
    dpkg-deb --extract "$package" "$folder"
done
echo "$wanted" >"$folder/.unpacked"
