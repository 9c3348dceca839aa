"""Two hosts with a daemon each."""
import pytest


@pytest.fixture
def daemons(network):
    """10.0.0.1 and fd00::1, then 10.0.0.2 and fd00::2."""
    hosts = network.pair()
    for number, host in enumerate(hosts, 1):
        host.ip(f"address add fd00::{number}/64 dev eth0 nodad")
    return [network.daemon(host, "--iface", "eth0") for host in hosts]
