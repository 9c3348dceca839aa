"""Faults that cut one device off from another."""
import pytest

from devices.lab import address, counted, only, rping, rping_server
from harness import programs, wait_until


def try_to_connect(daemon, server, client, to=None):
    """Returns once a fault has dropped one of the connection's messages, with the device."""
    rping_server(daemon, "-a", "0.0.0.0", port=7175, flags=only(server))
    programs.start(daemon, "rping", "-c", "-a", to or address(server), "-p", 7175,
                   flags=only(client))
    return daemon.wait_for_reason("fault_injected")["device"]


@pytest.mark.parametrize("peer", ["rxe2", address(2)])
@pytest.mark.parametrize("server, client", [(1, 2), (2, 1)])
def test_a_cut_parts_two_devices_and_spares_their_other_peers(four, peer, server, client):
    four.uroce("fault", "add", "drop", "--device", "rxe1", "--peer", peer)
    rping(four, server=server, client=3)
    rping(four, server=0, client=client)
    assert four.json("fault", "list")[0]["matched"] == 0
    assert try_to_connect(four, server, client) == "rxe1"
    assert [qp for qp in four.status()["qps"] if qp["device"] == f"rxe{server}"] == []


def test_a_cut_one_way_lets_the_request_in_and_loses_its_answer(four):
    four.uroce("fault", "add", "drop", "--device", "rxe1", "--peer", "rxe2", "--direction", "tx")
    assert try_to_connect(four, server=1, client=2) == "rxe1"
    received = counted(four.stats(), "rx_frames")
    assert received["rxe1"] > 0 == received["rxe2"]
    four.uroce("fault", "clear")
    wait_until(lambda: counted(four.stats(), "writes")["rxe2"] > 0, "pings once the cut has gone")


def test_the_first_device_as_a_peer_is_all_of_loopback_that_no_other_has(four):
    four.uroce("fault", "add", "drop", "--device", "rxe1", "--peer", "rxe0")
    rping(four, server=2, client=1)
    assert try_to_connect(four, server=0, client=1, to="127.9.9.9") == "rxe1"


def test_a_peer_that_is_no_device_and_no_address_is_refused(four):
    said = four.uroce("fault", "add", "drop", "--peer", "rxe9", status=2).stderr
    assert 'a device or an IP address, and there is no device "rxe9"' in said
    said = four.uroce("fault", "add", "port-down", "--peer", "rxe1", status=2).stderr
    assert "peer does not apply" in said
