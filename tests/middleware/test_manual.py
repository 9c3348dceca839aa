"""The recipes in the page on middleware work as written, for a plain user with no daemon yet."""
import json
import re

import pytest

from harness import require_tool

from .manual import MPI_RESULTS, Shell, recipe
from .sites import MIB


@pytest.fixture
def follow(network):
    """Runs the recipe for one device that has `mark`, and returns its output."""
    shell = Shell(network, network.pair()[0])
    return lambda mark, cwd="/": shell.run(recipe(mark), cwd)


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
    assert results.splitlines() == MPI_RESULTS
    assert json.loads(brace + stats)["totals"]["rx_bytes"] >= mebibytes * MIB
