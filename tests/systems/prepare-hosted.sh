#!/usr/bin/env bash
# Fetches what test_hosted.py needs: conda-forge's actionlint, and build/hosted-root. That is a minimal
# Debian 12, in which what the Dockerfile and the action install is only downloaded.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
root=$PWD/build/hosted-root

tools/debian-root.sh "$root" bookworm --variant=minbase
mapfile -t packages < <(awk '$1 == "build" || $1 == "archive" { for (i = 2; i <= NF; i++) print $i }' tools/packages.txt)
packages+=(ibverbs-providers ibverbs-utils rdmacm-utils sudo curl ca-certificates)
if [[ $(cat "$root/downloaded" 2>/dev/null) != "${packages[*]}" ]]; then
    tools/apt-for-root.sh "$root" update
    tools/apt-for-root.sh "$root" install --download-only -y --no-install-recommends "${packages[@]}"
    echo "${packages[*]}" >"$root/downloaded"
fi

[[ -x build/actionlint/bin/actionlint ]] && exit
if ! command -v micromamba >/dev/null; then
    echo "prepare-hosted: actionlint comes from conda-forge, which takes micromamba" >&2
    exit 1
fi
micromamba create -q -y -p "$PWD/build/actionlint" -c conda-forge actionlint >/dev/null
