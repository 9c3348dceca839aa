"""XRC and Flush are held to the same rules as RC's Reads and Writes."""
import zlib

import pytest

from explain.talk import ADDRESS, RKEY, answer, report_on, request
from harness import roce
from harness.roce import XRC, Op


def xrc(opcode, psn, size=0, length=8, srq=5):
    return request(XRC + opcode, psn, roce.u32(srq) + roce.reth(ADDRESS, RKEY, length), size)


def flush(psn, kind=roce.VISIBILITY, **fields):
    return request(Op.FLUSH, psn, roce.u32(kind) + roce.reth(ADDRESS, RKEY, 100_000), **fields)


def as_rxe_seals_it(frame):
    icrc = zlib.crc32(frame[-36:-4], int.from_bytes(frame[-4:], "little"))
    return frame[:-4] + icrc.to_bytes(4, "little")


def flushed(psn, msn):
    return answer(psn, opcode=Op.READ_ONLY, msn=msn)


XRC_WRITE = [xrc(Op.WRITE_ONLY, 0, 8), answer(0, opcode=XRC + Op.ACK, msn=1)]
STORIES = {
    "xrc": ([*XRC_WRITE, xrc(Op.READ, 1), answer(1, opcode=XRC + Op.READ_ONLY, size=8, msn=2)], {}),
    "an xrc read that is short": (
        [*XRC_WRITE, xrc(Op.READ, 1), answer(1, opcode=XRC + Op.READ_ONLY, size=4, msn=2)],
        {"response_invalid": 1}),
    "an xrc read with a plain ack": (
        [*XRC_WRITE, xrc(Op.READ, 1), answer(1, opcode=XRC + Op.ACK, msn=2)],
        {"response_kind_wrong": 1}),
    "long flushes, each of one psn": ([flush(0), flushed(0, 1), flush(1), flushed(1, 2)], {}),
    "a flush of rxe": ([as_rxe_seals_it(flush(0)), flushed(0, 1)], {}),
    "a flush and its copy for rxe": (
        [flush(0, migreq=1), as_rxe_seals_it(flush(0, migreq=1)), flushed(0, 1)], {}),
    "a flush with a plain ack": (
        [flush(0), flushed(0, 1), flush(1), answer(1, msn=2)], {"response_kind_wrong": 1}),
    "a flush of no type": (
        [flush(0, kind=0), answer(0, roce.NAK_INVALID)], {"flush_invalid": 1, "remote_nak": 1}),
}


@pytest.mark.parametrize("frames, findings", STORIES.values(), ids=STORIES)
def test_each_story_has_its_findings(frames, findings):
    report = report_on(*frames)
    assert (report["finding_counts"], report["not_judged"]) == (findings, [])


def test_they_are_named_and_counted():
    [connection] = report_on(*STORIES["xrc"][0])["connections"]
    assert connection["type"] == "XRC"
    assert (connection["ends"][0]["writes"], connection["ends"][0]["reads"]) == (1, 1)
    [connection] = report_on(*STORIES["long flushes, each of one psn"][0])["connections"]
    assert connection["ends"][0]["flushes"] == 2
