"""af_packet on a link that is slower than the daemon, with a small send buffer."""
import ctypes
import json
import os
import socket

from harness import programs, require_tool, wait_until
from harness.peer import Peer
from wire.rig import IP, MAC, MARKER, PATH, PEER_MAC, Requests, Rig, pattern

ADDRESS, MIB = 0x100000, 1 << 20
CONFIG = f"""{MARKER}[[qp]]\nname = "qp"\nqpn = 0x11\npsn = 100\nmtu = 4096
[[mr]]\nname = "memory"\nsize = "8MiB"\naddr = {ADDRESS}\nrkey = 0x1234"""
PIDFD_GETFD = 438


def shrink_send_buffer(daemon):
    """To what it gets where net.core.wmem_max is 212,992. That setting is the whole machine's."""
    with open(f"/proc/{daemon.pid}/net/packet") as table:
        [name] = [f"socket:[{line.split()[-1]}]" for line in list(table)[1:]]
    [number] = [fd for fd, file in programs.open_files(daemon.pid).items() if file == name]
    with open(os.pidfd_open(daemon.pid)) as process:
        copy = ctypes.CDLL(None).syscall(PIDFD_GETFD, process.fileno(), number, 0)
    with socket.socket(fileno=copy) as packet_socket:
        packet_socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 212992)


def shaped(network, tbf):
    near, far = network.pair((None, None), mtu=4200, macs=(MAC, PEER_MAC))
    near.run(require_tool("tc"), *f"qdisc add dev eth0 root tbf {tbf}".split())
    daemon = network.daemon(near, "--iface", "eth0", "--ip", IP, config=CONFIG,
                            prefix=[require_tool("setpriv"), "--bounding-set=-all,+net_raw"])
    shrink_send_buffer(daemon)
    return Rig(daemon, Peer(far, PATH))


def sent(daemon):
    return daemon.stats()["totals"]["tx_frames"]


def read_a_mebibyte(rig):
    rig.daemon.write("memory", 0, pattern(MIB // 4))
    rig.peer.send(Requests().read(100, MIB, ADDRESS))
    responses = [rig.peer.receive() for _ in range(256)]
    assert [frame.psn for frame in responses] == list(range(100, 356))
    assert b"".join(frame.payload for frame in responses[:64]) == pattern(MIB // 4)
    assert sent(rig.daemon) == 256 and rig.daemon.why() == []


def test_frames_beyond_the_send_buffer_leave_with_nothing_behind_them(network):
    read_a_mebibyte(shaped(network, "rate 100mbit burst 16k limit 8m"))


def test_frames_beyond_the_interfaces_queue_wait_for_room(network):
    read_a_mebibyte(shaped(network, "rate 100mbit burst 16k limit 32k"))


def test_on_a_stuck_link_the_lcore_goes_on_and_counts_only_what_the_kernel_took(network):
    rig = shaped(network, "rate 8bit burst 16k limit 64m")
    rig.peer.send(Requests().read(100, 8 * MIB, ADDRESS))
    wait_until(lambda: rig.daemon.stats()["totals"]["tx_pauses"], "the QP to be paused")
    rig.peer.send(Requests(0x77).send(0))
    rig.daemon.wait_for_reason("unknown_qpn")
    [queue] = json.loads(rig.daemon.host.run("tc", *"-s -j qdisc show dev eth0".split()).stdout)
    assert 0 < sent(rig.daemon) <= queue["packets"] + queue["qlen"]


def test_a_frame_that_the_interface_never_takes_holds_up_no_other(network):
    rig = shaped(network, "rate 1gbit burst 2k limit 1m")
    assert rig.exchange(Requests().read(100, 4096, ADDRESS)) == []
    assert rig.refusal("link_refused")["actual"] == 4096 + 62
    assert sent(rig.daemon) == 2  # The markers' ACKs.
