"""Each kind of finding, on frames from scapy and from a running device."""
import struct
import zlib

import pytest

from explain.files import MS, Record, briefs, explain, pcap, records, run, timed
from explain.talk import (A_QPN, ADDRESS, B_QPN, BACK, OUT, RKEY, answer, fetch_add, read,
                          report_on, request, response, send, write)
from harness import roce, veth
from harness.peer import Peer
from harness.roce import NAK_ACCESS, NAK_INVALID, NAK_OPERATIONAL, NAK_SEQUENCE, RNR, Op

MASKED = (1, 8, 10, 11, 26, 27, 32)


def resealed(frame, masked=MASKED, prefix=b"\xff" * 8, left_out=0, order="<"):
    covered = bytearray(frame[14:len(frame) - 4 - left_out])
    for at in masked:
        covered[at] = 0xFF
    return frame[:-4] + struct.pack(order + "I", zlib.crc32(prefix + covered))


def causes(finding):
    return {cause["reason"] for cause in finding["causes"]}


@pytest.mark.parametrize("spoil, reason, words", [
    (lambda frame: frame[:-4] + bytes(4), "icrc_zero", "ICRC is 0"),
    (lambda frame: resealed(frame, order=">"), "icrc_byte_swapped", "swapped"),
    (lambda frame: resealed(frame, masked=()), "icrc_unmasked", "all of them"),
    (lambda frame: resealed(frame, masked=MASKED[:-1]), "icrc_unmasked", "fifth byte"),
    (lambda frame: resealed(frame, masked=MASKED[2:]), "icrc_unmasked", "several"),
    (lambda frame: resealed(frame, left_out=3), "icrc_without_padding", "3 bytes of padding"),
    (lambda frame: resealed(frame, prefix=b""), "icrc_without_prefix", "eight 0xff"),
    (lambda frame: frame[:-4] + b"1234", "icrc_mismatch", "0x31323334"),
])
def test_a_wrong_icrc_names_the_slip(spoil, reason, words):
    [finding] = report_on(spoil(write(1, size=5)))["findings"]
    assert finding["reason"] == reason and words in finding["message"]


def first(psn, size=1024, length=4096):
    return write(psn, size, length, opcode=Op.WRITE_FIRST, ackreq=0)


STORIES = {
    "a loss before the capture point": (
        [write(1), answer(1), write(3), write(4), answer(2, NAK_SEQUENCE), write(2), write(3),
         write(4), write(5), answer(5)],
        [(3, "psn_gap"), (5, "sequence_nak"), (6, "retransmitted")]),
    "a loss after the capture point": (
        [write(1), write(2), answer(1, NAK_SEQUENCE), write(1), write(2), answer(2)],
        [(3, "sequence_nak"), (4, "retransmitted")]),
    "a reordering": ([write(1), write(3), write(2), write(4)], [(2, "psn_gap"), (3, "psn_late")]),
    "a lost ack": ([write(1), answer(1), write(1), answer(1)], [(3, "retransmitted")]),
    "psns that wrap": ([write(0xFFFFFF), write(0), answer(0)], []),
    "a gap across the wrap": ([write(0xFFFFFF), write(1)], [(2, "psn_gap")]),
    "a psn far off": ([write(1), write(0x400000), write(0x400001)], [(2, "psn_jump")]),
    "one psn for two requests": ([write(1), write(1, address=8)], [(2, "psn_reused")]),
    "a corrected request after its nak": (
        [write(1), answer(1, NAK_ACCESS), write(1, address=8), answer(1)], [(2, "remote_nak")]),
    "a uc loss": ([send(1, 256, roce.UC + Op.SEND_FIRST), send(3, 8, roce.UC + Op.SEND_LAST)],
                  [(2, "psn_gap")]),
    "reads at an unknown mtu": ([read(1, 8192), read(9, 8192), write(17)], []),
    "a gap after a read": ([read(1, 1024), write(9)], [(2, "psn_gap")]),
    "a lost read response": (
        [read(1, 3072), response(Op.READ_FIRST, 1, 1024), response(Op.READ_LAST, 3, 1024),
         read(2, 2048, ADDRESS + 1024), response(Op.READ_FIRST, 2, 1024),
         response(Op.READ_LAST, 3, 1024), write(4)], [(3, "psn_gap"), (4, "retransmitted")]),
    "a short read response": ([read(1, 64), response(Op.READ_ONLY, 1, 32)],
                              [(2, "response_invalid")]),
    "an ack for nothing": ([write(1), answer(1), answer(7)], [(3, "response_unexpected")]),
    "a wrong dma length": ([write(1, size=8, length=16)], [(1, "length_mismatch")]),
    "a message that ends early": ([first(1), send(2, 8, Op.WRITE_LAST)], [(2, "length_mismatch")]),
    "no padding": ([write(1, size=5, padcount=0)], [(1, "padding_invalid")]),
    "a misaligned atomic": ([fetch_add(1, ADDRESS + 4)], [(1, "atomic_misaligned")]),
    "a first packet of no mtu": ([first(1, size=1400)], [(1, "mtu_mismatch")]),
    "two mtus in a message": ([first(1), send(2, 512, Op.WRITE_MIDDLE)], [(2, "mtu_mismatch")]),
    "a middle with no first": ([write(1), send(2, 1024, Op.SEND_MIDDLE)], [(2, "opcode_sequence")]),
    "a reserved opcode": ([request(0x1F, 1)], [(1, "opcode_unsupported")]),
    "a missing reth": ([request(Op.WRITE_ONLY, 1)], [(1, "frame_truncated")]),
    "a wrong udp length": ([OUT.frame(roce.bth(Op.SEND_ONLY, B_QPN, 1), udp={"len": 99})],
                           [(1, "udp_length_mismatch")]),
    "a wrong ip checksum": ([OUT.frame(roce.bth(Op.SEND_ONLY, B_QPN, 1), chksum=1), send(2)],
                            [(1, "ip_header_invalid")]),
    "a fragment": ([OUT.frame(roce.bth(Op.SEND_ONLY, B_QPN, 1), flags="MF")], [(1, "ip_fragment")]),
    "another version": ([write(1, version=1)], [(1, "header_version")]),
    "a read of 3 GiB": ([read(1, 3 << 30)], [(1, "message_too_long")]),
    "a short cm message": (
        [request(roce.UD + Op.SEND_ONLY, 1, roce.deth(0x80010000, 1) + bytes([1, 7, 2, 3]), 20, 1)],
        [(1, "cm_malformed")]),
    "another partition": ([write(1, pkey=0x8001), answer(1, pkey=0x8001)], []),
    "one rnr nak": ([send(1), answer(1, RNR + 1), send(1), answer(1)],
                    [(2, "receiver_not_ready"), (3, "retransmitted")]),
    "a cnp": ([write(1), answer(1), BACK.frame(roce.bth(roce.CNP, A_QPN, 0, bytes(16)))],
              [(3, "cnp_seen")]),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_story_gives_its_findings_and_no_others(story):
    frames, expected = STORIES[story]
    assert briefs(report_on(*frames)) == expected


def test_a_retransmitted_message_counts_once():
    [connection] = report_on(*STORIES["a loss before the capture point"][0])["connections"]
    requester, responder = connection["ends"]
    assert [requester[key] for key in ("writes", "payload_bytes", "retransmitted")] == [5, 40, 3]
    assert (responder["acks"], responder["naks"]) == (2, 1)


def test_a_sequence_nak_shows_its_request_and_where_the_loss_was():
    before = report_on(*STORIES["a loss before the capture point"][0])["findings"][1]
    assert before["request"]["frame"] == 3 and "before the point of capture" in before["remark"]
    after = report_on(*STORIES["a loss after the capture point"][0])["findings"][0]
    assert after["request"]["frame"] == 2 and "after the point of capture" in after["remark"]


def test_a_wrong_first_psn_is_tied_to_its_nak():
    [finding] = report_on(write(0), answer(0x123456, NAK_SEQUENCE))["findings"]
    assert finding["request"]["frame"] == 1 and str(0x123456) in finding["message"]


def test_a_nak_lists_only_the_causes_that_its_request_allows():
    def last(*frames):
        return report_on(*frames)["findings"][-1]

    access = last(write(1), answer(1), write(2, address=8), answer(2, NAK_ACCESS))
    assert access["request"] == {"frame": 3, "packet": "WRITE_ONLY psn 2, 8 B at 0x8, rkey 0x1234"}
    assert causes(access) == {"rkey_unknown", "rkey_invalidated", "pd_mismatch",
                              "mr_access_denied", "out_of_bounds"}
    assert causes(last(write(0), send(1), answer(1, NAK_INVALID))) == {"receive_too_small"}
    assert causes(last(fetch_add(1, 4), answer(1, NAK_INVALID))) == {"atomic_misaligned"}
    assert "rd_atomic_depth_zero" in causes(last(read(1, 8), answer(1, NAK_INVALID)))
    assert causes(last(read(0, 8), response(Op.READ_ONLY, 0, 8), read(1, 8),
                       answer(1, NAK_INVALID))) == {"rd_atomic_depth_exceeded"}
    assert causes(last(write(1), answer(1, NAK_OPERATIONAL))) == {"memory_fault", "memory_released"}


def test_a_nak_that_fits_two_qps_is_given_to_neither():
    report = report_on(write(1), write(1, qpn=0x12), answer(1, NAK_ACCESS), step=500 * MS)
    [finding] = report["findings"]
    assert "request" not in finding and "does not show" in finding["remark"]
    assert [connection["paired_by"] for connection in report["connections"]] == [None] * 3


def test_a_request_is_unanswered_only_if_its_answer_had_time_and_would_show():
    def ending_after(wait, *frames):
        sent = timed(frames)
        return explain(pcap([*sent, Record(sent[-1].time + wait, bytes(60))]))

    assert briefs(ending_after(900 * MS, write(1), answer(1), write(2))) == [
        (3, "request_unanswered")]
    soon = ending_after(MS, write(1), answer(1), write(2))
    assert briefs(soon) == [] and "too soon" in soon["notes"][-1]
    one_way = ending_after(900 * MS, write(1), write(2))
    assert briefs(one_way) == [] and "one direction" in one_way["notes"][-1]
    assert (3, "request_unanswered") in briefs(report_on(write(1), write(1), write(1)))
    assert briefs(ending_after(900 * MS, write(1), answer(1), write(2, ackreq=0))) == []


def test_a_run_of_rnr_naks_is_one_storm():
    report = report_on(*[send(1), answer(1, RNR + 14)] * 30, send(1), answer(1))
    assert report["finding_counts"] == {"receiver_not_ready": 30, "retransmitted": 30,
                                        "rnr_storm": 1}
    assert "1280 us" in report["findings"][0]["message"]


def test_repeats_are_all_counted_and_the_first_are_shown():
    data = pcap(timed([write(psn)[:-4] + bytes(4) for psn in range(30)]))
    assert len(explain(data)["findings"]) == 10
    assert len(explain(data, "--limit", 25)["findings"]) == 25
    assert b"30 findings: 30 icrc_zero. 10 are shown" in run("-", data=data).stdout


def test_a_req_that_nobody_answers_is_found():
    req = records("rxe-rping.pcap")[0].data
    assert briefs(report_on(req, req, req, step=4000 * MS)) == [
        (2, "cm_resent"), (3, "cm_resent"), (3, "request_unanswered")]


def test_a_refused_sidr_is_found():
    ask, reply = (record.data for record in records("rxe-ud.pcap")[6:8])
    status_at = 14 + 20 + 8 + 12 + 8 + 24 + 4
    refusal = resealed(reply[:status_at] + b"\x01" + reply[status_at + 1:])
    [finding] = report_on(ask, refusal)["findings"]
    assert finding["reason"] == "cm_rejected" and "not supported" in finding["message"]


def test_the_cm_gives_the_first_psn_and_the_mtu():
    frames = records("rxe-multipacket.pcap")
    assert (11, "psn_gap") in briefs(explain(pcap(frames[:3] + frames[5:23])))
    mtu_at = 14 + 20 + 8 + 12 + 8 + 24 + 50
    req = bytearray(frames[0].data)
    req[mtu_at] = req[mtu_at] & 0x0F | 0x40
    frames[0].data = resealed(bytes(req))
    assert (7, "mtu_mismatch") in briefs(explain(pcap(frames)))


def test_the_cause_that_a_real_device_gives_is_among_those_still_possible(network):
    near, far = network.host(), network.host()
    veth(near, far, macs=(OUT.source_mac, OUT.mac))
    daemon = network.daemon(far, "--iface", "eth0", "--ip", OUT.ip, config=f"""
        [[mr]]
        name = "memory"
        size = 4096
        addr = {ADDRESS}
        rkey = {RKEY}
        [[qp]]
        name = "target"
        qpn = {B_QPN}
        peer_qpn = {A_QPN}
        on_error = "continue"
        max_dest_rd_atomic = 0
        """)
    peer = Peer(near, OUT)
    for frame, reason in ((write(1, address=8), "out_of_bounds"),
                          (read(1, 8), "rd_atomic_depth_zero"),
                          (write(1, size=2, length=4), "length_mismatch")):
        daemon.reset("target")
        frames = []
        for sent in (write(0), frame):
            peer.ask(sent)
            frames += [sent, peer.heard[-1]]
        daemon.wait_for_reason(reason)
        nak = report_on(*frames)["findings"][-1]
        assert nak["request"]["frame"] == 3 and reason in causes(nak)
