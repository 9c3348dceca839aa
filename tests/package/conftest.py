"""Debian roots with the package in them."""
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, Network

pytest.register_assert_rewrite("package.container")

from package.container import Container, prepared_root  # noqa: E402


@pytest.fixture(scope="session")
def installed_root():
    """The clean root, with the package and the tools of the README's first example."""
    clean = prepared_root("clean-root", "prepare-package.sh")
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
