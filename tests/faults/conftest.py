"""The daemons that these tests run on."""
import pytest

from wire.rig import TARGET, Rig

SECOND_QP = '[[qp]]\nname = "second"\nqpn = 0x12\npsn = 100\n'


@pytest.fixture(scope="module")
def shared_rig(module_network):
    return Rig.on_veth(module_network, TARGET + SECOND_QP)


@pytest.fixture
def rig(shared_rig):
    """Each test finds it with no fault and no refusal."""
    shared_rig.daemon.uroce("fault", "clear")
    shared_rig.daemon.why(clear=True)
    shared_rig.daemon.write("memory", 0, bytes(64))
    for name in ("qp", "second"):
        shared_rig.daemon.reset(name)
    shared_rig.exchange()
    return shared_rig


@pytest.fixture
def pair(network):
    """10.0.0.1 and 10.0.0.2."""
    return [network.daemon(host, "--iface", "eth0") for host in network.pair()]
