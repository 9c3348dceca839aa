"""Prometheus metrics, and hw_counters without a verbs program."""
import contextlib
import os
import shutil
import socket
import subprocess
from http.client import HTTPConnection
from pathlib import Path

import pytest

from harness import ROOT, programs, unavailable
from harness.support import PATIENCE
from wire.rig import TARGET, Requests, Rig

PORT = 9479
ODD_QP = r'''
[[qp]]
name = "a\"} 1\\ ü"
qpn = 0x12
'''


@pytest.fixture(scope="module")
def rig(module_network):
    return Rig.on_veth(module_network, f'[daemon]\nmetrics = "127.0.0.1:{PORT}"\n{TARGET}{ODD_QP}',
                       "--lcores", "2")


def connect(host, address="127.0.0.1"):
    with host.entered():
        return socket.create_connection((address, PORT), PATIENCE)


def fetch(host, path="/metrics", method="GET", address="127.0.0.1"):
    with contextlib.closing(HTTPConnection(address, PORT)) as http:
        http.sock = connect(host, address)
        http.request(method, path)
        response = http.getresponse()
        return response.status, response.read().decode()


def samples(host, **options):
    status, page = fetch(host, **options)
    assert status == 200
    lines = [line.rsplit(" ", 1) for line in page.splitlines() if not line.startswith("#")]
    return {series: int(value) for series, value in lines}


def test_promtool_finds_nothing_wrong(rig):
    promtool = (shutil.which("promtool", path=f"{os.environ['PATH']}:{ROOT}/build/tools")
                or unavailable("promtool is not installed; tools/prepare-tests.sh fetches it"))
    page = fetch(rig.daemon.host)[1]
    result = subprocess.run([promtool, "check", "metrics"], input=page, capture_output=True,
                            text=True, timeout=120)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    assert "uroce_qp_writes_total{" in page


def test_the_metrics_count_what_stats_counts(rig):
    rig.exchange(Requests().write(100), Requests().write(101), Requests(0x99).write(0))
    found, stats = samples(rig.daemon.host), rig.daemon.stats()
    assert found['uroce_qp_writes_total{qpn="0x11",name="qp"}'] == 2
    assert found['uroce_reasons_total{reason="unknown_qpn"}'] == 1
    assert (found['uroce_qps{state="RTS"}'], found["uroce_link_up"]) == (3, 1)
    assert [found[f'uroce_rx_packets_total{{lcore="{i}"}}'] for i in (0, 1)] == [
        lcore["rx_packets"] for lcore in stats["lcores"]]


def test_a_qps_name_stays_inside_its_label(rig):
    assert samples(rig.daemon.host)[r'uroce_qp_reads_total{qpn="0x12",name="a\"} 1\\ ü"}'] == 0


def test_the_page_of_docs_explains_every_counter(rig):
    page = (ROOT / "docs/observing.md").read_text()
    folder = Path(rig.daemon.status()["sysfs"], "class/infiniband/rxe0/ports/1/hw_counters")
    names = [*rig.daemon.stats()["totals"], *(path.name for path in folder.iterdir())]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_only_get_and_head_of_metrics_are_answered(rig):
    host = rig.daemon.host
    assert fetch(host, "/metrics?x=1")[0] == 200
    assert fetch(host, method="HEAD") == (200, "")
    assert fetch(host, "/")[0] == fetch(host, "/metrics2")[0] == 404
    assert fetch(host, method="POST")[0] == 405
    assert fetch(host, "/" + "x" * 20000)[0] == 431


@pytest.mark.parametrize("sent", [b"hello\r\n\r\n", b"GET /metrics HTTP/1.1\r\nno colon\r\n\r\n",
                                  b"GET /met"])
def test_a_malformed_request_gets_400(rig, sent):
    with connect(rig.daemon.host) as connection:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_idle_connections_make_way_and_hold_nothing_up(rig):
    host = rig.daemon.host
    before = len(programs.open_files(rig.daemon.pid))
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(host)) for _ in range(60)]
        idle[-1].sendall(b"GET /met")
        assert samples(host)["uroce_clients"] == 0
        assert len(programs.open_files(rig.daemon.pid)) <= before + 16
        assert rig.daemon.port()["link"] == "up"
        assert idle[0].recv(1) == b""
        idle[-1].sendall(b"rics HTTP/1.0\r\n\r\n")
        assert idle[-1].recv(12) == b"HTTP/1.1 200"


def test_only_the_first_thousand_qps_have_series(network, host):
    config = "".join(f'[[qp]]\nname = "q{i}"\n' for i in range(1003))
    network.daemon(host, "--metrics", f"[::1]:{PORT}", config=config)
    found = samples(host, address="::1")
    assert sum(series.startswith("uroce_qp_reads_total") for series in found) == 1000
    assert found["uroce_qps_unlisted"] == 3


def test_nothing_listens_unless_it_is_asked_for(network, host):
    network.daemon(host)
    assert host.run("ss", "-Hltn").stdout == ""


def test_an_address_in_use_stops_the_daemon_from_starting(rig, tmp_path):
    result = rig.daemon.host.uroce("serve", "--socket", tmp_path / "socket", "--metrics",
                                   f"localhost:{PORT}", status=1)
    assert f"cannot serve metrics on 127.0.0.1:{PORT}" in result.stderr


@pytest.mark.parametrize("address", ["9479", ":9479", "127.0.0.1", "127.0.0.1:0", "::1:9479",
                                     "127.0.0.1:65536", ""])
def test_a_bad_address_is_bad_usage(host, tmp_path, address):
    assert "--metrics" in host.uroce("serve", "--metrics", address, status=2).stderr
    (tmp_path / "c.toml").write_text(f'[daemon]\nmetrics = "{address}"')
    assert "c.toml:2" in host.uroce("serve", "-c", tmp_path / "c.toml", status=2).stderr


def test_a_run_reads_current_hw_counters_though_it_opens_no_device(network):
    rig = Rig.on_veth(network, TARGET)
    for psn in (100, 100, 105):
        rig.peer.ask(Requests().write(psn))
    folder = "/sys/class/infiniband/rxe0/ports/1/hw_counters"
    names = ("rcvd_pkts", "duplicate_request", "out_of_seq_request")
    files = [f"{folder}/{name}" for name in names]
    assert programs.run(rig.daemon, "cat", *files).split() == ["3", "1", "1"]
