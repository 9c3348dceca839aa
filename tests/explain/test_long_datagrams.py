"""Captures of a veth, on which what a socket sends with UDP_SEGMENT is one frame."""
from dataclasses import dataclass

import pytest

from explain.files import COOKED2, briefs, explain, pcap, run, timed
from explain.talk import A_QPN, ADDRESS, B_QPN, BACK, OUT, RKEY
from harness import roce
from harness.peer import Peer
from harness.roce import Op, bth
from harness.segments import SegmentSender, flipped

OUT6 = roce.Path(OUT.source_mac, "fd00::1", OUT.mac, "fd00::2")


@dataclass
class Sent:
    merged: bytes  # As the far end of the veth captured it.
    frames: list   # As scapy made them.


@pytest.fixture(scope="module")
def send(module_network):
    a, b = module_network.pair(macs=(OUT.source_mac, OUT.mac))
    a.ip(f"address add {OUT6.source_ip}/64 dev eth0 nodad")
    ends = {path: (SegmentSender(module_network, near, path), Peer(far, path))
            for path, near, far in [(OUT, a, b), (OUT6, a, b), (BACK, b, a)]}

    def through_the_kernel(path, packets, change=lambda frames: frames):
        sender, tap = ends[path]
        frames = change(sender.frames(packets))
        sender.send_frames(frames)
        segments = b"".join(frame[sender.header_bytes:] for frame in frames)
        while not (merged := tap.next_frame()).endswith(segments):
            pass
        return Sent(merged, frames)
    return through_the_kernel


def writes(*psns, size=8):
    return [bth(Op.WRITE_ONLY, B_QPN, psn, roce.reth(ADDRESS, RKEY, size), bytes(size))
            for psn in psns]


def acks(*psns, syndrome=roce.ACK):
    """The MSNs are those of `talk`."""
    return [bth(Op.ACK, A_QPN, psn, roce.aeth(syndrome, psn - 9 if 9 < psn < 99 else 1), ackreq=0)
            for psn in psns]


@pytest.fixture(scope="module")
def talk(send):
    """A long Write, short Writes and Sends, and their ACKs."""
    first = bth(Op.WRITE_FIRST, B_QPN, 0, roce.reth(ADDRESS, RKEY, 11_364), bytes(1024), ackreq=0)
    middles = [bth(Op.WRITE_MIDDLE, B_QPN, psn, payload=bytes(1024), ackreq=0)
               for psn in range(1, 11)]
    return [send(OUT, writes(0xFFFFFF)), send(BACK, acks(0xFFFFFF)),
            send(OUT, [first, middles[0]]),
            send(OUT, [*middles[1:], bth(Op.WRITE_LAST, B_QPN, 11, payload=bytes(100))]),
            send(OUT, writes(*range(12, 18))),
            send(OUT, [bth(Op.SEND_ONLY, B_QPN, psn, payload=bytes(301)) for psn in (18, 19, 20)]),
            send(BACK, acks(*range(11, 21))), send(OUT, writes(21)), send(BACK, acks(21))]


def capture(sent, **options):
    return pcap(timed([each.merged for each in sent]), **options)


def places(report):
    return [(finding["frame"], finding.get("segment"), finding["reason"])
            for finding in report["findings"]]


def test_long_datagrams_are_judged_as_their_packets_would_be(talk):
    report = explain(capture(talk))
    apart = explain(pcap(timed([frame for each in talk for frame in each.frames])))
    assert report["findings"] == apart["findings"] == []
    assert report["connections"][0]["ends"] == apart["connections"][0]["ends"]
    assert [report[key] for key in ("frames", "roce_frames", "split_frames", "split_packets")] == [
        9, 9, 5, 31]
    assert b"5 long datagrams split into 31 packets" in run("-", data=capture(talk)).stdout
    assert b"long datagram" not in run("-", data=capture(talk[:2])).stdout


@pytest.mark.parametrize("path", [OUT, OUT6], ids=["IPv4", "IPv6"])
@pytest.mark.parametrize("damaged", [0, 2])
def test_a_damaged_segment_is_the_only_finding(send, path, damaged):
    sent = send(path, writes(*range(5), size=600), lambda frames: flipped(frames, damaged, 200))
    assert places(explain(capture([sent]))) == [(1, damaged + 1, "icrc_mismatch")]


def test_a_finding_names_its_frame_and_the_packet_in_it(send):
    data = capture([send(OUT, writes(1, 2, 4, 5)), send(BACK, acks(3, syndrome=roce.NAK_SEQUENCE))])
    report = explain(data)
    assert places(report) == [(1, 3, "psn_gap"), (2, None, "sequence_nak")]
    assert report["findings"][1]["request"]["segment"] == 3
    text = run("-", data=data).stdout.decode()
    assert "frame 1.3  psn_gap" in text and "The request is frame 1.3:" in text


@pytest.mark.parametrize("snap", [64, 96, 192, 1500, 4096])
def test_packets_that_the_snap_length_hides_are_noted_and_not_called_missing(talk, snap):
    report = explain(capture(talk, snap=snap))
    assert report["findings"] == [] and report["roce_frames"] == len(talk)
    assert any("behind the cut" in note for note in report["notes"])


def test_a_cut_datagram_excuses_no_gap_between_other_hosts(send, talk):
    others = [send(OUT6, writes(psn)) for psn in (1, 3)]
    assert briefs(explain(capture(talk + others, snap=192))) == [(len(talk) + 2, "psn_gap")]


def test_a_datagram_seen_whole_and_then_in_segments_counts_once(send):
    def on(interface, frame):
        return frame[12:14] + bytes([0, 0, 0, 0, 0, interface, 0, 1, 0, 6]) + bytes(8) + frame[14:]

    sent = send(OUT, writes(1, 2, 3))
    segments = [on(3, frame[:40] + b"\x12\x34" + frame[42:]) for frame in sent.frames]
    report = explain(pcap(timed([on(2, sent.merged), *segments]), COOKED2))
    assert report["findings"] == [] and report["connections"][0]["ends"][0]["writes"] == 3
