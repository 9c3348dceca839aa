"""`qp add|set|remove` and `mr add|remove`."""
import json

import pytest

from harness import roce, wait_until
from wire.rig import DATA, Requests, ack


@pytest.fixture
def write(link):
    link.uroce("mr", "add", "memory", "size=4KiB", "addr=0x1000", "rkey=0x77")
    said = link.uroce("qp", "add", "target", "qpn=0x50", "psn=100", "on_error=continue")
    assert said == "target is in RTS, and expects PSN 100. Its number is 0x50.\n"
    return lambda psn: Requests(0x50).write(psn, at=0x1000, rkey=0x77)


def test_what_is_added_serves_and_what_is_removed_is_unknown(link, write):
    assert link.ask(write(100)).brief == ack(100, 1)
    assert link.daemon.read("memory", 0, 8) == DATA
    link.uroce("mr", "remove", "memory")
    assert link.ask(write(101)).syndrome == roce.NAK_ACCESS
    assert link.daemon.why()[-1].reason == "rkey_unknown"
    link.uroce("qp", "remove", "target")
    link.send(write(101))
    assert link.daemon.why()[-1].reason == "unknown_qpn"
    assert link.daemon.add_qp("target", qpn=0x50).expected_psn == 0


def test_set_changes_only_what_it_names_and_a_reset_keeps_the_change(link, write):
    link.ask(write(100))
    link.uroce("qp", "set", "target", "peer_qpn=0x99")
    answer = link.ask(write(101))
    assert (answer.qpn, answer.brief) == (0x99, ack(101, 2))
    assert link.daemon.counters("target")["writes"] == 2
    link.uroce("qp", "set", "target", "psn=7", "access=read")
    assert link.ask(write(7)).brief == ack(7, 0, roce.NAK_INVALID)
    link.uroce("qp", "set", "target", "access=")
    assert link.ask(write(7)).brief == ack(7, 1)
    link.uroce("qp", "reset", "target")
    assert (link.ask(write(7)).qpn, link.daemon.qp("target").msn) == (0x99, 1)


def test_a_qp_of_the_config_keeps_its_other_keys(network, host, tmp_path):
    daemon = network.daemon(host, config='[[mr]]\nname = "m"\nsize = 8\n[[qp]]\nname = "q"\n'
                                         'mtu = 512\naccess = []\nmetadata_dir = "numbers"')
    daemon.uroce("qp", "set", "q", "psn=0x123", cwd="/")
    assert [daemon.qp("q")[key] for key in ("qpn", "mtu", "access")] == [0x11, 512, []]
    assert (tmp_path / "numbers/tmp_psn").read_text() == "291"
    assert '"m" is the mr of "q"' in daemon.uroce("mr", "remove", "m", status=1).stderr


def test_a_reset_needs_no_metadata_folder(link, write, tmp_path):
    link.daemon.set_qp("target", metadata_dir=tmp_path / "numbers")
    (tmp_path / "numbers").rename(tmp_path / "moved")
    (tmp_path / "numbers").touch()
    link.ask(write(100))
    link.daemon.reset_qp("target")
    assert link.ask(write(100)).brief == ack(100, 1)


def test_paths_start_where_the_command_runs_and_a_file_outlasts_its_region(link, write, tmp_path):
    def here(*words):
        assert link.start(*words, cwd=tmp_path).wait(30) == 0
    here("mr", "add", "kept", "size=8", "file=bytes")
    here("qp", "set", "target", "metadata_dir=numbers", "mr=memory")
    link.ask(write(100))
    wait_until(lambda: (tmp_path / "numbers/tmp_psn").read_text() == "101", "the new PSN")
    link.daemon.write("kept", 0, DATA)
    link.daemon.remove_region("kept")
    assert (tmp_path / "bytes").read_bytes() == DATA


def test_a_new_qps_name_serves_faults_and_why(link, write):
    link.daemon.add_fault("drop", qp="target", count=1)
    link.send(write(100))
    assert "0x50 (target)" in json.loads(link.uroce("why", "--json"))[-1]["summary"]
    link.daemon.clear_faults()


@pytest.mark.parametrize("words, cause", [
    ("qp add target", 'is named "target" already'),
    ("qp add other qpn=0x50", "qpn 0x50 is in use"),
    ("qp add other qpn=0", "from 2 to"),
    ("qp add other rq_psn=1", 'Did you mean "psn"?'),
    ("qp add other psn", "not of the form KEY=VALUE"),
    ("qp add psn=1", "the name comes before the keys"),
    ("qp add other psn=1 psn=2", "psn is given twice"),
    ("qp add other device=rxe9", 'no device "rxe9"'),
    ("qp add other recv=keep recv_size=64MiB", "lower one of them"),
    ("qp set target mtu=1500", "must be 256, 512"),
    ("qp set target qpn=9", "qpn cannot be changed"),
    ("qp set target nonsense=", 'unknown key "nonsense"'),
    ("qp set target metadata_dir=/proc/version", "is not a folder"),
    ("qp set target", "give a key"),
    ("mr add memory size=8", 'is named "memory" already'),
    ("mr add other size=8 rkey=0x77", '"memory" has that rkey'),
    ("mr add other", '"size" is missing'),
    ("mr add other size=8 file=/", "is not a regular file")])
def test_a_change_that_is_refused_changes_nothing(link, write, words, cause):
    before = link.daemon.status()
    assert cause in link.uroce(*words.split(), status=2)
    after = link.daemon.status()
    assert (after["qps"], after["mrs"]) == (before["qps"], before["mrs"])
    assert link.ask(write(100)).brief == ack(100, 1)


def test_changes_in_a_loop_leak_nothing_and_disturb_no_traffic(link):
    daemon = link.daemon
    region = daemon.add_region("memory", size=8)
    daemon.add_qp("a", qpn=0x100, peer_ip=daemon.ip, peer_qpn=0x101, timeout=0)
    daemon.add_qp("b", qpn=0x101, peer_qpn=0x100)
    pid, sizes = daemon.status()["pid"], []
    for turn in range(600):
        added = daemon.start_post("a", "fetch-add", addr=region.addr, rkey=region.rkey)
        daemon.add_region("passing", size="1MiB")
        daemon.add_qp("passing", recv="keep", peer_ip=daemon.ip, peer_qpn=2)
        daemon.set_qp("b", min_rnr_timer=turn % 32)
        daemon.remove_qp("passing")
        daemon.remove_region("passing")
        assert added.result().value == turn
        with open(f"/proc/{pid}/statm") as pages:
            sizes.append(int(pages.read().split()[1]))
    assert sizes[-1] - sizes[100] < 512
