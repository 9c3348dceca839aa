"""Selective repairs, on frames from scapy: each is told as what it is, and hides no fault."""
import pytest

from explain.files import MS, Record, briefs, explain, pcap, timed
from explain.talk import ADDRESS, answer, read, report_on, response, write
from harness.roce import NAK_SEQUENCE, Op

MTU = 1024
FIRST, MIDDLE, LAST, ONLY = Op.READ_FIRST, Op.READ_MIDDLE, Op.READ_LAST, Op.READ_ONLY


def writes(*psns):
    return [write(psn) for psn in psns]


def nak(psn):
    return answer(psn, NAK_SEQUENCE)


def ask(psn, packets):
    """A Read, or a part of one. The address follows the PSN."""
    return read(psn, packets * MTU, ADDRESS + psn * MTU)


def data(opcode, *psns):
    return [response(opcode, psn, MTU) for psn in psns]


def two_reads(*lost):
    """Of PSNs 1 to 4 and 5 to 8."""
    opcodes = [FIRST, MIDDLE, MIDDLE, LAST] * 2
    return [ask(1, 4), ask(5, 4),
            *(response(opcodes[psn - 1], psn, MTU) for psn in range(1, 9) if psn not in lost)]


# The frames, and each finding's frame, reason and some of its words.
STORIES = {
    "the missing packet and the last": (
        [*writes(1, 2, 3, 4, 5), nak(2), *writes(2, 5), answer(5), write(6), answer(6)],
        [(6, "sequence_nak", "after the point of capture"), (7, "retransmitted", "is frame 6")]),
    "two gaps among kept packets": (
        [*writes(1, 3, 5, 6), nak(2), *writes(2, 6), nak(4), *writes(4, 6), answer(6)],
        [(2, "psn_gap"), (3, "psn_gap"), (5, "sequence_nak", "request is frame 2"),
         (6, "retransmitted", "is frame 5"), (8, "sequence_nak", "request is frame 3"),
         (9, "retransmitted", "is frame 8")]),
    "a peer that keeps nothing": (
        [*writes(1, 2, 3, 4, 5), nak(2), *writes(2, 5), nak(3), *writes(3, 4, 5), answer(5)],
        [(6, "sequence_nak", "request is frame 3"), (7, "retransmitted"),
         (9, "sequence_nak", "request is frame 8", "did not keep it"),
         (10, "retransmitted", "is frame 9")]),
    "a lost repair": (
        [*writes(1, 3, 4), nak(2), write(4), nak(2), *writes(2, 4), answer(4)],
        [(2, "psn_gap"), (4, "sequence_nak"), (5, "retransmitted"),
         (6, "sequence_nak", "request is frame 5", "Frame 4 was the same NAK"),
         (7, "retransmitted", "is frame 6")]),
    "a probe": ([*writes(1, 2, 3, 4), answer(1), *writes(2, 4), answer(4)],
                [(6, "retransmitted", "silence")]),
    "a part of each of two reads, as rxe answers": (
        [*two_reads(), ask(2, 1), *data(LAST, 2), ask(7, 1), *data(LAST, 7), write(9), answer(9)],
        [(11, "retransmitted", "a later response", "1024 of that Read's 4096 bytes")]),
    "a part that interrupts the answer": (
        [ask(1, 6), *data(FIRST, 1), *data(MIDDLE, 2, 3, 4), ask(2, 1), *data(ONLY, 2),
         *data(MIDDLE, 5), *data(LAST, 6)], [(6, "retransmitted", "a later response")]),
    "a loss just after such a part": (
        [ask(1, 6), *data(FIRST, 1), *data(MIDDLE, 2, 3, 4), ask(2, 1), *data(ONLY, 2),
         *data(LAST, 6)], [(6, "retransmitted"), (8, "psn_gap", "in place of 5: a gap of 1")]),
    "a loss within such a part": (
        [*two_reads(), ask(1, 3), *data(FIRST, 1), *data(LAST, 3)],
        [(11, "retransmitted"), (13, "psn_gap", "in place of 2")]),
    "a lost first response": (two_reads(5), [(7, "psn_gap", "in place of 5")]),
    "a lost last response": (two_reads(4), [(6, "psn_gap", "in place of 4")]),
    "a first part at an unknown mtu": (
        [ask(1, 4), ask(1, 1), write(5)], [(2, "retransmitted", "1024 of that Read's 4096")]),
    "a lost response before a lost request": (
        [ask(1, 1), *writes(2, 4), nak(3), ask(1, 1), *data(ONLY, 1), *writes(3, 4), answer(4)],
        [(3, "psn_gap"), (4, "sequence_nak"), (5, "retransmitted", "a later response"),
         (7, "retransmitted", "is frame 4")]),
    "parts of reads that lie far back": (
        [*two_reads(), *writes(*range(9, 60)), answer(59), write(60), ask(2, 1), *data(LAST, 2),
         ask(7, 1), *data(LAST, 7), write(61)], [(64, "retransmitted", "a later response")]),
    "a kept packet's psn on another request": (
        [*writes(1, 2, 3, 4), nak(2), *writes(2, 4), answer(4), write(3, address=8)],
        [(5, "sequence_nak"), (6, "retransmitted"), (9, "psn_reused", "frame 3")]),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_repair_gives_its_findings_and_no_others(story):
    frames, expected = STORIES[story]
    report = report_on(*frames)
    assert briefs(report) == [(frame, reason) for frame, reason, *_ in expected]
    for finding, (_, _, *words) in zip(report["findings"], expected):
        said = f"{finding['message']} {finding.get('remark')}"
        if "request" in finding:
            said += f" The request is frame {finding['request']['frame']}."
        for text in words:
            assert text in said


def test_responses_alone_show_no_gap_where_parts_are_answered_again():
    assert briefs(report_on(*two_reads()[2:], *data(LAST, 2, 7))) == []


@pytest.mark.parametrize("lost", [(), (2,), (2, 3, 7)])
def test_each_byte_of_a_read_counts_once_whenever_it_first_comes(lost):
    repairs = [frame for psn in (3, 2, 7, 7) for frame in (ask(psn, 1), *data(ONLY, psn))]
    [connection] = report_on(*two_reads(*lost), *repairs)["connections"]
    requester, responder = connection["ends"]
    assert (requester["reads"], responder["payload_bytes"]) == (2, 8 * MTU)


def unanswered(records):
    return [frame for frame, reason in briefs(explain(pcap(records)))
            if reason == "request_unanswered"]


def test_probes_are_unanswered_only_once_an_answer_is_overdue():
    probed = timed([write(1), answer(1)]) + [Record(2 * MS + n * MS // 10, write(2))
                                             for n in range(4)]
    assert unanswered(probed) == []
    assert unanswered([*probed, Record(7 * MS, bytes(60))]) == [6]


def test_a_request_that_is_sent_three_times_after_its_nak_is_unanswered():
    assert unanswered(timed([*writes(1, 2), nak(1), *writes(1, 2, 1, 2, 1, 2)])) == [8]


def test_the_wait_of_a_kept_packet_does_not_excuse_a_later_silence():
    frames = {0: write(1), 1: write(2), 2: nak(1), 1000: write(1), 1001: answer(2), 1002: write(3),
              1200: bytes(60)}
    assert unanswered([Record(time * MS, frame) for time, frame in frames.items()]) == [6]
