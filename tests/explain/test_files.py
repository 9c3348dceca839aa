"""Captures of Linux's rxe read alike, however they were taken."""
import gzip
import json
import struct
import zlib

import pytest
from scapy.all import ARP, IP, TCP, UDP, Ether, IPv6

from explain.files import (CAPTURES, CLEAN, COOKED, COOKED2, ETHERNET, MS, RAW_IP, Record, briefs,
                           explain, pcap, pcapng, records, run)
from explain.talk import answer, write
from harness import ROOT

EVERYTHING = CLEAN + ["rxe-rping-refused.pcap"]
OTHER_TRAFFIC = [bytes(Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / packet)
                 for packet in (ARP(hwsrc="02:00:00:00:00:01", psrc="10.0.0.1"),
                                IP(src="10.0.0.1") / TCP(dport=4791) / bytes(40),
                                IP(src="10.0.0.1", chksum=0) / UDP(dport=53) / bytes(40),
                                IP(src="10.0.0.1") / UDP(dport=4790) / bytes(40),
                                IP(src="10.0.0.1", proto=17, frag=9) / bytes(40),
                                IPv6(src="fd00::1") / UDP(sport=4791, dport=9))]


def changed(frames, change):
    return [Record(frame.time, change(frame.data)) for frame in frames]


def cooked(frame, packet_type=0):
    return struct.pack("!HHH8s", packet_type, 1, 6, frame[6:12]) + frame[12:]


def cooked2(frame, interface=2):
    return frame[12:14] + struct.pack("!HIHBB8s", 0, interface, 1, 0, 6, frame[6:12]) + frame[14:]


def twice(frames, first, second):
    return [Record(frame.time, form(frame.data)) for frame in frames for form in (first, second)]


def tagged(tags):
    return lambda frames: pcap(changed(frames, lambda f: f[:12] + bytes.fromhex(tags) + f[12:]))


FORMS = {
    "big-endian": lambda frames: pcap(frames, order=">"),
    "nanoseconds": lambda frames: pcap(frames, nano=True),
    "pcapng": pcapng,
    "big-endian pcapng": lambda frames: pcapng(frames, order=">"),
    "gzip": lambda frames: gzip.compress(pcapng(frames)),
    "vlan": tagged("81006005"),
    "two vlans": tagged("88a8000781000005"),
    "fcs": lambda frames: pcap(changed(frames, lambda f: f + struct.pack("<I", zlib.crc32(f)))),
    "raw ip": lambda frames: pcap(changed(frames, lambda f: f[14:]), RAW_IP),
    "cooked": lambda frames: pcap(changed(frames, cooked), COOKED),
    "cooked, in and out": lambda frames: pcap(twice(frames, cooked, lambda f: cooked(f, 4)),
                                              COOKED),
    "cooked, on a bond and its port": lambda frames: pcap(twice(frames, cooked, cooked), COOKED),
    "cooked 2, on two interfaces": lambda frames: pcap(
        twice(frames, cooked2, lambda f: cooked2(f, 3)), COOKED2),
    "other traffic": lambda frames: pcap(
        [Record(frame.time, data) for frame in frames for data in (*OTHER_TRAFFIC, frame.data)]),
    "unlike interfaces": lambda frames: pcapng(
        [Record(frame.time, (frame.data, frame.data[14:], cooked2(frame.data))[n % 3], n % 3)
         for n, frame in enumerate(frames)], links=(ETHERNET, RAW_IP, COOKED2)),
    "two sections": lambda frames: pcapng(frames[:1]) + pcapng(
        changed(frames[1:], lambda f: f[14:]), order=">", links=(RAW_IP,)),
    "snap length 192": lambda frames: pcap(frames, snap=192),
}


def essence(report):
    """All but the frame numbers."""
    return ([{**connection, "first_frame": 0} for connection in report["connections"]],
            [{**finding, "frame": 0} for finding in report["findings"]])


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_capture_gives_no_finding(name):
    result = run(CAPTURES / name)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.endswith(b"No findings.\n")


def test_the_refused_connection_names_its_rej():
    result = run(CAPTURES / "rxe-rping-refused.pcap")
    assert result.returncode == 1
    assert b"frame 2  cm_rejected  CM REJ" in result.stdout
    assert b"port 7174, with reason 8 (invalid service ID)" in result.stdout


def test_qps_are_paired_by_the_cm_or_by_traffic_and_messages_are_put_together():
    by_cm, by_traffic = explain(pcap(records("rxe-multipacket.pcap")))["connections"]
    assert [by_cm[key] for key in ("paired_by", "port", "mtu", "state")] == [
        "cm", 7174, 1024, "disconnected"]
    assert [[end[key] for key in ("ip", "qpn", "sends", "writes", "reads", "payload_bytes")]
            for end in by_cm["ends"]] == [["192.0.2.3", 0x14, 2, 0, 0, 3533],
                                          ["192.0.2.2", 0x13, 2, 1, 1, 3533]]
    assert by_traffic["paired_by"] == "traffic"
    assert [(end["qpn"], end["sends"], end["payload_bytes"]) for end in by_traffic["ends"]] == [
        (0x15, 1, 3501), (0x14, 1, 3501)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_capture_reads_alike(form):
    for name in ("rxe-multipacket.pcap", "rxe-ipv6.pcap", "rxe-rping-refused.pcap"):
        frames = records(name)
        assert essence(explain(FORMS[form](frames))) == essence(explain(pcap(frames))), name


def test_a_cooked_capture_tells_a_retransmission_from_a_copy():
    frame = records("rxe-atomics.pcap")[0]
    sent = [frame, Record(frame.time + 4 * MS, frame.data)]
    report = explain(pcap(twice(sent, cooked, lambda f: cooked(f, 4)), COOKED))
    assert briefs(report) == [(3, "retransmitted")]


@pytest.mark.parametrize("name", EVERYTHING)
@pytest.mark.parametrize("choose", [min, max], ids=["shortest", "longest"])
def test_any_covered_bit_that_is_flipped_gives_an_icrc_finding(name, choose):
    """Every bit of a frame's start and end, each in a copy of that frame."""
    frame = choose(records(name), key=lambda record: len(record.data))
    ip = frame.data[14:]
    masked = {1: 0xFF, 8: 0xFF, 10: 0xFF, 11: 0xFF, 26: 0xFF, 27: 0xFF, 32: 0xFF}
    if ip[0] >> 4 == 6:
        masked = {0: 0x0F, 1: 0xFF, 2: 0xFF, 3: 0xFF, 7: 0xFF, 46: 0xFF, 47: 0xFF, 52: 0xFF}
    flips = [(at, 1 << bit) for at in range(len(ip)) if not 80 <= at < len(ip) - 8
             for bit in range(8)]
    copies = [Record(0, frame.data[:14] + ip[:at] + bytes([ip[at] ^ bit]) + ip[at + 1:])
              for at, bit in flips]
    report = explain(pcap(copies), "--limit", 1000)
    found = {flips[number - 1] for number, reason in briefs(report) if "icrc" in reason}
    assert found == {(at, bit) for at, bit in flips if not masked.get(at, 0) & bit}


@pytest.mark.parametrize("name", CLEAN)
def test_a_flipped_payload_bit_is_the_only_finding(name):
    frames = records(name)
    data = frames[4].data
    frames[4].data = data[:-5] + bytes([data[-5] ^ 1]) + data[-4:]
    assert briefs(explain(pcap(frames))) == [(5, "icrc_mismatch")]


@pytest.mark.parametrize("name", CLEAN)
def test_a_capture_may_begin_or_end_anywhere(name):
    frames = records(name)
    for at in range(1, min(len(frames), 20)):
        assert briefs(explain(pcap(frames[at:]))) == [], f"from {at}"
        assert briefs(explain(pcap(frames[:at]))) == [], f"to {at}"


def test_a_dreq_ends_a_connection_that_was_made_before_the_capture():
    [connection] = explain(pcap(records("rxe-rping.pcap")[10:]))["connections"]
    assert (connection["paired_by"], connection["state"]) == ("traffic", "disconnected")


@pytest.mark.parametrize("name", CLEAN)
def test_one_direction_alone_gives_no_finding(name):
    frames = records(name)
    for mac in {frame.data[6:12] for frame in frames}:
        report = explain(pcap([frame for frame in frames if frame.data[6:12] == mac]))
        assert report["connections"] and briefs(report) == []


@pytest.mark.parametrize("snap", [40, 54, 58, 64, 80, 96, 128])
def test_a_snap_length_is_no_fault(snap):
    for name in ("rxe-rping.pcap", "rxe-multipacket.pcap", "rxe-atomics.pcap", "rxe-ipv6.pcap"):
        frames = records(name)
        report = explain(pcap(frames, snap=snap))
        assert briefs(report) == [], name
        is_cut = any(len(frame.data) > snap for frame in frames)
        assert any("snap length" in note for note in report["notes"]) == is_cut


@pytest.mark.parametrize("form", [pcap, pcapng, lambda frames: gzip.compress(pcap(frames))],
                         ids=["pcap", "pcapng", "gzip"])
def test_a_truncated_file_gives_what_it_holds_and_does_not_pass(form):
    result = run("--json", "-", data=form(records("rxe-rping.pcap"))[:-30])
    report = json.loads(result.stdout)
    assert result.returncode == 2 and 38 <= report["frames"] <= 40
    assert f"truncated or unreadable after frame {report['frames']}" in report["warnings"][0]
    assert b"not judged: The rest of the file" in result.stderr


@pytest.mark.parametrize("data, words", [
    (b"", b"not a pcap or pcapng capture"), (b"some text\n" * 9, b"not a pcap or pcapng capture"),
    (gzip.compress(b"text" * 20), b"not a pcap"), (pcap([], link=105), b"802.11")],
    ids=["empty", "text", "gzipped text", "wireless"])
def test_a_file_that_is_no_capture_gets_an_error(tmp_path, data, words):
    (tmp_path / "file").write_bytes(data)
    result = run(tmp_path / "file")
    assert (result.returncode, result.stdout) == (2, b"")
    assert words in result.stderr and bytes(tmp_path / "file") in result.stderr


def test_a_missing_file_is_bad_usage(tmp_path):
    assert run().returncode == 2
    result = run(tmp_path / "absent")
    assert result.returncode == 2 and b"No such file" in result.stderr


def test_a_file_name_cannot_drive_the_terminal(tmp_path):
    path = tmp_path / "é\x1b[2J\x9b1m.pcap"
    path.write_bytes(pcap([]))
    assert "é?[2J??1m.pcap".encode() in run(path).stdout


def test_frames_of_real_nics_have_no_fault():
    folder = ROOT.parent / "shared/captures/hardware"
    if not folder.is_dir():
        pytest.skip("the captures of real NICs are not part of the repository")
    assert {path.name: briefs(explain(path.read_bytes())) for path in folder.glob("*.pcap")} == {
        "connectx4-write-ack.pcap": [], "vlan-cm-send.pcap": [], "rocev1.pcap": [],
        "connectx4lx-cnp.pcap": [(1, "cnp_seen")]}


def test_frames_of_two_interfaces_keep_their_order_when_the_clock_steps_back():
    frames = [Record(start + psn * MS + way, (write(psn), answer(psn, msn=psn + 1))[way],
                     way ^ is_later)
              for is_later, start in enumerate([10_000 * MS, 0])
              for psn in range(4 * is_later, 4 * is_later + 4) for way in (0, 1)]
    assert explain(pcapng(frames, links=(ETHERNET, ETHERNET)))["findings"] == []
