"""Captures and counters of verbs programs on a loopback device."""
import json
from pathlib import Path

import pytest

from harness import malformed_frames, programs, require_tool, wait_until
from harness.roce import CNP, Op
from harness.users import User, public_copy, require_other_users
from observe import captures

ROUNDS = 5
PINGPONG = ["ibv_rc_pingpong", "-g", "1", "-s", "64", "-n", ROUNDS, "-e"]
COUNTERS = "class/infiniband/rxe0/ports/1/hw_counters"
GROUP, ALICE, BOB = 4000, 4001, 4002


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.pcapng"


def pingpong(daemon, *flags, server={}, client={}):
    """`flags` are those of the client's `run`."""
    serving = programs.start_server(daemon, *PINGPONG, **server)
    programs.run(daemon, *PINGPONG, "127.0.0.1", flags=flags, **client)
    serving.finish()


def whole(daemon, file):
    daemon.host.run(require_tool("flock"), file, "true")
    return captures.frames(file)


def sends(frames):
    return {(f.roce.qpn, f.roce.psn) for f in frames if f.roce.opcode == Op.SEND_ONLY}


def test_a_run_captures_each_looped_frame_once_and_explain_finds_nothing(daemon, file):
    server = programs.start_server(daemon, "rping", "-s", "-C", 2, cm=True, port=None)
    programs.run(daemon, "rping", "-c", "-a", "127.0.0.1", "-C", 2, flags=["--capture", file])
    assert json.loads(daemon.uroce("explain", file, "--json").stdout)["findings"] == []
    server.finish()
    frames = whole(daemon, file)
    assert len({frame.data for frame in frames}) == len(frames)
    assert {Op.SEND_ONLY, Op.READ, Op.WRITE_ONLY, Op.ACK} <= {f.roce.opcode for f in frames}
    assert frames[0].roce.qpn == 1  # The REQ.
    assert malformed_frames(file) == []


@pytest.mark.parametrize("lcores", [1, 2])
def test_a_dropped_frame_has_its_place_among_those_that_loop_back(network, host, file, lcores):
    daemon = network.daemon(host, "--lcores", lcores)
    command = ["ibv_rc_pingpong", "-g", 1, "-s", 10240, "-n", 2, "-e"]
    server = programs.start_server(daemon, *command)
    programs.run(daemon, *command, "127.0.0.1",
                 flags=["--capture", file, "--fault", "drop direction=tx psn=+5 try=1"])
    server.finish()
    frames = whole(daemon, file)[:10]
    assert [(f.roce.psn - frames[0].roce.psn) & 0xFFFFFF for f in frames[:6]] == list(range(6))
    assert [at for at, frame in enumerate(frames) if "fault_injected" in frame.comment] == [5]
    assert frames[5].direction == captures.OUTBOUND
    report = json.loads(daemon.uroce("explain", file, "--json", status=None).stdout)
    assert set(report["finding_counts"]) == {"sequence_nak", "retransmitted"}


def test_a_run_captures_no_other_runs_frames(daemon, file):
    idle = daemon.spawn("run", "--capture", file, "--", "sh", "-c", "echo started; exec sleep 60")
    idle.wait_for("started")
    pingpong(daemon)
    idle.kill()
    assert whole(daemon, file) == [] and captures.missed(file) == 0


def test_the_command_keeps_its_status_and_gains_no_child_or_descriptor(daemon, file):
    script = "read -r children </proc/$$/task/$$/children; echo $children; ls /proc/$$/fd; exit 7"
    plain = daemon.uroce("run", "--", "sh", "-c", script, status=7)
    captured = daemon.uroce("run", "--capture", file, "--", "sh", "-c", script, status=7)
    assert (captured.stdout, captured.stderr) == (plain.stdout, plain.stderr)
    assert captures.missed(file) == 0


@pytest.mark.parametrize("name, status", [("missing/file", 1), ("-", 2)])
def test_a_capture_that_cannot_be_written_stops_the_run(daemon, tmp_path, name, status):
    result = daemon.uroce("run", "--capture", name, "--", "echo", "ran", status=status,
                          cwd=tmp_path)
    assert result.stdout == "" and result.stderr.startswith("uroce: ")


def test_a_lost_frame_is_in_the_capture_beside_its_second_try(daemon, file):
    pingpong(daemon, "--capture", file, "--fault", "drop opcode=send direction=tx psn=+1 try=1")
    frames = whole(daemon, file)
    [lost] = [frame for frame in frames if "(drop)" in frame.comment]
    assert [frame.direction for frame in frames if frame.data == lost.data][:2] == [
        captures.OUTBOUND, captures.INBOUND]
    assert len(sends(frames)) == 2 * ROUNDS


def test_a_mark_on_a_looped_frame_is_commented_and_its_cnp_reaches_the_sender(daemon, file):
    pingpong(daemon, "--capture", file, "--fault", "ecn opcode=send direction=tx count=1")
    frames = whole(daemon, file)
    [marked] = [frame for frame in frames if "(ecn)" in frame.comment]
    [cnp] = [frame for frame in frames if frame.roce.opcode == CNP]
    assert cnp.comment.startswith("cnp_received:") and cnp.roce.qpn != marked.roce.qpn
    totals = daemon.stats()["totals"]
    assert (totals["ecn_marked"], totals["cnps_sent"], totals["cnps"]) == (1, 1, 1)


@pytest.mark.parametrize("kind", ["rc", "uc", "ud"])
@pytest.mark.parametrize("congestion, tos", [("dcqcn", 2), ("none", 0)])
def test_a_programs_frames_are_ecn_capable_with_congestion_control(network, host, file, kind,
                                                                   congestion, tos):
    daemon = network.daemon(host, config=f'[port]\ncongestion = "{congestion}"')
    command = [f"ibv_{kind}_pingpong", *PINGPONG[1:]]
    serving = programs.start_server(daemon, *command)
    programs.run(daemon, *command, "127.0.0.1", flags=["--capture", file])
    serving.finish()
    assert {frame.roce.packet.tos for frame in whole(daemon, file)} == {tos}


def test_on_a_shared_daemon_a_user_captures_only_their_own_frames(network, host):
    require_other_users()
    folder = public_copy(network)
    files = folder.with_name("captures")
    files.mkdir()
    files.chmod(0o777)
    daemon = network.daemon(host, config=f"daemon.group = {GROUP}", uroce=folder / "uroce")
    users = {uid: User(folder, uid, [GROUP]).options for uid in (0, ALICE, BOB)}
    running = [host.spawn(*user["prefix"], user["uroce"], "capture", "-w", files / str(uid))
               for uid, user in users.items()]
    for capture in running:
        capture.wait_for("capturing")
    pingpong(daemon, server={"flags": ["--fault", "rnr direction=rx count=1"]}, client=users[ALICE])
    for capture in running:
        captures.stop(capture)

    seen = {uid: captures.frames(files / str(uid)) for uid in users}
    assert len(sends(seen[0])) == len(sends(seen[ALICE])) == 2 * ROUNDS
    assert seen[BOB] == []
    # What root's QP made of her frame is explained to root, and only named to her.
    refusals = {uid: [frame.comment for frame in seen[uid] if "fault_rnr" in frame.comment]
                for uid in (0, ALICE)}
    assert refusals[ALICE] == ["fault_rnr"] and refusals[0][0].startswith("fault_rnr: ")


def hw_counters(daemon):
    folder = Path(daemon.status()["sysfs"], COUNTERS)
    return {path.name: int(path.read_text()) for path in folder.glob("[a-z]*")}


def test_hw_counters_have_rxes_names_and_follow_the_programs(daemon):
    assert hw_counters(daemon) == {"lifespan": 1000} | dict.fromkeys("""
        sent_pkts rcvd_pkts duplicate_request out_of_seq_request rcvd_rnr_err send_rnr_err
        rcvd_seq_err ack_deferred retry_exceeded_err retry_rnr_exceeded_err completer_retry_err
        send_err link_downed rdma_sends rdma_recvs""".split(), 0)
    pingpong(daemon, "--fault", "rnr psn=+1 try=1", "--fault", "nak nak=sequence psn=+3 try=1")
    totals = daemon.stats()["totals"]
    expected = {"sent_pkts": totals["tx_packets"], "rcvd_pkts": totals["rx_packets"],
                "rdma_sends": 2 * ROUNDS, "rdma_recvs": 2 * ROUNDS, "send_rnr_err": 1,
                "rcvd_rnr_err": 1, "rcvd_seq_err": 1, "retry_exceeded_err": 0}
    wait_until(lambda: expected.items() <= hw_counters(daemon).items(),
               lambda: f"{expected} in {hw_counters(daemon)}")
