"""The kinds of port other than af_packet, and more than one lcore."""
import socket

import pytest
from scapy.utils import rdpcap

from harness import (ROOT, assert_well_formed, needs_root, require_taps, require_tool, roce,
                     wait_until, write_pcap)
from harness.peer import Peer
from harness.roce import ACK, Op
from wire.rig import (DATA, IP, MAC, PATH, PEER_IP, PEER_MAC, QPN, TARGET, Requests, Rig, ack,
                      briefs)

OWN = f'[port]\nip = "{IP}/24"\nmac = "{MAC}"\n{TARGET}'
REQUESTS = [Requests().write(100), Requests().read(101), Requests().fetch_add(102)]
ANSWERS = [ack(100, 1), (Op.READ_ONLY, ACK, 101, 2), (Op.ATOMIC_ACK, ACK, 102, 3)]


@pytest.mark.parametrize("poll", ["auto", "busy"])
@pytest.mark.parametrize("vdev", ["net_null0", "net_ring0", "null"])
def test_the_daemon_runs_on_a_port_with_no_wire(network, host, vdev, poll):
    daemon = network.daemon(host, "--vdev", vdev, "--poll", poll, config=OWN)
    port = daemon.port()
    assert port["driver"].removeprefix("net_") in vdev
    assert (port["link"], port["rdma_mtu"], daemon.qp("qp")["state"]) == ("up", 4096, "RTS")
    assert daemon.why() == []


def test_a_replayed_capture_is_answered_into_another(network, host, tmp_path):
    write_pcap(tmp_path / "in.pcap", map(PATH.frame, REQUESTS))
    daemon = network.daemon(host, "--vdev", "net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap",
                            config=OWN, cwd=tmp_path)
    wait_until(lambda: daemon.stats()["totals"]["tx_packets"] == 3, "three replies")
    daemon.stop()
    frames = rdpcap(str(tmp_path / "out.pcap"))
    replies = [roce.parse(frame) for frame in frames]
    assert briefs(replies) == ANSWERS and replies[1].payload == DATA
    assert all(reply.has_valid_icrc() for reply in replies)
    assert_well_formed(frames)


def test_a_capture_of_rxe_replays_with_every_icrc_accepted(network, host, tmp_path):
    capture = ROOT / "tests/captures/rxe-atomics.pcap"
    frames = [frame for frame in map(roce.parse, rdpcap(str(capture))) if frame]
    first = next(frame for frame in frames if frame.opcode in (Op.FETCH_ADD, Op.COMPARE_SWAP))
    address, rkey = int.from_bytes(first.payload[:8]), int.from_bytes(first.payload[8:12])
    daemon = network.daemon(
        host, "--vdev", f"net_pcap0,rx_pcap={capture},tx_pcap={tmp_path}/out.pcap", config=f"""
        port = {{ ip = "{first.packet["IP"].dst}", mac = "{first.packet.dst}" }}
        mr = {{ name = "m", size = "1MiB", addr = {address & ~0xFFFF}, rkey = {rkey} }}
        qp = {{ name = "q", qpn = {first.qpn}, psn = {first.psn} }}""")
    wait_until(lambda: daemon.stats()["totals"]["rx_frames"] >= len(frames), "the capture's end")
    atomics = [f for f in frames if f.opcode in (Op.FETCH_ADD, Op.COMPARE_SWAP)
               and (f.qpn, f.packet.dst) == (first.qpn, first.packet.dst)]
    assert daemon.stats()["totals"]["atomics"] == len(atomics)
    assert not any(reason.startswith("icrc") for reason in daemon.reasons())


def test_a_missing_capture_is_bad_usage(host, tmp_path):
    vdev = f"net_pcap0,rx_pcap={tmp_path}/absent.pcap"
    assert "absent.pcap" in host.uroce("serve", "--vdev", vdev, status=2).stderr


def test_a_tap_makes_the_daemon_a_neighbour_of_its_own_kernel(network, host):
    require_taps()
    daemon = network.daemon(host, "--vdev", "net_tap0,iface=tap0", config=OWN)
    host.ip(f"address add {PEER_IP}/24 dev tap0")
    host.run(require_tool("ping"), "-c", 1, "-w", 20, IP)
    assert Rig(daemon, Peer(host, PATH, "tap0")).answers(*REQUESTS) == ANSWERS
    assert daemon.why() == []


def test_af_xdp_serves_a_veth(network):
    with open("/proc/self/uid_map") as ids:
        if ids.read().split() != ["0", "0", "4294967295"]:
            needs_root("af_xdp loads a BPF program, which a user namespace may not")
    try:
        socket.socket(44, socket.SOCK_RAW).close()
    except OSError as error:
        pytest.skip(f"this kernel gives no AF_XDP socket: {error}")
    near, far = network.pair((f"{IP}/24", f"{PEER_IP}/24"), macs=(MAC, PEER_MAC))
    daemon = network.daemon(near, "--vdev", "net_af_xdp0,iface=eth0", config=TARGET)
    far.run(require_tool("ping"), "-c", 1, "-w", 20, IP)
    assert Rig(daemon, Peer(far, PATH)).answers(*REQUESTS) == ANSWERS
    daemon.stop()
    assert "xdp" not in near.link()


def test_two_lcores_each_answer_for_their_own_qps(network):
    config = f'{TARGET}[[qp]]\nname = "other"\nqpn = {QPN + 1}\npsn = 100'
    rig = Rig.on_veth(network, config, "--lcores", 2)
    assert {rig.daemon.qp(name)["lcore"] for name in ("qp", "other")} == {0, 1}
    originals = []
    for start in range(100, 180, 8):
        rig.peer.send(*(Requests(qpn).fetch_add(psn) for psn in range(start, start + 8)
                        for qpn in (QPN, QPN + 1)))
        originals += [rig.peer.receive().original for _ in range(16)]
    assert sorted(originals) == list(range(160))
    assert [lcore["atomics"] for lcore in rig.daemon.stats()["lcores"]] == [80, 80]


def test_on_the_loopback_interface_a_request_is_executed_once(network, host):
    daemon = network.daemon(host, "--iface", "lo", config=OWN)
    Peer(host, PATH, "lo").send(Requests().fetch_add(100))
    wait_until(lambda: daemon.word("memory") == 1, "the addition")
    assert "psn_duplicate" not in daemon.reasons()
