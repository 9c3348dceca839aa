#!/usr/bin/env bash
# Builds bench.sv with Verilator, and runs it. With ccache, the next build is quicker.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")

# liburoce is in the prefix or the build folder of the uroce on the PATH, if not in a usual place.
if program=$(command -v uroce); then
    prefix=$(dirname "$(readlink -f "$program")")/..
    export PKG_CONFIG_PATH=${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$prefix/lib/pkgconfig
fi
for tool in verilator pkg-config make c++; do
    command -v $tool >/dev/null || { echo "run.sh: $tool is not installed" >&2 && exit 1; }
done
if ! pkg-config --exists uroce; then
    echo "run.sh: pkg-config finds no liburoce. In a checkout, run ./dev rtl" >&2
    exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Verilator's makefiles take no path with a space, so they are given links.
ln -s "$(pkg-config --variable=libdir uroce | sed 's/\\ / /g')" "$work/lib"
ln -s "$(pkg-config --variable=hdldir uroce | sed 's/\\ / /g')" "$work/hdl"
ln -s "$here" "$work/rtl"
cd "$work"

# The run is so short that optimizing would take longer than it saves. A Verilator that brings
# its own linker, as conda's does, cannot see the system's libraries that liburoce needs.
verilator --binary -j 0 --Mdir . --top-module bench \
    -LDFLAGS "-Llib -luroce -Wl,--allow-shlib-undefined" \
    -MAKEFLAGS "OPT_FAST=-O0 OPT_GLOBAL=-O0 OBJCACHE=$(command -v ccache || true)" \
    hdl/uroce_pkg.sv hdl/uroce_nic.sv rtl/icrc.v rtl/write_responder.v rtl/bench.sv >build.log
LD_LIBRARY_PATH=lib ./Vbench
