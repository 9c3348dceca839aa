#!/usr/bin/env bash
# Fetches what test_hosted.py needs: conda-forge's actionlint, and build/hosted-root. That is a minimal
# Debian 12, in which what the Dockerfile and the action install is only downloaded.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
root=$PWD/build/hosted-root

# This machine's apt does the fetching, as it knows the way to the mirror.
apt_for_root() {
    apt-get -qq -o Dir="$root" -o Dir::State::status="$root/var/lib/dpkg/status" \
        -o APT::Sandbox::User=root "$@"
}

tools/debian-root.sh "$root" bookworm --variant=minbase
mapfile -t packages < <(awk '$1 == "build" || $1 == "archive" { for (i = 2; i <= NF; i++) print $i }' tools/packages.txt)
packages+=(ibverbs-providers ibverbs-utils rdmacm-utils sudo curl ca-certificates)
if [[ $(cat "$root/downloaded" 2>/dev/null) != "${packages[*]}" ]]; then
    apt_for_root update
    apt_for_root install --download-only -y --no-install-recommends "${packages[@]}"
    echo "${packages[*]}" >"$root/downloaded"
fi

[[ -x build/actionlint/bin/actionlint ]] && exit
if ! command -v micromamba >/dev/null; then
    echo "prepare-hosted: actionlint comes from conda-forge, which takes micromamba" >&2
    exit 1
fi
micromamba create -q -y -p "$PWD/build/actionlint" -c conda-forge actionlint >/dev/null
