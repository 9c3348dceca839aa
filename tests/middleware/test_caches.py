"""The shim's hooks leave those of UCX and libfabric working."""
import subprocess
from pathlib import Path

import pytest

from harness import programs, require_tool


@pytest.fixture(scope="module")
def cache_check(tmp_path_factory):
    program = tmp_path_factory.mktemp("caches") / "cache_check"
    subprocess.run([require_tool("cc"), "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-o",
                    program, Path(__file__).with_name("cache_check.c"), "-lucp", "-lfabric"],
                   check=True)
    return program


@pytest.mark.parametrize("library, variables", [
    ("ucx", {"UCX_TLS": "rc_verbs,ud_verbs"}),
    ("libfabric", {"FI_MR_CACHE_MONITOR": "memhooks"})])
def test_a_registration_cache_learns_of_each_release(daemon, cache_check, library, variables):
    output = programs.run(daemon, cache_check, library, env=variables)
    assert output.splitlines() == ["munmap: seen", "madvise: seen", "mremap: seen", "free: seen"]
