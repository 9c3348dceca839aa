#!/bin/sh
# Runs rping between two hosts: network namespaces that a veth pair joins, each with a daemon.
# It needs iproute2 and rdmacm-utils.
set -eu
PATH=$PATH:/usr/sbin:/sbin
unset UROCE_SOCKET # Each host has a socket of its own.

# Start again in private namespaces, where a plain user is root and the machine is left as it was.
if [ "${1-}" != --inside ]; then
    for flags in -nm -Urnm; do
        if unshare $flags true 2>/dev/null; then exec unshare $flags sh "$0" --inside; fi
    done
    echo "This user cannot make namespaces here. \`uroce doctor\` says why, and what to do." >&2
    exit 1
fi
mount -t tmpfs none /run

ip netns add a
ip netns add b
ip link add eth0 netns a type veth peer name eth0 netns b
ip -n a address add 10.0.0.1/24 dev eth0
ip -n b address add 10.0.0.2/24 dev eth0
ip -n a link set eth0 up
ip -n b link set eth0 up
stop_hosts() {
    for pid in $(ip netns pids a) $(ip netns pids b); do kill "$pid" || true; done
    wait
}
trap stop_hosts EXIT
trap 'exit 1' INT TERM

# await HOST TEXT: waits until that host's status has the text.
await() {
    for _ in $(seq 300); do
        ip netns exec "$1" uroce status 2>/dev/null | grep -qw "$2" && return
        sleep 0.1
    done
    echo "$1 never showed $2" >&2
    exit 1
}

ip netns exec a uroce serve --iface eth0 &
ip netns exec b uroce serve --iface eth0 &
await a up
await b up

ip netns exec a uroce run -- rping -s -a 10.0.0.1 -C 3 -V &
server=$!
await a 10.0.0.1:7174
ip netns exec b uroce run -- rping -c -a 10.0.0.1 -C 3 -Vv
wait $server
ip netns exec b uroce stats | grep -w '^[rt]x_frames'
