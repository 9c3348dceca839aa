"""./dev works in a new Debian 13 root, with that release's compilers, libraries and tools."""
import re

import pytest

from harness import ROOT, needs_root, unavailable
from harness.users import can_change_user

pytestmark = pytest.mark.systems

HOUR = 3600
# Those of the compilers, the linker, CMake and pytest.
WARNING = re.compile(r".*(?:\bwarning: |CMake .*Warning|= warnings summary =).*")


def dev(host, command):
    """Runs `./dev COMMAND` in the root that has its packages, and returns all that it printed."""
    root = ROOT / f"build/debian13-{command}"
    if not can_change_user():
        needs_root("it enters a Debian root")
    if not root.with_suffix(".made").exists():
        unavailable(f"{root} is missing: run tests/systems/prepare-debian13.sh")
    assert 'VERSION_ID="13"' in (root / "usr/lib/os-release").read_text()
    # With CI set, a test that lacks its tool fails there and does not skip.
    process = host.spawn(ROOT / "tools/in-root.sh", root, "./dev", command, env={"CI": "true"})
    output = process.finish(timeout=2 * HOUR)
    assert WARNING.findall(output) == []
    return output


def test_the_demo_runs(host):
    output = dev(host, "demo")
    assert "hello over RoCE!" in output and "1000 iters in" in output


def test_all_of_dev_test_passes(host):
    """It takes as long as it does on this machine, and the first time it also compiles the tree."""
    assert re.search(r"^=+ \d+ passed.* =+$", dev(host, "test"), re.M)
