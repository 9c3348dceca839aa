"""libfabric's verbs provider: fi_pingpong with its data check, and closing an endpoint."""
import re
import subprocess
from pathlib import Path

import pytest

from harness import built, programs, require_tool

from .sites import DEADLINE, MIB

CONTROL_PORT = 47592
ROUNDS = 5
SIZES = {"64": 64, "256": 256, "1k": 1024, "4k": 4096, "64k": 65536, "1m": MIB}


def pingpong(site, provider, endpoint, **options):
    """Returns the sizes that both ends passed, and the device's counters."""
    command = ["fi_pingpong", "-p", provider, "-e", endpoint, "-c", "-I", ROUNDS]
    outputs, counted = site.run_pair(command, CONTROL_PORT, **options)
    row = re.compile(rf"^(\w+) +{ROUNDS} +={ROUNDS} ", re.M)
    server, client = ([SIZES[size] for size in row.findall(output)] for output in outputs)
    assert server == client, outputs
    assert counted["rx_bytes"] >= 2 * ROUNDS * sum(client)
    return client, counted


@pytest.mark.parametrize("provider, endpoint", [("verbs", "msg"), ("verbs;ofi_rxm", "rdm")])
def test_a_reliable_endpoint_carries_up_to_a_mebibyte(site, provider, endpoint):
    assert pingpong(site, provider, endpoint)[0] == list(SIZES.values())


def test_a_datagram_endpoint_carries_up_to_the_mtu(site):
    mtu = 4096 if site.server is site.client else 1024
    assert pingpong(site, "verbs", "dgram")[0] == [size for size in SIZES.values() if size <= mtu]


@pytest.mark.parametrize("site", ["two hosts"], indirect=True)
def test_rxm_survives_loss(site):
    sizes, counted = pingpong(site, "verbs;ofi_rxm", "rdm", flags=["--loss", "1%", "--seed", 1])
    assert sizes == list(SIZES.values())
    assert counted["retransmitted"] > 0


def test_rxm_closes_an_endpoint_that_has_an_unread_completion(network, host, tmp_path):
    program = tmp_path / "rxm_close"
    subprocess.run([require_tool("cc"), "-Wall", "-Wextra", "-Werror", "-o", program,
                    Path(__file__).with_name("rxm_close.c"), "-lfabric"], check=True)
    assert programs.run(network.daemon(host), program, timeout=DEADLINE) == "closed\n"


def test_a_peers_disconnect_does_not_overtake_its_last_message(network, host):
    """rxm destroys the QP on DISCONNECTED, and would then wait for that message for ever."""
    output = programs.run(network.daemon(host), built("cm-check"), "order", "127.0.0.1")
    assert output.splitlines() == ["ok unread_receive", "ok unread_send"]
