#!/usr/bin/env bash
# Fetches what the tests need from the network, which they cannot reach from their namespace:
# promtool, the kernel for tools/rxe-guest, and rdma-core's tests where dpkg has left /usr/share/doc
# out. A test that then lacks its part is skipped, or fails in CI, so a failure here only warns.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

# A slim image has no package lists either, and ./dev fetches them only to install something.
with_package_lists() {
    "$@" 2>/dev/null && return
    ((EUID != 0)) || apt-get update -qq
    "$@"
}

unpack_rdma_core_tests() (
    local folder=usr/share/doc/rdma-core/tests target=$PWD/build/rdma-core-tests
    [[ -f /$folder/run_tests.py || -d $target ]] && return
    mkdir -p build && scratch=$(mktemp -d -p "$PWD/build") || return
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" &&
        apt-get -qq download "python3-pyverbs=$(dpkg-query -Wf '${Version}' python3-pyverbs)" &&
        dpkg-deb -x ./*.deb . &&
        mv "$folder" "$target"
)

# Installing the package prometheus would start a server. Newer systems package promtool alone.
unpack_promtool() (
    local target=$PWD/build/tools
    command -v promtool >/dev/null || [[ -x $target/promtool ]] && return
    mkdir -p "$target" && scratch=$(mktemp -d -p "$PWD/build") || return
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" &&
        { apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus; } &&
        dpkg-deb -x ./*.deb . &&
        mv usr/bin/promtool "$target"
)

with_package_lists unpack_promtool || echo "prepare-tests: no promtool" >&2
with_package_lists unpack_rdma_core_tests || echo "prepare-tests: no tests of rdma-core" >&2
with_package_lists tools/rxe-guest --prepare || echo "prepare-tests: no kernel with rxe" >&2
