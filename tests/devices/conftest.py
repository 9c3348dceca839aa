import pytest

from harness import programs


@pytest.fixture
def four(network, host):
    """A daemon with four devices on its switch."""
    return network.daemon(host, "--devices", "4")


@pytest.fixture
def on_demand(network, host):
    """A host on which `uroce run` starts the daemon."""
    network.callback(programs.stop_lingering_daemon, host)
    return host
