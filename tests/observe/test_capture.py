"""`uroce capture`, on a daemon with static QPs."""
import json
import os
import signal
import subprocess
import time
from dataclasses import replace

import pytest

from harness import UROCE, require_tool, wait_until
from harness.roce import Op
from observe import captures
from observe.captures import INBOUND, OUTBOUND
from wire.rig import PATH, PATH6, PEER_IP6, QPN, TARGET, Requests, Rig, pattern

QP = Requests()


@pytest.fixture(scope="module")
def shared_rig(module_network):
    return Rig.on_veth(module_network, TARGET + '[[qp]]\nname = "other"\nqpn = 0x12\n',
                       "--lcores", "2", mtu=4200)


@pytest.fixture
def rig(shared_rig):
    shared_rig.daemon.reset("qp")
    yield shared_rig
    shared_rig.daemon.uroce("fault", "clear")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "out.pcapng"


def record(rig, file, packets, *flags):
    capture = captures.start(rig.daemon, file, *flags)
    rig.exchange(*packets)
    captures.stop(capture)
    return captures.roce_frames(file)


def test_a_capture_has_the_frames_of_the_wire_with_directions_and_times(rig, file):
    request = PATH.frame(QP.write(100, b"odd"))
    capture = captures.start(rig.daemon, file, "--qp", "qp")
    began = time.time_ns()
    answer = rig.peer.ask(request)
    assert "2 frames captured, 0 missed" in captures.stop(capture)
    first, second = captures.frames(file)
    assert (first.data, first.direction, first.comment) == (request, INBOUND, "")
    assert (second.data, second.direction) == (answer.packet.original, OUTBOUND)
    assert began - 10**7 < first.nanoseconds < second.nanoseconds < time.time_ns() + 10**7
    assert captures.missed(file) == 0


def test_tshark_reads_the_directions_the_times_and_the_reasons(rig, file):
    frames = record(rig, file, [QP.write(100, icrc=1), QP.write(100, rkey=0x999)], "--qp", QPN)
    rows = captures.tshark_fields(file, "frame.packet_flags_direction", "frame.time_epoch",
                                  "frame.comment", "frame.interface_name")
    assert [int(row[0], 0) for row in rows] == [INBOUND, INBOUND, OUTBOUND]
    assert [int(row[1].replace(".", "")) for row in rows] == [f.nanoseconds for f in frames]
    assert [row[2].split(":")[0] for row in rows] == ["icrc_mismatch", "rkey_unknown", ""]
    assert "0x999" in rows[1][2] and rows[1][2].endswith("The QP is now in ERR.")
    assert {row[3] for row in rows} == {"rxe0"}


def test_explain_reads_a_capture_and_finds_the_fault_in_it(rig, file):
    record(rig, file, [QP.write(100), QP.write(101, icrc=1)], "--qp", "qp")
    findings = json.loads(rig.daemon.uroce("explain", file, "--json", status=1).stdout)["findings"]
    assert any("icrc" in finding["reason"] for finding in findings)


@pytest.mark.parametrize("action, direction", [
    ("drop", "rx"), ("drop", "tx"), ("delay", "rx"), ("delay", "tx"), ("ecn", "rx")])
def test_a_faulted_frame_names_its_fault(rig, file, action, direction):
    capture = captures.start(rig.daemon, file, "--qp", "qp")
    rig.daemon.uroce("fault", "add", action, "--qp", "qp", "--direction", direction, "--count", 1)
    rig.exchange(QP.write(100), least=action == "delay")
    captures.stop(capture)
    [faulted] = [frame for frame in captures.frames(file) if frame.comment]
    assert faulted.comment.startswith("fault_injected:") and f"({action})" in faulted.comment
    assert faulted.direction == {"rx": INBOUND, "tx": OUTBOUND}[direction]


def test_a_corrupted_frame_has_both_its_fault_and_its_refusal(rig, file):
    rig.daemon.uroce("fault", "add", "corrupt", "--qp", "qp")
    [frame] = record(rig, file, [QP.write(100)], "--qp", "qp")
    assert "(corrupt)" in frame.comment and "icrc_mismatch:" in frame.comment


def test_a_filter_by_peer_keeps_both_directions(rig, file):
    frames = record(rig, file, [QP.write(100), PATH6.frame(Requests(0x12).write(0))],
                    "--peer", PEER_IP6)
    assert [(frame.roce.qpn, frame.direction) for frame in frames] == [(0x12, INBOUND),
                                                                       (0x12, OUTBOUND)]


def test_filters_of_one_kind_add_up_and_of_two_kinds_narrow(rig, file):
    third = replace(PATH, source_ip="10.0.0.3")
    packets = [third.frame(Requests(qpn).write(0)) for qpn in (0x21, 0x22, 0x23)]
    frames = record(rig, file, [*packets, Requests(0x21).write(0)],
                    "--qp", "0x21", "--qp", "35", "--peer", "10.0.0.3")
    assert [frame.data for frame in frames] == [packets[0], packets[2]]
    assert all(frame.comment.startswith("unknown_qpn:") for frame in frames)


def test_a_snap_length_cuts_frames_and_a_count_ends_the_capture(rig, file):
    requests = [PATH.frame(QP.write(100 + i, pattern(1000), ackreq=0)) for i in range(5)]
    capture = captures.start(rig.daemon, file, "--qp", "qp", "-s", 71, "-c", 3, "--json")
    rig.exchange(*requests)
    assert '"captured": 3' in capture.finish()
    assert [(frame.data, frame.length) for frame in captures.frames(file)] == [
        (request[:71], len(request)) for request in requests[:3]]
    assert "icrc" not in rig.daemon.uroce("explain", file, status=None).stdout


def test_the_frames_of_all_lcores_come_in_the_order_of_their_times(rig, file):
    rig.daemon.reset("other")
    packets = [packet for i in range(40) for packet in (QP.send(100 + i), Requests(0x12).send(i))]
    frames = record(rig, file, packets, "--qp", "qp", "--qp", "other")
    times = [frame.nanoseconds for frame in frames]
    assert times == sorted(times)
    assert sum(frame.roce.opcode == Op.SEND_ONLY for frame in frames) == 80


def test_a_pipe_gets_frames_as_they_come_and_its_end_ends_the_capture(rig):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    request = PATH.frame(QP.write(100))
    with open(reader, "rb", buffering=0) as pipe, open(writer, "wb") as end:
        capture = rig.daemon.spawn("capture", "-w", "-", stdout=end, stderr=subprocess.DEVNULL)
        assert wait_until(pipe.read, "the header").startswith(b"\n\r\r\n")
        rig.peer.ask(request)
        wait_until(lambda: request in (pipe.read() or b""), "the frame")
    capture.finish()


def test_a_stalled_reader_misses_frames_and_the_device_goes_on(rig, file):
    rounds, burst = 60, 32  # Nearly twice an lcore's ring.
    frame = PATH.frame(Requests(0x77).send(0, bytes(4096)))
    capture = captures.start(rig.daemon, file, "--qp", "0x77")
    before = rig.daemon.reasons().get("unknown_qpn", 0)
    capture.send_signal(signal.SIGSTOP)
    for _ in range(rounds):
        rig.exchange(*[frame] * burst)
    capture.send_signal(signal.SIGCONT)
    wait_until(lambda: file.stat().st_size > 1 << 20, "the reader to make room")
    rig.exchange(frame)
    said = captures.stop(capture)
    frames, missed = captures.frames(file), captures.missed(file)
    assert missed > 0 and f"{len(frames)} frames captured, {missed} missed" in said
    assert len(frames) + missed == rig.daemon.reasons()["unknown_qpn"] - before
    assert frames[-1].missed_before == missed


def test_a_file_that_cannot_grow_is_left_whole(rig, file):
    capture = rig.daemon.host.spawn(require_tool("prlimit"), "--fsize=3000", UROCE, "capture",
                                    "-w", file, "--qp", "qp")
    capture.wait_for("capturing")
    rig.exchange(QP.write(100))
    wait_until(lambda: file.stat().st_size > 300, "the first frames")
    rig.exchange(QP.send(101, bytes(4000)))
    assert "ends early" in capture.finish(status=1)
    assert captures.frames(file)[0].roce.psn == 100


def test_a_killed_reader_leaves_the_daemon_serving(rig, file):
    capture = captures.start(rig.daemon, file)
    assert "locked" in rig.daemon.uroce("capture", "-w", file, status=1).stderr
    capture.kill()
    capture.wait()
    assert len(record(rig, file, [QP.write(100)], "--qp", "qp")) == 2


def test_a_capture_ends_with_its_daemon(network, host, file):
    daemon = network.daemon(host)
    capture = captures.start(daemon, file)
    daemon.stop()
    assert "the daemon has stopped" in capture.finish()
    assert captures.missed(file) == 0


@pytest.mark.parametrize("read_before", [0, 1])
def test_a_stopping_daemon_leaves_every_frame_to_a_reader_that_lags(network, file, read_before):
    rig = Rig.on_veth(network, TARGET, mtu=4200)
    requests = [PATH.frame(Requests(0x77).send(psn, bytes(4096))) for psn in range(200)]
    capture = captures.start(rig.daemon, file, "--qp", "0x77")
    rig.exchange(*requests[:read_before])
    wait_until(lambda: file.stat().st_size > 4096 * read_before, "the first frame")
    capture.send_signal(signal.SIGSTOP)
    rig.exchange(*requests[read_before:])
    rig.daemon.stop()
    capture.send_signal(signal.SIGCONT)
    said = capture.finish()
    assert "200 frames captured, 0 missed" in said and "missing" not in said
    assert [frame.data for frame in captures.frames(file)] == requests


def test_a_capture_whose_daemon_is_killed_says_that_frames_may_be_missing(network, host, file):
    daemon = network.daemon(host)
    capture = captures.start(daemon, file)
    daemon.kill()
    assert "may be missing" in capture.finish()


@pytest.mark.parametrize("flags, complaint", [
    ("--qp nameless", "neither a QP number"), ("--qp 0x1000000", "neither a QP number"),
    ("--peer 10.0.0", "IP address"), ("-c 0", "--count"), ("-c -1", "--count"),
    ("-s -1", "--snaplen")])
def test_bad_usage_leaves_the_file_alone(shared_rig, file, flags, complaint):
    file.write_text("precious")
    result = shared_rig.daemon.uroce("capture", "-w", file, *flags.split(), status=2)
    assert complaint in result.stderr and file.read_text() == "precious"


def test_a_user_has_a_limited_number_of_captures(network, host, file):
    daemon = network.daemon(host)
    running = [daemon.spawn("capture", "-w", os.devnull) for _ in range(32)]
    for capture in running:
        capture.wait_for("capturing")
    assert "the limit" in daemon.uroce("capture", "-w", file, status=1).stderr
    captures.stop(running[0])
    captures.stop(captures.start(daemon, file))
