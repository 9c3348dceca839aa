"""A veth passes on whole what a socket sends with UDP_SEGMENT, and --iface takes it apart."""
import os
import re
import struct

import pytest
from scapy.layers.l2 import Dot1Q

from harness import require_tool, roce, wait_until
from harness.peer import Peer
from harness.roce import Op, reth
from harness.segments import SegmentSender, flipped
from wire.rig import (ADDRESS, IP, IP6, MAC, MARKER, PATH, PATH6, PEER_IP, PEER_IP6, PEER_MAC, QPN,
                      RKEY, Requests, Rig, ack, briefs, pattern)

CONFIG = f"""{MARKER}
[[mr]]
name = "memory"
size = "1MiB"
addr = {ADDRESS}
rkey = {RKEY}
""" + "".join(f'[[qp]]\nname = "{name}"\nqpn = {QPN + i}\npsn = 100\n{keys}\n'
              for i, (name, keys) in enumerate([
                  ("1024", "mtu = 1024"), ("4096", "mtu = 4096"), ("any", 'psn_check = "resync"')]))
AT_MTU = {1024: Requests(QPN), 4096: Requests(QPN + 1)}
ANY_PSN = Requests(QPN + 2)
SOL_PACKET, PACKET_VNET_HDR, NEEDS_CHECKSUM, GSO_UDP = 263, 15, 1, 5


def make_rig(network, **options):
    near, far = network.pair((None, f"{PEER_IP}/24"), mtu=4200, macs=(MAC, PEER_MAC))
    far.ip(f"address add {PEER_IP6}/64 dev eth0 nodad")
    daemon = network.daemon(near, "--iface", "eth0", "--ip", f"{IP}/24", "--ip", f"{IP6}/64",
                            config=CONFIG, **options)
    rig = Rig(daemon, Peer(far, PATH))
    rig.senders = {4: SegmentSender(network, far, PATH), 6: SegmentSender(network, far, PATH6)}
    return rig


@pytest.fixture(scope="module")
def lasting_rig(module_network):
    return make_rig(module_network)


@pytest.fixture
def rig(lasting_rig):
    lasting_rig.exchange()
    for name in ("1024", "4096", "any"):
        lasting_rig.daemon.reset(name)
    lasting_rig.daemon.write("memory", 0, bytes(1 << 17))
    lasting_rig.daemon.why(clear=True)
    return lasting_rig


def check_a_long_write(rig, version, mtu):
    """FIRST goes with one shorter packet, and all the rest in a second datagram."""
    data = pattern(60_000)
    packets = AT_MTU[mtu].message(Op.WRITE_FIRST, 100, data, mtu, reth(ADDRESS, RKEY, len(data)))
    rig.senders[version].send(*packets[:2])
    rig.senders[version].send(*packets[2:])
    assert rig.peer.receive().brief == ack(99 + len(packets), 1)
    assert rig.memory(len(data)) == data
    assert rig.daemon.why() == []


@pytest.mark.parametrize("version, mtu", [(4, 1024), (4, 4096), (6, 4096)])
def test_a_write_in_long_datagrams_lands_and_is_acknowledged(rig, version, mtu):
    check_a_long_write(rig, version, mtu)


def test_it_needs_no_capability_but_net_raw(network):
    only_raw = [require_tool("setpriv"), "--bounding-set=-all,+net_raw", "--inh-caps=-all"]
    check_a_long_write(make_rig(network, prefix=only_raw), 4, 4096)


def test_a_datagram_of_the_greatest_length_arrives(rig):
    sizes = [4096] * 15 + [3552]  # With their headers, the 65,504 bytes that IPv4 has room for.
    rig.senders[4].send(*(AT_MTU[4096].write(100 + i, pattern(size), ADDRESS + 4096 * i)
                          for i, size in enumerate(sizes)))
    assert [frame.psn for frame in rig.exchange()] == list(range(100, 116))
    assert rig.memory(3552, 15 * 4096) == pattern(3552)


def test_long_and_short_datagrams_and_plain_frames_keep_their_order(rig):
    """They wait together, so bursts end within datagrams, and nothing follows the last."""
    requests, sender, psn = AT_MTU[1024], rig.senders[4], 100
    with rig.daemon.stopped():
        for count, size in [(10, 8), (1, 300), (40, 700), (0, 8), (3, 13), (30, 1000), (50, 4)]:
            packets = [requests.send(psn + i, pattern(size)) for i in range(max(count, 1))]
            sender.send(*packets) if count else rig.peer.send(*packets)
            psn += len(packets)
    assert [rig.peer.receive().brief for _ in range(100, psn)] == [
        ack(each, each - 99) for each in range(100, psn)]


@pytest.mark.parametrize("size, damaged, at", [(8, 0, -6), (1000, 0, 42), (1000, 3, -1)])
def test_a_damaged_segment_is_refused_by_name_and_the_others_are_taken(rig, size, damaged, at):
    sender = rig.senders[4]
    frames = sender.frames([ANY_PSN.write(100 + i, pattern(size)) for i in range(6)])
    frames = flipped(frames, damaged, at)
    sender.send_frames(frames)
    assert [frame.psn - 100 for frame in rig.exchange()] == [i for i in range(6) if i != damaged]
    right = roce.resealed(frames[damaged])[-4:]
    refusal, *rest = rig.daemon.why()
    assert refusal["reason"] == "icrc_mismatch" and right.hex() in refusal["message"]
    assert [entry["reason"] for entry in rest] == (["packets_missing"] if damaged else [])


def test_one_packet_from_a_socket_still_has_its_slip_named(rig):
    rig.senders[4].send(ANY_PSN.send(100, pattern(500), icrc=0))
    assert rig.exchange() == []
    rig.refusal("icrc_zero")


@pytest.mark.parametrize("size", [8, 1024])
def test_the_segments_of_a_tagged_datagram_with_a_fixed_id_keep_both(rig, size):
    """As GRO may make it. No UDP socket can, so a packet socket tells the kernel what it is."""
    path = roce.Path(PEER_MAC, PEER_IP, MAC, IP, vlan=5)
    segments = [path.frame(AT_MTU[1024].write(100 + i, pattern(size)), id=77)[46:]
                for i in range(6)]
    merged = path.frame(b"".join(segments), {"chksum": 1}, id=77)
    virtio_header = struct.pack("<BBHHHH", NEEDS_CHECKSUM, GSO_UDP, 46, len(segments[0]), 38, 6)
    raw = rig.peer.host.packet_socket()
    raw.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 2):
        pytest.skip("a packet socket cannot send UDP segments before Linux 6.2")
    raw.send(virtio_header + merged)
    replies = rig.exchange()
    assert briefs(replies) == [ack(100 + i, 1 + i) for i in range(6)]
    assert {reply.packet[Dot1Q].vlan for reply in replies} == {5}


def test_each_segment_that_finds_the_buffer_full_is_counted(network):
    rig = make_rig(network)
    sender = rig.senders[4]
    frames = sender.frames([Requests(0x999).write(100 + i, bytes(4096)) for i in range(15)])
    with rig.daemon.stopped():
        for _ in range(300):  # 18 MB, in fewer datagrams than the ring has slots.
            sender.send_frames(frames)

    def counted():
        reasons = rig.daemon.reasons()
        return [reasons.get(reason, 0) for reason in ("rx_overflow", "unknown_qpn")]
    wait_until(lambda: sum(counted()) == 300 * 15, lambda: f"all among {rig.daemon.reasons()}")
    assert all(counted())
    rig.daemon.why(clear=True)
    check_a_long_write(rig, 4, 4096)


def test_datagrams_that_waited_while_the_link_went_down_are_not_mixed_up(network):
    rig = make_rig(network)
    sender = rig.senders[4]
    with rig.daemon.stopped():
        sender.send(*(ANY_PSN.write(100 + i, bytes(1024)) for i in range(8)))
        rig.daemon.host.ip("link set eth0 down")
        rig.daemon.host.ip("link set eth0 up")
    for host in (rig.daemon.host, rig.peer.host):
        wait_until(lambda: host.link()["operstate"] == "UP", "the link to come up")
    wait_until(lambda: rig.daemon.port()["link"] == "up", "the daemon to see that")
    rig.exchange()
    sender.send(*(ANY_PSN.write(200 + i, pattern(1024)) for i in range(8)))
    assert [frame.psn for frame in rig.exchange()] == list(range(200, 208))
