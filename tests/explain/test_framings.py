"""Tunnels, other framings and mirrors change no verdict, and what is not read is never clean."""
import json
import struct
import subprocess
from dataclasses import replace

import pytest
from scapy.all import ICMP, IP, Ether

from explain.files import (ERF, ETHERNET, INFINIBAND, MS, Record, briefs, explain, pcap, pcapng,
                           records, run, timed)
from explain.talk import B_QPN, OUT, answer, request, write
from explain.wrappers import (TUNNELS, erf, erspan_2, erspan_3, in_gre, in_ip, infiniband, pause,
                              roce_v1, vxlan)
from harness import require_tool, roce
from harness.roce import NAK_SEQUENCE, Op

LOSS = [write(0, 256), answer(0, msn=1), write(2, 256), answer(1, NAK_SEQUENCE, msn=1)]
FOUND = [(3, "psn_gap"), (4, "sequence_nak")]
CLEAN = [frame for psn in range(4) for frame in (write(psn, 256), answer(psn, msn=psn + 1))]


def each(change, link=ETHERNET):
    return lambda frames: pcap([replace(frame, data=change(frame.data)) for frame in frames], link)


FRAMINGS = {
    **{name: each(tunnel) for name, tunnel in TUNNELS.items()},
    "roce v1": each(roce_v1),
    "roce v1 in erspan": each(lambda frame: erspan_2(roce_v1(frame))),
    "infiniband in erf": each(lambda frame: erf(infiniband(frame)), ERF),
    "infiniband with a grh": each(lambda frame: erf(infiniband(frame, True)), ERF),
    "erf with an extension": each(lambda f: erf(infiniband(f), extension=b"\x11" + bytes(7)), ERF),
    "ethernet in erf": each(lambda frame: erf(frame, 2), ERF),
    "an erf file": lambda frames: b"".join(erf(infiniband(frame.data), time=frame.time + 10**18)
                                           for frame in frames),
}


def counts(report):
    """Of each end of each connection."""
    return [{**end, "ip": None} for connection in report["connections"]
            for end in connection["ends"]]


@pytest.mark.parametrize("framing", FRAMINGS)
def test_a_framing_reads_as_the_plain_frames_do_and_as_tshark_reads_it(framing):
    data = FRAMINGS[framing](timed(LOSS))
    assert briefs(explain(data)) == FOUND
    frames = records("rxe-multipacket.pcap")
    report, plain = explain(FRAMINGS[framing](frames)), explain(pcap(frames))
    assert (counts(report), report["findings"]) == (counts(plain), [])
    assert report["notes"] == plain["notes"]


def test_tshark_finds_the_same_packets_in_every_framing(tmp_path):
    for name, framing in FRAMINGS.items():
        (tmp_path / name).write_bytes(framing(timed(LOSS)))
    subprocess.run([require_tool("mergecap"), "-a", "-w", "all", *FRAMINGS], cwd=tmp_path,
                   check=True)
    read = subprocess.check_output([require_tool("tshark"), "-r", tmp_path / "all", "-Tfields",
                                    "-einfiniband.bth.opcode", "-einfiniband.bth.psn"], text=True)
    assert read.split() == "10 0 17 0 10 2 17 1".split() * len(FRAMINGS)


def test_infiniband_needs_no_erf_and_its_ends_are_lids():
    report = explain(each(infiniband, INFINIBAND)(timed(LOSS)))
    assert briefs(report) == FOUND and report["infiniband_frames"] == 4
    assert [end["ip"] for end in report["connections"][0]["ends"]] == ["LID 1", "LID 2"]


def test_a_native_icrc_is_a_finding_once_the_capture_has_shown_a_right_one():
    frames = [roce_v1(frame) for frame in CLEAN]
    spoiled = [frame[:-4] + b"1234" for frame in frames]
    assert briefs(explain(pcap(timed(frames[:-1] + spoiled[-1:])))) == [(8, "icrc_mismatch")]
    report = explain(pcap(timed(spoiled)))
    assert briefs(report) == [] and "8 frames of RoCE v1" in report["notes"][0]


def test_networks_with_the_same_addresses_are_kept_apart():
    frames = [vxlan(frame, vni) for frame in CLEAN for vni in (1, 2)]
    report = explain(pcap(timed(frames)))
    assert briefs(report) == [] and [each["vni"] for each in report["connections"]] == [1, 2]


def on_port(port, psn):
    return OUT.frame(roce.bth(Op.SEND_ONLY, B_QPN, psn), udp={"dport": port})


def test_another_port_is_named_and_read_when_asked():
    data = pcap(timed([on_port(4791, 1), on_port(9999, 2), on_port(9999, 4)]))
    result = run("-", data=data)
    assert result.returncode == 2 and b"No findings" not in result.stdout
    assert b"2 frames like RoCEv2, but to UDP port 9999. Use --port 9999." in result.stdout
    assert briefs(explain(data, "--port", 9999)) == [(3, "psn_gap")]
    assert run("--port", 0, "-", data=data).returncode == 2


def test_with_icrc_ignore_the_rest_of_a_frame_is_judged():
    data = pcap(timed([frame[:-4] + b"1234" for frame in LOSS]))
    assert set(explain(data)["finding_counts"]) == {"icrc_mismatch"}
    assert briefs(explain(data, "--icrc", "ignore")) == FOUND
    assert b"--icrc" in run("--icrc", "warn", "-", data=data).stderr


CUTS = {
    "at 128": lambda frame: frame[:128],
    "at 100": lambda frame: frame[:100],
    "at 64": lambda frame: frame[:64],
    "with a checksum of its own": lambda f: f if len(f) <= 128 else f[:124] + f[-4:],
    "within a tunnel": lambda frame: erspan_2(frame[:324], truncated=len(frame) > 324),
    "with its tunnel": lambda frame: erspan_2(frame)[:160],
    "to a first fragment": lambda f: in_ip(47, erspan_2(f)[34:34 + 200], flags=int(len(f) > 184)),
    "of roce v1": lambda frame: roce_v1(frame)[:128],
}


@pytest.mark.parametrize("cut", CUTS)
def test_frames_that_a_switch_has_cut_are_judged_by_their_headers(cut):
    report = explain(each(CUTS[cut])(timed(LOSS)))
    assert briefs(report) == FOUND and any("2 frames cut" in note for note in report["notes"])
    assert report["connections"][0]["ends"][0]["payload_bytes"] == 512


def test_a_frame_that_was_sent_too_short_is_not_taken_for_a_cut_one():
    assert briefs(explain(pcap(timed([write(0, 256)[:-4]])))) == [(1, "frame_truncated")]
    assert briefs(explain(pcap(timed([write(0, 256), write(1, 256)[:128]])))) == [
        (2, "frame_truncated")]


def routed(frame):
    packet = Ether(frame)
    packet.src, packet[IP].ttl, packet[IP].chksum = "02:00:00:00:00:99", 63, None
    return bytes(packet)[:34] + frame[34:]


MIRRORS = {
    "alike": (lambda frame: frame, lambda frame: frame),
    "routed": (lambda frame: frame, routed),
    "ingress and egress": (erspan_3, lambda frame: erspan_3(frame, flags=8)),
}


@pytest.mark.parametrize("mirror", MIRRORS)
def test_a_mirrors_copies_count_once_and_a_retransmission_still_shows(mirror):
    frames = [*CLEAN, *CLEAN[-2:]]
    report = explain(pcap(timed([form(frame) for frame in frames for form in MIRRORS[mirror]],
                                step=2000)))
    assert briefs(report) == [(17, "retransmitted")] and report["copied_frames"] == len(frames)


def test_copies_count_once_behind_a_queue():
    first = [Record(n * 1000, write(n)) for n in range(600)]
    second = [Record(frame.time + 500 + n * 2000, frame.data) for n, frame in enumerate(first)]
    report = explain(pcap(sorted(first + second, key=lambda frame: frame.time), nano=True))
    assert briefs(report) == [] and report["copied_frames"] == 600


def test_the_two_sides_of_a_tap_are_put_in_the_order_of_their_times():
    frames = [replace(frame, interface=n % 2) for n, frame in enumerate(timed(CLEAN))]
    batches = frames[:2] + frames[3::2] + frames[2::2]
    assert briefs(explain(pcapng(batches, links=(ETHERNET, ETHERNET)))) == []
    assert (3, "response_unexpected") in briefs(explain(pcap(batches)))


def in_mpls(frame):
    return frame[:12] + bytes.fromhex("8847 00064140") + frame[14:]


UNREAD = {
    "no frame": (pcap([]), "0 frames, and none of RDMA"),
    "other traffic": (pcap(timed([bytes(60)] * 3)), "3 frames, and none of RDMA"),
    "an unknown tunnel": (pcap(timed([*CLEAN, in_mpls(write(9)), in_gre(0, 0x8949, write(9))])),
                          "2 frames with RoCE behind a link or tunnel header"),
    "an unknown link": (pcapng([*timed(CLEAN), Record(9 * MS, write(9), 1)], links=(ETHERNET, 147)),
                        "1 frame of an interface"),
    "a tunnel that the snap length fills": (
        pcap(timed([*CLEAN, erspan_2(write(9))]), snap=96), "1 frame cut before the BTH's end"),
    "another transport": (pcap(timed([*CLEAN, request(0xC4, 9)])), "1 frame of a transport"),
    "a nak that lacks its syndrome": (pcap(timed([write(0), answer(0, 0x62)]), snap=54),
                                      "1 response cut before the AETH's end"),
    "another vni on the way back": (pcap(timed([vxlan(write(0), 5), vxlan(answer(1), 6)])),
                                    "1 frame of a responder whose requests have another VNI"),
    "answers that fit nothing": (pcap(timed([write(1), answer(900), write(2), answer(900)])),
                                 "2 responses that fit no request"),
    "a damaged file": (pcapng(timed(CLEAN)) + struct.pack("<II", 6, 7) + bytes(99),
                       "The rest of the file"),
}


@pytest.mark.parametrize("kind", UNREAD)
def test_what_could_not_be_read_is_counted_and_the_exit_status_is_2(kind):
    data, words = UNREAD[kind]
    result = run("-", data=data)
    assert result.returncode == 2 and words.encode() in result.stdout, result.stdout
    assert words.encode() in result.stderr and b"No findings" not in result.stdout
    [part] = explain(data)["not_judged"]
    assert words in part["message"]


def test_a_packet_that_icmp_quotes_is_other_traffic():
    quote = in_ip(1, bytes(ICMP(type=3, code=3)) + write(9)[14:])
    assert run("-", data=pcap(timed([*CLEAN, quote]))).returncode == 0


def test_it_stops_past_eight_tunnels():
    def nested(frame, depth):
        return frame if depth == 0 else nested(vxlan(frame), depth - 1)

    assert briefs(explain(each(lambda frame: nested(frame, 8))(timed(LOSS)))) == FOUND
    result = run("--json", "-", data=pcap(timed([*LOSS, nested(write(3), 9), write(9)])))
    assert result.returncode == 2 and briefs(json.loads(result.stdout)) == FOUND
    assert b"no further than frame 5: it is inside more than 8 tunnels" in result.stderr


def test_pauses_are_told_by_port_and_priority():
    other = "02:00:00:00:00:07"
    frames = [pause(3, 100), pause(3, 0), pause(3, 50), pause(5, 0), pause(None, 7, other)]
    report = explain(pcap(timed(CLEAN + frames)))
    assert [(each["frame"], each["reason"], each["source"]) for each in report["findings"]] == [
        (9, "pfc_pause", OUT.mac), (13, "pfc_pause", other)]
    assert "priority 3. Pause frames: 2, in 2000 us" in report["findings"][0]["message"]
    assert [list(tally.values())[1:] for tally in report["pauses"]] == [
        [3, 2, 1, 150], [5, 0, 1, 0], [None, 1, 0, 7]]


def test_pauses_are_a_storm_only_with_no_resume_and_no_calm():
    def is_storm(frames, step=MS):
        return "pfc_storm" in explain(pcap(timed(frames, step)))["finding_counts"]

    assert is_storm([pause(3, 0xFFFF)] * 100)
    assert not is_storm([pause(3, 0xFFFF), pause(3, 0)] * 100)
    assert not is_storm([pause(3, 0xFFFF)] * 100, step=200 * MS)
