#!/usr/bin/env bash
# build-archive.sh BUILD: links what is compiled in that folder, for this machine or another, into
# BUILD/package/uroce-VERSION-linux-ARCH.tar.gz, and prints that path.
set -euo pipefail
if [[ $# != 1 || ! -f $1/CMakeCache.txt ]]; then
    echo "build-archive: name a folder that CMake has configured, such as build" >&2
    exit 2
fi
cmake --build "$1" --target uroce-portable --parallel "$(nproc)" >&2
exec /usr/bin/python3 -B "$(dirname "$(readlink -f "$0")")/archive.py" "$1"
