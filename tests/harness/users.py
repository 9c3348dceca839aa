"""Runs uroce as users without privilege."""
import json
import os
import shutil
import tempfile
from pathlib import Path

from . import programs
from .support import UROCE, built, needs_root

NOBODY = 65534


def can_change_user():
    """False for a plain user, who is root only in a namespace that maps no other."""
    ranges = (map(int, line.split()) for line in Path("/proc/self/uid_map").open())
    return os.geteuid() == 0 and any(first <= NOBODY < first + count for first, _, count in ranges)


def require_other_users():
    if not can_change_user():
        needs_root("it acts as other users")


def public_copy(network, *names):
    """The bin folder of a copy that everyone can read, as the checkout may not be."""
    folder = Path(network.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
    for source in (UROCE, UROCE.parents[1] / "lib/liburoce-shim.so", *map(built, names)):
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
        self.folder = folder
        self.options = dict(prefix=prefix, uroce=folder / "uroce")  # For harness.programs.

    def uroce(self, host, *arguments, **options):
        return host.run(*self.options["prefix"], self.options["uroce"], *arguments, **options)

    def json(self, host, *arguments):
        return json.loads(self.uroce(host, *arguments, "--json").stdout)


def nobody_on(network, host):
    """A user with no daemon yet. The one that their runs start ends with `network`."""
    nobody = User(public_copy(network))
    network.callback(programs.stop_lingering_daemon, host, **nobody.options)
    return nobody


def lasting_loopback(network, host):
    """Such a user, whose daemon keeps its counters between programs, and the options for those."""
    nobody = nobody_on(network, host)
    programs.start(host, "sh", "-c", "echo held; exec sleep 900", **nobody.options).wait_for("held")
    return nobody, {**nobody.options, "prefix": [*programs.POLITE, *nobody.options["prefix"]]}
