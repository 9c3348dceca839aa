#!/usr/bin/env bash
# Makes a minimal Debian in FOLDER, from the mirror that apt uses here. It needs root. A folder that
# the same arguments made is kept.
#
#   tools/debian-root.sh FOLDER RELEASE [MMDEBSTRAP OPTION]...
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
root=$(realpath -m "$1")
shift
[[ $(cat "$root.made" 2>/dev/null) == "$*" && -d $root ]] && exit

if ((EUID != 0)); then
    echo "debian-root: only root can make $root" >&2
    exit 1
fi

# shellcheck disable=SC2016 # This is apt's field.
mirror() {
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' | sed -n 1p
}

[[ -n $(mirror) ]] || apt-get update -qq
if [[ -z $(mirror) ]]; then
    echo "debian-root: apt knows no Debian mirror" >&2
    exit 1
fi
rm -rf --one-file-system "$root" "$root.made"
mkdir -p "$root"
# Its mounts end with the namespace, however it ends.
unshare --mount mmdebstrap --variant=apt "${@:2}" "$1" "$root" "$(mirror)" >"$root.log" 2>&1 ||
    { tail "$root.log" >&2 && exit 1; }
echo "$*" >"$root.made"
