"""The two ends of a tap device, with the same methods, so that a test can give each either role."""
import itertools
import os
import shlex
import shutil
from pathlib import Path

from harness import ROOT, built, require_tool, unavailable, wait_until

PATIENCE = 180  # Seconds, for an emulated CPU on a busy machine.
VLAN = 5


class Job:
    """A command in the guest."""

    def __init__(self, stem, script):
        self.stem = stem
        self.script = script
        stem.with_suffix(".out").touch()
        stem.with_suffix(".new").write_text(script)
        stem.with_suffix(".new").rename(stem.with_suffix(".job"))

    @property
    def output(self):
        return self.stem.with_suffix(".out").read_text(errors="replace")

    def finish(self, status=0, timeout=PATIENCE):
        path = self.stem.with_suffix(".status")
        actual = wait_until(lambda: path.exists() and path.read_text(),
                            lambda: f"the end of {self.script}, which said:\n{self.output}",
                            timeout)
        assert status is None or int(actual) == status, self.output
        return self.output


class Rxe:
    """Linux's driver, in a guest whose eth0 is the host's tap0."""
    addresses = {"ipv4": "10.0.0.2", "ipv6": "fd00::2", "vlan": "10.0.5.2"}

    def __init__(self, host, folder):
        require_tool("qemu-system-x86_64")
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
        if not (cache / "rxe-guest/vmlinux").exists():
            unavailable("the guest's kernel is missing: run tools/prepare-tests.sh")
        if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            unavailable("the guest needs /dev/net/tun")
        self.host = host
        self.folder = folder
        self._serial = itertools.count()
        # The guest's /tmp starts empty, and the tree may lie there.
        for path in (Path(__file__).with_name("agent.sh"), built("verbs-check"), built("cm-check")):
            shutil.copy(path, folder)
        host.ip("tuntap add tap0 mode tap")
        host.ip(f"address add {Uroce.addresses['ipv4']}/24 dev tap0")
        host.ip(f"address add {Uroce.addresses['ipv6']}/64 dev tap0 nodad")
        host.ip("link set tap0 up")
        self.guest = host.spawn(
            ROOT / "tools/rxe-guest", "--tap", "tap0", "--share", folder, "--timeout", 3600,
            "--addr", f"{self.addresses['ipv4']}/24", "--addr", f"{self.addresses['ipv6']}/64",
            "bash", folder / "agent.sh", folder)
        self.guest.wait_for("rxe-guest: ready", PATIENCE)
        self.shell(f"ip link add link eth0 name tagged up type vlan id {VLAN} && "
                   f"ip address add {self.addresses['vlan']}/24 dev tagged").finish()

    def close(self):
        (self.folder / "stop").touch()
        self.guest.finish(timeout=PATIENCE)

    def shell(self, script):
        return Job(self.folder / str(next(self._serial)), script)

    def start(self, *command):
        return self.shell(shlex.join(map(str, command)))

    def wait_for_cm_listener(self, port):
        self.shell(f"until [[ $(rdma resource show cm_id) =~ LISTEN.*:{port} ]]; "
                   "do sleep 0.1; done").finish()

    def wait_for_tcp_listener(self, port):
        self.shell(f"until [[ $(ss -Hltn sport = {port}) ]]; do sleep 0.1; done").finish()


class Uroce:
    """A daemon on tap0."""
    addresses = {"ipv4": "10.0.0.1", "ipv6": "fd00::1", "vlan": "10.0.5.1"}

    def __init__(self, daemon):
        self.daemon = daemon

    def start(self, *command):
        return self.daemon.spawn("run", "--", *command)

    def wait_for_cm_listener(self, port):
        wait_until(lambda: port in [entry["port"] for entry in self.daemon.status()["listeners"]],
                   f"a listener on port {port}")

    def wait_for_tcp_listener(self, port):
        wait_until(lambda: self.daemon.host.run("ss", "-Hltn", f"sport = {port}").stdout,
                   f"a TCP listener on port {port}")
