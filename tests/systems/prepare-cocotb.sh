#!/usr/bin/env bash
# Installs cocotb, which Debian lacks, in build/cocotb.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
target=$PWD/build/cocotb

[[ ! -f $target/complete ]] || exit 0
/usr/bin/python3 -m venv --clear "$target"
"$target/bin/pip" install --quiet 'cocotb>=2,<3'
touch "$target/complete"
