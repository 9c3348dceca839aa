"""Tests a hand-made requester against a static QP. Put your own packets in request()."""
import struct
from collections.abc import Callable

import pytest
import uroce
from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

pytest_plugins = ["uroce.pytest_plugin"]  # Not needed where the module is installed.

CONFIG = """
[[mr]]
name = "buffer"
size = "4KiB"

[[qp]]
name = "target"
psn = 100
"""
NAK_REMOTE_ACCESS = 0x62


@pytest.fixture
def daemon(start_uroce: Callable[[str], uroce.Daemon]) -> uroce.Daemon:
    return start_uroce(CONFIG)


def request(daemon: uroce.Daemon, opcode: str, rest: bytes) -> bytes:
    qp = daemon.qp("target")
    return bytes(Ether(src="02:00:00:00:00:02", dst=daemon.mac)
                 / IP(src="192.0.2.2", dst=daemon.ip) / UDP(sport=49152)
                 / BTH(opcode=opcode, dqpn=qp.qpn, psn=qp.expected_psn, ackreq=1) / rest)


def write(daemon: uroce.Daemon, offset: int, data: bytes) -> bytes:
    region = daemon.region("buffer")
    reth = struct.pack("!QII", region.addr + offset, region.rkey, len(data))
    return request(daemon, "RC_RDMA_WRITE_ONLY", reth + data)


def test_a_write_lands_and_is_acknowledged(daemon: uroce.Daemon) -> None:
    daemon.send(write(daemon, 64, b"hi there"))
    ack = Ether(daemon.receive())
    assert ack[BTH].psn == 100 and ack[AETH].syndrome < 0x20
    assert daemon.read("buffer", 64, 8) == b"hi there"
    assert daemon.why() == []


def test_a_write_past_the_end_is_refused(daemon: uroce.Daemon) -> None:
    daemon.send(write(daemon, 4092, b"hi there"))
    assert Ether(daemon.receive())[AETH].syndrome == NAK_REMOTE_ACCESS
    assert [entry.reason for entry in daemon.why()] == ["out_of_bounds"]
    assert daemon.qp("target").state == "ERR"


def test_an_add_that_is_sent_again_counts_once(daemon: uroce.Daemon) -> None:
    daemon.add_fault("drop", direction="tx", count=1)  # The first reply is lost.
    region = daemon.region("buffer")
    add = request(daemon, "RC_FETCH_ADD", struct.pack("!QIQQ", region.addr, region.rkey, 5, 0))
    daemon.send(add)
    with pytest.raises(TimeoutError):
        daemon.receive(timeout=0.1)
    daemon.send(add)
    assert Ether(daemon.receive())[BTH].psn == 100
    assert daemon.read("buffer", 0, 8) == struct.pack("=Q", 5)
