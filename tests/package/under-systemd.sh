#!/bin/bash
# under-systemd.sh ROOT: boots that Debian root with systemd as process 1, and puts the packaged
# service through its life. It is for tools/rxe-guest: systemd takes over the machine's cgroups.
set -euo pipefail

# The guest sees the root read-only.
boot() {
    mount --bind "$1" /mnt
    cd /mnt
    for folder in etc var run tmp dev; do mount -t tmpfs -o mode=755 tmpfs "$folder"; done
    chmod 1777 tmp
    cp -a "$1/etc" "$1/dev" .
    mkdir -p var/lib var/log
    mkdir -m 1777 var/tmp
    mount -t proc proc proc
    mount -t sysfs -o ro sys sys
    ip link add eth0 type dummy
    ip address add 192.0.2.1/24 dev eth0
    ip link set eth0 up
    cp "$0" run/script
    cp "$1"/var/lib/dpkg/info/uroce.{postinst,prerm} run
    cp -a "$1/var/lib/systemd" var/lib
    mount --mkdir --bind "$1/var/lib/dpkg" var/lib/dpkg # A copy takes a busy guest minutes.
    pivot_root . mnt
    umount --lazy /mnt
    exec env -i container=uroce-test /lib/systemd/systemd --unit=multi-user.target
}

soon() {
    local end=$((SECONDS + 180))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < end)) || { echo "gave up on: $*" && return 1; }
        sleep 0.5
    done
}

as() { setpriv --reuid="$1" --regid=nogroup --init-groups "${@:2}"; }
property() { systemctl show --value --property="$1" "${2-uroce.service}"; }
serves() { [[ $(as "$1" uroce status --json) == *"\"pid\": $(property MainPID),"* ]]; }
listens() { as member uroce status --json | grep 7174; }
is() { [[ $(property ActiveState "${2-uroce.service}") == "$1" ]]; }
replaced() { is active && [[ $(property MainPID) != "$1" ]]; }

# Between a member and root, whose memory the daemon reaches only through their own files.
ping_on() {
    as member uroce run -- rping -s -a "$1" -C 3 &
    soon listens
    [[ $(uroce run -- rping -c -a "$1" -C 3 -V -v | grep -c rdma-ping) == 3 ]]
    wait $!
    as member uroce status
}

check() {
    trap 'journalctl --no-pager --lines=60' EXIT
    set -x
    soon systemctl is-active multi-user.target
    useradd --groups uroce member
    useradd outsider
    is inactive

    systemctl enable --now uroce
    serves member # With no wait, as the start ends on readiness.
    [[ $(as outsider uroce status 2>&1) == *"no daemon"* ]]
    local pid
    pid=$(property MainPID)
    grep -P "^Uid:\t$(id -u uroce)\t" "/proc/$pid/status"
    grep -P '^Seccomp:\t2$' "/proc/$pid/status"
    grep -P '^CapBnd:\t0*2000$' "/proc/$pid/status" # CAP_NET_RAW
    [[ $(awk '/uroce-lcore0/ { print $19 }' "/proc/$pid"/task/*/stat) == -10 ]] # Its nice value.
    ping_on 127.0.0.1

    sed -i 's/^# \(udp\|metrics\)/\1/' /etc/uroce/uroce.toml
    printf '[[mr]]\nname = "kept"\nsize = 64\nfile = "/var/lib/uroce/kept"\n' >>/etc/uroce/uroce.toml
    systemctl restart uroce
    as member uroce status | grep -w udp
    ping_on 192.0.2.1
    sed -i 's/^udp/iface/' /etc/uroce/uroce.toml
    systemctl restart uroce
    as member uroce status | grep af_packet
    ping_on 192.0.2.1
    uroce mr write kept --text hello
    as member grep -a hello /var/lib/uroce/kept
    as member uroce doctor

    pid=$(property MainPID)
    kill -KILL "$pid"
    soon replaced "$pid"
    serves member

    pid=$(property MainPID)
    /run/uroce.postinst configure 0.0.1 # As an upgrade does.
    replaced "$pid"

    # A client sets off starts until systemd's limit. An emulated start takes seconds, so the usual
    # five would fit neither the limit's interval nor the client's patience.
    mkdir /run/systemd/system/uroce.service.d
    printf '[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=2\n' \
        >/run/systemd/system/uroce.service.d/slow.conf
    systemctl daemon-reload
    systemctl reset-failed uroce
    cp /etc/uroce/uroce.toml /tmp/good
    sed -i 's|/var/lib/uroce/kept|/etc/kept|' /etc/uroce/uroce.toml
    if systemctl restart uroce; then exit 1; fi
    soon is failed
    [[ $(as member uroce run -- ibv_devinfo) == *PORT_ACTIVE* ]] # On a daemon of their own.
    cp /tmp/good /etc/uroce/uroce.toml
    systemctl reset-failed
    systemctl start uroce
    serves root

    systemctl stop uroce
    soon is inactive uroce.socket
    [[ $(property Result) == success && -z $(find /dev/shm -user uroce) ]]
    systemctl start uroce
    /run/uroce.prerm remove
    is inactive
    is inactive uroce.socket
    echo "under-systemd: passed"
}

case $1 in
--boot) boot "$2" ;;
--check) check ;;
*)
    [[ -d /run/rxe-guest ]] || { echo "under-systemd: run this in tools/rxe-guest" >&2 && exit 2; }
    unshare --mount --pid --net --uts --ipc --cgroup --kill-child "$0" --boot "$1" &
    children=/proc/$!/task/$!/children
    booted() { read -r -a init <"$children" || [[ -d /proc/${init[0]-none}/root/run/systemd/system ]]; }
    soon booted
    nsenter --target "${init[0]}" --all --root --wd env -i PATH=/usr/bin:/usr/sbin \
        bash /run/script --check
    ;;
esac
