"""Stock programs between the devices on the switch."""
import pytest

from devices.lab import address, counted, only, rping, rping_server
from harness import programs
from harness.programs import POLITE

PROGRAMS = {
    "rc": ["ibv_rc_pingpong", "-g", "1", "-c", "-n", "50"],
    "rc over ipv6": ["ibv_rc_pingpong", "-g", "0", "-c", "-n", "50"],
    "uc": ["ibv_uc_pingpong", "-g", "1", "-c", "-n", "50"],
    "ud": ["ibv_ud_pingpong", "-g", "1", "-c", "-n", "50"],
    "srq": ["ibv_srq_pingpong", "-g", "1", "-c", "-n", "50"],
    "write": ["ib_write_bw", "-F", "-n", "200"],
    "read": ["ib_read_bw", "-F", "-n", "200"],
    "send": ["ib_send_bw", "-F", "-n", "200"],
    "atomic": ["ib_atomic_bw", "-F", "-n", "200"],
}


def assert_frames_crossed(daemon, *numbers):
    stats = daemon.stats()
    sent, received = counted(stats, "tx_frames"), counted(stats, "rx_frames")
    names = {f"rxe{number}" for number in numbers}
    assert {name for name in sent if sent[name]} == names
    assert {name for name in received if received[name]} == names
    assert sum(sent.values()) == sum(received.values()) == stats["totals"]["rx_frames"]
    assert stats["totals"]["looped_frames"] == stats["totals"]["retransmitted"] == 0


def run_between(daemon, command, server, client):
    serving = programs.start_server(daemon, *command, "-d", f"rxe{server}", prefix=POLITE)
    programs.run(daemon, *command, "-d", f"rxe{client}", address(server), prefix=POLITE)
    serving.finish()


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_passes_between_two_devices_and_only_those_count_frames(four, name):
    run_between(four, PROGRAMS[name], 3, 1)
    assert_frames_crossed(four, 3, 1)


@pytest.mark.parametrize("server, client", [(0, 2), (2, 0)])
def test_the_first_device_is_on_the_switch_too(four, server, client):
    run_between(four, PROGRAMS["rc"], server, client)
    assert_frames_crossed(four, server, client)


def test_frames_cross_the_switch_between_any_lcores(network, host):
    daemon = network.daemon(host, "--devices", "3", "--lcores", "3")
    run_between(daemon, PROGRAMS["write"], 1, 2)
    assert_frames_crossed(daemon, 1, 2)
    assert daemon.stats()["totals"]["handed_over"] > 0


@pytest.mark.parametrize("server, client", [(0, 1), (1, 0), (2, 3)])
def test_rping_goes_from_the_address_that_it_is_given(four, server, client):
    serving = rping_server(four, "-a", address(server), "-C", "3")
    programs.run(four, "rping", "-c", "-a", address(server), "-I", address(client), "-C", "3", "-V")
    serving.finish()
    assert_frames_crossed(four, server, client)


def test_an_id_with_no_source_uses_the_destinations_own_device(four):
    serving = rping_server(four, "-a", "0.0.0.0", "-C", "3")
    programs.run(four, "rping", "-c", "-a", address(2), "-C", "3", "-V")
    serving.finish()
    looped = counted(four.stats(), "looped_frames")
    assert [name for name in looped if looped[name]] == ["rxe2"]


def test_a_node_reaches_another_by_the_switch(four):
    rping(four, server=2, client=1)
    assert_frames_crossed(four, 1, 2)


def test_the_first_device_has_the_rest_of_the_loopback_addresses(four):
    serving = rping_server(four, "-a", "127.9.9.9", "-C", "3")
    programs.run(four, "rping", "-c", "-a", "127.9.9.9", "-C", "3", "-V", flags=only(3))
    serving.finish()
    assert_frames_crossed(four, 0, 3)


def test_perftest_connects_two_nodes_by_rdma_cm(four):
    command = [*PROGRAMS["write"], "-R"]
    serving = programs.start_server(four, *command, cm=True, flags=only(1), prefix=POLITE)
    programs.run(four, *command, address(1), flags=only(2), prefix=POLITE)
    serving.finish()
    assert_frames_crossed(four, 1, 2)


def test_two_nodes_listen_on_the_same_port(four):
    first = rping_server(four, "-a", "0.0.0.0", "-C", "3", flags=only(1))
    second = programs.start(four, "rping", "-s", "-a", "0.0.0.0", "-C", "3", "-d", flags=only(2))
    programs.wait_until(lambda: len(four.status()["listeners"]) == 2, lambda: second.output)
    assert [entry["devices"] for entry in four.status()["listeners"]] in (
        [["rxe1"], ["rxe2"]], [["rxe2"], ["rxe1"]])
    for number, server in ((2, second), (1, first)):
        programs.run(four, "rping", "-c", "-a", address(number), "-C", "3", "-V", flags=only(3))
        server.finish()


def test_many_senders_to_one_device_lose_nothing(network, host):
    daemon = network.daemon(host, "--devices", "5")
    pairs = []
    for sender in range(1, 5):
        # Unreliable QPs have no window, so only the switch holds them back.
        command = ["ib_write_bw", "-F", "-c", "UC", "-n", "300", "-p", 18600 + sender]
        server = programs.start_server(daemon, *command, port=18600 + sender, flags=only(0),
                                       prefix=POLITE)
        pairs.append((server, command, sender))
    clients = [programs.start(daemon, *command, address(0), flags=only(sender), prefix=POLITE)
               for _, command, sender in pairs]
    for process in clients + [server for server, _, _ in pairs]:
        process.finish()
    stats = daemon.stats()
    assert counted(stats, "rx_frames")["rxe0"] == stats["totals"]["tx_frames"] == 4 * 300 * 16
    assert stats["totals"]["lost_packets"] == 0


def test_a_group_reaches_its_members_on_other_devices(four):
    common = ["mckey", "-m", "239.1.2.3", "-C", "5"]
    members = [programs.start(four, "stdbuf", "-oL", *common, "-b", address(number), prefix=POLITE)
               for number in (1, 2)]
    for member in members:
        member.wait_for("joined")
    programs.run(four, *common, "-s", "-b", address(3), prefix=POLITE)
    for member in members:
        assert "test complete" in member.finish()
    packets = counted(four.stats(), "rx_packets")
    assert (packets["rxe0"], packets["rxe1"], packets["rxe2"]) == (0, 5, 5)
