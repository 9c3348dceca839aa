"""The README's commands, taken from it and typed in. Its `./dev` lines are what CI itself runs."""
import re
import shlex

from harness import ROOT, programs
from harness.newcomer import Newcomer

README = (ROOT / "README.md").read_text()
INTRO, *SECTIONS = README.split("\n## ")
CI, TARGET, PORT, CORE = USES = SECTIONS[:4]


def blocks(text, language):
    return [body for kind, body in re.findall(r"^```(\w*)\n(.*?)^```$", text, re.M | re.S)
            if kind == language]


def commands(section):
    return re.sub(r"^\./dev .*\n", "", "".join(blocks(INTRO + section, "sh")), flags=re.M)


def test_no_command_is_left_out_here():
    assert blocks(README, "sh") == blocks(INTRO + "".join(USES), "sh")


def test_verbs_programs_run(anyone):
    said = anyone.run(commands(CI) + "wait $!", path="")
    assert "PORT_ACTIVE" in said and "ping data: rdma-ping-2" in said
    assert re.search(r"rxe1\s+state:\s+PORT_DOWN.*rxe3\s+state:\s+PORT_ACTIVE", said, re.S)


def test_scapy_reaches_the_target_and_the_output_is_as_shown(anyone):
    said = anyone.run(commands(TARGET) + "wait $!", path="")
    [shown] = blocks(TARGET, "")
    for line in shown.splitlines():
        assert re.sub(r"^\d\d:[\d:.]+", "", line) in said
    assert "veth0" not in anyone.host.ip("link")


def test_conform_passes_the_target_and_has_as_many_cases_as_is_said(plain_user):
    said = plain_user.run(commands(CORE) + "wait $!", path="")
    passed, skipped = map(int, re.search(r"(\d+) passed.*, 0 failed, (\d+) skipped", said).groups())
    assert passed > 100 and f" {passed + skipped} cases" in CORE


def test_a_plain_users_daemon_serves_another_host(network):
    here, there = network.pair()
    peer = network.daemon(there, "--iface", "eth0")
    user = Newcomer(network, here, plain=True)
    user.run("uroce run -- true")  # The first example leaves a daemon lingering.
    shell = user.start(commands(PORT) + "wait $!", path="")
    user.run("until uroce status | grep -q :7174; do sleep 0.1; done")
    client = shlex.split(re.search(r"`(rping -c .*?)`", PORT)[1])
    assert "ping data: rdma-ping-2" in programs.run(peer, *client)
    assert "server ping data: rdma-ping-2" in shell.finish()
    assert peer.stats()["totals"]["rx_frames"] > 0
