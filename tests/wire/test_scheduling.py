"""What an lcore asks of the kernel's scheduler."""
import contextlib
import json
import os
from pathlib import Path

import pytest

from harness import UROCE, needs_root
from interop.guest import Guest

WITHOUT_CAPABILITY = "setpriv --bounding-set -sys_nice --inh-caps -sys_nice"


@pytest.fixture
def at_zero(host):
    """A prefix for a command that starts at nice 0, and may go below."""
    if host.run("nice", "-n", -40, "nice").stdout.strip() != "-20":
        needs_root("raising a priority takes CAP_SYS_NICE")
    return ["nice", "-n", -os.getpriority(os.PRIO_PROCESS, 0)]


@pytest.mark.parametrize("prefix, poll, control, lcore", [
    ("", "auto", 0, -10),
    ("", "busy", 0, 0),
    ("nice -n 3", "auto", 3, 3),
    ("nice -n -2", "auto", -2, -2),
    ("chrt --batch 0", "auto", 0, 0),
    (f"prlimit --nice=0 {WITHOUT_CAPABILITY}", "auto", 0, 0),
], ids=["root", "busy", "lowered", "raised", "batch", "not allowed"])
def test_a_sleeping_lcore_takes_priority_unless_the_user_chose(network, host, at_zero, prefix, poll,
                                                               control, lcore):
    daemon = network.daemon(host, "--poll", poll, prefix=[*at_zero, *prefix.split()])
    daemon.stats()  # The lcore answers this, so it has started.
    assert [os.getpriority(os.PRIO_PROCESS, thread)
            for thread in (daemon.pid, daemon.thread("uroce-lcore0"))] == [control, lcore]


def session_nice(pid):
    return int(Path(f"/proc/{pid}/autogroup").read_text().split()[-1])


@pytest.mark.skipif(not Path("/proc/self/autogroup").exists(), reason="a kernel without autogroups")
def test_only_a_session_that_the_daemon_leads_gets_the_priority(network, at_zero):
    leader = network.daemon(network.host(), prefix=at_zero)
    member = network.daemon(network.host(), prefix=[*at_zero, "timeout", 600])
    for daemon, nice in [(leader, -10), (member, 0)]:
        daemon.stats()
        assert session_nice(daemon.status()["pid"]) == nice
    script = f"{UROCE} stats >/dev/null && {UROCE} status --json"
    on_demand = network.host().run(*at_zero, UROCE, "run", "--", "sh", "-c", script)
    assert session_nice(json.loads(on_demand.stdout)["pid"]) == -10


@pytest.mark.interop
def test_without_the_capability_it_takes_what_its_limit_allows(host, tmp_path):
    """In a guest, as root in a container may not raise a limit."""
    with contextlib.closing(Guest(host, tmp_path)) as guest:
        for limit, lcore in [(24, -4), (40, -10)]:
            output = guest.shell(f"""
                prlimit --nice={limit} {WITHOUT_CAPABILITY} uroce serve &
                until uroce stats; do kill -0 $! || exit; sleep 0.1; done
                cat /proc/$!/task/*/stat
                kill $! && wait $!""").finish()
            fields = next(line for line in output.splitlines() if "(uroce-lcore0)" in line).split()
            assert int(fields[18]) == lcore
