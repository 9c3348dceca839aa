"""The recipes in the page on middleware, and a plain user's shell to run them in."""
import os
import re

from harness import ROOT, programs
from harness.programs import POLITE
from harness.users import User, can_change_user, public_copy

from .sites import DEADLINE

RECIPES = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/middleware.md").read_text(), re.DOTALL)
MPI_RESULTS = ["ok point-to-point", "ok all-reduce", "ok put and get", "ok fetch-and-add"]


def recipe(mark, nodes=False):
    """The one that has `mark`, among those for one device or those for several."""
    [text] = [text for text in RECIPES if mark in text and ("--only" in text) == nodes]
    return text


class Shell:
    """A plain user's, on a host with no daemon yet."""

    def __init__(self, network, host):
        folder = public_copy(network)
        nobody = User(folder)
        network.callback(programs.stop_lingering_daemon, host, **nobody.options)
        self._host = host
        self._prefix = [*POLITE, *nobody.options["prefix"]]
        self._env = {"PATH": f"{folder}:{os.environ['PATH']}"}
        # In a user namespace a plain user seems to be root, which mpirun refuses.
        if not can_change_user():
            self._env.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")

    def run(self, script, cwd="/"):
        """Returns the output."""
        shell = self._host.spawn(*self._prefix, "sh", "-ec", f"cd {cwd}\n{script}", env=self._env)
        return shell.finish(timeout=DEADLINE)
