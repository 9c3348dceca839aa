"""The recipes in the page on middleware work as written, for a plain user with no daemon yet."""
import json
import os
import re

import pytest

from harness import ROOT, programs, require_tool
from harness.programs import POLITE
from harness.users import User, can_change_user, public_copy

from .sites import DEADLINE, MIB

RECIPES = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/middleware.md").read_text(), re.DOTALL)


@pytest.fixture
def follow(network):
    """Runs the recipe that has `mark`, and returns its output."""
    host = network.pair()[0]
    folder = public_copy(network)
    nobody = User(folder)
    network.callback(programs.stop_lingering_daemon, host, **nobody.options)
    # In a user namespace a plain user seems to be root, which mpirun refuses.
    consent = {} if can_change_user() else {"OMPI_ALLOW_RUN_AS_ROOT": "1",
                                            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}

    def run(mark, cwd="/"):
        [recipe] = [text for text in RECIPES if mark in text]
        shell = host.spawn(*POLITE, *nobody.options["prefix"], "sh", "-ec", f"cd {cwd}\n{recipe}",
                           env={"PATH": f"{folder}:{os.environ['PATH']}", **consent})
        return shell.finish(timeout=DEADLINE)
    return run


def test_the_libfabric_recipe_works(follow):
    require_tool("fi_pingpong")
    assert len(re.findall(r"^1m +10 +=10 ", follow("fi_pingpong"), re.M)) == 2


def test_the_ucx_recipe_works(follow):
    require_tool("ucx_perftest")
    assert re.search(r"^Final: +1000 ", follow("ucx_perftest"), re.M)


# Of mpi_check.c's largest messages, four ranks exchange twelve, put four and get four, and an
# all-reduce needs six. Over libfabric, Open MPI keeps one host's windows in shared memory.
@pytest.mark.parametrize("mark, mebibytes", [("pml ucx", 26), ("mtl ofi", 18)])
def test_four_mpi_ranks_send_their_bytes_through_the_device(follow, mpi_job, mark, mebibytes):
    results, brace, stats = follow(mark, mpi_job.parent).partition("{")
    assert results.splitlines() == ["ok point-to-point", "ok all-reduce", "ok put and get",
                                    "ok fetch-and-add"]
    assert json.loads(brace + stats)["totals"]["rx_bytes"] >= mebibytes * MIB
