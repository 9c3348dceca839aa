"""A program's QP on a wire: finding the next hop, and facing hand-made packets."""
import shutil

import pytest

from harness import programs, roce, veth, wait_until
from harness.peer import Peer
from harness.puppet import DEVICE_FATAL, FLUSHED, LOCAL_LENGTH, QP_ACCESS_ERROR, SUCCESS, Puppet
from harness.roce import Op

MACS = ("02:00:00:00:00:0a", "02:00:00:00:00:0b")
PINGPONG = ["ibv_rc_pingpong", "-g", 1, "-n", 10]


@pytest.fixture
def hosts(network):
    """The second has no address, and so answers no ARP."""
    return network.pair(addresses=("10.0.0.1/24", None), macs=MACS)


@pytest.fixture
def daemon(network, hosts):
    return network.daemon(hosts[0], "--iface", "eth0",
                          config=f'[[neighbour]]\nip = "10.0.0.2"\nmac = "{MACS[1]}"')


@pytest.fixture
def peer(hosts):
    return Peer(hosts[1], roce.Path(MACS[1], "10.0.0.2", MACS[0], "10.0.0.1"))


@pytest.fixture
def puppet(daemon):
    puppet = Puppet(daemon)
    puppet.connect("10.0.0.2", 0x22)
    return puppet


def test_a_static_neighbour_is_reached_without_arp(peer, puppet):
    puppet.do("send", 1, 8)
    frame = peer.receive()
    assert (frame.packet.dst, frame.opcode, frame.qpn) == (MACS[1], Op.SEND_ONLY, 0x22)
    assert not [heard for heard in peer.heard if heard[12:14] == b"\x08\x06"]
    peer.send(roce.bth(Op.ACK, puppet.qpn, 100, roce.aeth(roce.ACK, 1), ackreq=0))
    assert puppet.completions(1) == [(1, SUCCESS)]


def test_the_service_level_is_the_vlan_priority(network, hosts, peer):
    puppet = Puppet(network.daemon(hosts[0], config=f"""
        port = {{iface = "eth0", vlan = 7, ip = ["10.0.7.1/24"]}}
        neighbour = [{{ip = "10.0.7.2", mac = "{MACS[1]}"}}]"""))
    puppet.do("connect", "10.0.7.2", 0x22, 17, 5)
    puppet.do("send", 1, 8)
    tag = peer.receive().packet["Dot1Q"]
    assert (tag.vlan, tag.prio) == (7, 5)


def test_with_no_arp_answer_rtr_times_out_with_the_address_and_others_go_on(daemon, peer):
    lost, a, b = Puppet(daemon), Puppet(daemon), Puppet(daemon)
    lost.tell("connect", "10.0.0.9", 0x22, 14)
    wait_until(lambda: peer.next_frame()[12:14] == b"\x08\x06", "an ARP request")
    a.connect("10.0.0.1", b.qpn)
    b.connect("10.0.0.1", a.qpn)
    a.do("write", 1, b.address, b.key, a.key)
    assert a.completions(1) == [(1, SUCCESS)]
    assert "moving to RTR: Connection timed out" in lost.process.finish(1)
    [entry] = daemon.why("neighbour_unreachable")
    assert "No ARP/ND answer from 10.0.0.9" in entry["message"]
    assert "[[neighbour]]" in entry["fix"]


def test_a_peer_off_the_subnet_needs_a_gateway(daemon):
    puppet = Puppet(daemon)
    puppet.tell("connect", "10.9.9.9", 0x22, 14)
    assert "moving to RTR: Network is unreachable" in puppet.process.finish(1)
    assert "10.9.9.9" in daemon.wait_for_reason("no_route")["message"]


def test_a_configured_gateway_carries_addresses_that_the_kernels_do_not_know(network):
    router, puppets = network.host(), []
    router.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
    for subnet in (0, 1):
        host = network.host()
        veth(host, router, f"eth{subnet}", addresses=(None, f"10.0.{subnet}.254/24"))
        puppets.append(Puppet(network.daemon(host, config=f"""
            [port]
            iface = "eth{subnet}"
            ip = ["10.0.{subnet}.1/24"]
            gateway = "10.0.{subnet}.254"
            """)))
    a, b = puppets
    a.connect("10.0.1.1", b.qpn)
    b.connect("10.0.0.1", a.qpn)
    b.do("receive", 2, 5000)
    a.do("send", 1, 5000)
    assert (a.completions(1), b.completions(1)) == ([(1, SUCCESS)], [(2, SUCCESS)])


def test_a_path_mtu_above_the_links_is_refused_at_rtr(daemon):
    server, client = programs.start_pair(daemon, daemon, [*PINGPONG, "-m", 4096])
    assert "Failed to modify QP to RTR" in server.finish(1)
    client.finish(1)
    entry = daemon.wait_for_reason("path_mtu_above_link")
    assert (entry["actual"], entry["expected"]) == (4096, 1024)


def test_two_programs_on_one_host_connect_through_its_wired_port(daemon):
    programs.run_pair(daemon, daemon, PINGPONG)
    assert daemon.stats()["totals"]["looped_frames"] >= 80


def test_a_send_larger_than_its_buffer_gets_nak_invalid_and_a_length_error(daemon, peer, puppet):
    puppet.do("receive", 1, 4)
    puppet.do("receive", 2, 64)
    reply = peer.ask(roce.bth(Op.SEND_ONLY, puppet.qpn, 100, payload=bytes(8)))
    assert reply.brief == (Op.ACK, roce.NAK_INVALID, 100, 0)
    assert puppet.completions(2) == [(1, LOCAL_LENGTH), (2, FLUSHED)]
    assert [qp["state"] for qp in daemon.status()["qps"]] == ["ERR"]


def test_a_bad_rkey_flushes_the_receives_and_the_qp_is_silent_afterwards(daemon, peer, puppet):
    for number in (1, 2, 3):
        puppet.do("receive", number, 64)
    reply = peer.ask(roce.bth(Op.WRITE_ONLY, puppet.qpn, 100,
                              roce.reth(puppet.address, puppet.key ^ 0x5500, 8), bytes(8)))
    assert reply.brief == (Op.ACK, roce.NAK_ACCESS, 100, 0)
    assert puppet.completions(3) == [(1, FLUSHED), (2, FLUSHED), (3, FLUSHED)]
    assert puppet.events(1) == [QP_ACCESS_ERROR]
    peer.send(roce.bth(Op.SEND_ONLY, puppet.qpn, 100, payload=bytes(8)))
    daemon.wait_for_reason("qp_in_error")
    assert daemon.stats()["totals"]["tx_packets"] == 1


def test_a_duplicate_send_takes_no_second_receive(peer, puppet):
    for number in (1, 2):
        puppet.do("receive", number, 64)
    for psn, msn, word in ((100, 1, 7), (100, 1, 8), (101, 2, 9)):
        reply = peer.ask(roce.bth(Op.SEND_ONLY, puppet.qpn, psn, payload=bytes([word]) + bytes(7)))
        assert reply.brief == (Op.ACK, roce.ACK, psn, msn)
    assert puppet.completions(2) == [(1, SUCCESS), (2, SUCCESS)]
    assert puppet.word() == 9


def test_when_the_daemon_dies_every_work_request_completes_once(daemon, peer, puppet):
    for number in (1, 2, 3):
        puppet.do("receive", number, 4096)
    peer.ask(roce.bth(Op.SEND_ONLY, puppet.qpn, 100, payload=bytes(8)))
    peer.ask(roce.bth(Op.SEND_FIRST, puppet.qpn, 101, payload=bytes(1024)))  # Takes the second.
    puppet.do("send", 4, 8)
    assert peer.receive().opcode == Op.SEND_ONLY
    sysfs = daemon.status()["sysfs"]
    daemon.kill()
    shutil.rmtree(sysfs)
    assert puppet.events(1) == [DEVICE_FATAL]
    puppet.do("receive", 5, 8)
    puppet.do("send", 6, 8)
    assert sorted(puppet.completions(6)) == [(1, SUCCESS), *((n, FLUSHED) for n in range(2, 7))]
