"""`uroce run`, `uroce env`, and the daemon that they start."""
import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from harness import UROCE, programs, wait_until
from harness.puppet import Puppet


@pytest.fixture
def cold(network, host):
    """A host with no daemon yet."""
    network.callback(programs.stop_lingering_daemon, host)
    return host


def status(host):
    return json.loads(host.uroce("status", "--json").stdout)


def test_concurrent_cold_runs_share_one_daemon_that_ends_after_the_last(cold):
    puppets = [programs.start(cold, UROCE.with_name("verbs-puppet"), stdin=subprocess.PIPE)
               for _ in range(6)]
    for puppet in puppets:
        puppet.wait_for("ready")
    daemon = status(cold)
    assert {client["pid"] for client in daemon["clients"]} == {puppet.pid for puppet in puppets}
    for puppet in puppets:
        puppet.stdin.close()
        puppet.finish()
    wait_until(lambda: programs.has_ended(daemon["pid"]), "the daemon to end by itself")
    assert not Path(daemon["sysfs"]).exists()
    assert "rxe0" in programs.run(cold, "ibv_devices")


def test_the_daemon_keeps_nothing_of_the_run_that_started_it(cold, tmp_path):
    with open(tmp_path / "inherited", "w") as extra, open(tmp_path / "output", "w") as output:
        first = programs.start(cold, "sh", "-c", "echo up; exec cat", cwd=tmp_path, stdout=output,
                               stdin=subprocess.PIPE, pass_fds=[extra.fileno()])
    wait_until(lambda: (tmp_path / "output").read_text() == "up\n", "the command to start")
    pid = status(cold)["pid"]
    callers = set(programs.open_files(first.pid).values())
    assert str(tmp_path / "inherited") in callers
    assert not callers & set(programs.open_files(pid).values())
    assert os.readlink(f"/proc/{pid}/cwd") == "/"
    assert os.getsid(pid) != os.getsid(first.pid)

    second = Puppet(cold)
    os.killpg(first.pid, signal.SIGKILL)  # As a CI runner ends a step.
    first.wait()
    assert [client["pid"] for client in status(cold)["clients"]] == [second.pid]


def test_a_cold_run_passes_on_input_output_and_exit_status_and_adds_nothing(cold):
    result = cold.uroce("run", "--", "sh", "-c", "cat; echo error >&2; exit 42", input="data",
                        status=42)
    assert (result.stdout, result.stderr) == ("data", "error\n")


def test_a_cold_run_works_with_its_standard_descriptors_closed(cold):
    cold.run("sh", "-c", '"$0" run -- sh -c "ibv_devinfo >/dev/null" <&- >&- 2>&-', UROCE)


@pytest.mark.parametrize("command, code", [("/no/such/program", 127), ("/dev/null", 126)])
def test_a_command_that_cannot_run_exits_as_in_a_shell(cold, command, code):
    result = cold.uroce("run", "--", command, status=code)
    assert result.stdout == "" and command in result.stderr


def test_signals_reach_the_command(cold):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGPIPE):
        process = programs.start(cold, "sh", "-c", "echo up; exec cat", stdin=subprocess.PIPE,
                                 prefix=["env", "--default-signal"])
        process.wait_for("up")
        process.send_signal(number)
        process.finish(-number)


def test_the_command_gets_the_terminal(cold):
    ours, theirs = pty.openpty()
    with open(ours), open(theirs) as terminal:
        programs.run(cold, "sh", "-c", "test -t 0 && : </dev/tty", stdin=terminal,
                     prefix=["setsid", "--ctty", "--wait"])


def test_an_existing_preload_is_kept_and_nested_runs_add_the_shim_once(cold):
    script = 'echo "$LD_PRELOAD"; grep -c libm.so /proc/$$/maps; ibv_devices'
    preload, mapped, *devices = programs.run(cold, UROCE, "run", "--", "sh", "-c", script,
                                             env={"LD_PRELOAD": "libm.so.6"}).splitlines()
    assert [Path(name).name for name in preload.split(":")] == ["liburoce-shim.so", "libm.so.6"]
    assert int(mapped) > 0 and "rxe0" in devices[-1]


def test_env_gives_a_shell_the_device_for_as_long_as_it_lives(cold):
    shell = cold.spawn("sh", "-c", 'eval "$("$0" env)" && ibv_devinfo && exec cat', UROCE,
                       stdin=subprocess.PIPE)
    shell.wait_for("PORT_ACTIVE")
    assert "already running" in cold.uroce("serve", status=1).stderr
    assert status(cold)["clients"] == []


def test_env_has_forms_for_a_service_and_for_a_script(network, host):
    daemon = network.daemon(host)
    plain = dict(line.split("=", 1) for line in daemon.uroce("env", "--plain").stdout.splitlines())
    for variables in (plain, daemon.json("env")):
        assert "PORT_ACTIVE" in host.run("ibv_devinfo", env=variables).stdout


def test_serve_displaces_a_lingering_daemon(network, cold):
    lingering = json.loads(programs.run(cold, UROCE, "status", "--json"))["pid"]
    daemon = network.daemon(cold)
    assert json.loads(programs.run(cold, UROCE, "status", "--json"))["pid"] == daemon.pid
    wait_until(lambda: programs.has_ended(lingering), "the lingering daemon to end")


def test_a_socket_of_its_own_gives_a_job_its_own_daemon(network, cold, tmp_path):
    own = ["env", f"UROCE_SOCKET={tmp_path}/socket"]
    network.callback(programs.stop_lingering_daemon, cold, prefix=own)
    apart, together = Puppet(cold, prefix=own), Puppet(cold)
    assert [client["pid"] for client in status(cold)["clients"]] == [together.pid]
    theirs = json.loads(cold.run(*own, UROCE, "status", "--json").stdout)
    assert [client["pid"] for client in theirs["clients"]] == [apart.pid]


def test_without_a_gid_a_pingpong_is_refused_and_why_says_to_pass_one(cold):
    server, client = programs.start_pair(cold, cold, ["ibv_rc_pingpong"])
    assert "Failed to modify QP to RTR" in server.finish(1)
    client.finish(1)
    [entry] = json.loads(cold.uroce("why", "--json").stdout)
    assert (entry["reason"], entry["pid"]) == ("grh_required", server.pid)
    assert "pass -g 1" in entry["fix"]


def test_a_renamed_device_is_found_under_its_name_alone(network, host):
    daemon = network.daemon(host, config='[port]\ndevice = "mlx5_0"')
    devices = programs.run(daemon, "ibv_devices")
    assert devices.splitlines()[2].split()[0] == "mlx5_0" and "rxe0" not in devices
    programs.run_pair(daemon, daemon, ["ibv_rc_pingpong", "-d", "mlx5_0", "-g", 1, "-n", 10])


def test_middleware_that_reads_sysfs_itself_finds_the_device(cold):
    script = """ls /sys/class/infiniband; cd /; port=/sys/class/infiniband/rxe0/ports/1
                cat $port/state $port/link_layer $port/gids/1 $port/gid_attrs/types/1
                test -c /dev/infiniband/rdma_cm"""
    assert programs.run(cold, "sh", "-ec", script).splitlines()[-5:] == [
        "rxe0", "4: ACTIVE", "Ethernet", "0000:0000:0000:0000:0000:ffff:7f00:0001", "RoCE v2"]
