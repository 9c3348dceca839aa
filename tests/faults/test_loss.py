"""Programs on a link that loses, repeats and reorders frames, or loses them all."""
import os
import re
import time

import pytest

from cm import check
from faults.script import add, applied
from harness import built, programs, wait_until
from harness.puppet import FLUSHED, RETRY_EXCEEDED, SUCCESS, Puppet

LINKS = {"2% loss": ["drop probability=2%"],
         "10% mixed": ["drop probability=4%", "duplicate probability=3%", "reorder probability=3%"]}
lossy = pytest.mark.parametrize("link", LINKS)


def impair(daemon, link):
    for words in LINKS[link]:
        add(daemon, f"{words} seed=1")


@lossy
def test_rping_prints_every_ping(pair, link):
    server, client = pair
    impair(client, link)
    command = ["rping", "-V", "-v", "-C", 30, "-S", 4000, "-a", "10.0.0.1"]
    serving = programs.start_server(server, *command, "-s", port=7174, cm=True)
    output = programs.run(client, *command, "-c", timeout=120)
    assert re.findall(r"ping data: rdma-ping-(\d+)", output) == [str(n) for n in range(30)]
    serving.finish(status=None)
    assert min(applied(client)) > 0


@pytest.mark.parametrize("flags", ["--loss 2%", "--loss 4% --duplicate 3% --reorder 3%"])
def test_every_rc_operation_moves_the_right_bytes(daemon, flags):
    programs.run(daemon, built("verbs-check"), "rc_bytes", flags=[*flags.split(), "--seed", "1"],
                 timeout=300)
    assert daemon.why("fault_injected") and daemon.why("retransmitted")


@pytest.mark.parametrize("flags", ["--loss 5%", "--loss 4% --duplicate 3% --reorder 3%"])
@pytest.mark.parametrize("cases", ["paged_bytes", "xrc_bytes", "rereg_bytes", "null_bytes",
                                   "dm_bytes", "extra_bytes"])
def test_every_other_kind_of_memory_and_qp_moves_the_right_bytes(daemon, flags, cases):
    def loses_and_passes():
        programs.run(daemon, built("verbs-check"), cases, timeout=300,
                     flags=[*flags.split(), "--seed", str(next(seeds))])
        return daemon.why("retransmitted")
    seeds = iter(range(1, 100))
    daemon.why(clear=True)
    wait_until(loses_and_passes, "a run that loses a packet")


@lossy
@pytest.mark.parametrize("program", ["ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_atomic_bw"])
def test_perftest_finishes(pair, link, program):
    impair(pair[1], link)
    size = [] if "atomic" in program else ["-s", 4096]
    _, output = programs.run_pair(*pair, [program, "-x", 1, "-F", "-n", 200, "-u", 13, *size],
                                  "10.0.0.1", timeout=120)
    assert re.search(r"^ *\d+ +200 ", output, re.MULTILINE)
    assert min(applied(pair[1])) > 0


def connected(pair, timeout):
    target, sender = map(Puppet, pair)
    target.connect("10.0.0.2", sender.qpn)
    sender.connect("10.0.0.1", target.qpn, timeout)
    return sender, target


def test_under_total_loss_a_sender_fails_in_its_time_and_why_tells_the_story(pair):
    sender, target = connected(pair, timeout=15)
    sender.do("receive", 3, 8)
    add(pair[1], "drop")
    start = time.monotonic()
    for number in (1, 2):
        sender.tell("write", number, target.address, target.key, sender.key)
    assert sorted(sender.completions(3)) == [(1, RETRY_EXCEEDED), (2, FLUSHED), (3, FLUSHED)]
    implied = 8 * 4.096e-6 * 2**15  # The spec lets each timeout take up to four times as long.
    assert implied <= time.monotonic() - start <= 4 * implied
    [entry] = pair[1].why("retry_exceeded")
    assert (entry["opcode"], entry["psn"], entry["peer"]) == ("WRITE_ONLY", 100, "10.0.0.1")
    assert "sent 8 times" in entry["message"] and "came back: nothing" in entry["message"]


def test_why_tells_naks_from_silence(pair):
    sender, target = connected(pair, timeout=15)
    add(pair[0], "nak nak=sequence")
    sender.do("write", 1, target.address, target.key, sender.key)
    assert sender.completions(1) == [(1, RETRY_EXCEEDED)]
    assert "NAK" in pair[1].why("retry_exceeded")[0]["explanation"]


def test_under_total_loss_a_new_connection_is_unreachable(pair):
    check.serve(pair[0])
    add(pair[1], "drop")
    assert "UNREACHABLE" in check.connect(pair[1]).finish(status=1, timeout=120)
    assert re.search("REQ.* 16 times", pair[1].why("cm_timeout")[0]["message"])


@pytest.mark.parametrize("direction", ["tx", "rx"])
@pytest.mark.parametrize("place", [0, 1], ids=["first", "second"])
def test_a_connection_outlives_the_loss_of_one_cm_message(pair, direction, place):
    """The client sends REQ then RTU, and gets REP then DREP."""
    server = check.serve(pair[0], "--count", 1)
    add(pair[1], f"drop qp=1 direction={direction} skip={place} count=1")
    check.connect(pair[1], "--write", "hello").finish()
    assert "text hello" in server.finish()
    assert applied(pair[1]) == [1]


def test_a_runs_fault_reaches_its_own_cm_messages_and_no_others(pair):
    server = check.serve(pair[0], "--count", 2)
    programs.start(pair[1], "sleep", 600, flags=["--fault", "drop qp=1"])
    wait_until(lambda: applied(pair[1]) == [0], "the run's fault")
    check.connect(pair[1]).finish()
    assert applied(pair[1]) == [0]
    programs.run(pair[1], built("cm-check"), "connect", "10.0.0.1", check.PORT,
                 flags=["--fault", "drop qp=1 direction=rx count=1"])
    assert pair[1].why("fault_injected")[0]["count"] == 1
    server.finish()


def test_a_chosen_psn_is_lost_on_chosen_tries_in_every_run(pair):
    """An FPGA stack stalled on a loss that nobody could reproduce."""
    for _ in range(2):
        sender, target = connected(pair, timeout=15)
        for attempt in (1, 2):
            add(pair[1], f"drop psn=+2 try={attempt} count=1")
        for number in range(1, 5):
            sender.do("write", number, target.address, target.key, sender.key)
            assert sender.completions(number)[-1] == (number, SUCCESS)
        assert {entry["psn"] for entry in pair[1].why("fault_injected", clear=True)} == {102}
        assert applied(pair[1]) == [1, 1]
        pair[1].uroce("fault", "clear")


def test_a_shortage_of_receives_is_told_to_the_sender_until_it_ends(pair):
    """libfabric's EFA responder only logged it, and the requester waited for ever."""
    sender, target = connected(pair, timeout=17)
    sender.do("send", 1, 8)
    wait_until(lambda: pair[1].stats()["totals"]["naks_received"] > 8, "RNR NAKs")
    target.do("receive", 2, 8)
    assert (sender.completions(1), target.completions(1)) == ([(1, SUCCESS)], [(2, SUCCESS)])


def test_long_reads_on_a_clean_link_are_never_retransmitted(pair):
    """rxe's responder dropped its own responses."""
    programs.run_pair(*pair, ["ib_read_bw", "-x", 1, "-F", "-n", 5, "-s", 4 << 20, "-q", 4,
                              "-u", 20], "10.0.0.1", timeout=120)
    assert [daemon.why() for daemon in pair] == [[], []]


@pytest.mark.parametrize("program", ["ib_write_bw", "ib_read_bw", "ib_send_bw"])
def test_nothing_is_retransmitted_where_all_share_one_busy_cpu(pair, program):
    """Each end is off the CPU for far longer than a round trip, and must not be probed."""
    cpu = min(os.sched_getaffinity(0))
    pinned = ["taskset", "--cpu-list", cpu]
    for daemon in pair:
        daemon.host.run("taskset", "--all-tasks", "--cpu-list", "--pid", cpu, daemon.process.pid)
    spinner = pair[0].host.spawn(*pinned, "bash", "-c", "while ((SECONDS < 120)); do :; done")
    programs.run_pair(*pair, [program, "-x", 1, "-F", "-n", 300, "-u", 17], "10.0.0.1",
                      prefix=pinned, timeout=120)
    spinner.kill()
    for daemon in pair:
        totals = daemon.stats()["totals"]
        assert totals["retransmitted"] == 0 < totals["tx_packets"]


@pytest.mark.parametrize("words", ["nak skip=500", "fail-qp opcode=request skip=500", None])
def test_every_request_completes_once_when_a_loaded_connection_breaks(pair, words):
    """SPDK's CI aborted on disconnects under load."""
    server = check.serve(pair[0])
    client = check.connect(pair[1], "--stream", 60)
    client.wait_for("progress")
    if words:
        add(pair[0], words)
        add(pair[1], "duplicate probability=5%")
        pair[0].wait_for_reason("fault_nak_operational" if "nak" in words else "fault_injected")
    server.kill()
    output = client.finish(status=None, timeout=90)
    assert "every work request completed exactly once" in output
    assert re.search(r"failed \d+ disconnected peer", output)
