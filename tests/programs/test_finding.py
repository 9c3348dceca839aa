"""The tools by which scripts find an RDMA device."""
import json

import pytest

from harness import programs, wait_until
from harness.puppet import SUCCESS, Puppet
from harness.users import User, public_copy, require_other_users

MAC = "02:00:00:00:00:0a"
STATIC = """
mr = [{name = "buffer", size = 4096, rkey = 0x1234}]
qp = [{name = "target", qpn = 0x11, peer_qpn = 0x22}]
"""


def rdma(daemon, *words, **options):
    return json.loads(programs.run(daemon, "rdma", "-j", *words, **options))


def fields(entries, *names):
    return [tuple(entry.get(name) for name in names) for entry in entries]


@pytest.fixture
def wired(network):
    host, _ = network.pair(macs=(MAC, None))
    return network.daemon(host, "--iface", "eth0")


def test_rdma_link_follows_the_interface(wired):
    assert rdma(wired, "link", "show") == [{
        "ifindex": 0, "ifname": "rxe0", "port": 1, "state": "ACTIVE", "physical_state": "LINK_UP",
        "netdev": "eth0", "netdev_index": wired.host.link()["ifindex"]}]
    wired.host.ip("link set eth0 down")
    assert programs.run(wired, "rdma", "link", "show", "rxe0/1").split() == (
        "link rxe0/1 state DOWN physical_state DISABLED netdev eth0".split())


def test_rdma_dev_and_ibstat_give_the_guid_that_verbs_gives(wired):
    assert "0000:00ff:fe00:000a" in programs.run(wired, "ibv_devinfo")
    assert fields(rdma(wired, "dev"), "ifname", "node_type", "node_guid") == [
        ("rxe0", "ca", "0000:00ff:fe00:000a")]
    lines = {line.strip() for line in programs.run(wired, "ibstat").splitlines()}
    assert {"CA 'rxe0'", "Node GUID: 0x000000fffe00000a", "State: Active", "Rate: 10",
            "Capability mask: 0x04010000", "Link layer: Ethernet"} <= lines


def test_ibstatus_knows_every_field(daemon):
    output = programs.run(daemon, "ibstatus")
    assert "device 'rxe0' port 1" in output and "10 Gb/sec (1X QDR)" in output
    assert "unknown" not in output


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shell_can_enter_the_tree_and_match_names_in_it(daemon, shell):
    script = """echo /sys/class/infiniband/*/ports/*/state
        cd /sys/class/infiniband && echo * && cd rxe0/ports/1 && cat state && cd .. && pwd"""
    assert programs.run(daemon, shell, "-ec", script).splitlines() == [
        "/sys/class/infiniband/rxe0/ports/1/state", "rxe0", "4: ACTIVE",
        "/sys/class/infiniband/rxe0/ports"]


def test_rdma_resource_lists_what_programs_and_the_config_hold(network, host):
    daemon = network.daemon(host, config=STATIC)
    a, b = Puppet(daemon), Puppet(daemon)
    a.join(b)
    assert rdma(daemon, "resource") == [{"ifindex": 0, "ifname": "rxe0", "pd": 2, "cq": 4, "qp": 3,
                                         "cm_id": 0, "mr": 3, "ctx": 2, "srq": 0}]
    qps = rdma(daemon, "resource", "show", "qp")
    assert sorted(fields(qps, "lqpn", "rqpn", "state", "pid", "comm")) == sorted([
        (0x11, 0x22, "RTS", None, "target"), (a.qpn, b.qpn, "RTS", a.pid, "verbs-puppet"),
        (b.qpn, a.qpn, "RTS", b.pid, "verbs-puppet")])
    [one] = rdma(daemon, "resource", "show", "qp", "link", "rxe0/1", "lqpn", a.qpn)
    assert one in qps
    [domain] = rdma(daemon, "resource", "show", "pd", "dev", "rxe0", "pdn", one["pdn"])
    assert (domain["pid"], domain["users"]) == (a.pid, 2)
    regions = rdma(daemon, "resource", "show", "mr")
    assert [(int(mr["rkey"], 16), mr["mrlen"]) for mr in regions] == [
        (0x1234, 4096), (a.key, 65536), (b.key, 65536)]
    assert fields(rdma(daemon, "resource", "show", "cq", "pid", b.pid), "users") == [(1,), (1,)]
    assert fields(rdma(daemon, "resource", "show", "ctx"), "pid") == [(a.pid,), (b.pid,)]


def test_rdma_resource_lists_a_listener(daemon):
    server = programs.start_server(daemon, "rping", "-s", "-a", "127.0.0.1", "-p", 7000, port=7000,
                                   cm=True)
    assert fields(rdma(daemon, "resource", "show", "cm_id"), "state", "ps", "pid") == [
        ("LISTEN", "TCP", server.pid)]
    assert "src-addr 127.0.0.1:7000" in programs.run(daemon, "rdma", "resource", "show", "cm_id")


def test_a_member_is_shown_no_other_users_objects(network, host):
    require_other_users()
    folder = public_copy(network)
    daemon = network.daemon(host, config="daemon.group = 65534", uroce=folder / "uroce")
    Puppet(daemon)
    assert fields(rdma(daemon, "resource"), "qp", "mr", "ctx") == [(1, 1, 1)]
    seen = rdma(daemon, "resource", **User(folder).options)
    assert fields(seen, "qp", "mr", "ctx") == [(0, 0, 0)]


def test_rdma_statistic_and_the_standard_counters_count_a_write(daemon):
    a, b = Puppet(daemon), Puppet(daemon)
    a.join(b)
    a.do("write", 1, b.address, b.key, a.key)
    assert a.completions(1) == [(1, SUCCESS)]
    assert fields(rdma(daemon, "statistic", "show"), "ifname", "sent_pkts", "rcvd_pkts",
                  "duplicate_request") == [("rxe0", 2, 2, 0)]
    write_bytes, ack_bytes = 82, 62
    names = [f"port_{way}_{unit}" for unit in ("packets", "data") for way in ("xmit", "rcv")]
    wait_until(lambda: programs.run(
        daemon, "env", "-C", "/sys/class/infiniband/rxe0/ports/1/counters", "cat", *names).split()
        == ["2", "2", *[str((write_bytes + ack_bytes) // 4)] * 2], "the counters")


def test_rdma_changes_nothing(daemon):
    output = programs.run(daemon, "rdma", "link", "delete", "rxe0", status=None)
    assert "Operation not supported" in output
