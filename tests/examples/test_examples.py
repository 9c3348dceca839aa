"""Each example works for a plain user."""
import json
import re
import shutil

import pytest

from harness import ROOT, UROCE, require_tool, unavailable
from harness.newcomer import Newcomer

COMMANDS = re.findall(r"^\| `(.*?)` \|", (ROOT / "examples/README.md").read_text(), re.MULTILINE)
CHUNK, STREAM = 64 << 10, 16 << 20  # The bytes of failover.c.
INTACT = f"{STREAM} bytes, each once and intact"


def listed(name):
    """The command that the examples' README gives."""
    [command] = [command for command in COMMANDS if name in command]
    return f"cd examples; {command}"


def count(name, output):
    return int(re.search(rf"^{name} +(\d+)", output, re.MULTILINE)[1])


def test_every_example_is_run_here():
    assert len(COMMANDS) == 6
    assert len([*ROOT.glob("examples/**/*.sh"), *ROOT.glob("examples/**/*.py")]) == 6


def test_the_scapy_tests_pass(plain_user):
    assert "3 passed" in plain_user.run(listed("scapy"))


def test_the_bytes_survive_loss(plain_user):
    said = plain_user.run(listed("under-loss"))
    assert said.count("all intact") == 3 and "warning" not in said
    assert count("retransmitted", said) > 0


def test_the_loss_example_fails_when_bytes_are_damaged(network, host):
    network.daemon(host, config="""
        port.icrc = "ignore"
        [[fault]]
        action = "corrupt"
        opcode = "WRITE_MIDDLE"
        """)
    said = Newcomer(network, host, plain=False).run(listed("under-loss"), status=1)
    assert "a Write left wrong bytes" in said and "--seed 1 failed" in said
    assert "Fault 1 (corrupt) was applied" in said


@pytest.mark.parametrize("argument, error", [("", "retry counter exceeded"), ("remove", "Flushed")])
def test_a_stream_goes_on_over_the_second_device_when_the_first_fails(plain_user, argument, error):
    # The shell keeps the daemon, and a removed device has counters again once it is back.
    said = plain_user.run(f"""eval "$(uroce env)"
        {listed("failover")} {argument}
        uroce status | grep -qw rxe0 || uroce device add rxe0
        uroce stats --json""")
    assert re.search(f"sender: lost rxe0: .*{error}", said) and "warning" not in said
    assert INTACT in said
    first = int(re.search(r"sender: from chunk (\d+) on rxe1", said)[1]) * CHUNK
    assert STREAM // 2 <= first < STREAM
    totals = {entry["device"]: entry["totals"]
              for entry in json.loads(said[said.index("{"):])["devices"]}
    for source, target, share in ("rxe0", "rxe2", first), ("rxe1", "rxe3", STREAM - first):
        assert totals[source]["tx_bytes"] >= share and totals[target]["rx_bytes"] >= share
        assert totals[target]["sends"] * CHUNK == share


def test_the_failover_example_repeats_no_chunk_whose_ack_was_lost(network, host):
    network.daemon(host, "--devices", "4", config="""
        [[fault]]
        action = "drop"
        device = "rxe2"
        direction = "tx"
        """)
    said = Newcomer(network, host, plain=False).run(listed("failover"))
    assert int(re.search(r"sender: from chunk (\d+) on rxe1", said)[1]) > 0
    assert INTACT in said


def test_the_failover_example_fails_when_bytes_are_damaged(network, host):
    network.daemon(host, config=4 * '[[port]]\nicrc = "ignore"\n' + """
        [[fault]]
        action = "corrupt"
        device = "rxe1"
        opcode = "SEND_MIDDLE"
        """)
    said = Newcomer(network, host, plain=False).run(f"{listed('failover')} || exit 1", status=1)
    assert "a chunk has wrong bytes" in said and INTACT not in said


def test_two_hosts_talk_over_their_link(anyone):
    said = anyone.run(listed("two-hosts"))
    assert "ping data: rdma-ping-2" in said
    assert count("rx_frames", said) > 0 and count("tx_frames", said) > 0


def check_rtl_run(said):
    """Three Writes of three packets, and a clean report."""
    runs = re.findall(r"3001 bytes .* after (\d+) ns. Packets sent again: (\d+)", said)
    (_, whole), (by_nak, again_after_nak), (by_timeout, again_after_timeout) = (
        map(int, run) for run in runs)
    assert (whole, again_after_nak) == (0, 2) and 1 <= again_after_timeout <= 3
    assert by_nak < 4096 << 5 < by_timeout < 2 * 4096 << 5  # The bench's ACK timeout.
    assert int(re.search(r"(\d+) passed.*, 0 failed", said)[1]) >= 60


def test_the_verilog_responder_conforms_under_verilator_until_it_gets_a_bug(plain_user):
    require_tool("verilator")
    build = plain_user.folder / "build"
    for name in ("lib/pkgconfig", "share/uroce/hdl"):
        shutil.copytree(UROCE.parents[1] / name, build / name)
    for name in ("liburoce.so", "liburoce.so.0"):
        shutil.copy(UROCE.parents[1] / "lib" / name, build / "lib")

    def run(status):
        typed = f"ulimit -c 0; {listed('rtl/run.sh')} || exit 1"
        return plain_user.start(typed).finish(status, 300)

    check_rtl_run(run(0))
    source = plain_user.folder / "examples/rtl/write_responder.v"
    source.write_text(source.read_text().replace("rkey == RKEY && ", ""))
    said = run(1)
    assert "the responder does not conform" in said and re.search(r"FAIL .*key", said)


@pytest.mark.systems
def test_the_verilog_responder_conforms_under_cocotb(host):
    require_tool("iverilog")
    tools = ROOT / "build/cocotb/bin"
    if not tools.is_dir():
        unavailable(f"there is no {tools}: run tests/systems/prepare-cocotb.sh")
    said = host.run("sh", "-c", listed("cocotb"), cwd=ROOT, timeout=900,
                    env={"PATH": f"{tools}:/usr/bin:/bin", "PYTHONPATH": str(ROOT / "python"),
                         "UROCE_LIBRARY": str(UROCE.parents[1] / "lib/liburoce.so")}).stdout
    check_rtl_run(said)
