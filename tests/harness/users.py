"""Runs uroce as users without privilege."""
import json
import os
import shutil
import tempfile
from pathlib import Path

from .support import UROCE, built

NOBODY = 65534


def can_change_user():
    """False for a plain user, who is root only in a namespace that maps no other."""
    ranges = (map(int, line.split()) for line in Path("/proc/self/uid_map").open())
    return os.geteuid() == 0 and any(first <= NOBODY < first + count for first, _, count in ranges)


def public_copy(network, *programs):
    """The bin folder of a copy that everyone can read, as the checkout may not be."""
    folder = Path(network.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
    for source in (UROCE, UROCE.parents[1] / "lib/liburoce-shim.so", *map(built, programs)):
        copy = folder / source.parent.name / source.name
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(source, copy)
        for path in (folder, copy.parent, copy):
            path.chmod(0o755)
    return folder / "bin"


class User:
    """Has no capability and no home. If the suite cannot change user, it is the suite's own."""

    def __init__(self, folder, uid=NOBODY, groups=()):
        identity = [f"--reuid={uid}", f"--regid={uid}",
                    f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"]
        prefix = ["setpriv", "--pdeathsig=keep", "--inh-caps=-all", "--bounding-set=-all",
                  *(identity if can_change_user() else []), "env", "-C", "/", "-u", "TMPDIR",
                  "-u", "XDG_RUNTIME_DIR", "HOME=/nonexistent"]
        self.options = dict(prefix=prefix, uroce=folder / "uroce")  # For harness.programs.

    def uroce(self, host, *arguments, **options):
        return host.run(*self.options["prefix"], self.options["uroce"], *arguments, **options)

    def json(self, host, *arguments):
        return json.loads(self.uroce(host, *arguments, "--json").stdout)
