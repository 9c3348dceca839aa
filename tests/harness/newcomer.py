"""A shell like that of someone who has just built uroce, and types what the manual says."""
import shutil

from . import programs
from .support import ROOT
from .users import NOBODY, User, can_change_user, public_copy

PATIENCE = 60  # Seconds, for a whole script.


class Newcomer:
    """Root or a plain user, in a copy of the checkout that has the build, and no source."""

    def __init__(self, network, host, plain):
        plain = plain and can_change_user()  # If it cannot, the suite's own user is a plain one.
        self.host = host
        build = public_copy(network).parent
        self.folder = build / "checkout"
        for name in ("configs", "examples", "python"):
            shutil.copytree(ROOT / name, self.folder / name,
                            ignore=shutil.ignore_patterns("__pycache__", "rdma_metadata"))
        (self.folder / "build").symlink_to(build)
        if plain:
            for path in (self.folder, *self.folder.rglob("*")):
                if not path.is_symlink():
                    shutil.chown(path, NOBODY)
        self._prefix = User(build / "bin").options["prefix"] if plain else []
        network.callback(programs.stop_lingering_daemon, host, self._prefix, build / "bin/uroce")

    def start(self, script, path="build/bin", **env):
        """Types it into bash, which stops at the first failure, as does a shell that it opens."""
        typed = self.folder.parent / "typed"
        typed.write_text(script + "\n")
        # Debian gives a plain user no sbin.
        env = {"PATH": f"{self.folder / path}:" * bool(path) + "/usr/bin:/bin", "HOME": self.folder,
               "SHELL": "/bin/bash", "SHELLOPTS": "errexit", **env}
        with typed.open() as keyboard:
            typed.unlink()
            return self.host.spawn(*self._prefix, "env", "-i", "-C", self.folder,
                                   *(f"{name}={value}" for name, value in env.items()), "bash",
                                   stdin=keyboard)

    def run(self, script, status=0, **options):
        """The same, to its end. Returns the output."""
        return self.start(script, **options).finish(status, PATIENCE)
