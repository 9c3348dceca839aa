"""Network namespaces as hosts, the processes in them, and the links between them."""
import contextlib
import ctypes
import json
import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from .support import PATIENCE, UROCE, wait_until

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
ETH_P_ALL = 3
SOL_PACKET = 263
PACKET_AUXDATA = 8
PACKET_IGNORE_OUTGOING = 23
SO_RCVBUFFORCE = 33
PR_SET_PDEATHSIG = 1

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def enter_private_namespace():
    """Does to this process what `unshare -n` does, or without privilege `unshare -Urn`."""
    if _libc.unshare(CLONE_NEWNET) != 0:
        uid, gid = os.geteuid(), os.getegid()
        _check(_libc.unshare(CLONE_NEWUSER | CLONE_NEWNET))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
        Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


class Process(subprocess.Popen):
    """A program in the background. Its output goes to a file, so it never blocks on a pipe."""

    def __init__(self, command, **options):
        self._output = tempfile.TemporaryFile("ab+")
        defaults = dict(stdin=subprocess.DEVNULL, stdout=self._output, stderr=subprocess.STDOUT)
        super().__init__(command, start_new_session=True,
                         preexec_fn=lambda: _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
                         **{**defaults, **options})

    @property
    def output(self):
        """Standard output and standard error, so far."""
        fd = self._output.fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    def wait_for(self, text, timeout=PATIENCE):
        wait_until(lambda: text in self.output or self.poll() is not None,
                   lambda: f"{text!r} from {self.args}, which said:\n{self.output}", timeout)
        assert text in self.output, f"exit status {self.returncode}:\n{self.output}"

    def finish(self, status=0, timeout=PATIENCE):
        """Waits for the exit, checks its status, and returns the output."""
        wait_until(lambda: self.poll() is not None,
                   lambda: f"the end of {self.args}, which said:\n{self.output}", timeout)
        assert status is None or self.returncode == status, self.output
        return self.output

    def close(self):
        if self.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.wait()
        self._output.close()


class Host:
    """A network namespace. It lasts as long as the process `pid`, which ends with this one."""

    def __init__(self):
        self._cleanup = contextlib.ExitStack()
        holder = Process(["unshare", "-n", "sh", "-c", "echo held; exec cat"],
                         stdin=subprocess.PIPE)
        self._cleanup.callback(holder.stdin.close)
        self._cleanup.callback(holder.close)
        holder.wait_for("held")
        self.pid = holder.pid
        with self.entered(), contextlib.suppress(OSError):
            # Otherwise IPv6 addresses are unusable for their first second.
            Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
        self.ip("link set lo up")

    def close(self):
        self._cleanup.close()

    @contextlib.contextmanager
    def entered(self):
        """Sockets and processes that this thread makes meanwhile belong to the host."""
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as there:
            _check(_libc.setns(there.fileno(), CLONE_NEWNET))
            try:
                yield
            finally:
                _check(_libc.setns(home.fileno(), CLONE_NEWNET))

    def run(self, *command, status=0, timeout=PATIENCE, env=None, **options):
        """Runs a program to its end. `status=None` takes any exit status; `env` adds variables."""
        options.setdefault("text", True)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        with self.entered():
            result = subprocess.run([str(word) for word in command], capture_output=True,
                                    timeout=timeout, env={**os.environ, **(env or {})}, **options)
        assert status is None or result.returncode == status, f"{result.stdout}{result.stderr}"
        return result

    def spawn(self, *command, env=None, **options):
        """Starts a Process, which is killed with the host if it still runs then."""
        with self.entered():
            process = Process([str(word) for word in command],
                              env={**os.environ, **(env or {})}, **options)
        self._cleanup.callback(process.close)
        return process

    def uroce(self, *arguments, **options):
        return self.run(UROCE, *arguments, **options)

    def ip(self, *words):
        """host.ip("link set eth0 up"). Returns the output."""
        return self.run("ip", *" ".join(map(str, words)).split()).stdout

    def link(self, name="eth0"):
        """What `ip -details link` knows of an interface."""
        return json.loads(self.ip("-json -details link show", name))[0]

    def packet_socket(self, name="eth0"):
        """A raw socket that sends frames on an interface, and gets those that arrive there."""
        with self.entered():
            raw = self._cleanup.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        raw.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        raw.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        try:
            raw.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
        except PermissionError:
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        raw.bind((name, ETH_P_ALL))
        return raw


def veth(a, b, name="eth0", mtu=1500, addresses=(None, None), macs=(None, None)):
    """Joins two hosts by an interface of the same name on each, and waits until it is up."""
    a.ip(f"link add {name} mtu {mtu} type veth peer name {name} mtu {mtu} netns {b.pid}")
    for host, address, mac in zip((a, b), addresses, macs):
        if address:
            host.ip("address add", address, "dev", name)
        host.ip("link set", name, f"address {mac}" if mac else "", "up")
    for host in (a, b):
        wait_until(lambda: host.link(name)["operstate"] == "UP", f"{name} to come up")
