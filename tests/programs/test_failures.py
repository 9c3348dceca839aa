"""Daemons that die, and clients that die, stop or misbehave."""
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness import programs, roce, wait_until
from harness.peer import Peer
from harness.puppet import (FLUSHED, LOCAL_PROTECTION, REMOTE_ACCESS, RETRY_EXCEEDED, SUCCESS,
                            Puppet)
from harness.roce import Op
from harness.users import NOBODY, require_other_users

LONG = 10_000_000  # Iterations: more than a test lasts.


@pytest.fixture
def bystanders(daemon):
    """Two connected clients, which must still work when the test ends."""
    a, b = Puppet(daemon), Puppet(daemon)
    a.join(b)
    yield a, b
    assert (a.word(), b.word()) == (a.qpn, b.qpn)
    b.do("receive", 2, 5000)
    a.do("send", 1, 5000)
    assert (a.completions(1), b.completions(1)) == ([(1, SUCCESS)], [(2, SUCCESS)])
    assert b.word() == a.qpn
    assert a.said("event") == b.said("event") == []


def start_traffic(daemon, *command):
    before = daemon.stats()["totals"]["rx_packets"]
    pair = programs.start_pair(daemon, daemon, command, prefix=["nice"])
    wait_until(lambda: daemon.stats()["totals"]["rx_packets"] > before + 200, "traffic")
    return pair


@pytest.mark.parametrize("flags", [[], ["-e"]], ids=["polling", "events"])
@pytest.mark.parametrize("program", ["ibv_rc_pingpong", "ibv_ud_pingpong", "ibv_srq_pingpong"])
def test_a_pingpong_fails_soon_after_its_daemon_is_killed_and_a_new_one_starts(
        network, daemon, program, flags):
    pair = start_traffic(daemon, program, "-g", 1, "-n", LONG, *flags)
    sysfs = daemon.status()["sysfs"]
    daemon.kill()
    for process in pair:
        process.finish(1, timeout=5)
    successor = network.daemon(daemon.host)
    assert successor.status()["sysfs"] == sysfs  # It has replaced what the dead one left.
    programs.run_pair(successor, successor, ["ibv_rc_pingpong", "-g", 1, "-n", 10])


def test_a_folder_that_another_user_left_is_passed_over_the_same_way_each_time(network, daemon):
    require_other_users()
    taken = Path(daemon.status()["sysfs"])
    daemon.kill()
    os.chown(taken, NOBODY, NOBODY)
    try:
        first = network.daemon(daemon.host)
        folder = first.status()["sysfs"]
        first.kill()
        assert network.daemon(daemon.host).status()["sysfs"] == folder != str(taken)
        assert taken.stat().st_uid == NOBODY
    finally:
        shutil.rmtree(taken)


def test_a_file_region_holds_every_acknowledged_write_after_the_daemon_is_killed(network, tmp_path):
    macs = ("02:00:00:00:00:0a", "02:00:00:00:00:0b")
    a, b = network.pair(macs=macs)
    config = """port.iface = "eth0"
                mr = [{name = "log", size = 4096, addr = 0x1000, rkey = 7, file = "log.bin"}]
                qp = [{name = "in", qpn = 0x11}]"""
    daemon = network.daemon(a, config=config)
    peer = Peer(b, roce.Path(macs[1], "10.0.0.2", macs[0], "10.0.0.1"))
    words = [bytes([psn + 1]) * 8 for psn in range(100)]
    peer.send(*(roce.bth(Op.WRITE_ONLY, 0x11, psn, roce.reth(0x1000 + 8 * psn, 7, 8), word)
                for psn, word in enumerate(words)))
    while (acknowledged := peer.receive().psn + 1) < 50:
        pass
    daemon.kill()
    expected = b"".join(words[:acknowledged])
    assert (tmp_path / "log.bin").read_bytes().startswith(expected)
    assert network.daemon(a, config=config).read("log", 0, len(expected)) == expected


def test_all_that_killed_clients_held_is_freed(daemon):
    def holdings():
        status = daemon.status()
        files = programs.open_files(daemon.pid).values()
        return (status["clients"], status["qps"],
                sorted(name for name in files if not name.startswith("socket:")),
                Path(f"/proc/{daemon.pid}/maps").read_text().count("uroce-context"))

    before = holdings()
    for command in (["ibv_srq_pingpong", "-g", 1, "-e"], ["ibv_ud_pingpong", "-g", 1],
                    ["ib_read_bw", "-F", "-q", 4, "-N", "-s", 8192]):
        pair = start_traffic(daemon, *command, "-n", LONG // 10)
        assert holdings() != before
        for process in pair:
            process.close()
    wait_until(lambda: holdings() == before, lambda: f"{before}, not {holdings()}")


def test_sends_to_a_killed_client_fail_once_each(daemon, bystanders):
    sender, victim = Puppet(daemon), Puppet(daemon)
    sender.join(victim, timeout=12)
    victim.do("receive", 9, 65536)
    for number in (1, 2, 3):  # The second waits for a receive, for ever.
        sender.do("send", number, 65536)
    daemon.wait_for_reason("receiver_not_ready")
    victim.process.close()
    assert sender.completions(3) == [(1, SUCCESS), (2, RETRY_EXCEEDED), (3, FLUSHED)]
    sender.finish()


@pytest.mark.parametrize("program", ["ib_write_bw", "ib_read_bw"])
def test_a_server_killed_in_mid_transfer_fails_its_peer(daemon, bystanders, program):
    server, client = start_traffic(daemon, program, "-F", "-N", "-u", 12, "-n", LONG // 10)
    server.kill()
    assert "Completion with error" in client.finish(None)
    assert client.returncode > 0


def test_a_stopped_client_holds_up_no_other_and_can_go_on(daemon, bystanders):
    writer, stopped = Puppet(daemon), Puppet(daemon)
    writer.join(stopped)
    stopped.process.send_signal(signal.SIGSTOP)
    writer.do("write", 1, stopped.address, stopped.key, writer.key)
    assert writer.completions(1) == [(1, SUCCESS)]
    programs.run_pair(daemon, daemon, ["ibv_rc_pingpong", "-g", 1, "-n", 10])
    stopped.process.send_signal(signal.SIGCONT)
    assert stopped.word() == writer.qpn


def test_a_client_that_scribbles_on_its_rings_and_context_page_harms_no_other(daemon, bystanders):
    vandal = Puppet(daemon)
    for seed in range(40):
        vandal.do("scribble", seed)
    vandal.finish()
    assert {"work_request_invalid", "lkey_invalid"} <= set(daemon.reasons())
    assert [client["pid"] for client in daemon.status()["clients"]] == [p.pid for p in bystanders]


def test_another_clients_handles_name_nothing(daemon, bystanders):
    guesser = Puppet(daemon)
    guesser.do("guess-handles")
    assert guesser.said("accepted") == [(0,)]
    assert daemon.reasons() == {"verb_unknown_handle": 40}


@pytest.mark.parametrize("stolen", ["lkey", "rkey"])
def test_another_clients_keys_open_nothing(daemon, bystanders, stolen):
    victim = bystanders[0]
    thief, accomplice = Puppet(daemon), Puppet(daemon)
    thief.join(accomplice)
    if stolen == "lkey":
        thief.do("write", 1, accomplice.address, accomplice.key, victim.key)
    else:
        thief.do("write", 1, victim.address, victim.key, thief.key)
    assert thief.completions(1) == [(1, LOCAL_PROTECTION if stolen == "lkey" else REMOTE_ACCESS)]
    assert accomplice.word() == accomplice.qpn
