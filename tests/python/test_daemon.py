"""What uroce.Daemon does, and what it says when it cannot."""
import socket
import subprocess
import sys

import pytest
import uroce
from scapy.layers.l2 import ARP, Dot1Q, Ether

from harness import ROOT, UROCE, roce, wait_until
from harness.roce import Op, bth, reth

PEER = "02:00:00:00:00:02", "192.0.2.2"
ADDRESS, RKEY, SIZE = 0x20000, 0x77, 32 << 20
CONFIG = f"""
[[mr]]
name = "memory"
size = {SIZE}
addr = {ADDRESS}
rkey = {RKEY}

[[qp]]
name = "the target"
qpn = 0x21
psn = 7
mtu = 4096
"""


@pytest.fixture
def daemon():
    with uroce.Daemon(CONFIG) as started:
        yield started


def frame(daemon, *request, vlan=None, **fields):
    return roce.Path(*PEER, daemon.mac, daemon.ip, vlan).frame(bth(*request, **fields))


def write(daemon, psn, data, rkey=RKEY, **options):
    return frame(daemon, Op.WRITE_ONLY, 0x21, psn, reth(ADDRESS, rkey, len(data)), data, **options)


def test_targets_and_counters_follow_a_write_of_the_largest_mtu(daemon):
    assert daemon.ip == "192.0.2.1"
    assert daemon.region("memory") == uroce.Region(name="memory", addr=ADDRESS, size=SIZE,
                                                   rkey=RKEY)
    data = bytes(range(256)) * 16
    daemon.send(write(daemon, 7, data))
    assert roce.parse(daemon.receive()).brief == (Op.ACK, roce.ACK, 7, 1)
    assert daemon.read("memory", 0, 4096) == data
    assert daemon.qp("the target") == uroce.Qp(name="the target", qpn=0x21, type="RC", state="RTS",
                                               peer_qpn=0x21, mtu=4096, expected_psn=8, msn=1)
    own, totals = daemon.counters("the target"), daemon.counters()
    assert (own["writes"], own["rx_bytes"], totals["rx_frames"]) == (1, 4096, 1)
    assert own.keys() < totals.keys()


def test_written_memory_is_read_back_with_the_requests_vlan_tag(daemon):
    daemon.write("memory", SIZE - 4, b"tail")
    assert daemon.read("memory", SIZE - 6) == b"\0\0tail"
    daemon.send(frame(daemon, Op.READ, 0x21, 7, reth(ADDRESS + SIZE - 4, RKEY, 4), vlan=5))
    reply = roce.parse(daemon.receive())
    assert (reply.payload, reply.packet[Dot1Q].vlan) == (b"tail", 5)


def test_a_read_sees_the_frames_sent_before_it(daemon):
    frames = [write(daemon, 7 + n, b"%4d" % n, ackreq=0) for n in range(100)]
    for each in frames:
        daemon.send(each)
    assert daemon.read("memory", 0, 4) == b"  99"


def test_a_refusal_is_reported_and_a_reset_ends_the_error(daemon):
    daemon.send(write(daemon, 7, b"data", rkey=0xBAD))
    assert roce.parse(daemon.receive()).syndrome == roce.NAK_ACCESS
    [refusal] = daemon.why()
    assert (refusal.qpn, refusal.psn, refusal.count) == (0x21, 7, 1) and "0xbad" in refusal.message
    assert daemon.reasons() == {refusal.reason: 1}
    assert daemon.qp("the target").state == "ERR"
    daemon.reset_qp("the target")
    assert daemon.qp("the target").state == "RTS"


def test_a_fault_applies_until_it_is_cleared(daemon):
    fault = daemon.add_fault("nak", nak="sequence", qp="the target", opcode="write, read",
                             probability=1.0, try_=1, for_="5min")
    daemon.send(write(daemon, 7, b"data"))
    assert roce.parse(daemon.receive()).syndrome == roce.NAK_SEQUENCE
    assert daemon.faults() == [uroce.Fault(id=fault.id, action="nak", matched=1, applied=1)]
    daemon.clear_faults()
    assert daemon.faults() == []


def test_the_link_is_quiet_and_a_timeout_says_what_was_refused(daemon):
    with pytest.raises(TimeoutError, match="refused nothing"):
        daemon.receive(1.2)  # The kernel would have solicited by now.
    daemon.send(write(daemon, 7, b"data", icrc=0))
    with pytest.raises(TimeoutError, match=r"\[\w*icrc\w*\]"):
        daemon.receive(0)


def test_frames_that_overflow_the_socket_are_not_lost_in_silence(daemon):
    daemon.send(frame(daemon, Op.READ, 0x21, 7, reth(ADDRESS, RKEY, SIZE)))
    wait_until(lambda: daemon.counters()["tx_frames"] == SIZE // 4096, "the responses")
    with pytest.raises(uroce.Error, match=r"\d+ frames from the device were lost"):
        daemon.receive()


@pytest.mark.parametrize("config, ip", [("", "192.0.2.1"),
                                        (ROOT / "configs/target.toml", "192.168.3.3")])
def test_arp_gives_the_devices_mac(config, ip):
    with uroce.Daemon(config) as daemon:
        assert daemon.ip == ip
        daemon.send(Ether(src=PEER[0], dst="ff:ff:ff:ff:ff:ff")
                    / ARP(hwsrc=PEER[0], psrc=ip + "0", pdst=ip))
        assert Ether(daemon.receive())[ARP].hwsrc == daemon.mac


def test_daemons_are_apart_from_each_other_and_from_the_caller(daemon):
    with uroce.Daemon(CONFIG) as other:
        other.send(write(other, 7, b"data"))
        assert (other.read("memory", 0, 4), daemon.read("memory", 0, 4)) == (b"data", bytes(4))
    assert [name for _, name in socket.if_nameindex()] == ["lo"]


def test_a_command_sends_on_veth1_and_finds_the_daemon(daemon):
    script = ("import socket, sys; raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW); "
              "raw.bind(('veth1', 0)); raw.send(sys.stdin.buffer.read())")
    subprocess.run(daemon.command(sys.executable, "-c", script), input=write(daemon, 7, b"data"),
                   check=True)
    assert roce.parse(daemon.receive()).syndrome == roce.ACK
    assert b"|data|" in subprocess.check_output(
        daemon.command(UROCE, "mr", "read", "memory", "0", "4"))


def test_a_mistake_is_named_and_the_daemon_goes_on(daemon):
    for mistake, text in [
            (lambda: daemon.qp("targt"), r"no QP named 'targt'; the config has \['the target'\]"),
            (lambda: daemon.counters("targt"), "no QP named 'targt'"),
            (lambda: daemon.reset_qp("targt"), "targt"),
            (lambda: daemon.read("mem"), "no region named 'mem'"),
            (lambda: daemon.read("memory", SIZE + 1), "lie outside"),
            (lambda: daemon.read("memory", -1, 1), 'offset: "-1"'),
            (lambda: daemon.write("memory", SIZE - 1, b"ab"), "lie outside"),
            (lambda: daemon.add_fault("explode"), "must be one of: drop"),
            (lambda: daemon.add_fault("drop", pns=3), "pns"),
            (lambda: daemon.send(b"short"), "a frame of 5 bytes"),
            (lambda: daemon.send(bytes(5000)), "a frame of 5000 bytes")]:
        with pytest.raises(uroce.Error, match=text):
            mistake()
    assert daemon.status()["ports"][0]["link"] == "up"


@pytest.mark.parametrize("config, options, text", [
    ("[[qp]]\nname = 'a'\npsn_chek = 1", {}, r'config.toml:3: unknown key "psn_chek"'),
    (ROOT / "absent.toml", {}, "absent.toml.*No such file"),
    ("target.toml", {}, r"pass Path\('target.toml'\)"),
    ("", {"program": "/absent/uroce"}, "cannot find the program '/absent/uroce'")])
def test_a_start_that_fails_names_its_cause(config, options, text):
    with pytest.raises(uroce.Error, match=text):
        uroce.Daemon(config, **options)
