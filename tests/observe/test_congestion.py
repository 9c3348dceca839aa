"""A frame marked ECN CE draws a CNP, and a CNP slows a sender down."""
import signal
import time
from itertools import islice
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

from harness import ROOT, assert_well_formed, roce, wait_until
from harness.roce import CNP, Op, aeth, bth, deth
from wire.rig import PATH, PATH6, QPN, SIZE, TARGET, Requests, Rig, ack

CE, ECT0, ECT1 = 3, 2, 1
PEER_QPN = 0x118  # The one in ConnectX's CNP.
CONFIG = TARGET + f'peer_qpn = {PEER_QPN}\n[[qp]]\nname = "ud"\ntype = "ud"\nqpn = 0x12\n'
CONNECTX = ROOT.parent / "shared/captures/hardware/connectx4lx-cnp.pcap"


@pytest.fixture(scope="module")
def shared_rig(module_network):
    return Rig.on_veth(module_network, CONFIG)


@pytest.fixture
def rig(shared_rig):
    shared_rig.daemon.reset("qp")
    return shared_rig


def counters(rig):
    return next(qp for qp in rig.daemon.stats()["qps"] if qp["qpn"] == QPN)


def cnps(frames):
    return [frame for frame in frames if frame.opcode == CNP]


def test_a_marked_write_is_executed_and_draws_a_cnp(rig):
    before = counters(rig)
    cnp, answer = rig.exchange(PATH.frame(Requests().write(100), tos=CE))
    assert (cnp.opcode, cnp.qpn, cnp.psn, cnp.bth.becn) == (CNP, PEER_QPN, 0, 1)
    assert (cnp.payload, cnp.packet[IP].tos) == (bytes(16), 48 << 2 | ECT0)
    assert answer.brief == ack(100, 1)
    after = counters(rig)
    assert [after[name] - before[name] for name in ("ecn_marked", "cnps_sent", "cnps")] == [1, 1, 0]
    assert_well_formed([cnp.packet])


def test_our_cnp_has_the_form_of_a_connectx_cnp(rig):
    if not CONNECTX.exists():
        pytest.skip(f"{CONNECTX} is not here")
    theirs = CONNECTX.read_bytes()[-74:]
    [ours] = cnps(rig.exchange(PATH.frame(Requests().write(100), tos=CE)))

    def form(frame):
        """All but the addresses, the IP identification, and the two checks that cover them."""
        return frame[12:18], frame[20:24], frame[34:-4]
    assert form(ours.packet.original) == form(theirs)


def test_a_mark_over_ipv6_draws_a_cnp_over_ipv6(rig):
    [cnp] = cnps(rig.exchange(PATH6.frame(Requests().write(100), tc=CE)))
    assert (cnp.packet[IPv6].dst, cnp.packet[IPv6].tc) == (PATH6.source_ip, 48 << 2 | ECT0)
    assert cnp.packet[UDP].sport == 0


def test_a_datagrams_cnp_goes_to_its_source_qp(rig):
    send = bth(roce.UD + Op.SEND_ONLY, 0x12, 0, deth(0x11111111, 0x77), b"data")
    assert [cnp.qpn for cnp in cnps(rig.exchange(PATH.frame(send, tos=CE)))] == [0x77]


@pytest.mark.parametrize("packet, tos", [
    (Requests().write(100), ECT0),
    (Requests().write(100), ECT1),
    (Requests().write(100, icrc=1), CE),
    (Requests(0x999).write(100), CE),
    (bth(Op.ACK, QPN, 0, aeth(roce.ACK, 0)), CE),
    (bth(CNP, QPN, 0, bytes(16), becn=1, ackreq=0), CE),
], ids=["ECT(0)", "ECT(1)", "wrong ICRC", "unknown QP", "ACK", "CNP"])
def test_only_marked_data_for_a_qp_draws_a_cnp(rig, packet, tos):
    assert cnps(rig.exchange(PATH.frame(packet, tos=tos))) == []


def test_marks_that_arrive_together_share_a_cnp(rig):
    frames = [PATH.frame(Requests().write(100 + i), tos=CE) for i in range(32)]
    before = counters(rig)["ecn_marked"]
    rig.daemon.process.send_signal(signal.SIGSTOP)
    try:
        threads = list(Path(f"/proc/{rig.daemon.pid}/task").glob("*/status"))
        wait_until(lambda: all("(stopped)" in t.read_text() for t in threads), "the daemon to stop")
        rig.peer.send(*frames)
    finally:
        rig.daemon.process.send_signal(signal.SIGCONT)
    assert 1 <= len(cnps(rig.exchange())) <= 4
    assert counters(rig)["ecn_marked"] == before + 32
    assert len(cnps(rig.exchange(PATH.frame(Requests().write(132), tos=CE)))) == 1


def test_a_cnp_that_arrives_is_counted_for_its_qp(rig):
    before = counters(rig)["cnps"]
    rig.exchange(bth(CNP, QPN, 0, bytes(16), becn=1, ackreq=0))
    assert counters(rig)["cnps"] == before + 1


def test_a_cnp_halves_the_rate_of_read_responses(network):
    """On a port of 10 Mb/s the rate then stays for 750 ms."""
    length, half_rate = 64 * 1024, 5e6
    config = TARGET.replace(f"size = {SIZE}", f"size = {length}") + '[port]\nrate = "10Mb/s"\n'
    rig = Rig.on_veth(network, config)
    packets = [PATH.frame(bth(CNP, QPN, 0, bytes(16), becn=1, ackreq=0)),
               PATH.frame(Requests().read(100, length))]
    start = time.monotonic()
    rig.peer.send(*packets)
    # Parsing them as they come would take about as long as the link does.
    frames = list(islice((frame for frame in iter(rig.peer.next_frame, None)
                          if len(frame) > 1024), 64))
    assert time.monotonic() - start >= length * 8 / half_rate
    assert [roce.parse(frame).psn for frame in frames] == list(range(100, 164))
