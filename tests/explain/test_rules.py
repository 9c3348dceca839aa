"""A broken rule is named, and the same frames with an innocent cause accuse nobody."""
import pytest

from explain.files import MS, Record, explain, pcap, records, run, timed
from explain.talk import (A_QPN, ADDRESS, B_QPN, OUT, RKEY, answer, atomic_answer, fetch_add, read,
                          response, send, write)
from harness import roce
from harness.roce import NAK_ACCESS, NAK_SEQUENCE, RNR, Op, resealed

FIRST, MIDDLE, LAST, ONLY = Op.READ_FIRST, Op.READ_MIDDLE, Op.READ_LAST, Op.READ_ONLY
LONG_WAIT = RNR + 20  # 10.24 ms.


def done(*psns, first_msn=1):
    return [frame for n, psn in enumerate(psns)
            for frame in (write(psn), answer(psn, msn=first_msn + n))]


def filled(psn, byte):
    return OUT.frame(roce.bth(Op.WRITE_ONLY, B_QPN, psn, roce.reth(ADDRESS, RKEY, 8), byte * 8))


def nak(psn, msn):
    return answer(psn, NAK_SEQUENCE, msn=msn)


# The frames, a millisecond apart unless a number moves the clock; the rules broken; the doubts.
STORIES = {
    "an ack past a request that the capture missed": (
        [*done(0), *done(2, first_msn=3)], [], ["ack_of_unseen"]),
    "an ack past a gap while more is under way": (
        [write(0), write(2), write(3), answer(0, msn=1), answer(2, msn=2)], ["gap_nak"], []),
    "an ack past a middle packet, which the msn cannot tell": (
        [*done(0), write(1, 256, 520, opcode=Op.WRITE_FIRST), send(3, 8, Op.WRITE_LAST),
         answer(3, msn=2)], [], ["ack_of_unseen"]),
    "a part of a read whose request the capture missed": (
        [*done(0), response(FIRST, 1, 256, 2), response(LAST, 3, 256, 2),
         read(2, 256, ADDRESS + 256), response(ONLY, 2, 256, 2), *done(4, first_msn=3)], [],
        ["ack_of_unseen"]),
    "an msn that wraps": ([*done(0, first_msn=0xFFFFFF), *done(1, 2, first_msn=0)], [], []),
    "an msn that skips": ([*done(0, 1), *done(2, first_msn=4)], ["msn_counts"], []),
    "acks out of order": (
        [*map(write, range(3)), answer(2, msn=3), answer(0, msn=1), answer(1, msn=2)], [], []),
    "the ack of an unseen duplicate": ([*done(0, 1, 2), answer(0, msn=3)], [], []),
    "a capture that begins among repeated reads": (
        [frame for psn in range(8) for frame in (read(psn, 8), response(ONLY, psn, 8, 90))],
        [], []),
    "a qp that is reset": ([*done(0, 1, 2), filled(0, b"x"), answer(0, msn=1)], [], []),
    "a qp that is reset to a forgotten psn, and then breaks a rule": (
        [*done(*range(200)), *done(50, 51), write(52), response(ONLY, 52, 8, 3)],
        ["acknowledged"], []),
    "a duplicate's ack with a read's psn": (
        [*done(0), read(1, 8), write(0), answer(1, msn=2)], [],
        ["ack_for_response", "response_unseen"]),
    "such an ack, and then the response": (
        [*done(0), read(1, 8), answer(1, msn=2), read(1, 8), response(ONLY, 1, 8, 2)], [], []),
    "an atomic answered by a plain ack": (
        [*done(0), fetch_add(1), answer(1, msn=2)], ["atomic_answered"], []),
    "a read answered by an atomic's ack": (
        [*done(0), read(1, 8), atomic_answer(1, 0, 2)], ["read_answered"], []),
    "a short last response": (
        [*done(0), read(1, 1032), response(FIRST, 1, 1024, 2), response(LAST, 2, 4, 2)],
        ["read_answered"], []),
    "an atomic that is answered alike twice": (
        [*done(0), *[fetch_add(1), atomic_answer(1, 5, 2)] * 2], [], []),
    "atomics that run again after a reset": (
        [frame for first in (0, 3) for psn in range(3)
         for frame in (fetch_add(psn), atomic_answer(psn, first + psn, psn + 1))], [], []),
    "a sender that starts again, with no answer in the capture": (
        [filled(psn, byte) for byte in (b"a", b"b") for psn in range(3)], [], []),
    "a read resumed as rxe answers it": (
        [*done(0), read(1, 2048), response(FIRST, 1, 1024, 2), read(2, 1024, ADDRESS + 1024),
         response(LAST, 2, 1024, 2)], [], ["resumed_in_middle"]),
    "a read resumed at the wrong address": (
        [*done(0), read(1, 2048), response(FIRST, 1, 1024, 2), read(2, 1024)], ["resend_same"], []),
    "a buffer that changes before a repair": (
        [write(0), filled(1, b"a"), nak(0, 0), write(0), filled(1, b"b")], ["resend_same"], []),
    "a nak that was delayed past the repair": (
        [*done(0), write(1), write(2), answer(2, msn=3), nak(1, 1)], [], []),
    "a nak that the network repeats": (
        [*done(0), *map(write, (2, 3, 4)), nak(1, 1), nak(1, 1)], [], ["nak_again"]),
    "an ack that was under way when the qp failed": (
        [*done(0), read(1, 8), write(2), answer(1, NAK_ACCESS, msn=1), answer(2, msn=3)], [],
        ["response_unseen"]),
    "an rnr timer that is honoured": (
        [send(0), answer(0, LONG_WAIT), 11, send(0), answer(0, msn=1)], [], []),
    "one early copy among waits": (
        [send(0), answer(0, LONG_WAIT), send(0), answer(0, LONG_WAIT), 11, send(0),
         answer(0, msn=1)], [], ["rnr_resend_early"]),
    "a requester that never waits": ([send(0), answer(0, LONG_WAIT)] * 8, ["rnr_waited"], []),
    "requests that were under way at a nak": (
        [*done(0), write(2), nak(1, 1), *map(write, (3, 4, 5, 1))], [], []),
    "a requester with no retry left": (
        [*done(0), write(2), nak(1, 1), *map(write, (3, 4, 5)), 50, bytes(60)], [],
        ["nak_unheeded"]),
    "a requester that goes on for seconds after a nak": (
        [*done(0), write(2), nak(1, 1), write(3), write(4), 2000, write(5), 9000, bytes(60)],
        ["nak_obeyed"], []),
}


def told(frames):
    now, made = 0, []
    for frame in frames:
        now += MS * (frame if isinstance(frame, int) else 1)
        made += [] if isinstance(frame, int) else [Record(now, frame)]
    return explain(pcap(made))


@pytest.mark.parametrize("story", STORIES)
def test_a_story_breaks_these_rules_and_leaves_these_doubts(story):
    frames, rules, doubts = STORIES[story]
    report = told(frames)
    assert [finding["rule"] for finding in report["findings"] if "rule" in finding] == rules
    assert list(report["doubt_counts"]) == doubts
    assert ("response_unexpected" in report["finding_counts"]) == ("whose request" in story)


def test_responses_out_of_order_are_told_and_blame_nobody():
    [finding] = told([*done(0), read(1, 8), read(2, 8), response(ONLY, 2, 8, 3),
                      response(ONLY, 1, 8, 2)])["findings"]
    assert (finding["frame"], finding["reason"], "rule" in finding) == (6, "psn_late", False)


def test_a_finding_gives_its_values_its_request_and_its_rule():
    text = run("-", data=pcap(timed([*done(0, 1), *done(2, first_msn=2)]))).stdout.decode()
    assert "The MSN is 2, where the messages that are complete make it 3." in text
    assert "The request is frame 5: WRITE_ONLY psn 2" in text
    assert "rises by one for each message that is completed. [msn_counts]" in text
    assert f"from 10.0.0.1 qp {A_QPN:#x}: 3 frames, 3 Writes" in text


def with_answers_changed(change):
    """The findings in rxe's rping, whose CM messages give both QPs and the start."""
    frames = records("rxe-rping.pcap")
    answering = next(frame.data[26:30] for frame in frames if frame.data[42] == Op.ACK)
    for frame in frames:
        if frame.data[26:30] == answering and frame.data[42] in (Op.ACK, ONLY):
            frame.data = resealed(bytes(change(bytearray(frame.data))))
    return explain(pcap(frames))["finding_counts"]


def test_with_the_cm_an_msn_must_start_at_0():
    def count_one_more(frame):
        frame[57] += 1
        return frame

    assert with_answers_changed(count_one_more) == {"msn_wrong": 1}


def test_with_the_cm_the_first_answer_must_go_to_the_right_qp():
    def misaddress(frame):
        frame[47] = 0x77
        return frame

    assert with_answers_changed(misaddress)["response_qpn_wrong"] == 1


def test_an_answer_from_before_the_capture_is_not_given_to_another_qp():
    report = told([write(10), write(11, qpn=0x12), answer(10, qpn=0x22, msn=700),
                   answer(11, qpn=0x22, msn=701), answer(10, msn=40)])
    assert report["findings"] == []
    assert [[end["qpn"] for end in connection["ends"]] for connection in report["connections"]] == [
        [A_QPN, B_QPN], [0x22, 0x12]]
