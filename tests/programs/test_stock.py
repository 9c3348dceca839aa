"""rdma-core's examples and perftest, on one host and between two."""
import contextlib
import re
from dataclasses import dataclass, field

import pytest

from harness import Network, assert_well_formed, programs
from harness.programs import FIGURE, POLITE
from harness.users import lasting_loopback


@dataclass
class Site:
    server: object
    client: object
    address: str
    gid: int
    mtu: int
    stats: object  # Gives those of each daemon.
    options: dict = field(default_factory=lambda: {"prefix": POLITE})
    tap: tuple = ()  # The hosts at the two ends of the server's link.

    def assert_clean(self):
        for stats in self.stats():
            assert stats["totals"]["retransmitted"] == 0, {
                reason: count for reason, count in stats["reasons"].items() if count}


def loopback(network):
    """No daemon is started first."""
    host = network.host()
    nobody, options = lasting_loopback(network, host)
    return Site(host, host, "127.0.0.1", 1, 4096, lambda: [nobody.json(host, "stats")], options)


def two_hosts(network, version, routed):
    a, b, router = network.routed_pair() if routed else (*network.dual_pair(), None)
    daemons = [network.daemon(host, "--iface", "eth0") for host in (a, b)]
    start = "::ffff:" if version == 4 else "fd00:"
    [gid] = {entry["index"] for daemon in daemons for entry in daemon.port()["gids"]
             if entry["gid"].startswith(start)}
    return Site(a, b, "10.0.0.1", gid, 1024, lambda: [daemon.stats() for daemon in daemons],
                tap=(a, router or b))


SITES = {"loopback as nobody": loopback,
         "veth ipv4": lambda network: two_hosts(network, 4, False),
         "veth ipv6": lambda network: two_hosts(network, 6, False),
         "routed ipv4": lambda network: two_hosts(network, 4, True),
         "routed ipv6": lambda network: two_hosts(network, 6, True)}


@pytest.fixture(scope="module", params=SITES)
def site(request, tmp_path_factory):
    with Network(tmp_path_factory.mktemp("site")) as network:
        yield SITES[request.param](network)


def pingpong(site, program, *flags):
    command = [program, "-n", 20, "-g", site.gid, *flags]
    for output in programs.run_pair(site.server, site.client, command, site.address,
                                    **site.options):
        assert "20 iters in" in output and "invalid data" not in output, output


def perftests(site, commands):
    """All at once, as perftest spends most of a short run in measuring the CPU's clock."""
    ports = range(20000, 20000 + len(commands))
    # -u 20 is an ACK timeout of four seconds.
    commands = [[*command, "-F", "-n", 5, "-u", 20, "-x", site.gid, "-p", port]
                for command, port in zip(commands, ports)]
    servers = [programs.start_server(site.server, *command, port=port, **site.options)
               for command, port in zip(commands, ports)]
    clients = [programs.start(site.client, *command, site.address, **site.options)
               for command in commands]
    outputs = [client.finish(timeout=300) for client in clients]
    for server in servers:
        server.finish()
    return [[int(size) for size in re.findall(rf"^ *(\d+) +\d+ +{FIGURE}", output, re.M)]
            for output in outputs]


def test_the_device_is_listed_with_an_active_ethernet_port(site):
    assert re.search(r"^\s+rxe0\s+[0-9a-f]{16}$",
                     programs.run(site.server, "ibv_devices", **site.options), re.M)
    info = " ".join(programs.run(site.server, "ibv_devinfo", "-v", **site.options).split())
    for fact in ("hca_id: rxe0", "state: PORT_ACTIVE", "link_layer: Ethernet",
                 f"active_mtu: {site.mtu} ", "GID[ 0]: fe80::",
                 f"GID[ 1]: ::ffff:{site.address}, RoCE v2"):
        assert fact in info


@pytest.mark.parametrize("command", [
    "ibv_rc_pingpong", "ibv_rc_pingpong -e", "ibv_rc_pingpong -c", "ibv_rc_pingpong -N",
    "ibv_uc_pingpong", "ibv_ud_pingpong", "ibv_srq_pingpong"])
def test_a_pingpong_passes(site, command):
    pingpong(site, *command.split())
    site.assert_clean()


@pytest.mark.parametrize("site", ["loopback as nobody", "veth ipv4"], indirect=True)
def test_a_pingpong_passes_on_the_link_local_gid(site):
    pingpong(site, "ibv_rc_pingpong", "-g", 0)
    site.assert_clean()


def test_each_perftest_passes_with_and_without_both_ways_and_many_qps(site):
    variants = [["lat"], ["bw"], ["bw", "-b"], ["bw", "-q", 16]]
    sizes = perftests(site, [[f"ib_{operation}_{kind}", *flags] for kind, *flags in variants
                             for operation in ("write", "read", "send", "atomic")])
    assert sizes == [[2], [2], [2], [8]] + [[65536], [65536], [65536], [8]] * 3
    site.assert_clean()


# Slow, so one site of each kind.
@pytest.mark.parametrize("site", ["loopback as nobody", "veth ipv4", "routed ipv6"], indirect=True)
def test_each_perftest_passes_at_all_sizes(site):
    sizes = perftests(site, [[f"ib_{operation}_{kind}", "-a"]
                             for operation in ("write", "read", "send") for kind in ("bw", "lat")])
    assert sizes == [[2 << shift for shift in range(23)]] * 6
    site.assert_clean()


@pytest.mark.parametrize("site", list(SITES)[1:], indirect=True)
def test_tshark_finds_no_malformed_frame(site):
    taps = [host.packet_socket() for host in site.tap]
    for kind in ("rc", "uc", "ud", "srq"):
        pingpong(site, f"ibv_{kind}_pingpong")
    perftests(site, [["ib_write_bw", "-s", 3001], ["ib_read_bw", "-s", 3001], ["ib_atomic_bw"],
                     ["ib_atomic_bw", "-A", "CMP_AND_SWAP"], ["ib_send_bw", "-s", 8, "-c", "XRC"]])
    frames = []
    for tap in taps:
        with tap, contextlib.suppress(BlockingIOError):
            tap.setblocking(False)
            while True:
                frames.append(tap.recv(65536))
    udp = 34 if site.gid == 1 else 54
    opcodes = {frame[udp + 8] for frame in frames if frame[udp + 2:udp + 4] == b"\x12\xb7"}
    assert opcodes >= {0, 1, 2, 6, 7, 8, 12, 13, 14, 15, 17, 18, 19, 20, 0x20, 0x22, 0x64,
                       0xa4, 0xb1}
    assert_well_formed(frames)
