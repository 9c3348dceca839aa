#!/usr/bin/env bash
# Installs conda-forge's cocotb, with a Python for it, in build/cocotb. Debian has none.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
target=$PWD/build/cocotb

[[ ! -f $target/complete ]] || exit 0
rm -rf "$target"
micromamba create -q -y -p "$target" -c conda-forge 'cocotb=2' >/dev/null
touch "$target/complete"
