"""Each example works for a plain user."""
import json
import re

import pytest

from harness import ROOT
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
    assert len(COMMANDS) == 4
    assert len([*ROOT.glob("examples/*.sh"), *ROOT.glob("examples/*.py")]) == 4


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
