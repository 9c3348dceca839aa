"""Middleware on several devices: the manual's recipes, and the variations that it names."""
import json
import re

import pytest

from harness import require_tool

from .manual import MPI_RESULTS, Shell, recipe
from .sites import MIB

MESSAGE = 16 * MIB  # Of the UCX recipe.
BIND = """
import socket, sys
from ctypes import CDLL, POINTER, byref, c_char_p, c_void_p
cm, verbs = CDLL("librdmacm.so.1"), CDLL("libibverbs.so.1")
verbs.ibv_get_device_name.restype = c_char_p
for name in sys.argv[1:]:
    ip = socket.getaddrinfo(name, None, socket.AF_INET, flags=socket.AI_PASSIVE)[0][4][0]
    cm_id = POINTER(POINTER(c_void_p))()  # An id starts with its context, and that with its device.
    assert cm.rdma_create_id(None, byref(cm_id), None, 0x106) == 0
    assert cm.rdma_bind_addr(cm_id, bytes([2, 0, 0, 0]) + socket.inet_aton(ip) + bytes(8)) == 0
    print(verbs.ibv_get_device_name(c_void_p(cm_id[0][0])).decode() if cm_id[0] else None)
"""


@pytest.fixture(params=["lo alone", "beside eth0"])
def shell(request, network):
    return Shell(network, network.host() if request.param == "lo alone" else network.pair()[0])


def varied(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def split(output):
    """What the programs said, and the counters of each device that moved bytes."""
    said, brace, stats = output.partition("{")
    return said, {entry["device"]: entry["totals"] for entry in json.loads(brace + stats)["devices"]
                  if entry["totals"]["tx_bytes"] or entry["totals"]["rx_bytes"]}


@pytest.mark.parametrize("flags, names", [
    ("--devices 3", {"rxe0", "rxe1", "rxe2"}), ("--only rxe0", {"rxe0"}), ("--only rxe2", {"rxe2"}),
    ("--only rxe0 --only rxe3", {"rxe0", "rxe3"})])
def test_libfabric_and_ucx_list_each_visible_device(shell, flags, names):
    said = shell.run(f"uroce run {flags} -- {require_tool('fi_info')} -p verbs -t FI_EP_MSG")
    assert set(re.findall(r"domain: (\S+)", said)) == names
    said = shell.run(f"uroce run {flags} -- {require_tool('ucx_info')} -d")
    assert set(re.findall(r"Transport: rc_verbs\n#\s+Device: (\S+):1", said)) == names


def test_among_several_devices_a_bind_to_an_address_gives_one_but_not_to_localhost(shell):
    def devices(flags, names):
        return shell.run(f"uroce run {flags} -- /usr/bin/python3 -c '{BIND}' {names}").split()
    assert devices("--devices 2", "localhost 127.0.0.1 127.1.0.1") == ["None", "rxe0", "rxe1"]
    assert devices("", "localhost") == ["rxe0"]


# Of mpi_check.c's largest messages, each rank sends three and gets three from the others, and one
# more each way in an all-reduce.
@pytest.mark.parametrize("changes", [
    {},
    {"mpirun": "uroce run --devices 4 -- mpirun",
     "uroce run --only rxe$OMPI_COMM_WORLD_RANK --":
         "env UCX_NET_DEVICES=rxe$OMPI_COMM_WORLD_RANK:1"},
    {"--mca pml ucx --mca osc ucx -x UCX_TLS=rc_verbs,ud_verbs,self":
         "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'"},
], ids=["as written", "UCX_NET_DEVICES", "libfabric"])
def test_each_of_four_mpi_ranks_has_a_device(shell, mpi_job, changes):
    said, devices = split(shell.run(varied(recipe("mpirun", nodes=True), changes), mpi_job.parent))
    assert said.splitlines() == MPI_RESULTS
    assert list(devices) == ["rxe0", "rxe1", "rxe2", "rxe3"]
    for totals in devices.values():
        assert min(totals["tx_bytes"], totals["rx_bytes"]) >= 4 * MIB
        assert totals["looped_bytes"] < MIB / 16  # UCX also connects each rank to itself.


def assert_halves(devices, names, counter):
    for name in names:
        assert devices[name][counter] >= 0.4 * MESSAGE, devices
    assert sum(devices[name][counter] for name in names) >= MESSAGE


def test_ucx_spreads_one_message_over_both_devices_of_each_node(shell):
    require_tool("ucx_perftest")
    said, devices = split(shell.run(recipe("ucx_perftest", nodes=True)))
    assert re.search(r"^Final: +1 ", said, re.M)
    assert_halves(devices, ["rxe2", "rxe3"], "tx_bytes")
    assert_halves(devices, ["rxe0", "rxe1"], "rx_bytes")
    assert all(totals["looped_bytes"] == 0 for totals in devices.values())


@pytest.mark.parametrize("run, names", [
    ("--devices 2 --", ["rxe0", "rxe1"]),
    ("--devices 4 -- env UCX_NET_DEVICES=rxe1:1,rxe3:1", ["rxe1", "rxe3"])])
def test_ucx_spreads_one_message_over_two_devices_that_both_ends_see(shell, run, names):
    require_tool("ucx_perftest")
    changes = {"--only rxe0 --only rxe1 --": run, "--only rxe2 --only rxe3 --": run}
    devices = split(shell.run(varied(recipe("ucx_perftest", nodes=True), changes)))[1]
    assert list(devices) == names
    assert_halves(devices, names, "rx_bytes")


@pytest.mark.parametrize("changes, names", [
    ({}, ["rxe1", "rxe2"]),
    ({"--only rxe1 -- fi_pingpong": "--devices 3 -- fi_pingpong -d rxe1"}, ["rxe1", "rxe2"]),
    ({"--only rxe1": "--only rxe0", "'verbs;ofi_rxm' -e rdm": "verbs -e msg"}, ["rxe0", "rxe2"]),
], ids=["as written", "-d", "msg from rxe0"])
def test_libfabric_runs_between_two_devices(shell, changes, names):
    require_tool("fi_pingpong")
    said, devices = split(shell.run(varied(recipe("fi_pingpong", nodes=True), changes)))
    assert len(re.findall(r"^1m +10 +=10 ", said, re.M)) == 2
    assert list(devices) == names
    for totals in devices.values():
        assert min(totals["tx_bytes"], totals["rx_bytes"]) >= 10 * MIB
        assert totals["looped_bytes"] == 0
