"""Debian roots with the package in them."""
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, Network, unavailable

pytest.register_assert_rewrite("package.container")

from package.container import Container  # noqa: E402


@pytest.fixture(scope="session")
def installed_root():
    """The clean root, with the package and the tools of the README's first example."""
    clean = ROOT / "build/clean-root"
    if not clean.is_dir():
        unavailable("there is no clean root: run tests/package/make-root.sh as root")
    # Not in /tmp, which a guest cannot see.
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        root = Path(folder) / "root"
        subprocess.run(["cp", "-a", clean, root], check=True)
        with Network(Path(folder)) as network:
            container = Container(network.host(), root, keep=True)
            container.install_uroce()
            container.install("ibverbs-utils", "rdmacm-utils")
        yield root


@pytest.fixture
def debian(host, installed_root):
    return Container(host, installed_root)
