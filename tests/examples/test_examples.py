"""Each example works for a plain user."""
import re

from harness import ROOT
from harness.newcomer import Newcomer

COMMANDS = re.findall(r"^\| `(.*?)` \|", (ROOT / "examples/README.md").read_text(), re.MULTILINE)


def listed(name):
    """The command that the examples' README gives."""
    [command] = [command for command in COMMANDS if name in command]
    return f"cd examples; {command}"


def count(name, output):
    return int(re.search(rf"^{name} +(\d+)", output, re.MULTILINE)[1])


def test_every_example_is_run_here():
    assert len(COMMANDS) == 3
    assert len([*ROOT.glob("examples/*.sh"), *ROOT.glob("examples/*.py")]) == 3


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


def test_two_hosts_talk_over_their_link(anyone):
    said = anyone.run(listed("two-hosts"))
    assert "ping data: rdma-ping-2" in said
    assert count("rx_frames", said) > 0 and count("tx_frames", said) > 0
