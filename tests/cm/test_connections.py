"""Programs connect through rdma_cm, and `status` and `why` tell how it went."""
import re
import signal

import pytest

from cm.check import PORT, connect, serve
from cm.initiator import Initiator
from harness import ROOT, built, programs, roce, wait_until
from wire.rig import DATA, PATH, Rig


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_binds_options_and_private_data_behave_as_on_linux(network, host, address):
    output = programs.run(network.daemon(host), built("cm-check"), "options", address)
    assert {line.split()[0] for line in output.splitlines()} == {"ok"}, output


def rping(server, client, address):
    options = ["-a", address, "-C", 10, "-S", 5000, "-V"]
    serving = programs.start_server(server, "rping", "-s", *options, port=7174, cm=True)
    assert programs.run(client, "rping", "-c", "-v", *options).count("ping data") == 10
    serving.finish()


@pytest.mark.parametrize("address", ["10.0.0.1", "fd00::1"])
def test_rping_crosses_a_link_and_connects_within_a_host(daemons, address):
    for client in daemons:
        rping(daemons[0], client, address)


def test_rping_crosses_a_vlan(network):
    server, client = (network.daemon(host, "--iface", "eth0", "--ip", f"10.0.5.{number}/24",
                                     config="[port]\nvlan = 5")
                      for number, host in enumerate(network.pair(), 1))
    rping(server, client, "10.0.5.1")


def test_multicast_crosses_a_link(daemons):
    command = ["stdbuf", "-oL", "mckey", "-m", "239.1.2.3", "-b"]
    receiver = programs.start(daemons[0], *command, "10.0.0.1")
    receiver.wait_for("joined dgid")
    programs.run(daemons[1], *command, "10.0.0.2", "-s")
    assert "data transfers complete" in receiver.finish()


def test_a_program_answers_a_tagged_request_with_the_tag_and_needs_no_arp(network):
    rig = Rig.on_veth(network, "")
    rig.peer.path = roce.Path(PATH.source_mac, PATH.source_ip, PATH.mac, PATH.ip, vlan=5,
                              priority=3)
    server = serve(rig.daemon, "--count", 1)
    initiator = Initiator(rig.peer, PORT)
    reply = initiator.request()
    initiator.confirm()
    ack = initiator.write(DATA)
    assert (reply.frame.packet.vlan, ack.packet.vlan, ack.syndrome) == (5, 5, roce.ACK)
    assert (reply.frame.packet.prio, ack.packet.prio) == (3, 3)
    initiator.disconnect()
    assert f"text {DATA.decode()}" in server.finish()


def test_status_shows_both_ends_of_a_connection(daemons):
    server = serve(daemons[0])
    client = connect(daemons[1], "--stream", 60)
    server.wait_for("ESTABLISHED")
    near, far = (daemon.status() for daemon in daemons)
    assert [(entry["pid"], entry["ip"], entry["port"]) for entry in near["listeners"]] == [
        (server.pid, None, PORT)]
    [passive], [active] = near["connections"], far["connections"]
    assert (passive["pid"], passive["passive"], passive["state"]) == (
        server.pid, True, "established")
    assert (active["pid"], active["passive"], active["state"]) == (client.pid, False, "established")
    for key in ("ip", "port", "qpn"):
        assert (passive[key], active[key]) == (active[f"peer_{key}"], passive[f"peer_{key}"])
    assert re.search(rf"pid {client.pid} +established +10.0.0.2:\d+ +10.0.0.1:{PORT}",
                     daemons[1].uroce("status").stdout)


def test_both_hosts_explain_a_port_with_no_listener(daemons):
    assert "REJECTED status 8" in connect(daemons[1]).finish(status=1)
    [refusal], [rejection] = (daemon.why() for daemon in daemons)
    assert (refusal["reason"], refusal["peer"], refusal["count"]) == (
        "cm_no_listener", "10.0.0.2", 1)
    assert f"port {PORT}, with reason 8 (invalid service ID)" in rejection["message"]


def test_a_programs_rejection_is_explained(daemons):
    serve(daemons[0], "--reject")
    assert "REJECTED status 28" in connect(daemons[1]).finish(status=1)
    assert "reason 28" in daemons[1].wait_for_reason("cm_rejected")["message"]


def test_a_larger_mtu_than_the_servers_is_rejected_and_explained(daemons):
    daemons[1].host.ip("link set eth0 mtu 9000")
    wait_until(lambda: daemons[1].port()["rdma_mtu"] == 4096, "the new MTU")
    serve(daemons[0])
    assert "REJECTED status 26" in connect(daemons[1]).finish(status=1)
    assert "MTU" in daemons[0].wait_for_reason("cm_refused")["explanation"]
    assert "reason 26" in daemons[1].wait_for_reason("cm_rejected")["explanation"]


def test_a_host_with_no_device_times_out_and_is_explained(network):
    _, near = network.pair()
    daemon = network.daemon(near, "--iface", "eth0")
    assert "UNREACHABLE status -110" in connect(daemon).finish(status=1, timeout=60)
    entry = daemon.wait_for_reason("cm_timeout")
    assert entry["peer"] == "10.0.0.1" and "REQ was sent 16 times" in entry["message"]


def test_an_address_that_nobody_has_fails_to_resolve_and_is_explained(daemons):
    assert "ADDR_ERROR" in connect(daemons[1], address="10.0.0.9").finish(status=1)
    assert "No ARP/ND answer from 10.0.0.9" in daemons[1].uroce("why").stdout


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_every_work_request_completes_once_when_the_server_ends_under_load(daemons, ending):
    server = serve(daemons[0])
    client = connect(daemons[1], "--stream", 60)
    client.wait_for("progress")
    server.send_signal(ending)
    output = client.finish()
    assert "disconnected peer" in output and "every work request completed exactly once" in output


def test_a_static_listener_takes_a_write_at_any_loopback_address(network, host):
    daemon = network.daemon(host, "--config", ROOT / "configs/listener.toml")
    programs.run(daemon, built("cm-check"), "connect", "127.0.1.1", 7471, "--write", "a letter")
    assert daemon.read("inbox") == b"a letter"
