"""Stock programs between uroce and Linux's rxe, with each as the server."""
import contextlib
import re

import pytest

from harness.programs import FIGURE
from interop.guest import PATIENCE
from interop.sides import VLAN, Rxe, Uroce, assert_rping_validates, ports

interop = pytest.mark.interop
TAGGED = f'[port]\nvlan = {VLAN}\nip = ["{Uroce.addresses["vlan"]}/24"]'
LISTENER = '[[mr]]\nname = "memory"\nsize = 4096\n[[listen]]\nname = "door"\nport = 7471'

# The server of `perftest -R` tells its client to go on before it listens again. In an emulated
# guest it would lose that race against a client outside, which would get REJ 8 as from any NIC.
SLOW_CM = "delay --qp 1 --direction tx --delay 1s".split()


def run_pair(sides, *command, cm=False, kind="--iface"):
    """For a program whose client adds the server's address. Returns both outputs."""
    server, client = sides(port=kind)
    if cm and isinstance(client, Uroce):
        client.daemon.uroce("fault", "add", *SLOW_CM)
    port = next(ports)
    serving = server.start(*command, "-p", port)
    (server.wait_for_cm_listener if cm else server.wait_for_tcp_listener)(port)
    output = client.start(*command, "-p", port, server.addresses["ipv4"]).finish(timeout=PATIENCE)
    return serving.finish(timeout=PATIENCE), output


@pytest.mark.parametrize("path, size", [
    ("ipv4", 64), ("ipv6", 3000), ("vlan", 3000), pytest.param("ipv4", 60000, marks=interop)])
def test_rping_validates_every_ping(sides, path, size):
    server, client = sides(TAGGED if path == "vlan" else None)
    assert_rping_validates(server, client, server.addresses[path], next(ports), size)


@pytest.mark.parametrize("path", ["ipv4", "ipv6"])
def test_rping_validates_every_ping_of_a_plain_user_on_udp(sides, path):
    server, client = sides(port="--udp")
    assert_rping_validates(server, client, server.addresses[path], next(ports), 20000)


@pytest.mark.parametrize("gid", [1, 2], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("verb", ["write", "read", "send", "atomic"])
@interop
def test_perftest_passes_for_a_plain_user_on_udp(sides, verb, gid):
    _, output = run_pair(sides, f"ib_{verb}_bw", "-F", "-n", 50, "-x", gid, kind="--udp")
    assert re.search(rf"^ \d+ +50 +{FIGURE} ", output, re.MULTILINE), output
    assert output.count("GID: 253:00:" if gid == 2 else ":255:255:10:00:00:") == 2, output


@interop
def test_one_daemon_serves_two_interfaces_with_an_rxe_host_on_each(network, rxe, tmp_path):
    second = network.enter_context(contextlib.closing(Rxe(rxe.host, tmp_path, number=1)))
    uroce = Uroce(network.daemon(rxe.host, "--iface", "tap0", "--iface", "tap1"))

    def packets():
        return [device["totals"]["rx_packets"] for device in uroce.daemon.stats()["devices"]]

    for number, guest in enumerate((rxe, second)):
        before = packets()
        assert_rping_validates(uroce, guest, f"10.{number}.0.1", next(ports), 3000)
        assert_rping_validates(guest, uroce, guest.addresses["ipv4"], next(ports), 3000)
        assert [now > then for now, then in zip(packets(), before)] == [number == 0, number == 1]


def test_rxe_writes_to_the_static_listeners_region(rxe, start_uroce):
    uroce = start_uroce(LISTENER)
    address = uroce.addresses["ipv4"]
    rxe.start("cm-check", "connect", address, 7471, "--write", "from rxe").finish()
    assert uroce.daemon.read("memory") == b"from rxe"
    assert uroce.daemon.status()["qps"] == []


def test_doctor_finds_the_kernels_rxe_only_where_both_would_answer(rxe):
    clash = rxe.doctor("--iface", "eth0", status=1)["kernel_rxe"]
    assert (clash["status"], clash["commands"]) == ("fault", ["rdma link delete rxe0"])
    apart = rxe.doctor("--iface", "eth0", "--ip", "10.0.0.9/24", status=0)["kernel_rxe"]
    assert "rxe0 is on eth0, but has other addresses" in apart["message"]
    elsewhere = rxe.doctor("--iface", "tagged", status=0)["kernel_rxe"]
    assert "no RoCE device on tagged" in elsewhere["message"]


@interop
def test_a_port_with_no_listener_is_refused(sides):
    server, client = sides()
    output = client.start("rping", "-c", "-a", server.addresses["ipv4"], "-p", next(ports))
    assert "RDMA_CM_EVENT_REJECTED, error 8" in output.finish(status=255, timeout=PATIENCE)


@interop
@pytest.mark.parametrize("transport, size", [("rc", 4096), ("uc", 4096), ("ud", 1024)])
def test_pingpong_completes(sides, transport, size):
    program = f"ibv_{transport}_pingpong"
    for output in run_pair(sides, program, "-g", 1, "-s", size, "-n", 100, "-c"):
        assert "100 iters in" in output and "invalid data" not in output


@interop
@pytest.mark.parametrize("command", [
    *(f"ib_{verb}_{figure}" for verb in ("write", "read", "send", "atomic")
      for figure in ("bw", "lat")),
    "ib_atomic_bw -A CMP_AND_SWAP", "ib_write_bw -R"])
def test_perftest_reports_its_iterations(sides, command):
    cm = "-R" in command
    _, output = run_pair(sides, *command.split(), "-F", "-n", 50, *([] if cm else ["-x", 1]), cm=cm)
    assert re.search(rf"^ \d+ +50 +{FIGURE} ", output, re.MULTILINE), output


@interop
def test_udaddy_finds_its_peer_by_sidr(sides):
    server, client = sides()
    serving = server.start("udaddy")
    server.wait_for_cm_listener(7174)
    output = client.start("udaddy", "-s", server.addresses["ipv4"])
    assert "data transfers complete" in output.finish(timeout=PATIENCE)
    assert "data transfers complete" in serving.finish(timeout=PATIENCE)


# By Linux's release, the cases that its rxe fails and 6.1's passes. 6.12's reports a refused bind
# as flushed, and gives a CQ that is armed for solicited events none for a flushed receive.
FAULTS_OF_RXE = {"6.12": {"window_bind_error", "channel_solicited_error"}}


# These two judge the judges: what the checks demand of uroce, Linux does too.
@pytest.mark.parametrize("cases", [
    pytest.param("uc_ ud_ post_ window_ channel_ srq_ flush_ refuse_ pinned_ user_", id="light"),
    pytest.param("release_ race_ glibc_ habit_", id="processes", marks=interop),
    pytest.param("rc_ cq_ state_ error_ context_ threads_ limits_advertised", id="heavy",
                 marks=interop)])
def test_verbs_check_passes_on_rxe(rxe, cases):
    release = rxe.start("uname", "-r").finish().split(".")[:2]
    faults = FAULTS_OF_RXE.get(".".join(release), set())
    check = rxe.start("verbs-check", "--rxe", *cases.split())
    output = check.finish(status=None if faults else 0, timeout=600)
    verdicts = re.findall(r"^(ok|skip|FAIL) (\w+)", output, re.M)
    assert {name for verdict, name in verdicts if verdict == "FAIL"} <= faults, output
    listed = rxe.start("verbs-check", "--list").finish().split()
    assert {name for _, name in verdicts} == {
        name for name in listed if name.startswith(tuple(cases.split()))}
    for prefix in cases.split():
        assert f"ok {prefix}" in output


@interop
def test_cm_check_passes_on_rxe(rxe):
    assert "ok getaddrinfo" in rxe.start("cm-check", "options", rxe.addresses["ipv4"]).finish()
