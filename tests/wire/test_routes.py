"""A connection goes the way that `ip route get` gives."""
import json
from dataclasses import replace

import pytest

from cm import check
from cm.initiator import Initiator
from harness import programs, veth
from harness.peer import Peer
from harness.puppet import Puppet
from wire.rig import MAC, PATH, PEER_IP, PEER_MAC

GATEWAYS = {"10.0.0.7": "02:00:00:00:00:07", "10.0.0.8": "02:00:00:00:00:08",
            "fd00::7": "02:00:00:00:06:07", "fd00::8": "02:00:00:00:06:08"}


class Site:
    def __init__(self, network):
        self.host, self.far = network.pair(macs=(None, PEER_MAC))
        for address in ("10.0.0.9/24", "fd00::1/64", "fd00::9/64"):
            self.host.ip("address add", address, "dev eth0")
        for ip, mac in GATEWAYS.items():
            self.host.ip("neighbour add", ip, "lladdr", mac, "dev eth0")
        self.daemon = network.daemon(self.host, "--iface", "eth0")
        self.peer = Peer(self.far, PATH)

    def connect(self, destination, source=None):
        return programs.start(self.daemon, "rping", "-c", "-a", destination,
                              *(["-I", source] if source else []))

    def request(self, destination, source=None):
        """The MAC address that the connection request goes to, and its source address."""
        client = self.connect(destination, source)
        while (frame := self.peer.receive().packet).payload.dst != destination:
            pass
        client.kill()
        return frame.dst, frame.payload.src

    def kernels_choice(self, destination, source=None):
        [route] = json.loads(self.host.ip("-json route get", destination,
                                          f"from {source}" if source else ""))
        return GATEWAYS[route["gateway"]], source or route["prefsrc"]


@pytest.fixture
def site(network):
    return Site(network)


@pytest.mark.parametrize("subnet, length, link", [("10.9.0.", 24, "10.0.0."),
                                                  ("fd09::", 64, "fd00::")])
def test_each_peer_takes_the_kernels_choice_among_equal_routes(site, subnet, length, link):
    site.host.ip(f"route add {subnet}0/{length} nexthop via {link}7 nexthop via {link}8")
    source = f"{link}1"
    peers = {site.kernels_choice(f"{subnet}{n}", source): f"{subnet}{n}" for n in range(1, 30)}
    assert len(peers) == 2
    for choice, peer in peers.items():
        assert site.request(peer, source) == choice


def test_of_equal_routes_on_two_links_the_ports_own_is_taken(network, site):
    veth(site.host, network.host(), "eth1", addresses=("10.1.0.1/24", None))
    site.host.ip("route add 10.9.0.0/24 nexthop via 10.1.0.7 weight 200 nexthop via 10.0.0.8")
    assert site.request("10.9.0.1") == (GATEWAYS["10.0.0.8"], "10.0.0.1")


@pytest.mark.parametrize("flag, link, peer", [("-4", "10.0.0.", "10.9.0.1"),
                                              ("-4", "10.0.0.", "10.0.0.50"),
                                              ("-6", "fd00::", "fd09::1")])
def test_a_rule_chooses_the_route_by_the_source(site, flag, link, peer):
    site.host.ip(flag, f"route add default via {link}7")
    site.host.ip(flag, f"route add default via {link}8 table 100")
    site.host.ip(flag, f"rule add from {link}9 table 100")
    assert site.request(peer, f"{link}9") == (GATEWAYS[f"{link}8"], f"{link}9")


def test_a_route_gives_its_preferred_source(site):
    site.host.ip("route add 10.9.0.0/24 via 10.0.0.7 src 10.0.0.9")
    assert site.request("10.9.0.1") == site.kernels_choice("10.9.0.1")


def test_an_ipv4_route_finds_its_ipv6_gateway_by_neighbour_discovery(site):
    site.far.ip("address add fe80::2/64 dev eth0")
    site.host.ip("route add 10.9.0.0/24 via inet6 fe80::2 dev eth0")
    assert site.request("10.9.0.1") == (PEER_MAC, "10.0.0.1")


@pytest.mark.parametrize("route, peer", [("blackhole 10.0.0.50", "10.0.0.50"),
                                         ("prohibit 10.0.0.50", "10.0.0.50"),
                                         ("10.8.0.0/24 via 10.0.0.7", "10.9.0.1")])
def test_where_the_kernel_has_no_way_there_is_no_route(site, route, peer):
    site.host.ip("route add", route)
    assert site.connect(peer).finish(status=None) and site.daemon.why("no_route")


def test_a_requesters_path_is_not_lent_to_another_program_that_has_no_pid(network):
    near, far = network.pair(macs=(MAC, PEER_MAC))
    daemon = network.daemon(near, "--iface", "eth0", prefix=["unshare", "-pf", "--kill-child"])
    try:
        peer = Peer(far, replace(PATH, source_mac="02:00:00:00:00:66", vlan=5))
        check.serve(daemon)
        Initiator(peer, check.PORT).request()
        other = Puppet(daemon)
        other.connect(PEER_IP, 0x22)
        other.do("send", 1, 8)
        while (frame := peer.receive()).qpn != 0x22:
            pass
        assert frame.packet.dst == PEER_MAC
    finally:
        daemon.kill()  # unshare passes on no SIGTERM.
