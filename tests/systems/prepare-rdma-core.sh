#!/usr/bin/env bash
# Installs conda-forge's rdma-core, which is newer than any Debian's, in build/conda-rdma-core.
# Its libraries have their folder's path built in, so it cannot be made elsewhere and moved.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
target=$PWD/build/conda-rdma-core

[[ ! -f $target/complete ]] || exit 0
rm -rf "$target"
micromamba create -q -y -p "$target" -c conda-forge rdma-core >/dev/null
touch "$target/complete"
