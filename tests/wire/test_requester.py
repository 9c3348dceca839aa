"""A program's QP against a hand-made responder: what it sends, and what it makes of the answers."""
import time

import pytest

from harness import programs, roce, wait_until
from harness.puppet import BAD_RESPONSE, RETRY_EXCEEDED, SUCCESS, Puppet
from harness.roce import Op
from wire.rig import IP, PEER_IP, Rig

PEER_QPN = 0x22


def connected(network, count=1, timeout=0, config=""):
    rig = Rig.on_veth(network, config, addresses=(f"{IP}/24", f"{PEER_IP}/24"))
    puppets = [Puppet(rig.daemon) for _ in range(count)]
    for puppet in puppets:
        puppet.connect(PEER_IP, PEER_QPN, timeout)
    return rig, *puppets


def response(puppet, opcode, psn, size=0):
    headers = b"" if opcode == Op.READ_MIDDLE else roce.aeth(roce.ACK, 1)
    return roce.bth(opcode, puppet.qpn, psn, headers, bytes(size), ackreq=0)


@pytest.mark.parametrize("opcodes, words", [
    ([Op.READ_FIRST, Op.READ_MIDDLE, Op.READ_LAST], None),
    ([Op.READ_MIDDLE] * 3, "its opcode is READ_MIDDLE, expected READ_FIRST"),
    ([Op.READ_FIRST, Op.READ_MIDDLE, Op.READ_MIDDLE], "is READ_MIDDLE, expected READ_LAST")])
def test_a_read_needs_first_middle_and_last(network, opcodes, words):
    rig, puppet = connected(network)
    puppet.do("read", 1, 3072)
    assert rig.peer.receive().opcode == Op.READ
    rig.peer.send(*(response(puppet, opcode, 100 + i, 1024) for i, opcode in enumerate(opcodes)))
    assert puppet.completions(1) == [(1, BAD_RESPONSE if words else SUCCESS)]
    if words:
        [entry] = rig.daemon.why("response_invalid")
        assert words in entry["explanation"]


def test_an_ack_with_the_next_psn_is_told_with_the_one_outstanding(network):
    rig, puppet = connected(network, timeout=15)
    ack = rig.peer.path.frame(response(puppet, Op.ACK, 101))
    puppet.do("send", 1, 8)
    assert rig.peer.receive().psn == 100
    rig.peer.send(ack)
    assert puppet.completions(1) == [(1, RETRY_EXCEEDED)]
    [stray] = rig.daemon.why("response_unexpected")
    assert "has PSN 101" in stray["explanation"] and "PSN 100 is outst" in stray["explanation"]
    words = "What came back: a response with PSN 101, while PSN 100 was outstanding."
    assert words in rig.daemon.why("retry_exceeded")[0]["explanation"]
    assert words in rig.daemon.status()["qps"][0]["error"]


def test_qps_on_two_lcores_share_the_window_to_a_peer(network):
    """The peer is silent, so the rest may leave only when the first packets' 50 ms are over."""
    rig, *puppets = connected(network, count=2, config="[daemon]\nlcores = 2")
    assert {qp["lcore"] for qp in rig.daemon.status()["qps"]} == {0, 1}
    start = time.monotonic()
    for puppet in puppets:
        puppet.tell("send 1 65536\nsend 2 65536")
    frames = 0
    while frames <= 192:
        frames += len(rig.peer.next_frame()) > 1024
    assert time.monotonic() - start >= 0.045
    wait_until(lambda: rig.daemon.stats()["totals"]["tx_packets"] == 256, "the rest to leave")


def test_programs_on_three_lcores_all_get_through_one_window(network):
    """With no ACK timeout to rescue it, an lcore that slept through its turn would hang."""
    near, far = network.pair()
    server = network.daemon(near, "--iface", "eth0")
    client = network.daemon(far, "--iface", "eth0", "--lcores", 3)
    runs = []
    for port, program in enumerate(["ib_write_bw", "ib_read_bw", "ib_write_bw"], 18600):
        command = [program, "-x", 1, "-F", "-n", 100, "-q", 2, "-u", 31, "-p", port]
        runs.append((programs.start_server(server, *command, port=port), command))
    clients = [programs.start(client, *command, IP) for _, command in runs]
    for process in clients + [serving for serving, _ in runs]:
        process.finish(timeout=120)
    assert client.stats()["totals"]["retransmitted"] == 0
