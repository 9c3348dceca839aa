"""The RC responder answers as Linux 6.1's rdma_rxe was measured to.

The QP has path MTU 1024, expected PSN 100, max_dest_rd_atomic 4 and min_rnr_timer 12. Where rxe
departs from the spec, the test says so and expects the spec's answer.
"""
from dataclasses import replace

import pytest

from harness.roce import (ACK, CNP, NAK_ACCESS, NAK_INVALID, NAK_SEQUENCE, RNR, UC, Op, bth, reth,
                          u32)
from wire.rig import ADDRESS, DATA, PATH, RKEY, SIZE, Requests, ack, briefs, pattern

MTU = pattern(1024)


@pytest.fixture
def qp(fresh):
    return fresh("rxe")


def test_a_write_is_acknowledged_to_the_peers_qp(rig, qp):
    [reply] = rig.exchange(qp.write(100))
    assert (reply.brief, reply.qpn) == (ack(100, 1), 0x22)
    assert rig.memory() == DATA
    assert rig.daemon.why() == []


def test_a_write_without_ack_request_is_executed_in_silence(rig, qp):
    assert rig.answers(qp.write(100)) == [ack(100, 1)]
    assert rig.answers(qp.write(101, b"quietly!", ackreq=0)) == []
    assert rig.memory() == b"quietly!"
    assert rig.answers(qp.write(102)) == [ack(102, 3)]


def test_the_msn_rises_only_at_the_last_packet(rig, qp):
    first = qp.write(100, MTU, length=3000, opcode=Op.WRITE_FIRST, ackreq=0)
    assert rig.answers(first, qp.packet(Op.WRITE_MIDDLE, 101, payload=MTU)) == [ack(101, 0)]
    assert rig.answers(qp.packet(Op.WRITE_LAST, 102, payload=bytes(952))) == [ack(102, 1)]


def test_a_gap_gets_one_nak_until_the_missing_psn_arrives(rig, qp):
    assert rig.answers(qp.write(105)) == [ack(100, 0, NAK_SEQUENCE)]
    assert rig.answers(qp.write(106)) == []
    assert rig.memory() == bytes(8)
    assert rig.answers(qp.write(100)) == [ack(100, 1)]
    assert rig.answers(qp.write(106)) == [ack(101, 1, NAK_SEQUENCE)]
    assert qp.state() == "RTS"


@pytest.mark.parametrize("ackreq", [1, 0])
def test_a_duplicate_write_gets_the_latest_ack_and_is_not_executed(rig, qp, ackreq):
    rig.exchange(qp.write(100), qp.write(101))
    assert rig.answers(qp.write(100, b"too late", ackreq=ackreq)) == [ack(101, 2)]
    assert rig.memory() == DATA


def test_the_ack_of_a_duplicate_never_has_the_psn_of_a_read_or_an_atomic(rig, qp):
    """rxe's own ACK passes over Reads alone, but its requester takes either for the response."""
    rig.exchange(qp.write(100), qp.write(101), qp.read(102, 2048), qp.fetch_add(104), least=5)
    assert rig.answers(qp.write(100)) == [ack(101, 4)]


def test_a_duplicate_send_is_taken_once(rig, qp):
    assert rig.answers(qp.send(100)) == [ack(100, 1)]
    sends = rig.daemon.stats()["totals"]["sends"]
    assert rig.peer.ask(qp.send(100)).brief == ack(100, 1)
    assert rig.daemon.stats()["totals"]["sends"] == sends


def test_a_duplicate_read_gets_the_current_data_and_msn(rig, qp):
    rig.exchange(qp.write(100), qp.read(101), qp.write(102, b"new data"))
    [reply] = rig.exchange(qp.read(101))
    assert (reply.brief, reply.payload) == ((Op.READ_ONLY, ACK, 101, 3), b"new data")


def test_a_long_read_is_split_and_can_be_resumed(rig, qp):
    data = pattern(3000)
    rig.daemon.write("memory", 0, data)
    replies = rig.exchange(qp.read(100, 3000), least=3)
    assert briefs(replies) == [(Op.READ_FIRST, ACK, 100, 1), (Op.READ_MIDDLE, None, 101, None),
                               (Op.READ_LAST, ACK, 102, 1)]
    assert b"".join(reply.payload for reply in replies) == data

    # rxe resumes with MIDDLE.
    replies = rig.exchange(qp.read(101, 1976, at=ADDRESS + 1024), least=2)
    assert briefs(replies) == [(Op.READ_FIRST, ACK, 101, 1), (Op.READ_LAST, ACK, 102, 1)]
    assert b"".join(reply.payload for reply in replies) == data[1024:]


def test_a_duplicate_fetch_add_returns_the_saved_value_and_adds_once(rig, qp):
    rig.daemon.uroce("mr", "write", "memory", "--u64", 40)
    for _ in range(2):
        [reply] = rig.exchange(qp.fetch_add(100, 2))
        assert (reply.brief, reply.original) == ((Op.ATOMIC_ACK, ACK, 100, 1), 40)
    assert rig.daemon.word("memory") == 42


@pytest.mark.parametrize("make", [Requests.read, Requests.fetch_add])
def test_a_duplicate_older_than_the_depth_gets_nothing(rig, fresh, make):
    qp = fresh("depth_1")
    for psn in (100, 101):
        assert len(rig.exchange(make(qp, psn))) == 1
    before = rig.memory()
    assert rig.answers(make(qp, 100)) == []
    assert (rig.memory(), qp.state()) == (before, "RTS")


def test_reads_and_atomics_are_answered_without_ack_request(rig, qp):
    assert rig.answers(qp.read(100, ackreq=0), qp.fetch_add(101, ackreq=0)) == [
        (Op.READ_ONLY, ACK, 100, 1), (Op.ATOMIC_ACK, ACK, 101, 2)]


END = ADDRESS + SIZE
FATAL = {
    "write, bad rkey": ("rxe", lambda qp: qp.write(100, rkey=0x999), "rkey_unknown"),
    "read, bad rkey": ("rxe", lambda qp: qp.read(100, rkey=0x999), "rkey_unknown"),
    "fetch-add, bad rkey": ("rxe", lambda qp: qp.fetch_add(100, rkey=0x999), "rkey_unknown"),
    "bad rkey, no AckReq": ("rxe", lambda qp: qp.write(100, rkey=9, ackreq=0), "rkey_unknown"),
    "write past the end": ("rxe", lambda qp: qp.write(100, at=END - 4), "out_of_bounds"),
    "write before the start": ("rxe", lambda qp: qp.write(100, at=ADDRESS - 4), "out_of_bounds"),
    "write that wraps": ("rxe", lambda qp: qp.write(100, at=2**64 - 4), "out_of_bounds"),
    "long write past the end": (
        "rxe", lambda qp: qp.write(100, MTU, length=SIZE + 1, opcode=Op.WRITE_FIRST),
        "out_of_bounds"),
    "read past the end": ("rxe", lambda qp: qp.read(100, at=END - 4), "out_of_bounds"),
    "fetch-add past the end": ("rxe", lambda qp: qp.fetch_add(100, at=END), "out_of_bounds"),
    "MR without write": ("rxe", lambda qp: qp.write(100, rkey=0x3000), "mr_access_denied"),
    "MR without read": ("rxe", lambda qp: qp.read(100, rkey=0x4000), "mr_access_denied"),
    "MR without atomic": ("rxe", lambda qp: qp.fetch_add(100, rkey=0x5000), "mr_access_denied"),
    "another PD": ("other_pd", lambda qp: qp.write(100), "pd_mismatch"),
    "QP without write": ("no_write", lambda qp: qp.write(100), "qp_access_denied"),
    "QP without read": ("no_read", lambda qp: qp.read(100), "qp_access_denied"),
    "QP without atomic": ("no_atomic", lambda qp: qp.fetch_add(100), "qp_access_denied"),
    "read at depth 0": ("depth_0", lambda qp: qp.read(100), "rd_atomic_depth_zero"),
    "fetch-add at depth 0": ("depth_0", lambda qp: qp.fetch_add(100), "rd_atomic_depth_zero"),
    "misaligned atomic": ("rxe", lambda qp: qp.fetch_add(100, at=ADDRESS + 4), "atomic_misaligned"),
    "8 bytes as 16": ("rxe", lambda qp: qp.write(100, length=16), "length_mismatch"),
    "16 bytes as 8": ("rxe", lambda qp: qp.write(100, 2 * DATA, length=8), "length_mismatch"),
    "ONLY above the MTU": ("rxe", lambda qp: qp.write(100, MTU + DATA), "mtu_mismatch"),
    "write FIRST below the MTU": (
        "rxe", lambda qp: qp.write(100, length=2048, opcode=Op.WRITE_FIRST), "mtu_mismatch"),
    "write MIDDLE alone": (
        "rxe", lambda qp: qp.packet(Op.WRITE_MIDDLE, 100, payload=MTU), "opcode_sequence"),
    "send MIDDLE alone": (
        "rxe", lambda qp: qp.packet(Op.SEND_MIDDLE, 100, payload=MTU), "opcode_sequence"),
    "read above 2 GiB": ("rxe", lambda qp: qp.read(100, 2**31 + 1), "message_too_long"),
    "no padding": ("rxe", lambda qp: qp.write(100, b"abc", padcount=0), "padding_invalid"),
    # rxe takes this one.
    "send FIRST below the MTU": (
        "rxe", lambda qp: qp.packet(Op.SEND_FIRST, 100, payload=DATA), "mtu_mismatch"),
    # rxe drops these.
    **{f"opcode {opcode:#x}": (
        "rxe", lambda qp, opcode=opcode: qp.write(100, opcode=opcode), "opcode_unsupported")
       for opcode in (0x15, 0x18, 0x1F)},
}
ACCESS_ERRORS = {"rkey_unknown", "out_of_bounds", "mr_access_denied", "pd_mismatch"}


@pytest.mark.parametrize("case", FATAL)
def test_a_bad_request_gets_a_nak_changes_nothing_and_fails_the_qp(rig, fresh, case):
    name, make, reason = FATAL[case]
    qp = fresh(name)
    syndrome = NAK_ACCESS if reason in ACCESS_ERRORS else NAK_INVALID
    assert rig.answers(make(qp)) == [ack(100, 0, syndrome)]
    assert rig.refusal(reason)["fatal"]
    assert rig.answers(qp.write(100), qp.send(101)) == []
    assert (rig.memory(SIZE), qp.state()) == (bytes(SIZE), "ERR")


def test_a_request_for_no_bytes_ignores_its_key(rig, qp):
    assert rig.answers(qp.write(100, b"", rkey=0x999)) == [ack(100, 1)]
    [reply] = rig.exchange(qp.read(101, 0, rkey=0x999))
    assert (reply.brief, reply.payload) == ((Op.READ_ONLY, ACK, 101, 2), b"")


@pytest.mark.parametrize("opcode, headers", [
    (Op.SEND_ONLY, b""), (Op.WRITE_ONLY_IMM, reth(ADDRESS, RKEY, 8) + u32(7))],
    ids=["send", "write with immediate"])
def test_with_no_receive_posted_the_answer_is_rnr(rig, fresh, opcode, headers):
    qp = fresh("no_receive")
    assert rig.answers(qp.packet(opcode, 100, headers, DATA)) == [ack(100, 0, RNR | 12)]
    assert rig.answers(qp.send(101)) == []  # rxe adds a sequence NAK.
    assert rig.memory() == bytes(8)
    assert rig.answers(qp.write(100)) == [ack(100, 1)]


DROPPED = {
    "wrong ICRC": (lambda qp: qp.write(100, icrc=0x12345678), "icrc_mismatch"),
    "P_Key": (lambda qp: qp.write(100, pkey=0x1234), "pkey_mismatch"),
    "source IP": (lambda qp: replace(PATH, source_ip="10.0.0.9").frame(qp.write(100)),
                  "wrong_peer"),
    "QPN": (lambda qp: Requests(0x999).write(100), "unknown_qpn"),
    "header version": (lambda qp: qp.write(100, version=1), "header_version"),
    "UC opcode": (lambda qp: qp.write(100, opcode=UC + Op.WRITE_ONLY), "transport_mismatch"),
    "CNP": (lambda qp: bth(CNP, qp.qpn, 0, bytes(16), becn=1, ackreq=0), "cnp_received"),
}


@pytest.mark.parametrize("case", DROPPED)
def test_a_stray_packet_is_dropped_and_leaves_the_qp_as_it_was(rig, qp, case):
    make, reason = DROPPED[case]
    assert rig.answers(make(qp)) == []
    assert not rig.refusal(reason)["fatal"]
    assert rig.memory() == bytes(8)
    assert rig.answers(qp.write(100)) == [ack(100, 1)]


def test_a_limited_member_of_the_default_partition_is_accepted(rig, qp):
    assert rig.answers(qp.write(100, pkey=0x7FFF)) == [ack(100, 1)]
