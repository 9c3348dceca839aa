"""Hand-made frames to a --udp port, and what comes back."""
import pytest
from scapy.layers.inet import IP as IPv4

from harness import wait_until
from harness.peer import Peer
from harness.roce import CNP
from harness.segments import flipped
from observe import captures
from udp.lab import SMALL_BUFFERS, segment_in_software, udp_daemons
from wire.rig import (DATA, IP, IP6, MAC, PATH, PATH6, PEER_IP, PEER_IP6, PEER_MAC, TARGET,
                      Requests, Rig, ack, pattern)

ECT0, CE = 2, 3
REQUESTS = Requests()


def make_rig(network, config=""):
    near, far = network.pair((f"{IP}/24", None), mtu=9000, macs=(MAC, PEER_MAC))
    near.ip(f"address add {IP6}/64 dev eth0")
    for address in (PEER_IP, PEER_IP6):
        near.ip("neighbour add", address, "lladdr", PEER_MAC, "dev eth0")
    segment_in_software(near)
    return Rig(*udp_daemons(network, near, config=f"{config}\n{TARGET}"), Peer(far, PATH))


@pytest.fixture(scope="module")
def lasting_rig(module_network):
    return make_rig(module_network)


@pytest.fixture
def rig(lasting_rig):
    lasting_rig.exchange()
    lasting_rig.daemon.reset("qp")
    lasting_rig.daemon.write("memory", 0, bytes(4096))
    lasting_rig.daemon.why(clear=True)
    return lasting_rig


def test_a_write_lands_whatever_its_ipv4_id(rig):
    ids = [0, 1, 0x1234, 0xFFFF, 0, 0x8000]
    frames = [PATH.frame(REQUESTS.write(100 + i, pattern(100 * i + 8)), id=id)
              for i, id in enumerate(ids)]
    assert rig.answers(*frames) == [ack(100 + i, 1 + i) for i in range(len(ids))]
    assert rig.memory(508) == pattern(508)
    assert rig.daemon.why() == []


def test_ipv6_needs_no_udp_checksum(rig):
    assert rig.answers(PATH6.frame(REQUESTS.write(100))) == [ack(100, 1)]
    assert rig.memory() == DATA


@pytest.mark.parametrize("path", [PATH, PATH6], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("at", [-1, -5, -1000])
def test_a_flipped_bit_is_refused_by_name_also_inside_a_train(rig, path, at):
    frames = [path.frame(REQUESTS.write(100 + i, bytes([1 + i]) * 1024)) for i in range(3)]
    assert rig.answers(*flipped(frames, 2, at)) == [ack(100, 1), ack(101, 2)]
    assert rig.refusal("icrc_mismatch")["psn"] == 102
    assert rig.memory(1024) == bytes([2]) * 1024


def test_a_frame_without_df_is_refused_and_the_fix_says_so(rig):
    assert rig.exchange(PATH.frame(REQUESTS.write(100), flags=0)) == []
    assert "DF" in rig.refusal("icrc_mismatch")["fix"]


@pytest.mark.parametrize("payload", [b"", b"short", bytes(8000)], ids=["empty", "short", "long"])
def test_a_datagram_of_a_length_that_no_packet_has_is_named(rig, payload):
    assert rig.exchange(PATH.frame(payload)) == []
    rig.refusal("frame_truncated")


def test_a_mark_draws_a_cnp(rig):
    cnp, answer = sorted(rig.exchange(PATH.frame(REQUESTS.write(100), tos=CE)),
                         key=lambda frame: frame.opcode != CNP)
    assert (cnp.opcode, cnp.packet[IPv4].tos, answer.brief) == (CNP, 48 << 2 | ECT0, ack(100, 1))
    assert CNP in [frame.opcode for frame in rig.exchange(PATH6.frame(REQUESTS.write(101), tc=CE))]


def test_a_capture_has_whole_frames_with_right_icrcs(rig):
    path = rig.daemon.user.folder / "live.pcapng"
    path.touch()
    path.chmod(0o666)
    capture = captures.start(rig.daemon, path, "-c", 2)
    sent = PATH.frame(REQUESTS.write(100, pattern(300)), id=0x4321, ttl=7, tos=0x22)
    assert rig.peer.ask(sent).brief == ack(100, 1)
    capture.finish()
    request, answer = (frame.roce for frame in captures.frames(path))
    assert request.packet.original[14:] == sent[14:]
    assert answer.brief == ack(100, 1) and answer.has_valid_icrc()


def test_what_finds_the_socket_full_is_counted(network):
    rig = make_rig(network, SMALL_BUFFERS)
    with rig.daemon.stopped():
        rig.peer.send(*[PATH.frame(Requests(0x999).write(100, bytes(4096)))] * 100)

    def counted():
        reasons = rig.daemon.reasons()
        return [reasons.get(reason, 0) for reason in ("rx_overflow", "unknown_qpn")]
    wait_until(lambda: sum(counted()) == 100, lambda: f"all among {rig.daemon.reasons()}")
    assert 12 <= counted()[1] <= 25  # A window fits, and no more than Linux's 8 KiB each allows.
