"""Two embedded NICs on a cable."""
import json
import random
from xml.etree import ElementTree

import pytest

from embed.rig import ADDR, IP, PEER_IP, RKEY, Cable, Pair, new_nic
from uroce.embedded import Completion, ConformState, Error

DATA = random.Random(1).randbytes(300_001)


@pytest.mark.parametrize("addresses", [(IP, PEER_IP), ("fd00::1", "fd00::2")])
def test_each_operation_reaches_the_peers_memory(addresses):
    pair = Pair(addresses)
    assert pair.post("write", data=DATA).status == "success"
    assert pair.far.read_memory(RKEY, 0, len(DATA)) == DATA
    assert pair.post("read", addr=ADDR + 1, length=len(DATA) - 1).data == DATA[1:]
    pair.far.write_memory(RKEY, 0, (40).to_bytes(8, "little"))
    assert pair.post("fetch-add", value=2).value == 40
    assert pair.post("compare-swap", compare=1, value=5).value == 42
    assert pair.post("compare-swap", compare=42, value=7).value == 42
    assert pair.far.read_memory(RKEY, 0, 8) == (7).to_bytes(8, "little")
    assert pair.post("read", length=0) == Completion(status="success")
    assert pair.post("read", rkey=1, length=8) == Completion(status="remote_access_error")


@pytest.mark.parametrize("kind", ["rc", "uc", "ud"])
def test_kept_sends_come_with_their_bytes_and_immediates(kind):
    pair = Pair(type=kind, far=dict(recv="keep", recv_depth=2, recv_size=1000))
    for data, imm in (DATA[:1000], None), (b"", 0), (b"third", 0xfffffffe):
        pair.post("send", data=data, imm=imm)
        assert pair.run(lambda: pair.far.recv(0x11)) == Completion(status="success", data=data,
                                                                   imm=imm)


def test_a_full_queue_holds_the_sender_up_until_a_message_is_read():
    pair = Pair(far=dict(recv="keep", recv_depth=1))
    pair.post("write", data=b"first", imm=1)
    pair.near.post(0x11, "send", data=b"second")
    pair.run(lambda: pair.near.count("rnr_naks_received") == 3)
    assert pair.far.recv(0x11) == Completion(status="success", imm=1)
    assert pair.run(lambda: pair.far.recv(0x11)).data == b"second"


def test_a_rate_paces_the_frames():
    pair = Pair(port=dict(rate="1Gb/s"))
    pair.post("write", data=DATA)
    assert 8 * len(DATA) < pair.now < 1.15 * 8 * len(DATA)


def test_a_fault_ends_after_its_time():
    pair = Pair(timeout=4)
    pair.near.add_fault(action="drop", for_="100us")
    assert pair.post("write", data=b"x").status == "success"
    assert pair.near.count("retransmitted") == 2  # After 66 us, and after 131 us.


def lossy_trace(seed, tick=None):
    pair = Pair(port=dict(seed=seed), timeout=4)
    for action in "drop", "duplicate", "reorder", "ecn":
        delay = {"delay": "5us"} if action == "reorder" else {}
        pair.near.add_fault(action=action, probability="2%", **delay)
    assert pair.post("write", data=DATA, tick=tick).status == "success"
    assert pair.post("read", length=len(DATA), tick=tick).data == DATA
    assert pair.near.count("retransmitted") > 0
    return pair.trace, pair.near.reasons(), pair.far.add_mr(size=8)


def test_a_seed_repeats_a_lossy_run_bit_for_bit_however_often_the_time_is_given():
    first, other = lossy_trace(7), lossy_trace(8)
    assert lossy_trace(7) == first == lossy_trace(7, tick=777)
    assert all(mine != theirs for mine, theirs in zip(first, other))


def conform(seed=1, responder={}, **settings):
    """Tests an embedded responder, and returns the cable."""
    cable = Cable(new_nic(seed=seed), new_nic(PEER_IP))
    cable.far.add_mr(size="64KiB", addr=ADDR, rkey=RKEY)
    cable.far.add_qp(qpn=0x22)
    cable.near.conform_start(peer=PEER_IP, qpn=0x11, peer_qpn=0x22, addr=ADDR, rkey=RKEY,
                             length="64KiB", reset="any_psn", depth=16, **settings)
    with pytest.raises(Error, match="have not ended yet"):
        cable.near.conform_report()
    while True:
        cable.run(lambda: cable.near.conform_state() is not ConformState.RUNNING)
        if cable.near.conform_state() is not ConformState.WANTS_RESET:
            return cable
        cable.far.remove_qp(0x22)
        cable.far.add_qp(**{"qpn": 0x22, "peer_qpn": 0x11, "psn": cable.near.conform_psn(),
                            **responder})
        cable.near.conform_resume()


def test_the_conformance_cases_pass_an_embedded_responder_and_repeat_by_their_seed():
    cable = conform()
    assert cable.near.conform_state() is ConformState.PASSED, cable.near.conform_report()
    cases = json.loads(cable.near.conform_report("json"))["cases"]
    assert sum(case["result"] == "pass" for case in cases) >= 60
    assert len(list(ElementTree.fromstring(cable.near.conform_report("junit")).iter("testcase"))
               ) == len(cases)
    assert conform().trace == cable.trace != conform(seed=2).trace


def test_the_conformance_cases_fail_a_responder_that_takes_any_psn():
    nic = conform(responder=dict(psn_check="resync"), supports=["write", "read"]).near
    assert nic.conform_state() is ConformState.FAILED
    assert any("gap" in case["name"] and case["result"] == "fail"
               for case in json.loads(nic.conform_report("json"))["cases"])


def test_the_cases_end_on_a_silent_peer_and_give_the_wire_back():
    nic = new_nic()
    qpn = nic.add_qp(peer_ip=PEER_IP)
    nic.conform_start(peer=PEER_IP, cm_port=7174, addr=ADDR, rkey=RKEY, length=4096)
    with pytest.raises(Error, match="have the wire"):
        nic.post(qpn, "send")
    nic.take_frame()
    Cable(nic, new_nic("10.0.0.9")).run(lambda: nic.conform_state() is ConformState.FAILED)
    assert PEER_IP in nic.conform_report()
    nic.post(qpn, "send")
    assert nic.take_frame()
