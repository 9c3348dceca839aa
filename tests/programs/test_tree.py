"""What the shim makes of the sysfs tree, and of many contexts in one process."""
import shutil
import sys
from pathlib import Path

import pytest

from harness import programs

ADDRESSES = """
import ctypes, socket
class Entry(ctypes.Structure):
    pass
Entry._fields_ = [("next", ctypes.POINTER(Entry)), ("name", ctypes.c_char_p),
                  ("flags", ctypes.c_uint), ("address", ctypes.c_void_p)]
libc, first = ctypes.CDLL(None), ctypes.POINTER(Entry)()
assert libc.getifaddrs(ctypes.byref(first)) == 0
entry = first
while entry:
    raw = ctypes.string_at(entry[0].address, 24) if entry[0].address else bytes(24)
    packed = {socket.AF_INET: raw[4:8], socket.AF_INET6: raw[8:]}.get(raw[0])
    print(entry[0].name.decode(), packed and socket.inet_ntop(raw[0], packed), entry[0].flags)
    entry = entry[0].next
libc.freeifaddrs(first)
"""
# Each context registers the same pages, and sends from them once they have gone.
MANY_CONTEXTS = """
import ctypes, mmap
from pyverbs.addr import AH, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.device import Context, get_device_list
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from pyverbs.wr import SGE, SendWR

names = [device.name.decode() for device in get_device_list()]
pages = mmap.mmap(-1, 8192)
address = ctypes.addressof(ctypes.c_char.from_buffer(pages))

def sender(name):
    context = Context(name=name)
    pd, cq = PD(context), CQ(context, 4)
    region = MR(pd, 8192, 1, address=address)
    qp = QP(pd, QPInitAttr(qp_type=4, scq=cq, rcq=cq, cap=QPCap(max_send_wr=2)), QPAttr())
    route = GlobalRoute(dgid=context.query_gid(1, 0), sgid_index=0)
    ah = AH(pd, attr=AHAttr(is_global=1, gr=route))
    def send():
        request = SendWR(num_sge=1, sg=[SGE(address, 8, region.lkey)])
        request.set_wr_ud(ah, qp.qp_num, 0)
        qp.post_send(request)
        while not (completions := cq.poll()[1]):
            pass
        return completions[0].status
    return send

senders = [sender(names[number % len(names)]) for number in range(64)]
print([send() for send in senders].count(0))
pages.madvise(mmap.MADV_REMOVE)
print([send() for send in senders].count(4))
"""


@pytest.fixture
def tree(daemon, tmp_path):
    """A copy of the daemon's, to change."""
    return Path(shutil.copytree(daemon.status()["sysfs"], tmp_path / "tree", symlinks=True))


def under(tree, daemon, *command):
    return programs.run(daemon, "env", f"UROCE_SYSFS={tree}", f"SYSFS_PATH={tree}", *command)


def test_the_daemons_verbs_devices_are_listed_by_number_and_before_the_machines(daemon, tree):
    nodes = tree / "dev/infiniband"
    [first] = (node.name for node in nodes.glob("uverbs*"))
    for name in ("uverbs1000", "uverbs300", "uverbs200", "uverbs900"):
        (tree / "class/infiniband_verbs" / name).mkdir()
        if name != "uverbs300":
            (nodes / name).touch()
    listed = under(tree, daemon, sys.executable, "-c",
                   "import os; print(*os.listdir('/sys/class/infiniband_verbs'))").split()
    assert listed[:5] == [first, "uverbs200", "uverbs900", "uverbs1000", "abi_version"]
    assert "uverbs300" in listed[5:]


def test_a_pci_function_is_found_by_its_address(daemon):
    script = """address=$(basename "$(readlink -e /sys/class/infiniband/rxe0/device)")
                ls "/sys/bus/pci/devices/$address/infiniband" """
    assert programs.run(daemon, "sh", "-ec", script) == "rxe0\n"


def test_getifaddrs_adds_nothing_for_a_lone_loopback_device(daemon):
    kernels = daemon.host.run(sys.executable, "-c", ADDRESSES).stdout
    assert "lo 127.0.0.1" in kernels
    assert programs.run(daemon, sys.executable, "-c", ADDRESSES) == kernels


def test_getifaddrs_adds_what_the_kernel_lacks_or_has_only_as_loopback(daemon, tree):
    daemon.host.ip("address add 10.9.0.1/24 dev lo")
    kernels = daemon.host.run(sys.executable, "-c", ADDRESSES).stdout
    (tree / "addresses").unlink()
    (tree / "addresses").write_text("lo:0 127.0.0.1\nlo:0 10.9.0.1\neth0 10.9.0.2\nrxe2 fd00::2\n")
    assert under(tree, daemon, sys.executable, "-c", ADDRESSES) == (
        kernels + "lo:0 127.0.0.1 1\neth0 10.9.0.2 1\nrxe2 fd00::2 1\n")


def test_all_of_64_contexts_learn_that_the_pages_they_share_have_gone(daemon):
    assert programs.run(daemon, sys.executable, "-c", MANY_CONTEXTS).split() == ["64", "64"]
