"""A memif peer whose buffers are smaller or larger than ours."""
import os

import pytest

from harness import programs, require_tool, wait_until
from harness.peer import Peer
from harness.roce import Op, reth
from wire.rig import ADDRESS, IP, MAC, PATH, PEER_MAC, RKEY, TARGET, Requests, Rig, pattern

OWN = f'[port]\nip = "{IP}/24"\nmac = "{MAC}"\n{TARGET}mtu = 4096\n'


def wait_for_link(daemon, state):
    wait_until(lambda: daemon.port()["link"] == state, f"the link to be {state}")


def bridge(host, memif):
    """DPDK's testpmd, which passes frames between a memif device and eth0."""
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:8]))
    return host.spawn(
        require_tool("dpdk-testpmd"), "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry",
        "-m", 128, "--lcores", f"(0,1)@({cpus})", "--vdev", f"net_memif0,{memif}",
        "--vdev", "net_af_packet0,iface=eth0,framesz=8192,blocksz=8192,framecnt=128", "--",
        "--total-num-mbufs", 2048, "--mbuf-size", 8320, "--no-mlockall", "--no-flush-rx",
        "--disable-link-check", "--stats-period", 60)


def exchange_frames_of_every_size(rig):
    """One Write is padded, so that its frame fills a buffer exactly."""
    rig.daemon.reset("qp")
    qp, psn = Requests(), 100
    for size in [4096, 8, 1974, 3000, 1972, 8, 4096, 1976, 1986] * 4:
        data = pattern(size + psn)[psn:]
        write = PATH.frame(qp.packet(Op.WRITE_ONLY, psn, reth(ADDRESS, RKEY, size), data))
        assert rig.peer.ask(write.ljust(2048 if size == 1972 else 0, b"\0")).psn == psn
        assert rig.peer.ask(qp.read(psn + 1, size)).payload == data
        psn += 2
    assert rig.daemon.why() == []


def test_dpdks_client_with_its_default_buffers_loses_nothing(network):
    """The rings are short, so that each buffer is used in many ways."""
    near, far = network.pair((None, None), mtu=4200, macs=(None, PEER_MAC))
    daemon = network.daemon(near, "--vdev", "net_memif0,role=server", config=OWN)
    rig = Rig(daemon, Peer(far, PATH))
    for slots in (3, 4):
        peer = bridge(near, f"role=client,rsize={slots}")
        peer.wait_for("Port statistics")
        wait_for_link(daemon, "up")
        exchange_frames_of_every_size(rig)
        peer.kill()
        wait_for_link(daemon, "down")


def test_frames_longer_than_our_buffers_are_refused_and_harm_nothing(network):
    near, far = network.pair((None, None), mtu=8000, macs=(None, PEER_MAC))
    daemon = network.daemon(near, "--vdev", "net_memif0,role=server", config=OWN)
    bridge(near, "role=client,bsize=8192").wait_for("Port statistics")
    wait_for_link(daemon, "up")
    rig = Rig(daemon, Peer(far, PATH))
    write = Requests().packet(Op.WRITE_ONLY, 100, reth(ADDRESS, RKEY, 7000), pattern(7000))
    rig.peer.send(*[PATH.frame(write)] * 20)
    wait_until(lambda: daemon.reasons().get("frame_truncated") == 20, daemon.reasons)
    daemon.why(clear=True)
    exchange_frames_of_every_size(rig)


def test_a_client_that_is_given_small_buffers_loses_nothing(network):
    near, far = network.pair((None, None), mtu=4200, macs=(None, PEER_MAC))
    bridge(near, "role=server").wait_for("Port statistics")
    daemon = network.daemon(near, "--vdev", "net_memif0,bsize=2048,rsize=3", config=OWN)
    wait_for_link(daemon, "up")
    exchange_frames_of_every_size(Rig(daemon, Peer(far, PATH)))


@pytest.mark.parametrize("size", [2048, 512])
def test_a_chain_waits_until_the_ring_has_room_for_all_of_it(network, host, size):
    ends = [network.daemon(host, "--vdev", f"net_memif0,{arguments}", "--ip", f"10.0.0.{number}",
                           socket=network.folder / str(number))
            for number, arguments in [(1, "role=server"), (2, f"bsize={size},rsize=5")]]
    for end in ends:
        wait_for_link(end, "up")
    programs.run_pair(*ends, ["ibv_rc_pingpong", "-g", 1, "-n", 5, "-m", 4096, "-s", 200000, "-c",
                              "-e"])
    assert not {reason for end in ends for reason in end.reasons()} - {
        "retransmitted", "psn_duplicate", "not_roce"}
