#!/usr/bin/env bash
# Makes the roots of test_debian13.py. Each is a minimal Debian 13 with the packages that one
# command of ./dev installs and no others, since the tests have no network. It also unpacks that
# release's kernel, whose rxe has Flush.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."

# make_root NAME GROUPS
make_root() {
    local packages
    packages=$(sed -En "s/^($2) //p" tools/packages.txt | xargs)
    tools/debian-root.sh "build/debian13-$1" trixie --include="$packages"
}

tools/debian-root.sh build/debian13-kernel trixie --variant=extract --include=linux-image-amd64
make_root demo 'build|demo'
make_root test 'build|demo|test|rtl|fuzz|archive|package'
# Both compile the same daemon.
mkdir -p build/debian13-test.ccache
ln -sfn debian13-test.ccache build/debian13-demo.ccache
tools/in-root.sh build/debian13-test tools/prepare-tests.sh
