"""Emulated PCI NICs, and a daemon that drives one from inside the guest."""
import contextlib
import itertools
import json
import shlex
import socket

from harness import wait_until
from interop.guest import PATIENCE, Guest, add_tap

HUGEPAGES = "/sys/kernel/mm/hugepages/hugepages-2048kB"
pid_files = (f"/run/pid{number}" for number in itertools.count())


class Nic:
    """The guest's `index`th. Its wire is a tap outside, with a subnet of its own."""

    def __init__(self, index, model, tap_flags=""):
        self.model = model
        self.tap_flags = tap_flags
        self.tap = f"tap{index + 1}"
        self.address = f"0000:00:{0x10 + index:x}.0"
        self.folder = f"/sys/bus/pci/devices/{self.address}"
        self.outside, self.inside = ({"ipv4": f"10.0.{index + 1}.{end}",
                                      "ipv6": f"fd0{index + 1}::{end}"} for end in (1, 2))


class PciGuest(Guest):
    def __init__(self, host, folder, nics, *options):
        add_tap(host, "tap0", "10.0.0.1", "fd00::1")
        for nic in nics:
            add_tap(host, nic.tap, *nic.outside.values(), flags=nic.tap_flags)
            options += ("--nic", f"{nic.tap}:{nic.model}")
        super().__init__(host, folder, "--tap", "tap0", "--monitor", folder / "qmp", *options,
                         programs=["cm-check"])

    def run(self, *lines):
        return self.shell("\n".join(["set -e", *lines])).finish()

    def bind(self, nic, driver):
        """With no driver, it is left unbound."""
        unbind = f"{nic.folder}/driver/unbind"
        self.run(f"[[ ! -e {unbind} ]] || echo {nic.address} >{unbind}",
                 f"echo {driver} >{nic.folder}/driver_override",
                 *([f"modprobe {driver}"] if driver not in ("", "virtio-pci") else []),
                 *([f"echo {nic.address} >/sys/bus/pci/drivers_probe"] if driver else []))

    def reserve_hugepages(self, count):
        self.run(f"echo {count} >{HUGEPAGES}/nr_hugepages")

    def set_cable(self, nic, plugged):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(PATIENCE)
            monitor.connect(str(self.folder / "qmp"))
            replies = (line for line in map(json.loads, monitor.makefile())
                       if "return" in line or "error" in line)
            for command, arguments in (("qmp_capabilities", {}),
                                       ("set_link", {"name": nic.tap, "up": plugged})):
                monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
                assert next(replies) == {"return": {}}

    @contextlib.contextmanager
    def background(self, *command):
        """A job that gets SIGTERM at the end, and must then exit with 0."""
        pid_file = next(pid_files)
        job = self.shell(f"echo $BASHPID >{pid_file}; exec {shlex.join(map(str, command))}")
        try:
            yield job
        finally:
            self.shell(f"kill $(<{pid_file})").finish(status=None)
            job.finish(status=None)
        job.finish()

    @contextlib.contextmanager
    def serving(self, nic, *arguments, port="", prefix=()):
        """`port` is the text of the config's [port] table; `prefix` runs every uroce command."""
        config = f"/run/{nic.tap}.toml"
        self.run(f"printf '%s\\n' '[port]' {shlex.quote(port)} >{config}")
        addresses = [word for address in nic.inside.values() for word in ("--ip", address)]
        with self.background(*prefix, "uroce", "serve", "--config", config, "--pci", nic.address,
                             *addresses, *arguments) as job:
            job.wait_for("uroce: ready")
            daemon = GuestDaemon(self, job, prefix)
            daemon.wait_for_link("up")
            yield daemon


class GuestDaemon:
    """With the methods of those in sides.py, so it can be either end of a test."""

    def __init__(self, guest, job, prefix):
        self.guest = guest
        self.job = job
        self._uroce = (*prefix, "uroce")

    def json(self, command):
        return json.loads(self.guest.start(*self._uroce, command, "--json").finish())

    def port(self):
        return self.json("status")["ports"][0]

    def start(self, *command):
        return self.guest.start(*self._uroce, "run", "--", *command)

    def wait_for_link(self, state):
        wait_until(lambda: self.port()["link"] == state, f"the link to be {state}", PATIENCE)

    def wait_for_cm_listener(self, port):
        wait_until(lambda: port in [entry["port"] for entry in self.json("status")["listeners"]],
                   f"a listener on port {port}", PATIENCE)
