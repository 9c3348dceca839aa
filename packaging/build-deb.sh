#!/usr/bin/env bash
# build-deb.sh BUILD: packages what is built in that folder, as BUILD/package/uroce_*.deb.
# The package holds the very binaries that the tests ran, and nothing is compiled twice.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
UROCE_BUILD=$(readlink -f "$1")
export UROCE_BUILD
out=$UROCE_BUILD/package
umask 022

# The commit's time makes each later build an upgrade.
version=$("$UROCE_BUILD/bin/uroce" --version | cut -d' ' -f2)
if time=$(git -C "$here" log -1 --format=%ct 2>/dev/null); then
    version+=+git$(date -ud "@$time" +%Y%m%d.%H%M%S)
else
    time=$(date +%s)
fi

rm -rf "$out/source" "$out"/uroce_*
mkdir -p "$out/source"
cp -r "$here/debian" "$out/source"
cd "$out/source"
cat >debian/changelog <<END
uroce ($version) unstable; urgency=medium

  * Built from the source tree. Its history lists the changes.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -uRd "@$time")
END
# Debian's helpers must find Debian's Python and Perl.
PATH=/usr/bin:/bin:$PATH dpkg-buildpackage --build=binary --no-sign --no-pre-clean \
    >"$out/build.log" 2>&1 || { cat "$out/build.log" >&2 && exit 1; }
ls "$out"/uroce_*.deb
