"""The daemon as a service: with the test in systemd's place, and under systemd itself in QEMU."""
import socket
from pathlib import Path

import pytest

from harness import ROOT, UROCE, programs, require_tool
from harness.support import PATIENCE
from harness.users import User, public_copy, require_other_users
from package.container import Container

SERVICE_USER, GROUP = 60000, 4791
PASS_STDIN = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "-"]


def bound(network, host, name, kind=socket.SOCK_STREAM):
    with host.entered():
        made = network.enter_context(socket.socket(socket.AF_UNIX, kind))
    made.bind(str(name).replace("@", "\0"))
    made.settimeout(PATIENCE)
    if kind == socket.SOCK_STREAM:
        made.listen()
    return made


def test_readiness_is_reported_once_commands_are_answered(network, host):
    manager = bound(network, host, "@manager", socket.SOCK_DGRAM)
    host.spawn(UROCE, "serve", env={"NOTIFY_SOCKET": "@manager"})
    assert manager.recv(100) == b"READY=1"
    host.uroce("status")


@pytest.mark.parametrize("command, status", [("serve --iface absent0", 2), ("run -- true", 0)])
def test_no_readiness_comes_from_a_failed_start_or_from_a_run(network, host, command, status):
    manager = bound(network, host, "@manager", socket.SOCK_DGRAM)
    network.callback(programs.stop_lingering_daemon, host)
    host.uroce(*command.split(), status=status, env={"NOTIFY_SOCKET": "@manager"})
    manager.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.recv(100)


def test_behind_a_socket_of_roots_a_daemon_without_privilege_serves_its_group(network, host):
    require_other_users()
    folder = public_copy(network, "verbs-check")
    service = User(folder, SERVICE_USER).options
    config = folder / "service.toml"
    config.write_text(f"daemon.group = {GROUP}")
    config.chmod(0o644)
    daemon = network.daemon(host, "--config", config, uroce=service["uroce"],
                            prefix=[*service["prefix"], *PASS_STDIN],
                            stdin=bound(network, host, "@uroce/system"))
    for options in (User(folder, 60001, [GROUP]).options, {}):  # A member, and root.
        before = daemon.stats()["totals"]["atomics"]
        programs.run(host, folder / "verbs-check", "rc_bytes", timeout=120, **options)
        assert daemon.stats()["totals"]["atomics"] > before
    assert "no daemon" in User(folder, 60002).uroce(host, "status", status=1).stderr


@pytest.mark.parametrize("config", ["", 'port.mac = "06:06:06:06:06:06"'])
def test_the_services_one_capability_is_enough_for_an_interface(network, config):
    near, far = network.pair()
    daemon = network.daemon(near, "--iface", "eth0", "--ip", "10.0.0.3/24", config=config,
                            prefix=["setpriv", "--bounding-set=-all,+net_raw"])
    assert "CapEff:\t0000000000002000" in Path(f"/proc/{daemon.pid}/status").read_text()
    far.run(require_tool("ping"), "-c", 1, "-w", 20, "10.0.0.3")
    assert "warning" not in daemon.log


def test_a_passed_socket_file_outlasts_the_daemon(network, host, tmp_path):
    path = tmp_path / "passed"
    listener = bound(network, host, path)
    for _ in range(2):
        daemon = network.daemon(host, socket=path, prefix=PASS_STDIN, stdin=listener)
        assert daemon.status()["pid"] == daemon.pid
        daemon.stop()


@pytest.mark.parametrize("kind, flags, complaint", [
    (socket.SOCK_DGRAM, [], "one listening Unix stream socket"),
    (socket.SOCK_STREAM, ["--socket", "@other"], "the socket unit listens on @passed"),
])
def test_a_passed_socket_that_cannot_be_served_is_refused(network, host, kind, flags, complaint):
    result = host.run(*PASS_STDIN, UROCE, "serve", *flags, status=2,
                      stdin=bound(network, host, "@passed", kind))
    assert complaint in result.stderr


@pytest.mark.systems
def test_the_packaged_service_works_under_systemd(host, installed_root):
    root = installed_root.with_name("with-systemd")
    host.run("cp", "-a", installed_root, root, timeout=300)
    Container(host, root, keep=True).install("systemd")
    result = host.run(ROOT / "tools/rxe-guest", "--timeout", 900,
                      Path(__file__).with_name("under-systemd.sh"), root, timeout=960)
    print(result.stdout)
    assert "under-systemd: passed" in result.stdout
