"""librdmacm's own programs and perftest, as a plain user with nothing started first."""
import json
import os
import re
import tempfile
from pathlib import Path

import pytest

from harness import programs, wait_until
from harness.users import nobody_on


class Session:
    """One user's commands on a host."""

    def __init__(self, host, user):
        self.host = host
        self.user = user

    def start(self, command):
        return programs.start(self.host, *command.split(), **self.user.options)

    def listens(self):
        """There is no daemon until a run has started it."""
        result = self.user.uroce(self.host, "status", "--json", status=None)
        return result.returncode == 0 and json.loads(result.stdout)["listeners"]

    def serve(self, command):
        server = self.start(command)
        wait_until(self.listens, lambda: f"{command} to listen. It said:\n{server.output}")
        return server

    def pair(self, server, client):
        serving = self.serve(server)
        output = self.start(client).finish()
        return serving.finish(), output


@pytest.fixture
def session(network, host):
    return Session(host, nobody_on(network, host))


def pings(output):
    return [int(number) for number in re.findall(r"ping data: rdma-ping-(\d+):", output)]


@pytest.mark.parametrize("address, options", [
    ("127.0.0.1", ""), ("::1", ""), ("127.0.0.1", "-S 60000"), ("127.0.0.1", "-q"),
    ("127.0.1.1", ""), ("127.255.0.9", "-q")])
def test_rping_validates_every_ping(session, address, options):
    common = f"-a {address} -C 10 -V -v {options}"
    for output in session.pair(f"rping -s {common}", f"rping -c {common}"):
        assert pings(output) == list(range(10))


def test_a_persistent_rping_server_takes_clients_in_turn_and_at_once(session):
    server = session.serve("rping -s -P -V")
    for together in (1, 3, 1):
        clients = [session.start("rping -c -a 127.0.0.1 -C 10 -V -v") for _ in range(together)]
        assert [pings(client.finish()) for client in clients] == [list(range(10))] * together
    assert server.poll() is None


@pytest.mark.parametrize("server, client, success", [
    ("ucmatose -c 8", "ucmatose -c 8 -s 127.0.0.1", "data transfers complete"),
    ("ucmatose -m", "ucmatose -m -s 127.0.0.1", "migrating to new event channel"),
    ("ucmatose -b ::1 -t 32 -a 14", "ucmatose -s ::1 -t 32 -a 14", "data transfers complete"),
    ("udaddy -c 4", "udaddy -c 4 -s 127.0.0.1", "data transfers complete"),
    ("ucmatose", "ucmatose -s 127.0.1.1", "data transfers complete"),
    ("ucmatose -b 127.0.0.1", "ucmatose -b 127.0.0.2 -s 127.0.0.1", "data transfers complete"),
    ("udaddy", "udaddy -s 127.0.1.1", "data transfers complete"),
    ("udaddy -b ::1", "udaddy -s ::1", "data transfers complete"),
    ("rdma_server", "rdma_client -s 127.0.0.1", ": end 0"),
    ("rdma_xserver -c x", "rdma_xclient -c x -s 127.0.0.1", ": end 0"),
    ("rstream -T v -S 70000 -C 10 -I 2", "rstream -T v -S 70000 -C 10 -I 2 -s 127.0.0.1", "custom"),
    ("rstream -S 64 -C 10 -I 2 -b ::1", "rstream -S 64 -C 10 -I 2 -s ::1", "custom")])
def test_a_server_and_its_client_finish(session, server, client, success):
    for output in session.pair(server, client):
        assert success in output


def test_mckey_receives_from_its_group(session):
    command = "stdbuf -oL mckey -m 239.1.2.3 -b 127.0.0.1"
    receiver = session.start(command)
    receiver.wait_for("joined dgid")
    assert "test complete" in session.start(f"{command} -s").finish()
    assert "data transfers complete" in receiver.finish()


def test_rcopy_copies_a_file(session):
    data = os.urandom(3_000_001)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        Path(folder, "original").write_bytes(data)
        session.serve("rcopy")
        session.start(f"rcopy {folder}/original 127.0.0.1:{folder}/copy").finish()
        assert Path(folder, "copy").read_bytes() == data


@pytest.mark.parametrize("command", [
    *(f"ib_{verb}_bw" for verb in ("write", "read", "send", "atomic")),
    "ib_send_lat", "ib_read_lat", "ib_write_bw -q 4", "ib_send_bw -c UD -s 1024"])
def test_perftest_connects_through_rdma_cm(session, command):
    _, output = session.pair(f"{command} -R -F -n 50", f"{command} -R -F -n 50 127.0.0.1")
    assert re.search(rf"^ \d+ +(50|200) +{programs.FIGURE} ", output, re.MULTILINE), output


def test_a_port_with_no_listener_is_refused_at_once(session):
    output = session.start("rping -c -a 127.0.0.1").finish(status=255)
    assert "RDMA_CM_EVENT_REJECTED, error 8" in output
    stats = session.user.json(session.host, "stats")
    assert (stats["reasons"]["cm_no_listener"], stats["reasons"]["cm_timeout"]) == (1, 0)
