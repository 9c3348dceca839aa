"""A Debian root as a container: it sees no file of this machine, and its processes end with it."""
import json
import shutil
import subprocess
from pathlib import Path

from harness import ROOT, unavailable, wait_until
from harness.users import NOBODY, require_other_users

PATH = "/usr/local/bin:/usr/bin:/usr/sbin"

# pivot_root, since a program under chroot may not make a user namespace.
ENTER = """set -e
if [ "$2" = discard ]; then
    mount -t tmpfs changes "$1/mnt"
    mkdir "$1/mnt/upper" "$1/mnt/work"
    cd "$1"
    mount -t overlay -o lowerdir=.,upperdir=mnt/upper,workdir=mnt/work root "$1"
else
    mount --bind "$1" "$1"
fi
cd "$1"
mount -t proc proc proc
mount -t sysfs -o ro sys sys
mount -t tmpfs shm dev/shm
pivot_root . mnt
umount --lazy /mnt
echo entered
read -r _
"""


def packaged(pattern):
    built = list((ROOT / "build/package").glob(pattern))
    return built[0] if built else unavailable(f"there is no {pattern}: run ./dev package")


def package():
    return packaged("uroce_*.deb")


def archive():
    return packaged("uroce-*-linux-*.tar.gz")


def prepared_root(name, script):
    require_other_users()
    root = ROOT / "build" / name
    return root if root.is_dir() else unavailable(f"there is no {root}: run tests/systems/{script}")


class Container:
    """Changes to the files are discarded, unless `keep` is set."""

    def __init__(self, host, root, keep=False):
        self.host = host
        holder = host.spawn("unshare", "--mount", "--pid", "--kill-child", "bash", "-c", ENTER,
                            "-", root, "keep" if keep else "discard", stdin=subprocess.PIPE)
        holder.wait_for("entered")
        self.pid = int(Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text())
        self.files = Path(f"/proc/{self.pid}/root")

    def _command(self, script, user, path):
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"] if user else []
        return ["nsenter", "--target", self.pid, "--mount", "--pid", *become, "env", "-i", "-C",
                "/tmp", f"PATH={path}", "DEBIAN_FRONTEND=noninteractive", "sh", "-ec", script]

    def run(self, script, user=NOBODY, path=PATH, **options):
        """Runs shell commands in /tmp, and returns their output."""
        return self.host.run(*self._command(script, user, path), **options).stdout

    def spawn(self, script, user=NOBODY, path=PATH):
        return self.host.spawn(*self._command(script, user, path))

    def install(self, *packages):
        """From what tests/systems/prepare-package.sh has downloaded."""
        self.run(f"apt-get install -y --no-install-recommends {' '.join(packages)}", user=0,
                 timeout=600)

    def install_uroce(self):
        shutil.copy(package(), self.files / "tmp/uroce.deb")
        self.install("/tmp/uroce.deb")

    def check_first_example(self, path=PATH):
        """The README's, as a plain user."""
        devices = self.run("uroce run -- ibv_devinfo", path=path)
        assert "rxe0" in devices and "PORT_ACTIVE" in devices
        server = self.spawn("uroce run -- rping -s -a 127.0.0.1 -C 3", path=path)

        def listening():
            status = self.run("uroce status --json", path=path, status=None)
            return status and json.loads(status)["listeners"]

        wait_until(listening, lambda: f"rping to listen. It said:\n{server.output}")
        pings = self.run("uroce run --loss 2% -- rping -c -a 127.0.0.1 -C 3 -v", path=path)
        assert pings.count("ping data: rdma-ping-") == 3
        server.finish()
