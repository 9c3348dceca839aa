"""Where the programs are, and how to wait."""
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
UROCE = Path(os.environ.get("UROCE", ROOT / "build/bin/uroce")).absolute()
CONDA_RDMA_CORE = ROOT / "build/conda-rdma-core"
PATIENCE = 30  # Seconds. Only a failing test waits this long.
FOR_WANT_OF_ROOT = "needs root: "


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the first true value of `condition()`. `what` may be a function, for late text."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return value


def unavailable(why):
    """Skips the test, except in CI, where a skip would hide that it never ran."""
    if os.environ.get("CI") == "true":
        pytest.fail(why)
    pytest.skip(why)


def needs_root(why):
    """Skips the test. A plain user's CI cannot mend this, so the end of the run lists it."""
    pytest.skip(FOR_WANT_OF_ROOT + why)


def require_tool(name):
    """The path of an installed program."""
    return shutil.which(name) or unavailable(f"{name} is not installed")


def shared_library(path, source, *flags):
    """Compiles C, from a file or from text, and returns `path`."""
    text = source if isinstance(source, str) else None
    subprocess.run([require_tool("cc"), "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o",
                    path, *(["-xc", "-"] if text else [source]), *flags],
                   input=text, text=True, check=True)
    return path


def conda_rdma_core():
    """The prefix of conda-forge's rdma-core, which is newer than any Debian's."""
    if not (CONDA_RDMA_CORE / "complete").exists():
        unavailable(f"{CONDA_RDMA_CORE} is missing: `./dev test --all` makes it, given micromamba")
    return CONDA_RDMA_CORE


def built(name):
    """The path of a program that is built beside uroce."""
    path = UROCE.with_name(name)
    if not path.exists():
        pytest.fail(f"{path} is not built")
    return path
