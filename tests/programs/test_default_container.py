"""`uroce run` as the first process of a stand-in for a default container."""
import json
import os
import pty
import re
import signal
import sys
from pathlib import Path

import pytest

from harness import UROCE, programs
from harness.default_container import default_container
from harness.programs import READMES_RPING
from harness.users import NOBODY, public_copy, require_other_users

PROBE = """
import ctypes, errno, json, os, re
libc = ctypes.CDLL(None, use_errno=True)
def answer(result):
    return "ok" if result >= 0 else errno.errorcode[ctypes.get_errno()]
def call(name, *arguments):
    import seccomp
    number = seccomp.resolve_syscall(seccomp.Arch.NATIVE, name)
    return answer(libc.syscall(number, *map(ctypes.c_long, (*arguments, 0, 0, 0, 0, 0))))
status, shm = open("/proc/self/status").read(), os.statvfs("/dev/shm")
print(json.dumps({
    "pid": os.getpid(), "uid": os.getuid(), "shm": shm.f_blocks * shm.f_frsize,
    "capabilities": [int(re.search(name + r":\\s*(\\w+)", status)[1], 16)
                     for name in ("CapEff", "CapBnd")],
    "read-only": [path for path in ("/", "/tmp", "/var/tmp", "/run", "/sys", "/proc/sys",
                                    "/dev/shm") if os.statvfs(path).f_flag & os.ST_RDONLY],
    # Without a filter, none of these gives EPERM or ENOSYS to any user.
    "calls": [call("unshare", 0), call("clone", 0x10000200), call("setns", -1), call("kcmp"),
              call("pidfd_getfd", -1), call("get_mempolicy"), call("personality", 0x40000),
              call("socket", 40, -1), call("clone3")],
    "user namespace": answer(libc.unshare(0x10000000))}))
"""
PERFTEST = """
for program in ib_write_bw ib_read_bw ib_send_bw; do
    $program -F -n 50 &
    until ss -Hltn sport 18515 | grep -q .; do sleep 0.05; done
    $program -F -n 50 127.0.0.1
    wait $!
done
"""


class Container:
    def __init__(self, host, folder, user, read_only):
        self.host, self.folder, self.user, self.read_only = host, folder, user, read_only

    def start(self, *command):
        return self.host.spawn(*default_container(self.user, self.read_only), *command,
                               env={"PATH": f"{self.folder}:/usr/bin:/bin"})

    def run(self, *command, **options):
        return self.start(*command).finish(**options)


@pytest.fixture(scope="module")
def folder(module_network):
    return public_copy(module_network, "verbs-check")


@pytest.fixture(params=[(0, False), (0, True), (NOBODY, True)],
                ids=["root", "root, read-only", "plain user, read-only"])
def container(request, host, folder):
    user, read_only = request.param
    if user:
        require_other_users()
    return Container(host, folder, user, read_only)


def first_process(container):
    return int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())


def test_the_stand_in_refuses_what_docker_refuses(container):
    found = json.loads(container.run(sys.executable, "-c", PROBE))
    read_only = {*found.pop("read-only")}
    assert found == {"pid": 1, "uid": container.user, "shm": 64 << 20,
                     "capabilities": [0 if container.user else 0xA80425FB, 0xA80425FB],
                     "calls": ["EPERM"] * 8 + ["ENOSYS"], "user namespace": "EPERM"}
    assert {"/sys", "/proc/sys"} <= read_only and "/dev/shm" not in read_only
    assert ({"/", "/tmp", "/var/tmp", "/run"} <= read_only) == container.read_only


def test_the_device_is_there_and_doctor_misses_only_namespaces(container):
    assert "PORT_ACTIVE" in container.run("uroce", "run", "--", "ibv_devinfo")
    report = json.loads(container.run("uroce", "run", "--", "uroce", "doctor", "--json"))
    checks = {check["name"]: check for check in report["checks"]}
    assert checks["seccomp"]["status"] == checks["device"]["status"] == "ok"
    assert "a seccomp filter refuses unshare" in checks["namespaces"]["message"]


def test_the_readmes_rping_runs(container):
    assert container.run("sh", "-ec", READMES_RPING).count("ping data: rdma-ping-") == 3


def test_perftest_runs(container):
    said = container.run(*programs.POLITE, "uroce", "run", "--", "sh", "-ec", PERFTEST)
    assert len(re.findall(r"^ 65536 +50 ", said, re.MULTILINE)) == 6, said


def test_the_verbs_checks_pass(container):
    """But for the heavy ones, one that needs a small MTU, and those that change user. The races
    are slow, and run in one kind of container."""
    left_out = ["gib_", "limits_", "refuse_path_mtu", "user_"]
    if container.user or not container.read_only:
        left_out.append("race_")
    names = [name for name in container.run("verbs-check", "--list").split()
             if not name.startswith((*left_out,))]
    said = container.run("uroce", "run", "--", "verbs-check", *names, timeout=900)
    assert len(names) > 100 and said.splitlines() == [f"ok {name}" for name in names]


@pytest.mark.parametrize("command, status", [
    (["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -KILL $$"], 137), (["no such program"], 127)])
def test_the_container_ends_with_the_commands_status(host, command, status):
    programs.start(host, "env", *command, prefix=default_container()).finish(status)


@pytest.mark.parametrize("script, status", [
    ("echo up; exec rping -s", 143), ("trap 'exit 5' TERM; echo up; sleep 900 & wait", 5)],
    ids=["no handler", "a handler"])
def test_sigterm_reaches_the_command(host, script, status):
    container = programs.start(host, "sh", "-c", script, prefix=default_container())
    container.wait_for("up")
    os.kill(first_process(container), signal.SIGTERM)
    container.finish(status)


def test_ctrl_c_reaches_the_command_once(host):
    script = """if True:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        print("up", flush=True)
        while (got := signal.sigwaitinfo([signal.SIGINT, signal.SIGTERM])).si_signo == 2:
            print("interrupted by", got.si_pid, flush=True)"""
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        container = programs.start(host, sys.executable, "-c", script, stdin=stdin,
                                   prefix=[*default_container(), "setsid", "--ctty"])
        container.wait_for("up")
        init = first_process(container)
        os.kill(init, signal.SIGSTOP)  # So that a second signal could not merge with the first.
        keys.write(b"\x03")
        container.wait_for("interrupted by 0")
        os.kill(init, signal.SIGCONT)
        os.kill(init, signal.SIGTERM)
        assert container.finish().count("interrupted") == 1


@pytest.mark.parametrize("prefix", [[], ["setsid"]], ids=["in its starter's group", "a leader"])
def test_a_signal_to_the_commands_group_reaches_it_once(host, prefix):
    """Real-time signals queue, and the init passes the lower one on first."""
    script = """if True:
        import os, signal
        first, last = signals = signal.SIGRTMIN, signal.SIGRTMIN + 1
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        os.kill(0, first)
        os.kill(1, last)
        while signal.sigwait(signals) == first:
            print("signalled")"""
    immune = ["env", "--ignore-signal=RTMIN"]
    assert programs.run(host, sys.executable, "-c", script,
                        prefix=[*immune, *default_container(), *prefix]) == "signalled\n"


def test_the_command_has_the_terminal_and_ctrl_z_does_not_strand_it(host):
    script = "trap 'echo resumed' CONT; echo up; until read -r line; do :; done; echo got $line"
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdin:
        container = programs.start(host, "sh", "-c", script, stdin=stdin,
                                   prefix=[*default_container(), "setsid", "--ctty"])
        container.wait_for("up")
        keys.write(b"\x1a")
        container.wait_for("resumed")
        keys.write(b"this\n")
        assert "got this" in container.finish()


def test_orphans_are_reaped(host):
    script = """orphan=$(sh -c 'sleep 900 >/dev/null & echo $!'); kill $orphan
                exec tail -f /dev/null --pid=$orphan -s 0.01"""
    programs.run(host, "sh", "-ec", script, prefix=default_container())


def test_a_capture_is_whole_and_the_daemon_tidies_up_before_the_container_ends(host, tmp_path):
    capture = tmp_path / "frames"
    script = 'mount -t tmpfs -o ro none /dev/shm; TMPDIR=$0 exec "$@"'
    said = programs.run(host, "sh", "-ec", READMES_RPING.replace("uroce run --loss 2% -- ", "")
                        .replace("uroce run -- ", "") + 'echo "$UROCE_SYSFS"; uroce stats',
                        flags=["--capture", capture], env={"PATH": f"{UROCE.parent}:/usr/bin"},
                        prefix=["unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
                                "sh", "-ec", script, tmp_path])
    assert f"{tmp_path}/uroce-" in said and [*tmp_path.iterdir()] == [capture]
    assert "the daemon has stopped" not in said
    assert "DisconnectRequest" in host.run("tshark", "-r", capture).stdout


def test_a_process_that_ignores_sigterm_does_not_keep_the_container(host):
    programs.run(host, "sh", "-c", "trap '' TERM; sleep 900 &", prefix=default_container())
