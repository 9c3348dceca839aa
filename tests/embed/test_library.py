"""What the library exports and needs, and how it takes wrong arguments."""
import ctypes
import random
import re
import subprocess

import pytest

from embed.rig import ADDR, BUILD, LIBRARY, PEER_IP, RKEY, Pair, frames_of, new_nic
from harness import ROOT, require_tool
from uroce.embedded import Error, Nic

DECLARED = set(re.findall(r"^\w.*?\b(uroce_\w+)\(", (ROOT / "embed/uroce.h").read_text(), re.M))
IMPORTED = set(re.findall(r'"DPI-C".*?(uroce_\w+)\(',
                          (ROOT / "embed/hdl/uroce_pkg.sv").read_text()))


def symbols(kind):
    listed = subprocess.check_output(["nm", "-D", "--extern-only", kind, LIBRARY], text=True)
    return {line.split()[-1].partition("@")[0] for line in listed.splitlines()}


def test_it_exports_its_c_functions_and_nothing_else():
    assert symbols("--defined-only") == DECLARED | IMPORTED


def test_it_calls_no_dpdk_thread_clock_socket_or_source_of_randomness():
    banned = re.compile(r"^rte_|thread_create|start_thread|clock|gettimeofday|^time$|sleep|socket|"
                        r"random|^s?rand$|^sigaction$|^getenv$")
    assert "calloc" in symbols("--undefined-only")
    assert list(filter(banned.search, symbols("--undefined-only"))) == []
    assert "librte" not in subprocess.check_output(["ldd", LIBRARY], text=True)


@pytest.mark.parametrize("call, cause", [
    (lambda nic: Nic(library=LIBRARY), "the key ip is needed"),
    (lambda nic: Nic(library="/absent.so"), "set UROCE_LIBRARY"),
    (lambda nic: new_nic("224.0.0.1"), "must be a host's IP address"),
    (lambda nic: new_nic(rate="fast"), 'rate is "fast"'),
    (lambda nic: new_nic(mac="ff:ff:ff:ff:ff:ff"), "must be a host's MAC"),
    (lambda nic: new_nic(rate="1GB/s"), "a rate in bits"),
    (lambda nic: nic.add_qp(psm=1), 'no key "psm" here. The keys are: .*psn'),
    (lambda nic: nic.add_qp(qpn=0x11), "a QP 0x11 already"),
    (lambda nic: nic.add_qp(qpn=1), "from 2 to 16777214"),
    (lambda nic: nic.add_qp(mtu=1500), "256, 512"),
    (lambda nic: nic.add_qp(peer_ip="fd00::2"), "10.0.0.1 cannot reach"),
    (lambda nic: nic.add_qp(recv_depth=4), "need recv=keep"),
    (lambda nic: nic.add_mr(size=0), "a size from 1 B"),
    (lambda nic: nic.add_mr(size=8, rkey=RKEY), "rkey 0x1234 already"),
    (lambda nic: nic.add_mr(size=16, addr=2**64 - 8), "addr is"),
    (lambda nic: nic.add_mr(size=8, access="run"), "write, read, atomic and flush"),
    (lambda nic: nic.add_fault(action="port-down"), "one of: drop"),
    (lambda nic: nic.add_fault(action="drop", probability=2), "probability"),
    (lambda nic: nic.read_memory(RKEY, 2**64 - 1, 2), "outside the region"),
    (lambda nic: nic.write_memory(9, 0, b"x"), "The rkeys are: 0x1234"),
    (lambda nic: nic.advance(4), "back from 5 ns to 4 ns"),
    (lambda nic: nic.advance(2**63), "at most 2\\^62"),
    (lambda nic: nic.give_frame(bytes(10241)), "1 to 10240"),
    (lambda nic: nic.poll(0x99), "no QP 0x99. The QPs are: 0x11"),
    (lambda nic: nic.poll(2**32 + 0x11), "qpn is 4294967313"),
    (lambda nic: nic.recv(0x11), "needs recv=keep"),
    (lambda nic: nic.post(nic.add_qp(), "send"), "needs a peer_ip"),
    (lambda nic: nic.post(nic.add_qp(type="uc", peer_ip=PEER_IP), "read"), "only write and send"),
    (lambda nic: nic.post(0x11, "read", imm=1), "has an imm"),
    (lambda nic: nic.post(0x11, "read", length=2**31 + 1), "at most 2147483648"),
    (lambda nic: nic.post(0x11, "wirte"), "must be one of"),
    (lambda nic: nic.count("joy"), "neither a total"),
    (lambda nic: nic.conform_state(), "have not been started"),
    (lambda nic: nic.conform_start(peer=PEER_IP, qpn=2, peer_qpn=2), "the key addr is needed"),
    (lambda nic: nic.conform_start(peer=PEER_IP, cm_port=1, addr=0, rkey=1, length=4096,
                                   supports="juggle"), "juggle"),
])
def test_a_wrong_argument_is_named_and_the_nic_goes_on(call, cause):
    pair = Pair()
    pair.near.add_mr(size=64, addr=ADDR, rkey=RKEY)
    pair.near.advance(5)
    with pytest.raises(Error, match=cause):
        call(pair.near)
    assert pair.post("write", data=b"x").status == "success"


def test_a_full_send_queue_refuses_more_until_it_is_polled():
    pair = Pair()
    for number in range(1024):
        pair.near.post(0x11, "send", id=number)
    with pytest.raises(Error, match="1024 requests that were not polled"):
        pair.near.post(0x11, "send")
    assert [pair.run(lambda: pair.near.poll(0x11)).id for _ in range(1024)] == list(range(1024))
    assert pair.post("send").status == "success"


def test_valgrind_finds_no_error_or_leak_when_a_busy_nic_is_closed(host, tmp_path):
    host.run("cc", ROOT / "tests/embed/busy.c", f"-I{BUILD}/include", LIBRARY, "-o",
             tmp_path / "busy")
    host.run(require_tool("valgrind"), "--error-exitcode=9", "--leak-check=full", tmp_path / "busy",
             env={"LD_LIBRARY_PATH": str(LIBRARY.parent)}, timeout=120)


def test_a_closed_nic_says_so():
    with new_nic() as nic:
        pass
    with pytest.raises(Error, match="closed"):
        nic.take_frame()


def test_null_pointers_are_errors():
    library = ctypes.CDLL(LIBRARY)
    library.uroce_error.restype = ctypes.c_char_p
    library.uroce_open.restype = ctypes.c_void_p
    assert library.uroce_open(None) is None
    nic = ctypes.c_void_p(library.uroce_open(b"ip=10.0.0.1"))
    library.uroce_add_mr(nic, b"size=8 rkey=1")
    zero, one = ctypes.c_uint64(0), ctypes.c_uint64(1)
    for name, *arguments in [
            ("add_mr", None), ("add_qp", None), ("add_neighbour", None), ("add_fault", None),
            ("deadline", None), ("give_frame", None, 60), ("take_frame", None), ("post", 2, None),
            ("poll", 2, None), ("recv", 2, None), ("read_memory", 1, zero, None, one),
            ("write_memory", 1, zero, None, one), ("next_reason", None), ("count", None),
            ("conform_start", None)]:
        for handle, cause in (None, b"the NIC is NULL"), (nic, b" NULL"):
            assert getattr(library, f"uroce_{name}")(handle, *arguments) == -1
            error = library.uroce_error()
            assert cause in error and (b"NIC" in error) == (handle is None), name
    library.uroce_close(nic)
    library.uroce_close(None)


def test_damaged_frames_change_no_memory_and_get_no_answer():
    pair = Pair()
    pair.post("send")
    pair.near.post(0x11, "write", addr=ADDR, rkey=RKEY, data=b"\xff" * 64)
    [frame] = frames_of(pair.near)
    for length in range(1, len(frame)):
        pair.far.give_frame(frame[:length])
    for length in 1, 14, 60, 10240:
        pair.far.give_frame(random.Random(length).randbytes(length))
    assert pair.far.read_memory(RKEY, 0, 64) == bytes(64) and frames_of(pair.far) == []
    pair.far.give_frame(frame)
    assert pair.far.read_memory(RKEY, 0, 64) == b"\xff" * 64
