"""`uroce post`, to a responder made of scapy and to another static QP."""
import json
import struct

import pytest
import uroce

from harness import roce
from harness.roce import Op, atomic_eth, reth
from traffic.link import PEER_QPN, POSTING, finish
from wire.rig import Requests, pattern

AT = ["--addr", "0x1000", "--rkey", "0x77"]


@pytest.fixture
def qp(link):
    return link.daemon.add_qp("fpga", **POSTING, dscp=26)


def test_a_write_has_the_pinned_numbers_and_its_bytes(link, qp, tmp_path):
    (tmp_path / "bytes").write_bytes(pattern(2501))
    post = link.start("post", "fpga", "write", *AT, "--file", tmp_path / "bytes", "--imm", 7)
    frames = [link.receive() for _ in range(3)]
    assert [(frame.opcode, frame.qpn, frame.psn) for frame in frames] == [
        (Op.WRITE_FIRST, PEER_QPN, 500), (Op.WRITE_MIDDLE, PEER_QPN, 501),
        (Op.WRITE_LAST_IMM, PEER_QPN, 502)]
    data = pattern(2501)
    assert b"".join(frame.payload for frame in frames) == (
        reth(0x1000, 0x77, 2501) + data[:2048] + roce.u32(7) + data[2048:])
    assert {frame.packet["IP"].tos >> 2 for frame in frames} == {26}
    link.answer(qp, 502)
    assert finish(post) == "write: success, 2501 bytes\n"


def test_a_read_prints_what_came(link, qp):
    post = link.start("post", "fpga", "read", *AT, "--length", 1030, "--json")
    assert link.receive().payload == reth(0x1000, 0x77, 1030)
    link.answer(qp, 500, Op.READ_FIRST, pattern(1024))
    link.answer(qp, 501, Op.READ_LAST, b"at end")
    assert json.loads(finish(post)) == {"status": "success", "length": 1030,
                                        "data": (pattern(1024) + b"at end").hex()}


def test_sends_and_atomics_follow_one_another(link, qp):
    post = link.start("post", "fpga", "send", "--data", "c0 ff ee", "--count", 2)
    assert [link.receive().payload for _ in range(2)] == [b"\xc0\xff\xee"] * 2
    link.answer(qp, 501)
    assert finish(post) == "send: success, 3 bytes\n" * 2
    for psn, words, opcode, operands in [
            (502, ["fetch-add"], Op.FETCH_ADD, (1, 0)),
            (503, ["compare-swap", "--compare", 3, "--value", 2**64 - 1], Op.COMPARE_SWAP,
             (2**64 - 1, 3))]:
        post = link.start("post", "fpga", *words, *AT, "--json")
        request = link.receive()
        assert (request.opcode, request.psn, request.payload) == (
            opcode, psn, atomic_eth(0x1000, 0x77, *operands))
        link.answer(qp, psn, Op.ATOMIC_ACK, struct.pack("!Q", 0x1122334455667788))
        assert json.loads(finish(post))["value"] == 0x1122334455667788


def test_its_requests_keep_their_dscp_while_its_replies_follow_the_peers(link, qp):
    done = link.daemon.start_post("fpga", "send", length=8)
    link.receive()
    assert link.ask(Requests(qp.qpn).send(0)).packet["IP"].tos == 0
    link.answer(qp, 500, syndrome=roce.NAK_SEQUENCE)
    assert link.receive().packet["IP"].tos >> 2 == 26
    link.answer(qp, 500)
    assert done.result().status == "success"


def test_after_a_sequence_nak_it_goes_back_n(link, qp):
    done = link.daemon.start_post("fpga", "write", addr=0, rkey=1, length=4096)
    assert [link.receive().psn for _ in range(4)] == [500, 501, 502, 503]
    link.answer(qp, 501, syndrome=roce.NAK_SEQUENCE)
    assert [link.receive().psn for _ in range(3)] == [501, 502, 503]
    link.answer(qp, 503)
    assert done.result() == uroce.Completion(status="success", length=4096)


def test_a_nak_fails_the_qp_until_a_reset(link, qp):
    post = link.start("post", "fpga", "write", *AT, "--length", 8, "--count", 3)
    link.answer(qp, link.receive().psn, syndrome=roce.NAK_ACCESS)
    said = finish(post, 1)
    assert said.count("write failed") == 1 and "write failed: remote_access_error\n  [" in said
    assert "`uroce qp reset fpga` revives it" in link.uroce("post", "fpga", "send", "--length", 1,
                                                            status=1)
    link.uroce("qp", "reset", "fpga")
    done = link.daemon.start_post("fpga", "send", data=b"again")
    while (frame := link.receive()).opcode != Op.SEND_ONLY:
        pass
    link.answer(qp, frame.psn)
    assert (frame.psn, done.result().status) == (500, "success")


@pytest.mark.parametrize("answer, words", [
    (dict(psn=501, opcode=Op.READ_ONLY, payload=bytes(8)), ["has PSN 501", "PSN 500 is outst"]),
    (dict(psn=500, opcode=Op.READ_ONLY, payload=bytes(4)), ["response_invalid", "is 4", "8"]),
    (dict(psn=500, opcode=Op.READ_ONLY, payload=bytes(8), icrc=0), ["icrc_zero"])],
    ids=["psn", "length", "icrc"])
def test_a_wrong_answer_is_told_with_what_was_due(link, answer, words):
    qp = link.daemon.add_qp("fpga", **POSTING)
    post = link.start("post", "fpga", "read", *AT, "--length", 8)
    link.receive()
    link.answer(qp, **answer)
    link.answer(qp, 500, syndrome=roce.NAK_OPERATIONAL)  # In place of a timeout.
    said = finish(post, 1)
    assert all(word in said for word in words), said


def test_a_silent_peer_ends_it_after_its_retries(link):
    link.daemon.add_qp("fpga", **{**POSTING, "timeout": 12, "retry_cnt": 2})
    done = link.daemon.post("fpga", "send", data=b"anyone?")
    assert done.status == "retry_exceeded" and "[retry_exceeded]" in done.why
    assert link.daemon.counters("fpga")["tx_packets"] == 3


def test_a_peer_that_answers_no_arp_is_named(link):
    link.daemon.add_qp("fpga", **{**POSTING, "peer_ip": "192.0.2.9"})
    said = link.uroce("post", "fpga", "send", "--length", 1, status=1)
    assert "no ARP or ND answer came from 192.0.2.9" in said and "[[neighbour]]" in said


@pytest.mark.parametrize("change", ["reset", "remove"])
def test_a_post_that_waits_ends_with_its_qp(link, qp, change):
    post = link.start("post", "fpga", "send", "--length", 1)
    link.receive()
    link.uroce("qp", change, "fpga")
    assert "was reset, changed or removed" in finish(post, 1)


@pytest.mark.parametrize("keys, words, cause", [
    ({"peer_qpn": None}, "send --length 1", "must know its peer"),
    ({}, "write --length 1 --addr 0", "a write needs its rkey"),
    ({}, "read --addr 0 --rkey 1", "a read needs its length"),
    ({}, "send --length 1 --rkey 1", "a send has no rkey"),
    ({}, "send", "say what to send"),
    ({}, "send --data xyz", "not whole bytes in hexadecimal"),
    ({}, "send --length 1GiB", "from 0 to 67108864"),
    ({}, "send --file /dev/zero", "the limit is 64 MiB"),
    ({}, "write --length 1 --addr 0 --rkey 0x100000000", "rkey is 4294967296"),
    ({"type": "uc"}, "read --addr 0 --rkey 1 --length 1", "a UC QP cannot post a read"),
    ({"type": "ud"}, "send --length 1025", "a UD message is one packet")])
def test_bad_usage_sends_nothing(link, keys, words, cause):
    link.daemon.add_qp("fpga", **{**POSTING, **keys})
    assert cause in link.uroce("post", "fpga", *words.split(), status=2)
    assert link.daemon.counters("fpga")["tx_packets"] == 0


def test_all_operations_reach_another_static_qp_under_loss(link):
    daemon = link.daemon
    region = daemon.add_region("memory", size="2MiB")
    daemon.add_qp("a", qpn=0x100, peer_ip=daemon.ip, peer_qpn=0x101, max_rd_atomic=4, timeout=13)
    daemon.add_qp("b", qpn=0x101, peer_qpn=0x100)
    at = dict(addr=region.addr, rkey=region.rkey)
    daemon.add_fault("drop", probability="1%", seed=1, count=5)
    data = pattern(1_500_001)
    assert daemon.post("a", "write", data=data, **at).status == "success"
    daemon.clear_faults()
    assert daemon.counters("a")["retransmitted"] > 0
    assert daemon.read("memory", 0, len(data)) == data
    assert daemon.post("a", "read", length=len(data), **at).data == data
    daemon.write("memory", 0, bytes(8))
    adds = link.lines("post", "a", "fetch-add", "--addr", region.addr, "--rkey", region.rkey,
                      "--value", 2, "--count", 1000)
    assert [line["value"] for line in adds] == list(range(0, 2000, 2))
    assert daemon.post("a", "compare_swap", compare=2000, value=5, **at).value == 2000
    assert daemon.read("memory", 0, 8) == struct.pack("=Q", 5)
