#!/usr/bin/env bash
# Makes the systems that test_archive.py unpacks the archive in, under build/minimal: Debian 12 and
# 13 with little but rdma-core, and a Debian 12 whose libc is conda-forge's glibc 2.34.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
roots=$PWD/build/minimal

# Entering a root takes its umount.
for release in bookworm trixie; do
    tools/debian-root.sh "$roots/$release" "$release" --variant=essential \
        --include=ibverbs-providers,rdmacm-utils,mount
done

old=$roots/glibc-2.34
[[ -d $old && $old.made -nt $roots/bookworm.made ]] && exit
if ! command -v micromamba >/dev/null; then
    echo "prepare-archive: glibc 2.34 comes from conda-forge, which takes micromamba" >&2
    exit 1
fi
rm -rf --one-file-system "$old" "$old.made"
cp -a "$roots/bookworm" "$old"
# Debian's Python needs a newer libc. This one is the oldest that the module supports.
micromamba create -q -y -p "$old/opt/conda" -c conda-forge sysroot_linux-64=2.34 python=3.10 >/dev/null
sysroot=$old/opt/conda/x86_64-conda-linux-gnu/sysroot
# Debian's libgcc_s, which libc loads to cancel a thread, needs a newer libc too. So does its bash.
cp --remove-destination "$sysroot"/lib64/*.so* "$old/opt/conda/lib/libgcc_s.so.1" \
    "$old/usr/lib/x86_64-linux-gnu"
cp "$sysroot"/usr/bin/{getconf,getent} "$old/usr/bin"
# That libc knows Debian's folders only from the cache.
"$sysroot/sbin/ldconfig" -r "$old"
touch "$old.made"
