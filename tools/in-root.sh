#!/usr/bin/env bash
# Runs a command on this checkout in a root that tools/debian-root.sh made. It needs root.
#
#   tools/in-root.sh FOLDER COMMAND [ARGUMENT]...
#
# The command starts in /src, which is the checkout. Its build/ is FOLDER/build, and its ccache is
# FOLDER.ccache, which outlasts the root. Changes to the root are kept. The network is the
# caller's, and packages that are installed there start no service.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

die() { echo "in-root: $*" >&2 && exit 125; }

enter() {
    local root=$1 checkout=$2 repository
    mount --bind "$root" "$root"
    cd "$root"
    mkdir -p src build "$checkout/build" "$root.ccache" root/.cache/ccache
    mount --bind "$checkout" src
    mount --bind build src/build
    mount --bind "$root.ccache" root/.cache/ccache
    # A linked worktree's history is elsewhere.
    if [[ -f $checkout/.git ]]; then
        repository=$(git -C "$checkout" rev-parse --path-format=absolute --git-common-dir)
        mount --mkdir --bind -o ro "$repository" ".$repository"
    fi
    mount -t proc proc proc
    mount --rbind /sys sys
    mount --rbind /dev dev
    mount -t tmpfs shm dev/shm
    mount -t tmpfs -o mode=755 run run
    # Only a process whose root is its mount namespace's may make a user namespace.
    mount --move . /
    exec chroot . /usr/bin/env -i -C /src HOME=/root LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 \
        PATH=/usr/local/bin:/usr/bin:/usr/sbin ${TERM+"TERM=$TERM"} ${CI+"CI=$CI"} "${@:3}"
}

(($# >= 2)) || die "usage: tools/in-root.sh FOLDER COMMAND [ARGUMENT]..."
((EUID == 0)) || die "only root can enter $1"
root=$(realpath -m "$1")
[[ -f $root.made && -d $root ]] || die "tools/debian-root.sh has not made $root"

for file in /etc/hosts /etc/resolv.conf; do
    [[ ! -e $file ]] || cmp -s "$file" "$root$file" || install -m 644 "$file" "$root$file"
done
[[ -e $root/usr/sbin/policy-rc.d ]] ||
    install /dev/stdin "$root/usr/sbin/policy-rc.d" <<<$'#!/bin/sh\nexit 101'
exec unshare --mount bash -euc "$(declare -f enter)"$'\nenter "$@"' in-root \
    "$root" "$(dirname "$(readlink -f "$0")")/.." "${@:2}"
