"""Traffic from the native generator, which checks every answer and every byte."""
import json

import pytest

from harness import built

TARGETS = """
port = { ip = "192.168.3.3/24", mac = "06:06:06:06:06:06" }
mr = { name = "memory", size = "1MiB", addr = 0x10000000, rkey = 0x1234 }
qp = [{ name = "a", qpn = 0x11, mtu = 4096 }, { name = "b", qpn = 0x12, mtu = 4096 }]
"""


def generate(host, *arguments):
    return json.loads(host.run(built("uroce-gen"), "--qpn", 0x11, "--qpn", 0x12, *arguments,
                               timeout=90).stdout)


def test_a_memif_server_serves_one_client_after_another(network, host):
    daemon = network.daemon(host, "--vdev", "net_memif0,role=server", config=TARGETS)
    assert daemon.port()["link"] == "down"
    psn = 0
    for operation, size in [("write", 4096), ("read", 4096), ("write", 8), ("fetch-add", 8)]:
        result = generate(host, "--vdev", "net_memif0,role=client", "--op", operation,
                          "--size", size, "--count", 2000, "--psn", psn)
        assert result["requests"] == 4000
        psn = result["next_psn"]
        assert daemon.qp("a")["expected_psn"] == daemon.qp("b")["expected_psn"] == psn
    assert daemon.why() == []


@pytest.mark.parametrize("in_file", [False, True], ids=["memory", "file"])
def test_atomics_from_two_lcores_on_one_word_lose_no_update(network, host, in_file):
    config = TARGETS.replace("rkey", 'file = "memory.bin", rkey') if in_file else TARGETS
    daemon = network.daemon(host, "--vdev", "net_memif0,role=server", "--lcores", 2, config=config)
    generate(host, "--vdev", "net_memif0,role=client", "--op", "fetch-add", "--count", 50000)
    each = 50002  # The generator adds one before its count, and one after.
    assert [lcore["atomics"] for lcore in daemon.stats()["lcores"]] == [each, each]
    assert daemon.word("memory") == 2 * each


def test_a_stream_over_af_packet_loses_nothing(network):
    near, far = network.pair((None, None), mtu=4200)
    daemon = network.daemon(near, "--iface", "eth0", config=TARGETS)
    result = generate(far, "--iface", "eth0", "--op", "read", "--size", 4096, "--count", 5000)
    assert result["requests"] == 10000
    assert daemon.why() == []
