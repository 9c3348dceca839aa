"""Linux's rxe in a guest, and a daemon at the other end of its tap. One boot serves a file."""
import contextlib

import pytest

from harness.users import User, public_copy
from interop.sides import Rxe, Uroce


@pytest.fixture(scope="module")
def rxe(module_network, tmp_path_factory):
    with contextlib.closing(Rxe(module_network.host(), tmp_path_factory.mktemp("guest"))) as made:
        yield made


@pytest.fixture
def start_uroce(network, rxe):
    def start(config=None, port="--iface"):
        user = User(public_copy(network)) if port == "--udp" else None
        return Uroce(network.daemon(rxe.host, port, "tap0", config=config, user=user))
    return start


@pytest.fixture(params=["uroce_serves", "rxe_serves"])
def sides(request, rxe, start_uroce):
    """Starts the daemon, and gives the server and the client."""
    def start(config=None, port="--iface"):
        uroce = start_uroce(config, port)
        return (uroce, rxe) if request.param == "uroce_serves" else (rxe, uroce)
    return start
