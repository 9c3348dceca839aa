"""One embedded NIC, whose peer is scapy."""
import pytest
from scapy.layers.l2 import ARP, Ether

from embed.rig import ADDR, IP, MAC, PEER_IP, PEER_MAC, RKEY, frames_of, new_nic
from harness import assert_well_formed, roce
from harness.roce import ACK, NAK_ACCESS, Op
from uroce.embedded import Completion

PATH = roce.Path(PEER_MAC, PEER_IP, MAC, IP)
TIMEOUT = 4096 << 2


@pytest.fixture
def nic():
    with new_nic() as made:
        made.add_mr(size=4096, addr=ADDR, rkey=RKEY)
        made.add_neighbour(ip=PEER_IP, mac=PEER_MAC)
        made.add_qp(qpn=0x11, peer_ip=PEER_IP, peer_qpn=0x22, psn=100, send_psn=500, timeout=2,
                    retry_cnt=2, dscp=26)
        yield made


def write(psn, rkey=RKEY):
    return PATH.frame(roce.bth(Op.WRITE_ONLY, 0x11, psn, roce.reth(ADDR + 8, rkey, 5), b"hello"))


def answers(nic, frame):
    nic.give_frame(frame)
    return [roce.parse(answer).brief for answer in frames_of(nic)]


def test_a_write_lands_and_is_acknowledged_at_once(nic):
    assert answers(nic, write(100)) == [(Op.ACK, ACK, 100, 1)]
    assert nic.read_memory(RKEY, 7, 7) == b"\0hello\0"
    assert (nic.count("writes"), nic.count("rx_frames"), nic.reasons()) == (1, 1, [])


def test_a_refusal_has_its_time_and_its_fix_and_a_reset_mends_the_qp(nic):
    nic.advance(777)
    assert answers(nic, write(100, rkey=5)) == [(Op.ACK, NAK_ACCESS, 100, 0)]
    [reason] = nic.reasons()
    assert (reason.time, reason.id) == (777, "rkey_unknown") and nic.count("rkey_unknown") == 1
    assert "WRITE_ONLY psn 100" in reason.headline and "0x1234" in str(reason) and reason.fix
    assert answers(nic, write(100)) == [] and "reset_qp()" in nic.reasons()[0].fix
    nic.reset_qp(0x11)
    assert answers(nic, write(100)) == [(Op.ACK, ACK, 100, 1)]
    nic.remove_qp(0x11)
    assert answers(nic, write(101)) == [] and nic.reasons()[-1].id == "unknown_qpn"


def test_posted_work_leaves_with_its_pinned_numbers_and_ends_with_the_ack(nic):
    nic.post(0x11, "write", addr=0x5000, rkey=7, data=b"abc", imm=0x01020304, id=9)
    [frame] = frames_of(nic)
    sent = roce.parse(frame)
    assert (sent.opcode, sent.qpn, sent.psn) == (Op.WRITE_ONLY_IMM, 0x22, 500)
    assert sent.payload == roce.reth(0x5000, 7, 3) + b"\1\2\3\4abc" and sent.has_valid_icrc()
    assert (sent.packet.dst, sent.packet["IP"].tos >> 2) == (PEER_MAC, 26)
    assert_well_formed([frame])
    assert nic.poll(0x11) is None
    nic.give_frame(PATH.frame(roce.bth(Op.ACK, 0x11, 500, roce.aeth(ACK, 1), ackreq=0)))
    assert nic.poll(0x11) == Completion(status="success", id=9)


def test_a_timeout_of_microseconds_is_kept_to_the_nanosecond(nic):
    nic.advance(1000)
    nic.post(0x11, "send", data=b"x")
    first = frames_of(nic)
    assert nic.deadline() == 1000 + TIMEOUT
    nic.advance(999 + TIMEOUT)
    assert frames_of(nic) == []
    nic.advance(1000 + TIMEOUT)
    assert frames_of(nic) == first


def test_one_long_step_runs_each_timer_at_its_own_time(nic):
    nic.post(0x11, "send", data=b"x")
    nic.advance(10**9)
    assert len(frames_of(nic)) == 3 and nic.poll(0x11).status == "retry_exceeded"
    [last] = [reason for reason in nic.reasons() if reason.id == "retry_exceeded"]
    assert last.time == 3 * TIMEOUT and "a timeout of under 1 ms" in last.message


def test_it_answers_arp():
    nic = new_nic()
    nic.give_frame(bytes(Ether(src=PEER_MAC, dst="ff:ff:ff:ff:ff:ff")
                         / ARP(hwsrc=PEER_MAC, psrc=PEER_IP, pdst=IP)))
    [reply] = map(Ether, frames_of(nic))
    assert (reply[ARP].op, reply[ARP].hwsrc, reply[ARP].psrc) == (2, MAC, IP)


def test_work_for_a_peer_whose_gateway_never_answers_ends_with_that_reason():
    nic = new_nic(gateway="10.0.0.254")
    qpn = nic.add_qp(peer_ip="10.9.9.9")
    nic.post(qpn, "send")
    nic.advance(10**10)
    assert {Ether(frame)[ARP].pdst for frame in frames_of(nic)} == {"10.0.0.254"}
    assert nic.poll(qpn).status == "flushed" and nic.reasons()[0].id == "neighbour_unreachable"


def test_a_qp_may_go_while_its_peer_is_being_asked_for():
    nic = new_nic()
    nic.post(nic.add_qp(peer_ip=PEER_IP), "send")
    nic.remove_qp(0x11)
    frames_of(nic)
    nic.give_frame(bytes(Ether(src=PEER_MAC, dst=MAC)
                         / ARP(op=2, hwsrc=PEER_MAC, psrc=PEER_IP, hwdst=MAC, pdst=IP)))
    assert frames_of(nic) == [] and nic.count("not_roce") == 0


def test_a_caller_that_takes_no_frames_holds_the_nic_up_and_loses_none(nic):
    qpn = nic.add_qp(type="uc", peer_ip=PEER_IP, mtu=256)
    nic.post(qpn, "write", data=bytes(256 * 5000))
    assert nic.poll(qpn) is None
    assert [int.from_bytes(frame[51:54], "big") for frame in frames_of(nic)] == list(range(5000))
    assert nic.poll(qpn).status == "success"


def test_a_clock_is_asked_at_each_call():
    time = 5000
    nic = new_nic(clock=lambda: time)
    nic.give_frame(write(0))
    time = 6000
    nic.give_frame(write(0))
    assert [reason.time for reason in nic.reasons()] == [5000, 6000]
