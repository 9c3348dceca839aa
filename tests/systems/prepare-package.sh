#!/usr/bin/env bash
# Makes build/clean-root for tests/package: a minimal Debian of this machine's release. What the
# tests install in it is only downloaded, as they have no network. Run it after `./dev package`.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
root=$PWD/build/clean-root

tools/debian-root.sh "$root" "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" --variant=minbase
# The package was built against this machine's libraries, which may be from Debian's updates.
# shellcheck disable=SC2016 # These are apt's fields.
apt-get indextargets --format 'deb $(REPO_URI) $(CODENAME) main' 'Origin: Debian' 'Component: main' |
    sort -u >"$root/etc/apt/sources.list"
tools/apt-for-root.sh "$root" update
# systemd comes second, or it would stand in for something that the package needs without it.
tools/apt-for-root.sh "$root" install --download-only -y --no-install-recommends \
    "$PWD"/build/package/uroce_*.deb ibverbs-utils rdmacm-utils python3-pytest
tools/apt-for-root.sh "$root" install --download-only -y --no-install-recommends systemd
