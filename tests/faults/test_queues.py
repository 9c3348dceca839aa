"""The daemon's queues and tables, each filled by holding up whoever empties it."""
import contextlib
import ctypes
import os
import signal

import pytest
from scapy.layers.l2 import ARP, Ether

from cm import check, initiator
from faults.hoarding import hoard, resumes
from harness import programs, roce, wait_until
from harness.peer import Peer
from wire.rig import IP, MAC, PATH, PEER_IP, PEER_MAC, TARGET, Requests, Rig, ack

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_ALL = 0x40000000
LISTENER = 7000


@contextlib.contextmanager
def held_up(thread):
    """Stops one thread, where a signal would stop them all."""
    libc = ctypes.CDLL(None, use_errno=True)
    for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
        assert libc.ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())
    os.waitpid(thread, WAIT_ALL)
    try:
        yield
    finally:
        libc.ptrace(PTRACE_DETACH, thread, None, None)


def fill(rig, frames, answers=0):
    """Sends them past a control thread that takes none. The lcore answers requests meanwhile."""
    rig.daemon.status()
    with held_up(rig.daemon.pid):
        assert answers == sum(len(rig.exchange(*frames[at:at + 100]))
                              for at in range(0, len(frames), 100))


def test_arp_past_its_queue_is_dropped_and_counted_and_a_retry_is_answered(network):
    rig = Rig.on_veth(network, TARGET)

    def who_has(asker):
        return bytes(Ether(src=PEER_MAC, dst="ff:ff:ff:ff:ff:ff")
                     / ARP(hwsrc=PEER_MAC, psrc=asker, pdst=IP))
    fill(rig, [who_has(PEER_IP)] * 200)
    assert "ARP" in rig.daemon.wait_for_reason("queue_full")["message"]
    # The kernels' own neighbour discovery shares the queue.
    assert 200 - 128 <= rig.daemon.reasons()["queue_full"] < 100
    rig.peer.send(who_has("10.0.0.77"))
    while getattr(Ether(rig.peer.next_frame()), "pdst", None) != "10.0.0.77":
        pass


def test_cm_messages_past_their_queue_are_dropped_and_counted_and_a_retry_connects(network):
    rig = Rig.on_veth(network, TARGET + f'[[listen]]\nname = "door"\nport = {LISTENER}\n')
    fill(rig, [PATH.frame(initiator.mad(initiator.DREP, b""))] * 300)
    assert "connection manager" in rig.daemon.wait_for_reason("queue_full")["message"]
    assert rig.daemon.reasons()["queue_full"] == 300 - 256
    assert initiator.Initiator(rig.peer, LISTENER).request().qpn != 0


def test_a_flood_of_one_refusal_is_counted_whole_and_hides_no_other(network):
    rig = Rig.on_veth(network, TARGET)
    fill(rig, [PATH.frame(Requests(0x999).send(0))] * 5000 + [Requests().write(100, rkey=1)], 1)
    assert rig.daemon.reasons()["unknown_qpn"] == 5000
    rig.daemon.wait_for_reason("rkey_unknown")


def test_frames_for_an_lcore_that_is_behind_wait_in_the_port_and_none_is_lost(network):
    rig = Rig.on_veth(network, TARGET, "--lcores", 2)
    assert rig.daemon.qp("qp")["lcore"] == 1
    writes = [PATH.frame(Requests().write(100 + n, ackreq=n == 399)) for n in range(400)]
    with held_up(rig.daemon.thread("uroce-lcore1")):
        rig.peer.send(*writes)
    assert rig.peer.receive().brief == ack(499, 400)
    assert "queue_full" not in rig.daemon.reasons()


def test_a_port_that_takes_no_frames_holds_no_sender_and_serves_again(network, host):
    near, far = (network.daemon(host, "--link", f"stall{os.getpid()}", socket=network.folder / end)
                 for end in "ab")
    # UC has no window, so it fills the link's ring, and then the TX ring.
    server, client = programs.start_pair(
        far, near, ["ib_write_bw", "-F", "-x", 1, "-c", "UC", "-D", 3], prefix=["nice"])
    wait_until(lambda: far.stats()["totals"]["writes"] > 0, "traffic")
    far.process.send_signal(signal.SIGSTOP)
    try:
        near.wait_for_reason("link_down")
        stalled = near.stats()["totals"]
        assert stalled["tx_pauses"] > 0
        wait_until(lambda: near.stats()["totals"]["tx_packets"] > stalled["tx_packets"],
                   "the sender to go on")
    finally:
        far.process.send_signal(signal.SIGCONT)
    client.finish()
    server.finish()
    programs.run_pair(far, near, ["ibv_rc_pingpong", "-g", 1, "-n", 50, "-c", "-e"])


@pytest.mark.parametrize("count, asked_again", [(100, False), (16385, True)])
def test_a_full_neighbour_table_is_forgotten_and_asked_for_again(network, count, asked_again):
    near, far = network.pair((None, None))
    far.ip("route add local 10.1.0.0/17 dev lo")
    far.ip("address add 10.1.255.2/24 dev eth0")
    daemon = network.daemon(near, "--iface", "eth0", "--ip", "10.1.255.1/16")
    process, made, _ = hoard(daemon, "address", count)
    assert made == count
    listener = far.packet_socket()
    assert resumes(process)  # With the first address again.
    listener.setblocking(False)
    asked = []
    with contextlib.suppress(BlockingIOError):
        while True:
            asked.append(getattr(Ether(listener.recv(2048)), "pdst", None))
    assert ("10.1.0.1" in asked) == asked_again


def test_requesters_past_those_that_are_remembered_are_answered_too(network):
    """None answers ARP, so each REP must go back the way that its REQ came."""
    near, far = network.pair((f"{IP}/8", None), macs=(MAC, PEER_MAC))
    check.serve(network.daemon(near, "--iface", "eth0"))
    peer = Peer(far, PATH)
    for number in range(0x100, 0x100 + 4098):
        peer.path = roce.Path(PEER_MAC, f"10.2.{number >> 8}.{number & 255}", MAC, IP)
        end = initiator.Initiator(peer, check.PORT, number)
        assert end.request().qpn != 0
        end.confirm()
