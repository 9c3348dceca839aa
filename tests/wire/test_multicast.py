"""IGMP and MLD, as a Linux bridge and scapy see them."""
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from scapy.contrib.igmp import IGMP
from scapy.contrib.igmpv3 import IGMPv3, IGMPv3mq, IGMPv3mr
from scapy.layers import inet, inet6
from scapy.layers.l2 import Dot1Q, Ether

from harness import assert_well_formed, programs, require_taps, require_tool, wait_until
from wire.rig import IP, IP6, MAC, PATH, PEER_IP, Requests, Rig

GROUP, GROUP6 = "239.1.2.3", "ff15::1:2:3"
IS_MEMBER, LEFT, JOINED = 2, 3, 4
ADDRESSES = ["--ip", f"{IP}/24", "--ip", f"{IP6}/64"]


def member(daemon, *groups, way="verbs"):
    process = programs.start(daemon, sys.executable, Path(__file__).with_name("member_script.py"),
                             way, IP6 if ":" in groups[0] else IP, *groups, stdin=subprocess.PIPE)
    process.wait_for("joined")
    return process


def leave(process):
    process.stdin.close()
    process.finish()


def on_a_switch(network, kind):
    """A daemon, and a function that gives the groups that its switch has learned."""
    if kind == "iface":
        near, switch = network.pair((f"{IP}/24", None))
        near.ip(f"address add {IP6}/64 dev eth0")
        daemon = network.daemon(near, "--iface", "eth0")
    else:
        require_taps()
        switch = network.host()
        daemon = network.daemon(switch, "--vdev", "net_tap0,iface=eth0", *ADDRESSES)
    switch.ip("link add br0 up type bridge mcast_snooping 1")
    switch.ip("link set eth0 master br0")
    switch.run(require_tool("bridge"), *"link set dev eth0 fastleave on".split())

    def learned():
        tables = json.loads(switch.run("bridge", "-json", "mdb", "show").stdout)
        return {entry["grp"] for table in tables for entry in table["mdb"]}
    return daemon, learned


@pytest.mark.parametrize("kind", ["iface", "tap"])
@pytest.mark.parametrize("way", ["verbs", "cm"])
@pytest.mark.parametrize("group", [GROUP, GROUP6])
def test_a_switch_learns_of_a_join_and_of_a_leave(network, kind, way, group):
    daemon, learned = on_a_switch(network, kind)
    process = member(daemon, group, way=way)
    wait_until(lambda: group in learned(), "the join")
    leave(process)
    wait_until(lambda: group not in learned(), "the leave")


@pytest.mark.parametrize("kind", ["iface", "tap"])
def test_a_group_is_left_only_by_its_last_member(network, kind):
    daemon, learned = on_a_switch(network, kind)
    many = [f"239.2.0.{n}" for n in range(100)]  # More than the kernel's sockets take.
    first, second = member(daemon, GROUP, *many), member(daemon, GROUP, way="cm")
    wait_until(lambda: learned() >= {GROUP, *many}, "the joins")
    first.kill()
    wait_until(lambda: learned().isdisjoint(many), "the leaves")
    assert GROUP in learned()
    leave(second)
    wait_until(lambda: GROUP not in learned(), "the last leave")


@pytest.fixture
def rig(network):
    """The kernel has no device for the VLAN, so the daemon speaks for itself."""
    made = Rig.on_veth(network, "[port]\nvlan = 5")
    yield made
    assert_well_formed(made.peer.heard)


def hear(peer, wanted):
    """The next tagged frame for which `wanted` is true."""
    def next_one():
        frame = Ether(peer.next_frame())
        return frame if Dot1Q in frame and wanted(frame) else None
    frame = wait_until(next_one, "a report")
    assert (frame.src, frame.vlan) == (MAC, 5)
    if inet.IP in frame:
        assert (frame[inet.IP].src, frame.ttl) == (IP, 1) and inet.IPOption_Router_Alert in frame
        assert inet.checksum(frame[inet.IP].original[24:frame[inet.IP].len]) == 0
    else:
        assert frame[inet6.IPv6].src.startswith("fe80::") and frame.hlim == 1
        assert inet6.RouterAlert in frame
    return frame


def records(frame):
    if IGMPv3mr in frame:
        return {(record.rtype, record.maddr) for record in frame[IGMPv3mr].records}
    if inet6.ICMPv6MLReport2 in frame:
        # scapy takes each record for the payload of the one before.
        return {(record.rtype, record.dst) for first in frame[inet6.ICMPv6MLReport2].records
                for record in first.iterpayloads()}
    return set()


def igmp(message, vlan=5):
    return bytes(Ether(src=PATH.source_mac, dst="01:00:5e:00:00:01") / Dot1Q(vlan=vlan)
                 / inet.IP(src=PEER_IP, dst="224.0.0.1", ttl=1, proto=2,
                           options=[inet.IPOption_Router_Alert()]) / message)


def mld(message):
    return bytes(Ether(src=PATH.source_mac, dst="33:33:00:00:00:01") / Dot1Q(vlan=5)
                 / inet6.IPv6(src="fe80::2", dst="ff02::1", hlim=1)
                 / inet6.IPv6ExtHdrHopByHop(options=[inet6.RouterAlert()]) / message)


def test_queries_are_answered_with_the_groups_that_they_ask_about(rig):
    member(rig.daemon, GROUP, "239.9.9.9", "224.0.0.1", GROUP6)

    def answer(query):
        rig.peer.send(query)
        frame = hear(rig.peer, lambda f: any(kind == IS_MEMBER for kind, _ in records(f)))
        return {group for _, group in records(frame)}
    assert answer(igmp(IGMPv3(mrcode=1) / IGMPv3mq())) == {GROUP, "239.9.9.9"}
    assert answer(igmp(IGMPv3(mrcode=1) / IGMPv3mq(gaddr=GROUP))) == {GROUP}
    assert answer(mld(inet6.ICMPv6MLQuery2(mrd=10, mladdr=GROUP6))) == {GROUP6}
    assert answer(mld(inet6.ICMPv6MLQuery2(mrd=10))) == {GROUP6, "ff02::1:ff00:1"}


def test_an_older_querier_is_answered_in_its_own_version(rig):
    process = member(rig.daemon, GROUP, GROUP6)
    rig.peer.send(igmp(IGMP(mrcode=1)))
    assert hear(rig.peer, lambda f: IGMP in f and f[IGMP].type == 0x16).gaddr == GROUP
    rig.peer.send(mld(inet6.ICMPv6MLQuery(mrd=10)))
    hear(rig.peer, lambda f: inet6.ICMPv6MLReport in f and f.mladdr == GROUP6)
    leave(process)
    frame = hear(rig.peer, lambda f: IGMP in f and f[IGMP].type == 0x17)
    assert (frame[inet.IP].dst, frame.gaddr) == ("224.0.0.2", GROUP)
    assert hear(rig.peer, lambda f: inet6.ICMPv6MLDone in f).mladdr == GROUP6


def test_a_broken_query_or_another_vlans_changes_nothing(rig):
    old = igmp(IGMP(mrcode=1))
    rig.peer.send(igmp(IGMP(mrcode=1, chksum=1)), igmp(IGMP(mrcode=1), vlan=6), old[:-3],
                  replace(PATH, vlan=5).frame(Requests(0x77).send(0)))
    rig.daemon.wait_for_reason("unknown_qpn")
    member(rig.daemon, GROUP)
    assert records(hear(rig.peer, lambda frame: True)) == {(JOINED, GROUP)}


def test_a_link_that_comes_up_is_told_of_the_groups(rig):
    rig.daemon.uroce("fault", "add", "port-down")
    process = member(rig.daemon, GROUP)
    rig.daemon.uroce("fault", "clear")
    hear(rig.peer, lambda frame: (JOINED, GROUP) in records(frame))
    leave(process)
    hear(rig.peer, lambda frame: (LEFT, GROUP) in records(frame))
