"""A responder that answers wrongly: `why` tells what came back, and what was due."""
import itertools

import pytest

from harness import roce
from harness.puppet import BAD_RESPONSE, RETRY_EXCEEDED, Puppet
from harness.roce import Op
from wire.rig import IP, PATH, PEER_IP, Rig

PEER_QPNS = itertools.count(0x7000)
ENDINGS = {"retry_exceeded": RETRY_EXCEEDED, "response_invalid": BAD_RESPONSE}


@pytest.fixture(scope="module")
def rig(module_network):
    return Rig.on_veth(module_network, "", addresses=(f"{IP}/24", f"{PEER_IP}/24"))


@pytest.mark.parametrize("verb, answer, reason, words", [
    ("send", {"qpn": 0x22}, "retry_exceeded",
     "What came back: ACKNOWLEDGE psn 100 to QP 0x22, where QP {qpn:#x} was due."),
    ("send", {"icrc": 0}, "retry_exceeded",
     "What came back: ACKNOWLEDGE psn 100, which was dropped as icrc_zero."),
    ("send", {"headers": b""}, "retry_exceeded", "which was dropped as frame_truncated."),
    ("read", {}, "retry_exceeded", "What came back: a plain ACK, where a Read response was due."),
    ("send", {"opcode": Op.READ_ONLY, "payload": bytes(8)}, "response_invalid",
     "its opcode is READ_ONLY, expected ACKNOWLEDGE"),
    ("read", {"opcode": Op.READ_ONLY, "payload": bytes(4)}, "response_invalid",
     "its payload length is 4, expected 8")])
def test_a_wrong_answer_is_told_with_the_right_one(rig, verb, answer, reason, words):
    rig.daemon.why(clear=True)
    puppet, peer_qpn = Puppet(rig.daemon), next(PEER_QPNS)
    puppet.connect(PEER_IP, peer_qpn, timeout=15)
    frame = PATH.frame(roce.bth(**{"opcode": Op.ACK, "qpn": puppet.qpn, "psn": 100, "ackreq": 0,
                                   "headers": roce.aeth(roce.ACK, 1), **answer}))
    puppet.tell(verb, 1, 8)
    while rig.peer.receive().qpn != peer_qpn:
        pass
    rig.peer.send(frame)
    assert puppet.completions(1) == [(1, ENDINGS[reason])]
    [entry] = rig.daemon.why(reason)
    [qp] = (qp for qp in rig.daemon.status()["qps"] if qp["qpn"] == puppet.qpn)
    assert all(words.format(qpn=puppet.qpn) in text for text in (entry["explanation"], qp["error"]))
    puppet.finish()
