"""Network namespaces as hosts, the processes in them, and the links between them."""
import contextlib
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from uroce import _linux

from .support import PATIENCE, UROCE, needs_root, wait_until


def enter_private_namespace():
    """Moves this process to a network namespace that has only a loopback interface."""
    _linux.unshare_network()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


class Process(subprocess.Popen):
    """A program in the background. Its output goes to a file, so it never blocks on a pipe."""

    def __init__(self, command, **options):
        self._output = tempfile.TemporaryFile("ab+")
        defaults = dict(stdin=subprocess.DEVNULL, stdout=self._output, stderr=subprocess.STDOUT)
        super().__init__(command, start_new_session=True,
                         preexec_fn=lambda: _linux.signal_at_parents_death(signal.SIGKILL),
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
            _linux.join_network(there.fileno())
            try:
                yield
            finally:
                _linux.join_network(home.fileno())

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
            return self._cleanup.enter_context(_linux.packet_socket(name))


def require_taps():
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        needs_root("this user cannot open /dev/net/tun")


def veth(a, b, name="eth0", mtu=1500, addresses=(None, None), macs=(None, None), other_name=None):
    """Joins two hosts by an interface, by default of one name on each, and waits until it is up."""
    ends = ((a, name), (b, other_name or name))
    a.ip(f"link add {name} mtu {mtu} type veth peer name {ends[1][1]} mtu {mtu} netns {b.pid}")
    for (host, end), address, mac in zip(ends, addresses, macs):
        if address:
            host.ip("address add", address, "dev", end)
        host.ip("link set", end, f"address {mac}" if mac else "", "up")
    for host, end in ends:
        wait_until(lambda: host.link(end)["operstate"] == "UP", f"{end} to come up")
