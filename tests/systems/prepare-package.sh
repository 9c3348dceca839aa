#!/usr/bin/env bash
# Makes build/clean-root for tests/package: a minimal Debian of this machine's release. What the
# tests install in it is only downloaded, as they have no network. Run it after `./dev package`.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
root=$PWD/build/clean-root

# This machine's apt does the fetching, as it knows the way to the mirror.
apt_for_root() {
    apt-get -qq -o Dir="$root" -o Dir::State::status="$root/var/lib/dpkg/status" \
        -o APT::Sandbox::User=root "$@"
}

tools/debian-root.sh "$root" "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" --variant=minbase
# The package was built against this machine's libraries, which may be from Debian's updates.
# shellcheck disable=SC2016 # These are apt's fields.
apt-get indextargets --format 'deb $(REPO_URI) $(CODENAME) main' 'Origin: Debian' 'Component: main' |
    sort -u >"$root/etc/apt/sources.list"
apt_for_root update
# systemd comes second, or it would stand in for something that the package needs without it.
apt_for_root install --download-only -y --no-install-recommends "$PWD"/build/package/uroce_*.deb \
    ibverbs-utils rdmacm-utils python3-pytest
apt_for_root install --download-only -y --no-install-recommends systemd
