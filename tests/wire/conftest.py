"""One daemon, with a QP of every kind, serves most of these tests."""
import pytest

from harness import Network, assert_well_formed, roce
from wire.rig import MARKER, PEER_IP, REGION, SIZE, Requests, Rig

QPS = {
    "rxe": f'peer_ip = "{PEER_IP}"\npeer_qpn = 0x22\nmax_dest_rd_atomic = 4',
    "rc": "",
    "depth_0": "max_dest_rd_atomic = 0",
    "depth_1": "max_dest_rd_atomic = 1",
    "depth_3": "max_dest_rd_atomic = 3",
    "no_write": 'access = ["read", "atomic"]',
    "no_read": 'access = ["write", "atomic"]',
    "no_atomic": 'access = ["write", "read"]',
    "no_receive": 'recv = "none"',
    "long_rnr": 'recv = "none"\nmin_rnr_timer = 20',
    "resync": 'psn_check = "resync"',
    "continue": 'on_error = "continue"',
    "other_pd": 'pd = "other"',
    "uc": 'type = "uc"',
    "ud": 'type = "ud"',
    **{f"mtu_{mtu}": f"mtu = {mtu}" for mtu in (256, 512, 1024, 2048, 4096)},
}
QPNS = {name: 0x100 + index for index, name in enumerate([*QPS, "wrap"])}
REGIONS = """
[[mr]]
name = "large"
size = "2GiB"
addr = 0x100000000
rkey = 0x2000
[[mr]]
name = "no_write"
size = 4096
addr = 0x10000
rkey = 0x3000
access = ["read", "atomic"]
[[mr]]
name = "no_read"
size = 4096
addr = 0x10000
rkey = 0x4000
access = ["write", "atomic"]
[[mr]]
name = "no_atomic"
size = 4096
addr = 0x10000
rkey = 0x5000
access = ["write", "read"]
"""


@pytest.fixture(scope="package")
def shared_rig(tmp_path_factory):
    config = MARKER + REGION + REGIONS
    for name, qpn in QPNS.items():
        keys = "psn = 0xfffffe" if name == "wrap" else f"psn = 100\n{QPS[name]}"
        config += f'[[qp]]\nname = "{name}"\nqpn = {qpn}\n{keys}\n'
    with Network(tmp_path_factory.mktemp("rig")) as network:
        made = Rig.on_veth(network, config, mtu=4200)
        yield made
    assert_well_formed(made.peer.heard)


@pytest.fixture
def rig(shared_rig):
    """The shared daemon, with its region zeroed and `why` empty."""
    shared_rig.exchange()
    shared_rig.daemon.write("memory", 0, bytes(SIZE))
    shared_rig.daemon.why(clear=True)
    return shared_rig


@pytest.fixture
def fresh(rig):
    """Resets one of the QPs by its name, and gives the maker of its requests."""
    def reset(name):
        rig.daemon.reset(name)
        requests = Requests(QPNS[name], {"uc": roce.UC, "ud": roce.UD}.get(name, 0))
        requests.state = lambda: rig.daemon.qp(name)["state"]
        return requests
    return reset
