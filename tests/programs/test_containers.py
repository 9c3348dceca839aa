"""`uroce run` and the daemon in pid namespaces, under limits, and with no room in /dev/shm."""
import json
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from faults.hoarding import hoard
from harness import UROCE, built, programs, wait_until
from harness.puppet import SUCCESS, Puppet

CONTAINER = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
SUBREAPER = [sys.executable, "-c", "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1); "
             "os.execv(sys.argv[1], sys.argv[1:])"]
WAIT_FOR_ALL = """
import ctypes, os
adopts = ctypes.c_int()
ctypes.CDLL(None).prctl(37, ctypes.byref(adopts))
print("adopts orphans:", os.getpid() == 1 or adopts.value == 1, flush=True)
os.spawnlp(os.P_NOWAIT, "ibv_devinfo", "ibv_devinfo")
try:
    while True:
        print("reaped", os.wait()[1], flush=True)
except ChildProcessError:
    pass
"""


@pytest.fixture
def cold(network, host):
    """A host with no daemon yet."""
    network.callback(programs.stop_lingering_daemon, host)
    return host


@pytest.fixture
def sibling(network, host):
    """A host whose daemon is in a pid namespace from which it sees no client."""
    container = host.spawn(*CONTAINER, UROCE, "serve")
    container.wait_for("uroce: ready")
    yield host
    assert container.poll() is None, container.output
    [pid] = Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text().split()
    os.kill(int(pid), signal.SIGTERM)
    container.finish()


def ask(host, *command):
    return json.loads(host.uroce(*command, "--json").stdout)


def test_programs_whose_pids_the_daemon_cannot_see_connect_to_each_other(sibling):
    server = programs.start(sibling, "rping", "-s", "-C", 3, "-V")
    wait_until(lambda: ask(sibling, "status")["listeners"], "rping to listen")
    programs.run(sibling, "rping", "-c", "-a", "127.0.0.1", "-C", 3, "-V")
    server.finish()


def test_such_a_run_has_faults_of_its_own_until_it_ends(sibling):
    run = programs.start(sibling, "sh", "-c", "echo up; exec cat", stdin=subprocess.PIPE,
                         flags=["--loss", "1%"])
    run.wait_for("up")
    assert [fault["run"] for fault in ask(sibling, "fault", "list")] == [1]
    run.stdin.close()
    wait_until(lambda: ask(sibling, "fault", "list") == [], "the fault to go")


def test_env_in_a_container_keeps_the_daemon_for_as_long_as_its_shell_lives(network, cold):
    programs.run(cold, "true")
    lingering = ask(cold, "status")["pid"]
    shell = cold.spawn(*CONTAINER, "sh", "-c", 'eval "$("$0" env)" && ibv_devinfo && exec cat',
                       UROCE, stdin=subprocess.PIPE)
    shell.wait_for("PORT_ACTIVE")
    assert "already running" in cold.uroce("serve", status=1).stderr
    shell.stdin.close()
    shell.finish()
    network.daemon(cold)  # It displaces only a daemon that would soon end by itself.
    wait_until(lambda: programs.has_ended(lingering), "the first daemon to end")


@pytest.mark.parametrize("capture", [False, True], ids=["plain", "with a capture"])
@pytest.mark.parametrize("prefix", [
    [*CONTAINER, "sh", "-ec", 'mount -t tmpfs none /dev/shm; exec "$@"', "-"], SUBREAPER],
    ids=["process 1", "subreaper"])
def test_a_program_that_adopts_orphans_waits_for_its_own_children_alone(cold, tmp_path, prefix,
                                                                        capture):
    output = programs.run(cold, sys.executable, "-c", WAIT_FOR_ALL, prefix=prefix,
                          flags=["--capture", tmp_path / "frames"] if capture else [])
    # Process 1 stays uroce's own.
    assert f"adopts orphans: {prefix is SUBREAPER}" in output and "PORT_ACTIVE" in output
    assert re.findall("reaped.*", output) == ["reaped 0"]


def test_nor_does_it_wait_for_a_daemon_that_it_adopted_as_a_script(cold):
    script = 'mount -t tmpfs none /dev/shm; "$0" run -- true; exec "$0" run -- "$@"'
    output = cold.run(*CONTAINER, "sh", "-ec", script, UROCE, sys.executable, "-c",
                      WAIT_FOR_ALL).stdout
    assert "PORT_ACTIVE" in output and re.findall("reaped.*", output) == ["reaped 0"]


@pytest.mark.parametrize("call", ["os.wait()", "os.waitpid(-1, 0)", "os.wait3(0)",
                                  "os.wait4(-1, 0)", "(0, os.waitid(os.P_ALL, 0, os.WEXITED)[3])"])
@pytest.mark.parametrize("prefix", [CONTAINER, SUBREAPER], ids=["process 1", "subreaper"])
def test_nor_for_one_that_its_shell_adopted_from_env(cold, prefix, call):
    script = 'mount -t tmpfs none /dev/shm; eval "$("$0" env)"; exec "$@"'
    output = cold.run("unshare", "-m", *prefix, "/bin/sh", "-ec", script, UROCE, sys.executable,
                      "-c", WAIT_FOR_ALL.replace("os.wait()", call) + "os.system('ibv_devinfo')"
                      ).stdout
    assert "adopts orphans: True" in output and output.count("PORT_ACTIVE") == 2
    assert re.findall("reaped.*", output) == ["reaped 0"]


@pytest.mark.parametrize("options", ["size=4k", "size=128k", "size=400k", "nr_inodes=20", "ro"])
def test_with_no_room_in_shm_the_tree_goes_to_the_temporary_folder(cold, tmp_path, options):
    script = f"""mount -t tmpfs -o {options} none /dev/shm
                 "$0" run -- sh -c 'ibv_devinfo; echo "tree $UROCE_SYSFS"'
                 echo "left: [$(ls /dev/shm)]"
              """
    output = cold.run("unshare", "-m", "sh", "-ec", script, UROCE,
                      env={"TMPDIR": str(tmp_path)}).stdout
    assert "PORT_ACTIVE" in output and f"tree {tmp_path}/uroce-" in output and "left: []" in output
    programs.stop_lingering_daemon(cold)
    assert list(tmp_path.glob("uroce-*")) == []


def test_with_no_room_anywhere_the_error_names_each_folder(host):
    script = """exec 3<"$0"
                for each in /dev/shm /tmp /var/tmp; do mount -t tmpfs -o size=8k none $each; done
                env -u TMPDIR /proc/self/fd/3 serve || find /dev/shm /tmp /var/tmp -mindepth 1"""
    result = host.run("unshare", "-m", "sh", "-ec", script, UROCE)
    assert result.stdout == ""
    for folder in ("/dev/shm", "/tmp", "/var/tmp"):
        assert f"{folder}: No space left on device" in result.stderr


def test_a_link_in_a_full_shm_is_an_error_and_leaves_nothing(host):
    script = """mount -t tmpfs -o size=4k none /dev/shm; echo >/dev/shm/full
                "$0" serve --link test || echo $? $(ls /dev/shm)"""
    result = host.run("unshare", "-m", "sh", "-ec", script, UROCE)
    assert result.stdout == "1 full\n" and "No space left on device" in result.stderr


@pytest.mark.parametrize("limit", [f"--as={2 << 30}", f"--as={512 << 20}", f"--fsize={1 << 30}",
                                   f"--fsize={32 << 20}"])
def test_programs_and_the_daemon_that_they_start_work_under_a_hard_limit(cold, limit):
    a, b = (Puppet(cold, prefix=["prlimit", limit]) for _ in range(2))
    a.join(b)
    a.do("write", 1, b.address, b.key, a.key)
    assert a.completions(1) == [(1, SUCCESS)] and b.word() == a.qpn


def test_the_daemon_does_not_keep_a_runs_soft_limits(cold):
    programs.run(cold, "ibv_devices", prefix=["prlimit", f"--as={1 << 30}:", "--fsize=100000:",
                                              "--cpu=100:"])
    pid = ask(cold, "status")["pid"]
    for limit in (resource.RLIMIT_AS, resource.RLIMIT_FSIZE, resource.RLIMIT_CPU):
        assert resource.prlimit(pid, limit)[0] == resource.getrlimit(limit)[1]


def test_a_file_size_limit_too_low_for_a_context_fails_the_program_and_not_the_daemon(network,
                                                                                      host):
    daemon = network.daemon(host, prefix=["prlimit", "--fsize=4000"])
    assert "Failed to open device" in programs.run(daemon, "ibv_devinfo", status=None)
    assert daemon.status()["clients"] == [] and "DPDK" not in daemon.log


def test_an_address_limit_too_low_for_dpdk_is_named(host):
    result = host.run("prlimit", f"--as={96 << 20}", UROCE, "serve", status=1)
    assert "`ulimit -v` gives the whole daemon 96 MiB" in result.stderr


def test_a_program_that_uses_up_the_daemons_memory_is_ended_and_others_go_on(daemon):
    listener = programs.start_server(daemon, built("cm-check"), "serve", "127.0.0.1", 7471,
                                     cm=True, port=7471)
    mapped = int(re.search(r"VmSize:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1])
    _, hard = resource.prlimit(daemon.pid, resource.RLIMIT_AS)
    resource.prlimit(daemon.pid, resource.RLIMIT_AS, ((mapped + 1024) << 10, hard))
    hog, count, error = hoard(daemon, "cm-id", most=24000)
    assert count > 100 and error == "ENODEV"
    [entry] = daemon.why("client_ended")
    assert entry["pid"] == hog.pid and "out of memory" in entry["message"]
    assert f"ended a client (pid {hog.pid}" in daemon.log
    resource.prlimit(daemon.pid, resource.RLIMIT_AS, (hard, hard))
    programs.run(daemon, built("cm-check"), "connect", "127.0.0.1", 7471)
    assert listener.poll() is None, listener.output
