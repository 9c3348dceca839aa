#!/usr/bin/env bash
# Makes build/clean-root: a minimal Debian of this machine's release, from the mirror that apt uses
# here. What the tests install in it is only downloaded, as they have no network. A test that then
# lacks the root is skipped, or fails in CI.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
PATH=$PATH:/usr/sbin:/sbin
root=$PWD/build/clean-root

if ((EUID != 0)); then
    echo "make-root: only root can run debootstrap" >&2
    exit 1
fi

# shellcheck disable=SC2016 # These are apt's fields.
archives() {
    apt-get indextargets --format '$(CODENAME) $(REPO_URI)' 'Origin: Debian' 'Component: main' |
        sort -u
}

bootstrap() {
    local release mirror
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    [[ -n $(archives) ]] || apt-get update -qq
    mirror=$(archives | awk -v release="$release" '$1 == release && !seen++ { print $2 }')
    if [[ -z $mirror ]]; then
        echo "make-root: apt knows no Debian mirror for $release" >&2
        exit 1
    fi
    rm -rf --one-file-system "$root.new"
    # Its mounts end with the namespace, however it ends.
    unshare --mount debootstrap --variant=minbase "$release" "$root.new" "$mirror" >"$root.log" ||
        { tail "$root.log" >&2 && exit 1; }
    archives | awk '{ print "deb", $2, $1, "main" }' >"$root.new/etc/apt/sources.list"
    mv "$root.new" "$root"
}

# This machine's apt does the fetching, as it knows the way to the mirror.
apt_for_root() {
    apt-get -qq -o Dir="$root" -o Dir::State::status="$root/var/lib/dpkg/status" \
        -o APT::Sandbox::User=root "$@"
}

[[ -d $root ]] || bootstrap
apt_for_root update
# systemd comes second, or it would stand in for something that the package needs without it.
apt_for_root install --download-only -y --no-install-recommends "$PWD"/build/package/uroce_*.deb \
    ibverbs-utils rdmacm-utils python3-pytest
apt_for_root install --download-only -y --no-install-recommends systemd
