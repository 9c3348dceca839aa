"""What the Python tests stand on: hosts, links and daemons.

    def test_two_hosts_each_have_a_device(network):
        a, b = network.pair()                    # eth0 on each: 10.0.0.1/24 and 10.0.0.2/24
        daemon = network.daemon(a, "--iface", "eth0")
        assert daemon.status()["ports"][0]["link"] == "up"

harness.roce builds and parses frames, and harness.peer sends them. They are imported by name,
since scapy is slow to load.
"""
from .daemon import Daemon
from .host import Host, Process, enter_private_namespace, require_taps, veth
from .network import Network
from .support import (ROOT, UROCE, built, conda_rdma_core, needs_root, require_tool, shared_library,
                      unavailable, wait_until)
from .tshark import assert_well_formed, malformed_frames, write_pcap

__all__ = ["ROOT", "UROCE", "Daemon", "Host", "Network", "Process", "assert_well_formed", "built",
           "conda_rdma_core", "enter_private_namespace", "malformed_frames", "needs_root",
           "require_taps", "require_tool", "shared_library", "unavailable", "veth", "wait_until",
           "write_pcap"]
