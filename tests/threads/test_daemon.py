"""Two lcores and the control thread at work together. A race ends the daemon with status 66."""
import json
from pathlib import Path

import pytest

from cm import check
from devices.lab import address, only, rping, rping_server
from faults.script import add
from harness import built, programs
from observe import captures
from wire.test_load import TARGETS

OPTIONS = f"halt_on_error=1 suppressions={Path(__file__).with_name('drivers.supp')}"


@pytest.fixture
def sanitized(network):
    def start(host, *arguments, **options):
        # GCC 12's TSan cannot lay out its memory under the address randomization of newer kernels.
        return network.daemon(host, "--lcores", 2, *arguments, uroce=built("uroce-tsan"),
                              prefix=["setarch", "-R"], env={"TSAN_OPTIONS": OPTIONS}, **options)
    return start


def test_programs_make_use_and_destroy_objects_while_others_look_on(sanitized, host):
    daemon = sanitized(host)
    checks = [programs.start(daemon, built("verbs-check"), *cases) for cases in (
        ["rc_bytes_pipeline", "rc_bytes_fetch_add", "ud_bytes_send", "cq_", "channel_", "srq_",
         "window_"],
        ["context_", "threads_", "state_", "flush_"])]
    while any(process.poll() is None for process in checks):
        daemon.status(), daemon.stats(), daemon.why()
        add(daemon, "ecn probability=10% for=50ms")
    for process in checks:
        process.finish()
    daemon.stop()


def test_connections_come_and_go_over_a_lossy_link(network, sanitized):
    server, client = (sanitized(host, "--iface", "eth0") for host in network.pair())
    serving = check.serve(server)
    for words in ("drop opcode=write", "duplicate", "reorder"):
        add(server, f"{words} probability=2%")
    stream = check.connect(client, "--stream", 120)
    stream.wait_for("progress")
    check.connect(client, "--cycles", 20).finish(timeout=120)
    server.stats(), client.status()
    serving.kill()
    assert "exactly once" in stream.finish(status=None, timeout=120)
    assert client.stats()["lcores"][0]["handed_over"] + client.stats()["lcores"][1]["handed_over"]
    server.stop(), client.stop()


def test_devices_come_and_go_beside_traffic_on_the_switch(sanitized, host, tmp_path):
    daemon = sanitized(host, "--devices", 3)
    capture = captures.start(daemon, tmp_path / "all.pcapng")
    add(daemon, "duplicate probability=5%")
    rping_server(daemon, "-a", address(1), flags=only(1))
    programs.start(daemon, "rping", "-c", "-a", address(1), "-v", flags=only(2)).wait_for("ping-9")
    daemon.uroce("device", "add")
    rping(daemon, server=3, client=0, port=7175)
    for change in ("down", "up", "remove", "add"):
        daemon.uroce("device", change, "rxe1")
    rping(daemon, server=1, client=3, port=7176)
    captures.stop(capture)
    daemon.stop()


def test_static_qps_on_two_lcores_add_to_one_word(network, sanitized):
    near, far = network.pair((None, None))
    daemon = sanitized(near, "--iface", "eth0", config=TARGETS)
    result = far.run(built("uroce-gen"), "--iface", "eth0", "--qpn", 0x11, "--qpn", 0x12,
                     "--op", "fetch-add", "--count", 2000, timeout=120)
    assert json.loads(result.stdout)["requests"] == 4000
    daemon.reset("a")
    daemon.stop()


def test_static_qps_post_and_keep_messages_while_they_and_the_regions_change(sanitized, network):
    near, far = (sanitized(host, "--udp", "eth0") for host in network.pair())
    near.uroce("qp", "add", "out", "peer_ip=10.0.0.2", "peer_qpn=0x12", "timeout=16")
    far.uroce("qp", "add", "idle")
    far.uroce("qp", "add", "in", "peer_qpn=0x11", "recv=keep", "recv_depth=8", "min_rnr_timer=1")
    work = [near.spawn("post", "out", "send", "--length", 8, "--count", 2000),
            far.spawn("recv", "in", "--count", 2000)]
    while any(process.poll() is None for process in work):
        far.uroce("mr", "add", "passing", "size=4KiB")
        far.uroce("qp", "set", "in", "dscp=1")
        far.uroce("mr", "remove", "passing")
    for process in work:
        assert process.finish().count("send: success") == 2000
    near.stop()
    far.stop()
