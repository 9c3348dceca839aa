#!/usr/bin/env bash
# Cross-compiles the arm64 archive in build/arm64, and any other targets that are named. Its last
# line is the archive's path. The first run needs root, for tools/arm64-sysroot.sh.
#
#   tools/build-arm64.sh [TARGET]...
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

if ! command -v aarch64-linux-gnu-g++ >/dev/null; then
    echo "build-arm64: no cross compiler; run: apt-get install g++-aarch64-linux-gnu" >&2
    exit 1
fi
tools/arm64-sysroot.sh
[[ -f build/arm64/build.ninja ]] ||
    cmake -S . -B build/arm64 -G Ninja --toolchain tools/arm64.cmake \
        -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DUROCE_WERROR=ON >/dev/null
(($# == 0)) || ninja -C build/arm64 -j "$(nproc)" "$@"
packaging/build-archive.sh build/arm64
