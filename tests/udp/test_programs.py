"""Stock programs of a user with no capability, between two hosts."""
import contextlib
import re
from pathlib import Path

import pytest

from harness import assert_well_formed, programs, roce, wait_until
from udp.lab import (SMALL_BUFFERS, perftests, rping, segment_in_software, total, tunnel,
                     udp_daemons)

ADDRESSES = ("10.0.0.1", "fd00::1")


def check_both_versions(server, client):
    for address in ADDRESSES:
        rping(server, client, address)
        perftests(server, client, address)
    assert total((server, client), "retransmitted") == 0, (server.reasons(), client.reasons())


@pytest.mark.parametrize("mtu", [1500, 4200])
def test_two_daemons_with_no_capability_talk_over_a_veth(network, mtu):
    daemons = udp_daemons(network, *network.dual_pair(mtu=mtu))
    for daemon in daemons:
        assert re.search(r"CapPrm:\s+0+\n", Path(f"/proc/{daemon.pid}/status").read_text())
    check_both_versions(*daemons)


@pytest.mark.parametrize("order", [1, -1], ids=["udp_serves", "iface_serves"])
def test_the_peer_may_be_on_iface(network, order):
    ours, theirs = network.dual_pair()[::order]
    daemons = *udp_daemons(network, ours), network.daemon(theirs, "--iface", "eth0")
    check_both_versions(*daemons[::order])


def test_the_peer_may_be_behind_a_router(network):
    check_both_versions(*udp_daemons(network, *network.routed_pair()[:2]))


def test_the_interface_may_be_a_tun_device_that_is_made_anew(network):
    hosts = network.host(), network.host()

    def wait_for_links(state):
        wait_until(lambda: {daemon.port()["link"] for daemon in daemons} == {state}, state)
    with tunnel(hosts):
        daemons = udp_daemons(network, *hosts)
        for address in ADDRESSES:
            rping(*daemons, address)
            perftests(*daemons, address, count=10)
    wait_for_links("down")
    with tunnel(hosts):
        wait_for_links("up")
        rping(*daemons, ADDRESSES[0])


@pytest.mark.parametrize("address", ADDRESSES)
def test_scapy_and_tshark_accept_what_the_kernel_has_segmented(network, address):
    hosts = network.dual_pair()
    segment_in_software(*hosts)
    daemons = udp_daemons(network, *hosts)
    taps = [host.packet_socket() for host in hosts]
    rping(*daemons, address, size=20001, count=2)
    perftests(*daemons, address, "-t", 8, count=8, verbs=["atomic"])
    perftests(*daemons, address, "-s", 3001, count=8, verbs=["send"])
    heard = []
    for tap in taps:
        tap.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                heard.append(tap.recv(65536))
    frames = list(filter(None, map(roce.parse, heard)))
    assert len(frames) == total(daemons, "tx_frames")
    assert [frame for frame in frames if not frame.has_valid_icrc()] == []
    assert {frame.opcode for frame in frames} >= {0, 1, 2, 4, 6, 7, 8, 12, 13, 14, 15, 17, 18, 0x64}
    if ":" not in address:  # Some left as segments.
        assert max(frame.packet["IP"].id for frame in frames) >= 8
    assert_well_formed([frame.packet.original for frame in frames])


@pytest.mark.parametrize("mtu, merged", [(1500, True), (1500, False), (4200, True), (4200, False)])
def test_with_the_usual_socket_buffers_hardly_a_packet_is_sent_again(network, mtu, merged):
    hosts = network.dual_pair(mtu=mtu)
    if not merged:
        segment_in_software(*hosts)
    daemons = udp_daemons(network, *hosts, config=SMALL_BUFFERS)
    assert [daemon.port()["socket_buffer"] for daemon in daemons] == [212992] * 2
    rping(*daemons, ADDRESSES[0])
    perftests(*daemons, ADDRESSES[0], "-b", count=200, verbs=("write", "read", "send"))
    assert total(daemons, "retransmitted") < total(daemons, "tx_packets") / 1000


def test_a_peer_with_a_larger_buffer_overruns_ours_and_still_gets_through(network):
    hosts = network.dual_pair(mtu=4200)
    segment_in_software(*hosts)
    perftests(*udp_daemons(network, hosts[0], config=SMALL_BUFFERS),
              *udp_daemons(network, hosts[1]), ADDRESSES[0], count=200)


def test_faults_act_and_the_bytes_still_arrive(network):
    server, client = udp_daemons(network, *network.pair())
    by_chance = "probability=2% opcode=request,response"  # Not the CNP, which is counted.
    faults = ["ecn direction=tx opcode=read-response skip=40 count=1",
              "corrupt direction=tx opcode=read-response skip=20 count=1",
              *(f"{action} {by_chance}" for action in ("reorder", "duplicate", "drop"))]
    rping(server, client, ADDRESSES[0], count=5,
          flags=[word for fault in faults for word in ("--fault", fault)])
    assert server.reasons()["icrc_mismatch"] == 1
    assert (total([server], "ecn_marked"), total([client], "cnps")) == (1, 1)
    assert client.why("fault_injected") and total((server, client), "retransmitted") > 0


@pytest.mark.parametrize("group, addresses", [("239.1.2.3", ("10.0.0.1", "10.0.0.2")),
                                              ("ff15::1:2:3", ("fd00::1", "fd00::2"))])
def test_mckey_reaches_a_member_on_the_other_host_and_on_its_own(network, group, addresses):
    daemons = udp_daemons(network, *network.dual_pair())
    command = ["stdbuf", "-oL", "mckey", "-m", group, "-b"]
    members = [programs.start(daemon, *command, own) for daemon, own in zip(daemons, addresses)]
    for member in members:
        member.wait_for("joined dgid")
    assert "test complete" in programs.run(daemons[1], *command, addresses[1], "-s")
    for member in members:
        assert "data transfers complete" in member.finish()
    assert total(daemons[:1], "rx_packets") == 10


def test_link_local_gids_work(network):
    daemons = udp_daemons(network, *network.pair())
    for said in programs.run_pair(*daemons, ["ibv_rc_pingpong", "-g", 0, "-n", 20, "-c"],
                                  ADDRESSES[0], prefix=programs.POLITE):
        assert "20 iters in" in said and "GID fe80::" in said and "invalid data" not in said
