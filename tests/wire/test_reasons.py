"""What people who make their own packets get wrong, and what `uroce why` tells them."""
import struct

import pytest

from harness.roce import NAK_ACCESS, NAK_INVALID, NAK_SEQUENCE, RNR, UC, Op
from wire.rig import ADDRESS, DATA, PATH, PEER_IP, QPN, TARGET, Requests, Rig, ack, pattern


@pytest.mark.parametrize("name, fields, reason, values, fix", [
    ("no_atomic", {}, "qp_access_denied", ["QP", "atomic"], ["[[qp]]", "qp_access_flags"]),
    ("rc", {"rkey": 0x5000}, "mr_access_denied", ["0x5000", "atomic"], ["[[mr]]", "ibv_reg_mr"]),
    ("depth_0", {}, "rd_atomic_depth_zero", ["max_dest_rd_atomic is 0"], ["responder_resources"]),
    ("rc", {"at": ADDRESS + 20}, "atomic_misaligned", ["0x10014"], ["0x10010"]),
    ("rc", {"psn": 100}, "psn_already_used", ["PSN 100", "101"], ["PSN 101", "resync"])])
def test_each_way_a_fetch_add_fails_has_its_reason(rig, fresh, name, fields, reason, values, fix):
    qp = fresh(name)
    assert rig.answers(qp.write(100)) == [ack(100, 1)]
    rig.exchange(qp.fetch_add(**{"psn": 101, **fields}))
    entry = rig.refusal(reason)
    assert (entry["qp"], entry["opcode"], entry["peer"]) == (name, "FETCH_ADD", PEER_IP)
    assert all(value in entry["explanation"] for value in values), entry
    assert all(words in entry["fix"] for words in fix), entry
    assert rig.memory(32) == DATA + bytes(24)


def test_an_icrc_of_0_is_told_the_right_value_and_the_switch(rig, fresh):
    qp = fresh("rc")
    [right] = struct.unpack("!I", PATH.frame(qp.write(100))[-4:])
    assert rig.answers(qp.write(100, icrc=0)) == []
    entry = rig.refusal("icrc_zero")
    assert entry["explanation"] == f"ICRC is 0, expected {right:#010x}."
    assert 'icrc = "ignore"' in entry["fix"]


@pytest.mark.parametrize("psn, reason, words, answer", [
    (12_000_000, "psn_far_behind", "far from the expected PSN 100", ack(99, 0)),
    (500_000, "psn_far_ahead", "far from the expected PSN 100", ack(100, 0, NAK_SEQUENCE)),
    (99, "psn_before_first", "before this QP's first PSN, 100", ack(99, 0)),
    (101, "psn_ahead", "a packet is missing", ack(100, 0, NAK_SEQUENCE))])
def test_a_wrong_first_psn_is_not_called_used_or_a_loss(rig, fresh, psn, reason, words, answer):
    assert rig.answers(fresh("rc").write(psn)) == [answer]
    entry = rig.refusal(reason)
    assert words in entry["explanation"] and "PSN 100" in entry["fix"]
    assert rig.memory() == bytes(8)


def test_a_read_with_a_far_psn_is_dropped_and_called_that(rig, fresh):
    assert rig.answers(fresh("rc").read(12_000_000)) == []
    assert rig.refusal("psn_far_behind")["answer"] == "dropped"


def test_lost_uc_writes_of_one_packet_are_counted(network):
    rig = Rig.on_veth(network, TARGET + 'type = "uc"')
    lost = {100, 110, 120, 121, 122, 150, 198}
    rig.exchange(*(Requests(transport=UC).write(psn) for psn in range(100, 200) if psn not in lost))
    assert rig.daemon.reasons()["message_lost"] == 7
    assert [(entry["expected"], entry["count"]) for entry in rig.daemon.why()] == [
        (100, 1), (110, 1), (120, 3), (150, 1), (198, 1)]
    totals = rig.daemon.stats()["totals"]
    assert (totals["writes"], totals["lost_packets"]) == (93, 7)


def test_an_unknown_qpn_is_reported_with_those_that_exist(network):
    rig = Rig.on_veth(network, TARGET)
    assert rig.answers(Requests(0x12).write(100)) == []
    message = rig.refusal("unknown_qpn")["message"]
    assert "0x12" in message and f"{QPN:#x} (qp)" in message


def test_a_sink_never_runs_dry(rig, fresh):
    qp = fresh("rc")
    for psn in range(100, 700, 100):
        replies = rig.exchange(*(qp.send(psn + i, ackreq=i == 99) for i in range(100)))
        assert replies[-1].brief == ack(psn + 99, psn)
    assert rig.daemon.why() == []


def test_an_rnr_nak_carries_the_qps_timer(rig, fresh):
    assert rig.answers(fresh("long_rnr").send(100)) == [ack(100, 0, RNR | 20)]
    assert "10240 us" in rig.refusal("receiver_not_ready")["message"]


@pytest.mark.parametrize("ours, theirs", [(1024, 4096), (4096, 1024)])
def test_a_sender_with_another_mtu_is_told_both(rig, fresh, ours, theirs):
    first = fresh(f"mtu_{ours}").packet(Op.SEND_FIRST, 100, payload=pattern(theirs))
    assert rig.answers(first) == [ack(100, 0, NAK_INVALID)]
    assert f"This QP has {ours}; the sender seems to use {theirs}" in rig.refusal(
        "mtu_mismatch")["fix"]


def test_a_request_past_the_links_mtu_has_a_reason(network):
    rig = Rig.on_veth(network, TARGET + "mtu = 4096")
    rig.peer.host.ip("link set eth0 mtu 9000")
    try:
        rig.peer.send(Requests().write(100, pattern(4096)))
    except OSError:  # veth also tells the sender that the far end dropped it.
        pass
    assert "1500" in rig.daemon.wait_for_reason("link_dropped")["message"]


def test_a_response_past_the_links_mtu_has_a_reason(network):
    rig = Rig.on_veth(network, TARGET + "mtu = 4096")
    assert "1500" in rig.daemon.log
    assert rig.answers(Requests().read(100, 4096)) == []
    entry = rig.refusal("exceeds_link_mtu")
    assert (entry["expected"], entry["actual"]) == (1500, 4144)


def test_a_request_after_err_points_to_the_refusal_that_caused_it(rig, fresh):
    qp = fresh("rc")
    assert rig.answers(qp.write(100, rkey=0x999)) == [ack(100, 0, NAK_ACCESS)]
    rig.daemon.why(clear=True)
    assert rig.answers(qp.write(100)) == []
    entry = rig.refusal("qp_in_error")
    assert entry["cause"] == "rkey_unknown"
    assert "0x999" in entry["message"] and "psn 100" in entry["message"]
    assert "rkey_unknown" in rig.daemon.qp("rc")["error"]


def test_a_flood_fills_neither_the_log_nor_why(network):
    rig = Rig.on_veth(network, f'[port]\nicrc = "ignore"\n{TARGET}'
                               '[[qp]]\nname = "other"\nqpn = 0x12\non_error = "continue"')
    rig.exchange(Requests().write(100, rkey=0x999))
    templates = [PATH.frame(Requests(qpn).write(0, icrc=0)) for qpn in (QPN, 0x12, 0x13)]
    for start in range(0, 2000, 100):
        # Each differs from the others in its rkey, so that they do not merge.
        rig.peer.send(*(frame[:62] + struct.pack("!I", 0x100000 + rkey) + frame[66:]
                        for rkey in range(start, start + 100) for frame in templates))
        rig.peer.socket.close()  # Parsing the NAKs would be slow.
        rig.daemon.status()
        rig.peer.socket = rig.peer.host.packet_socket()
        rig.exchange()
    reasons = rig.daemon.reasons()
    assert [reasons[name] for name in ("rkey_unknown", "qp_in_error", "unknown_qpn")] == [
        2001, 2000, 2000]
    entries = rig.daemon.why()
    assert (entries[0]["actual"], entries[0]["fatal"]) == (0x999, True)
    assert len(entries) < 100
    assert "0x999" in rig.daemon.uroce("why").stdout
    assert len(rig.daemon.log.splitlines()) < 15
