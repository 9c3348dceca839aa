"""The layers below the BTH, and the link that the daemon shares with a kernel."""
import random
import signal
from dataclasses import replace

import pytest
from scapy.layers.inet import ICMP, IP as IPv4, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, IPv6, IPv6ExtHdrFragment
from scapy.layers.l2 import ARP, Dot1Q, Ether
from scapy.packet import Raw

from harness import assert_well_formed, require_tool, wait_until
from wire.rig import (DATA, IP, IP6, MAC, PATH, PATH6, PEER_IP, PEER_IP6, PEER_MAC, TARGET,
                      Requests, Rig, ack)

SHARED = (f"{IP}/24", None)  # The daemon's address is also its kernel's.


@pytest.mark.parametrize("vlan", [None, 5])
@pytest.mark.parametrize("path", [PATH, PATH6], ids=["IPv4", "IPv6"])
def test_the_reply_goes_back_the_way_the_request_came(rig, fresh, path, vlan):
    qp = fresh("rc")
    path = replace(path, source_mac="02:00:00:00:07:07", vlan=vlan)
    replies = rig.exchange(path.frame(qp.write(100)), path.frame(qp.read(101)))
    assert replies[-1].payload == DATA
    for packet in (reply.packet for reply in replies):
        ip = packet[UDP].underlayer
        assert (packet.src, packet.dst) == (MAC, path.source_mac)
        assert (ip.src, ip.dst) == (path.ip, path.source_ip)
        assert (packet[Dot1Q].vlan if Dot1Q in packet else None) == vlan


def test_fields_that_routers_change_are_outside_the_icrc(rig, fresh):
    qp = fresh("rc")
    frame = PATH.frame(qp.write(100, fecn=1), tos=0x6A, ttl=3, udp={"chksum": None})
    assert rig.answers(frame) == [ack(100, 1)]
    assert rig.answers(PATH6.frame(qp.write(101), tc=0x6A, fl=77, hlim=3)) == [ack(101, 2)]


def test_ethernet_padding_is_not_part_of_the_packet(rig, fresh):
    assert rig.answers(PATH.frame(fresh("rc").send(100, b"")) + bytes(6)) == [ack(100, 1)]


def ipv6_fragment(request):
    return bytes(PATH6.ethernet() / IPv6(src=PEER_IP6, dst=IP6) / IPv6ExtHdrFragment(m=1, nh=17)
                 / Raw(PATH6.frame(request)[54:]))


BAD_FRAMES = {
    "RoCE v1": (lambda r: bytes(Ether(src=PEER_MAC, dst=MAC, type=0x8915) / Raw(bytes(80))),
                "roce_v1", "0x8915"),
    "IPv6 fragment": (ipv6_fragment, "ip_fragment", "fragment"),
    "IPv4 checksum": (lambda r: PATH.frame(r, chksum=0xBAD), "ip_header_invalid", "0xbad"),
    "IPv4 options": (lambda r: PATH.frame(r, options=[IPOption_NOP()] * 4),
                     "ip_header_invalid", "0x46"),
    "UDP length": (lambda r: PATH.frame(r, udp={"len": 20}), "udp_length_mismatch", "20"),
    "UDP port": (lambda r: PATH.frame(r, udp={"dport": 4792}), "wrong_udp_port", "4792"),
    "UDP port, IPv6": (lambda r: PATH6.frame(r, udp={"dport": 4792}), "wrong_udp_port", "4792"),
    "cut short": (lambda r: PATH.frame(r)[:-6], "frame_truncated", "68"),
    "another MAC": (lambda r: replace(PATH, mac="02:00:00:00:00:09").frame(r), "wrong_mac", MAC),
    "another IP": (lambda r: replace(PATH, ip="10.0.0.9").frame(r), "wrong_ip", IP),
}


@pytest.mark.parametrize("case", BAD_FRAMES)
def test_a_bad_frame_is_dropped_by_name(rig, fresh, case):
    make, reason, words = BAD_FRAMES[case]
    assert rig.answers(make(fresh("rc").write(100))) == []
    assert words in rig.refusal(reason)["message"]
    assert rig.memory() == bytes(8)


def test_a_fragmented_request_is_dropped_by_name(rig, fresh):
    whole = Ether(PATH.frame(fresh("rc").write(100, bytes(1000)), flags=0))
    assert rig.answers(*map(bytes, fragment(whole, 512))) == []
    assert "Don't Fragment" in rig.refusal("ip_fragment")["fix"]


def test_damaged_frames_are_all_counted_and_change_nothing(network):
    rig = Rig.on_veth(network, TARGET)
    good = PATH.frame(Requests().write(100))
    generator = random.Random(1)
    frames = [good[:length] for length in range(42, len(good))]
    for _ in range(200):
        at = generator.randrange(47, len(good))  # The ICRC covers everything from here on.
        frames.append(good[:at] + bytes([good[at] ^ generator.randrange(1, 256)]) + good[at + 1:])
    assert rig.answers(*frames) == []
    reasons = rig.daemon.reasons()
    assert sum(reasons.values()) - reasons.get("not_roce", 0) == len(frames)
    assert rig.memory() == bytes(8)


@pytest.mark.parametrize("policy, reason, taken, in_why", [
    ("check", "icrc_mismatch", False, True),
    ("warn", "icrc_tolerated", True, True),
    ("ignore", "icrc_ignored", True, False)])
def test_the_icrc_policy_decides_on_a_wrong_icrc(network, policy, reason, taken, in_why):
    rig = Rig.on_veth(network, f'[port]\nicrc = "{policy}"\n{TARGET}')
    assert rig.answers(Requests().write(100, icrc=1)) == [ack(100, 1)] * taken
    assert reason in rig.daemon.reasons()
    assert [entry["reason"] for entry in rig.daemon.why()] == [reason] * in_why


def ping(host, address):
    return host.run(require_tool("ping"), "-c", 1, "-w", 20, "-s", 301, address).stdout


def test_a_kernel_finds_and_pings_a_daemon_that_has_addresses_of_its_own(network):
    rig = Rig.on_veth(network, TARGET, addresses=(None, f"{PEER_IP}/24"))
    far = rig.peer.host
    far.ip(f"address add {PEER_IP6}/64 dev eth0 nodad")
    for address in (IP, IP6):
        assert "1 received" in ping(far, address)
        assert MAC in far.ip("neighbour show", address)
    rig.exchange()
    assert_well_formed(rig.peer.heard)
    assert rig.daemon.why() == []


def replies_to(rig, question, is_reply):
    """Asks until one reply has come, then counts them all."""
    start = len(rig.peer.heard)
    rig.peer.send(bytes(question))
    while not is_reply(Ether(rig.peer.next_frame())):
        pass
    rig.daemon.status()  # The control thread answers these, and it has now had its turn.
    rig.exchange()
    return [packet for packet in map(Ether, rig.peer.heard[start:]) if is_reply(packet)]


def arp_request(address, path=PATH):
    return (replace(path, mac="ff:ff:ff:ff:ff:ff").ethernet()
            / ARP(hwsrc=PEER_MAC, psrc=PEER_IP, pdst=address))


def is_arp_reply(packet):
    return ARP in packet and packet[ARP].op == 2


def test_arp_is_answered_on_its_vlan_and_only_for_our_address(rig):
    rig.peer.send(bytes(arp_request("10.0.0.9")))
    [reply] = replies_to(rig, arp_request(IP, replace(PATH, vlan=7)), is_arp_reply)
    assert (reply[Dot1Q].vlan, reply[ARP].psrc, reply[ARP].hwsrc) == (7, IP, MAC)


def test_nothing_is_answered_twice_when_the_kernel_has_the_address(network):
    rig = Rig.on_veth(network, TARGET, addresses=SHARED)
    rig.daemon.host.ip(f"address add {IP6}/64 dev eth0 nodad")
    rig.daemon.host.ip("neighbour add", PEER_IP6, "lladdr", PEER_MAC, "dev eth0")
    assert f"{IP6}/64" in rig.daemon.port()["addresses"]
    for question, is_reply in [
            (arp_request(IP), is_arp_reply),
            (PATH.ethernet() / IPv4(src=PEER_IP, dst=IP) / ICMP(), lambda p: ICMP in p),
            (PATH.ethernet() / IPv6(src=PEER_IP6, dst=IP6) / ICMPv6EchoRequest(),
             lambda p: ICMPv6EchoReply in p)]:
        assert len(replies_to(rig, question, is_reply)) == 1


def test_the_kernel_does_not_answer_roce_with_port_unreachable(network):
    rig = Rig.on_veth(network, TARGET, addresses=SHARED)
    rig.daemon.host.ip("neighbour add", PEER_IP, "lladdr", PEER_MAC, "dev eth0")
    assert rig.answers(Requests().write(100)) == [ack(100, 1)]
    echo = PATH.ethernet() / IPv4(src=PEER_IP, dst=IP) / ICMP()
    replies_to(rig, echo, lambda packet: ICMP in packet and packet[ICMP].type == 0)
    assert [p[ICMP].type for p in map(Ether, rig.peer.heard) if ICMP in p] == [0]


def test_the_hosts_other_traffic_is_nobodys_mistake(network):
    rig = Rig.on_veth(network, TARGET, addresses=(f"{IP}/24", f"{PEER_IP}/24"))
    ping(rig.peer.host, IP)
    header = PATH.ethernet() / IPv4(src=PEER_IP, dst=IP)
    datagram = header / UDP(sport=4000, dport=53) / Raw(b"\xff" * 3000)
    rig.exchange(bytes(header / UDP(sport=4000, dport=53) / Raw(b"\x55" * 40)),
                 bytes(header / UDP(sport=4000, dport=9)),
                 *map(bytes, fragment(datagram, 1400)),
                 bytes(Ether(src=PEER_MAC, dst="01:80:c2:00:00:0e", type=0x88CC) / Raw(bytes(50))))
    assert rig.daemon.why() == []
    assert "warning" not in rig.daemon.log


def wait_for_link(rig):
    wait_until(lambda: rig.daemon.port()["link"] == "up", "the daemon's end to come up")
    wait_until(lambda: rig.peer.host.link()["operstate"] == "UP", "the peer's end to come up")


def test_the_port_follows_the_link_down_and_up(network):
    rig = Rig.on_veth(network, TARGET)
    qp = Requests()
    for psn, host in enumerate((rig.peer.host, rig.daemon.host), 100):
        host.ip("link set eth0 down")
        wait_until(lambda: rig.daemon.port()["link"] == "down", "the link to go down")
        host.ip("link set eth0 up")
        wait_for_link(rig)
        rig.peer.socket = rig.peer.host.packet_socket()  # The old one holds ENETDOWN.
        assert rig.answers(qp.write(psn)) == [ack(psn, psn - 99)]
    assert rig.daemon.why() == []


def test_a_daemon_started_on_a_link_that_is_down_serves_once_it_is_up(network):
    rig = Rig.on_veth(network, TARGET)
    near = rig.daemon.host
    rig.daemon.stop()
    near.ip("link set eth0 down")
    rig.daemon = network.daemon(near, "--iface", "eth0", "--ip", IP, config=TARGET)
    assert rig.daemon.port()["link"] == "down"
    near.ip("link set eth0 up")
    wait_for_link(rig)
    assert rig.answers(Requests().write(100)) == [ack(100, 1)]


def test_the_port_follows_the_interfaces_addresses_and_mtu(network):
    rig = Rig.on_veth(network, TARGET, addresses=SHARED)
    rig.daemon.host.ip("address add 10.0.1.1/24 dev eth0")
    rig.daemon.host.ip("link set eth0 mtu 9000")
    port = rig.daemon.port()
    assert (port["mtu"], port["rdma_mtu"]) == (9000, 4096)
    assert [gid["gid"] for gid in port["gids"][1:]] == [f"::ffff:{IP}", "::ffff:10.0.1.1"]
    assert rig.answers(replace(PATH, ip="10.0.1.1").frame(Requests().write(100))) == [ack(100, 1)]


def test_the_daemon_outlives_its_interface(network):
    rig = Rig.on_veth(network, TARGET)
    rig.daemon.host.ip("link delete eth0")
    assert rig.daemon.port()["link"] == "down"


@pytest.mark.parametrize("promiscuous", ["on", "off"])
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_the_interface_is_left_as_it_was_found(network, promiscuous, ending):
    near, _ = network.pair()
    near.ip("link set eth0 promisc", promiscuous)
    before = near.link()
    daemon = network.daemon(near, "--iface", "eth0", config='[port]\nmac = "06:06:06:06:06:06"')
    getattr(daemon, ending)()
    assert near.link() == before


@pytest.mark.parametrize("policy, accepted, reasons", [
    ("check", [100, 101, 103], {"icrc_mismatch": 1}),
    ("warn", [100, 101, 102, 103], {"icrc_tolerated": 1}),
    ("ignore", [100, 101, 102, 103], {"icrc_ignored": 4})])
def test_each_frame_of_a_burst_to_one_qp_meets_the_icrc_policy(network, policy, accepted, reasons):
    rig = Rig.on_veth(network, f'[port]\nicrc = "{policy}"\n{TARGET}psn_check = "resync"')
    burst = [PATH.frame(Requests().write(psn, icrc=1 if psn == 102 else None))
             for psn in range(100, 104)]
    rig.daemon.process.send_signal(signal.SIGSTOP)
    rig.peer.send(*burst)
    rig.daemon.process.send_signal(signal.SIGCONT)
    assert [rig.peer.receive().psn for _ in accepted] == accepted
    assert {reason: count for reason, count in rig.daemon.reasons().items()
            if reason.startswith("icrc")} == reasons


def test_frames_lost_to_a_full_ring_are_counted(network):
    rig = Rig.on_veth(network, TARGET)
    frame = PATH.frame(Requests(0x999).write(100))
    rig.daemon.process.send_signal(signal.SIGSTOP)
    rig.peer.send(*[frame] * 5000)
    rig.daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: sum(rig.daemon.reasons().values()) >= 5000, "every frame to be counted")
    assert "--poll busy" in rig.daemon.why("rx_overflow")[0]["fix"]
