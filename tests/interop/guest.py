"""A QEMU guest that runs commands, so that one boot serves many tests."""
import itertools
import json
import os
import shlex
import shutil
from pathlib import Path

from harness import ROOT, UROCE, built, require_taps, require_tool, unavailable, wait_until

PATIENCE = 180  # Seconds, for an emulated CPU on a busy machine.


def start_qemu(host, folder, *arguments):
    """Starts tools/rxe-guest, with its scratch files in `folder`."""
    require_tool("qemu-system-x86_64")
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    if not (cache / "rxe-guest/vmlinux").exists():
        unavailable("the guest's kernel is missing: run tools/prepare-tests.sh")
    return host.spawn(ROOT / "tools/rxe-guest", *arguments, env={"TMPDIR": str(folder)})


def add_tap(host, name, ipv4, ipv6, flags=""):
    require_taps()
    host.ip(f"tuntap add {name} mode tap {flags}")
    host.ip(f"address add {ipv4}/24 dev {name}")
    host.ip(f"address add {ipv6}/64 dev {name} nodad")
    host.ip(f"link set {name} up")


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

    def wait_for(self, text, timeout=PATIENCE):
        wait_until(lambda: text in self.output or self.stem.with_suffix(".status").exists(),
                   lambda: f"{text!r} from {self.script}, which said:\n{self.output}", timeout)
        assert text in self.output, self.output

    def finish(self, status=0, timeout=PATIENCE):
        path = self.stem.with_suffix(".status")
        actual = wait_until(lambda: path.exists() and path.read_text(),
                            lambda: f"the end of {self.script}, which said:\n{self.output}",
                            timeout)
        assert status is None or int(actual) == status, self.output
        return self.output


class Guest:
    """`options` are those of tools/rxe-guest. `uroce` and `programs` are on its PATH."""

    def __init__(self, host, folder, *options, programs=()):
        self.host = host
        self.folder = folder
        self._serial = itertools.count()
        # The guest's /tmp starts empty, and the tree may lie there.
        shutil.copy(Path(__file__).with_name("agent.sh"), folder)
        for path in (UROCE, UROCE.parents[1] / "lib/liburoce-shim.so", *map(built, programs)):
            (folder / path.parent.name).mkdir(exist_ok=True)
            host.run("strip", "-o", folder / path.parent.name / path.name, path)
        self.qemu = start_qemu(host, folder, *options, "--share", folder, "--timeout", 3600,
                               "bash", folder / "agent.sh", folder)
        self.qemu.wait_for("rxe-guest: ready", PATIENCE)

    def close(self):
        (self.folder / "stop").touch()
        self.qemu.finish(timeout=PATIENCE)

    def shell(self, script):
        return Job(self.folder / str(next(self._serial)), script)

    def start(self, *command):
        return self.shell(shlex.join(map(str, command)))

    def doctor(self, *arguments, status, prefix=()):
        """The checks of `uroce doctor`, by name."""
        output = self.start(*prefix, "uroce", "doctor", "--json", *arguments).finish(status)
        return {check["name"]: check for check in json.loads(output)["checks"]}
