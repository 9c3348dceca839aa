#!/usr/bin/env bash
# Makes what test_arm64.py boots and runs: Debian's arm64 kernels, a root with little but the RDMA
# libraries, the archive, and the test programs.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
arm64=(--variant=extract --architectures=arm64)

# Debian 12 has no kernel with larger pages, and no release has one with pages of 64 KiB.
tools/debian-root.sh build/arm64-kernels trixie "${arm64[@]}" \
    --include=linux-image-arm64,linux-image-arm64-16k
# The test programs need a libc as new as the one that they were built with.
tools/debian-root.sh build/arm64-root "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" \
    "${arm64[@]}" \
    --include=base-files,busybox-static,libstdc++6,ibverbs-providers,ibverbs-utils,rdmacm-utils
tools/build-arm64.sh unit_tests verbs-check cm-check
