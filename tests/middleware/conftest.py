"""Gives each test the sites, and the MPI job."""
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import Network, require_tool

from .sites import SITES


@pytest.fixture(scope="module", params=SITES)
def site(request, tmp_path_factory):
    with Network(tmp_path_factory.mktemp("site")) as network:
        yield SITES[request.param](network)


@pytest.fixture(scope="session")
def mpi_job():
    """mpi_check.c, built as `job` in a folder that every user can read."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        job = Path(folder, "job")
        subprocess.run([require_tool("mpicc"), "-O2", "-Wall", "-Wextra", "-Werror", "-o", job,
                        Path(__file__).with_name("mpi_check.c")], check=True)
        for path in (job.parent, job):
            path.chmod(0o755)
        yield job
