"""Two daemons joined by --link."""
import os
import signal
from pathlib import Path

import pytest
from harness import programs, wait_until
from wire.rig import TARGET, Rig

PINGPONG = ["ibv_rc_pingpong", "-g", "1", "-n", "50", "-c", "-e"]


@pytest.fixture
def link(request):
    return f"test{os.getpid()}-{abs(hash(request.node.name))}"


def join(network, host, link, name, *arguments):
    return network.daemon(host, "--link", link, *arguments, socket=network.folder / name)


def wait_for_link(daemon, state):
    wait_until(lambda: daemon.port()["link"] == state, f"the link to be {state}")


def ping(server, client):
    for process in programs.start_pair(server, client, PINGPONG):
        process.finish()


def test_two_namespaces_are_joined_by_a_name_alone(network, link):
    first, second = (network.daemon(network.host(), "--link", link) for _ in range(2))
    assert first.port()["addresses"][0] == "192.0.2.1/24"
    assert second.port()["addresses"][0] == "192.0.2.2/24"
    rping = ["rping", "-a", "192.0.2.1", "-C", "20", "-V"]
    server = programs.start_server(first, *rping, "-s", port=None, cm=True)
    assert programs.run(second, *rping, "-c", "-v").count("ping data") == 20
    server.finish()
    assert first.stats()["totals"]["retransmitted"] == 0


def test_an_idle_end_sleeps_until_its_peer_sends(network, host, link):
    first, second = join(network, host, link, "a"), join(network, host, link, "b")
    ping(first, second)
    # A napping lcore would wake hundreds of times a second. Each command wakes it once.
    before = first.stats()["totals"]["sleeps"]
    for _ in range(20):
        second.status()
    assert first.stats()["totals"]["sleeps"] - before < 10


@pytest.mark.parametrize("leaves", [0, 1])
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_either_end_can_be_replaced_while_the_other_polls(network, host, link, leaves, how):
    ends = [join(network, host, link, name, "--poll", "busy") for name in "ab"]
    for _ in range(2):
        ends[leaves].stop() if how == signal.SIGTERM else ends[leaves].kill()
        wait_for_link(ends[1 - leaves], "down")
        ends[leaves] = join(network, host, link, "ab"[leaves])
        for end in ends:
            wait_for_link(end, "up")
        ping(*ends)


def test_a_third_daemon_is_refused_and_the_last_one_tidies_up(network, host, link):
    ends = [join(network, host, link, name) for name in "ab"]
    third = host.uroce("serve", "--link", link, status=1)
    assert "already has its two daemons" in third.stderr
    for end in ends:
        end.stop()
    assert not list(Path("/dev/shm").glob(f"uroce-link-*-{link}"))


def test_a_qp_that_is_added_with_too_large_an_mtu_is_warned_of(network):
    daemon = Rig.on_veth(network, TARGET).daemon
    daemon.uroce("qp", "add", "wide", "mtu=4096")
    wait_until(lambda: 'QP "wide" has mtu 4096' in daemon.log, "the warning")
