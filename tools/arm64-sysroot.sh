#!/usr/bin/env bash
# Unpacks the arm64 builds of the libraries in tools/packages.txt into build/arm64-sysroot, for
# tools/build-arm64.sh. They are of this machine's Debian release, as the cross compiler's libc is.
# It needs root, unless the folder is up to date. No arm64 program is run.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

# mmdebstrap calls this with the folder, while the packages are still in it.
if [[ ${1-} == --finish ]]; then
    # The archive finds the notice of each library in dpkg's database, which unpacking leaves empty.
    mkdir -p "$2/var/lib/dpkg/info"
    for deb in "$2"/var/cache/apt/archives/*.deb; do
        name=${deb##*/}
        dpkg-deb --fsys-tarfile "$deb" | tar -t | sed 's|^\.||; s|/$||' \
            >"$2/var/lib/dpkg/info/${name%%_*}.list"
        printf 'Status: install ok installed\n%s\n\n' "$(dpkg-deb --field "$deb")"
    done >"$2/var/lib/dpkg/status"
    # An absolute link would lead to this machine's own library.
    find "$2/usr/lib" -type l -lname '/*' -printf '%l\t%p\n' |
        while IFS=$'\t' read -r target link; do ln -sfnr "$2$target" "$link"; done
    exit
fi

libraries=$(sed -nE 's/^(build|archive) //p' tools/packages.txt | tr ' ' '\n' |
    grep -xE '.*-dev|catch2' | sort | paste -sd,)
# shellcheck disable=SC2016 # mmdebstrap's shell expands it.
tools/debian-root.sh build/arm64-sysroot "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" \
    --variant=extract --architectures=arm64 --include="$libraries" \
    --extract-hook='tools/arm64-sysroot.sh --finish "$1"'
