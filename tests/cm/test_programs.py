"""librdmacm's own programs and perftest, as a plain user with nothing started first."""
import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import UROCE, programs, require_tool, wait_until

NOBODY = 65534


@pytest.fixture(scope="module")
def installed():
    """A copy of the program that any user can reach, wherever the tree lies."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for path in (UROCE, UROCE.parents[1] / "lib/liburoce-shim.so"):
            Path(name, path.parent.name).mkdir()
            shutil.copy(path, Path(name, path.parent.name))
        yield Path(name, "bin/uroce")


class User:
    def __init__(self, host, uroce):
        self.host = host
        self.uroce = uroce
        self.prefix = [require_tool("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
        # In a user namespace of one id, the caller is a plain user already.
        if int(Path("/proc/self/uid_map").read_text().split()[2]) > NOBODY:
            self.prefix += [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

    def start(self, command):
        return programs.start(self.host, *command.split(), prefix=self.prefix, uroce=self.uroce,
                              cwd="/")

    def status(self):
        """None until a run has started the daemon."""
        result = self.host.run(*self.prefix, self.uroce, "status", "--json", status=None)
        return json.loads(result.stdout) if result.returncode == 0 else None

    def serve(self, command):
        server = self.start(command)
        wait_until(lambda: (status := self.status()) and status["listeners"],
                   lambda: f"{command} to listen. It said:\n{server.output}")
        return server

    def pair(self, server, client):
        serving = self.serve(server)
        output = self.start(client).finish()
        return serving.finish(), output


@pytest.fixture
def user(host, installed):
    made = User(host, installed)
    yield made
    if status := made.status():  # It would linger for some seconds.
        os.kill(status["pid"], signal.SIGTERM)


def pings(output):
    return [int(number) for number in re.findall(r"ping data: rdma-ping-(\d+):", output)]


@pytest.mark.parametrize("address, options", [
    ("127.0.0.1", ""), ("::1", ""), ("127.0.0.1", "-S 60000"), ("127.0.0.1", "-q")])
def test_rping_validates_every_ping(user, address, options):
    common = f"-a {address} -C 10 -V -v {options}"
    for output in user.pair(f"rping -s {common}", f"rping -c {common}"):
        assert pings(output) == list(range(10))


def test_a_persistent_rping_server_takes_clients_in_turn_and_at_once(user):
    server = user.serve("rping -s -P -V")
    for together in (1, 3, 1):
        clients = [user.start("rping -c -a 127.0.0.1 -C 10 -V -v") for _ in range(together)]
        assert [pings(client.finish()) for client in clients] == [list(range(10))] * together
    assert server.poll() is None


@pytest.mark.parametrize("server, client, success", [
    ("ucmatose -c 8", "ucmatose -c 8 -s 127.0.0.1", "data transfers complete"),
    ("ucmatose -m", "ucmatose -m -s 127.0.0.1", "migrating to new event channel"),
    ("ucmatose -b ::1 -t 32 -a 14", "ucmatose -s ::1 -t 32 -a 14", "data transfers complete"),
    ("udaddy -c 4", "udaddy -c 4 -s 127.0.0.1", "data transfers complete"),
    ("udaddy -b ::1", "udaddy -s ::1", "data transfers complete"),
    ("rdma_server", "rdma_client -s 127.0.0.1", ": end 0"),
    ("rstream -T v -S 70000 -C 10 -I 2", "rstream -T v -S 70000 -C 10 -I 2 -s 127.0.0.1", "custom"),
    ("rstream -S 64 -C 10 -I 2 -b ::1", "rstream -S 64 -C 10 -I 2 -s ::1", "custom")])
def test_a_server_and_its_client_finish(user, server, client, success):
    for output in user.pair(server, client):
        assert success in output


def test_mckey_receives_from_its_group(user):
    command = "stdbuf -oL mckey -m 239.1.2.3 -b 127.0.0.1"
    receiver = user.start(command)
    receiver.wait_for("joined dgid")
    assert "test complete" in user.start(f"{command} -s").finish()
    assert "data transfers complete" in receiver.finish()


def test_rcopy_copies_a_file(user):
    data = os.urandom(3_000_001)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        Path(folder, "original").write_bytes(data)
        user.serve("rcopy")
        user.start(f"rcopy {folder}/original 127.0.0.1:{folder}/copy").finish()
        assert Path(folder, "copy").read_bytes() == data


@pytest.mark.parametrize("command", [
    *(f"ib_{verb}_bw" for verb in ("write", "read", "send", "atomic")),
    "ib_send_lat", "ib_read_lat", "ib_write_bw -q 4", "ib_send_bw -c UD -s 1024"])
def test_perftest_connects_through_rdma_cm(user, command):
    _, output = user.pair(f"{command} -R -F -n 50", f"{command} -R -F -n 50 127.0.0.1")
    assert re.search(r"^ \d+ +(50|200) +[\d.]+ ", output, re.MULTILINE), output


def test_a_port_with_no_listener_is_refused_at_once(user):
    output = user.start("rping -c -a 127.0.0.1").finish(status=255)
    assert "RDMA_CM_EVENT_REJECTED, error 8" in output
    stats = json.loads(user.host.run(*user.prefix, user.uroce, "stats", "--json").stdout)
    assert (stats["reasons"]["cm_no_listener"], stats["reasons"]["cm_timeout"]) == (1, 0)
