"""The daemon's own limits. Those of one context are in tests/unit/limits_test.cpp."""
import errno
import json
import os
import resource
import socket
import struct

import pytest

from faults.hoarding import hoard, resumes
from harness import needs_root, programs, wait_until
from harness.users import User, public_copy, require_other_users
from wire.rig import PATH, Requests

FEW_FILES = ["prlimit", "--nofile=300"]


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 17000:
        needs_root("only root can raise `ulimit -Hn` to 17000")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("kind, words", [("context", "1024 open contexts"),
                                         ("channel", "1024 completion channels")])
def test_the_1025th_is_refused_until_one_is_freed(network, host, many_files, kind, words):
    daemon = network.daemon(host)
    process, count, error = hoard(daemon, kind)
    assert count == 1024 and (error == "ENOMEM" or kind == "context")
    assert words in daemon.why("quota_reached")[0]["message"]
    assert resumes(process)


def test_a_users_qps_are_limited_over_all_processes_until_one_is_freed(network, host):
    daemon = network.daemon(host)
    # The provider maps two rings for a QP, and a process may have about 65,000 mappings.
    for _ in range(8):
        assert hoard(daemon, "qp", 30000)[1] == 30000
    process, count, error = hoard(daemon, "qp", 30000)
    assert (8 * 30000 + count, error) == (262144, "ENOMEM")
    assert "QPs for one user" in daemon.why("quota_reached")[0]["message"]
    assert resumes(process)


@pytest.mark.parametrize("kind", ["context", "channel", "cm-channel"])
def test_a_user_out_of_descriptors_is_told_why_and_can_go_on(network, host, kind):
    daemon = network.daemon(host, prefix=FEW_FILES)
    process, count, error = hoard(daemon, kind)
    assert count > 10 and (error == "EMFILE" or kind == "context")
    assert "descriptors" in daemon.why("quota_reached")[0]["message"]
    assert resumes(process)


def test_one_user_cannot_take_the_descriptors_that_another_needs(network, host):
    require_other_users()
    folder = public_copy(network, "verbs-check")
    daemon = network.daemon(host, config="daemon.group = 4791", uroce=folder / "uroce",
                            prefix=FEW_FILES)
    greedy, modest = User(folder, 60001, [4791]), User(folder, 60002, [4791])
    process, _, error = hoard(daemon, "channel", **greedy.options)
    assert error == "EMFILE"
    programs.run(daemon, folder / "verbs-check", "rc_bytes_fetch_add", **modest.options)
    assert resumes(process)


class Control(socket.socket):
    """A client of the control socket that sends whatever it is given."""

    def __init__(self, path):
        super().__init__(socket.AF_UNIX)
        self.connect(str(path))
        self.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 30, 0))

    def reply(self):
        code, length = struct.unpack("II", self.recv(8, socket.MSG_WAITALL))
        return code or json.loads(self.recv(length, socket.MSG_WAITALL))

    def ask(self, text, fds=()):
        socket.send_fds(self, [struct.pack("II", 1, len(text))], fds)
        self.sendall(text.encode())
        return self.reply()


@pytest.fixture
def door(network, host, tmp_path):
    return network.daemon(host, socket=tmp_path / "socket"), tmp_path / "socket"


def test_the_4097th_connection_is_refused_until_one_closes(many_files, door, network):
    daemon, path = door
    held = [network.enter_context(Control(path)) for _ in range(4097)]
    assert held[-1].reply() == errno.EMFILE
    assert "result" in held[-2].ask('{"command": "hello"}')
    assert "too many connections" in daemon.uroce("status", status=1).stderr
    held[0].close()
    wait_until(lambda: daemon.uroce("status", status=None).returncode == 0, "room for one")
    assert "all the connections" in daemon.why("open_refused")[0]["message"]


def test_the_4097th_run_is_refused_until_one_ends(many_files, door, host):
    daemon, path = door
    holder = host.spawn("sleep", 600)
    with Control(path) as control, open(os.pidfd_open(holder.pid)) as pidfd:
        for _ in range(4096):
            assert control.ask('{"command": "run"}', [pidfd.fileno()])["result"]["run"]
    assert "4096 runs" in daemon.uroce("run", "--", "true", status=1).stderr
    holder.kill()
    wait_until(lambda: daemon.uroce("run", "--", "true", status=None).returncode == 0, "room")


@pytest.mark.parametrize("text, complaint", [
    ("[" * 100000, "too deeply"), (json.dumps(dict.fromkeys(range(50000), 0)), "too many values"),
    ("{", "parse error")], ids=["deep", "wide", "cut short"])
def test_a_monstrous_request_is_refused_and_the_next_is_served(door, text, complaint):
    with Control(door[1]) as control:
        assert complaint in control.ask(text)["error"]
        assert "result" in control.ask('{"command": "hello"}'.ljust(1 << 20))


def test_a_request_over_a_mebibyte_ends_only_its_connection(door):
    with Control(door[1]) as control:
        control.sendall(struct.pack("II", 1, (1 << 20) + 1))
        assert control.recv(8) == b""
    assert door[0].status()["clients"] == []


def test_why_keeps_the_first_and_the_latest_of_a_reason_and_counts_them_all(rig):
    before = rig.daemon.reasons().get("unknown_qpn", 0)
    rig.exchange(*(PATH.frame(Requests(qpn).send(0)) for qpn in range(1000, 1050)))
    kept = [entry["actual"] for entry in rig.daemon.why("unknown_qpn")]
    assert kept == [*range(1000, 1004), *range(1022, 1050)]
    assert rig.daemon.reasons()["unknown_qpn"] == before + 50
