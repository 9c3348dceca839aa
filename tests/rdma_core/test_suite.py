"""rdma-core's own tests, unmodified, under `uroce run`."""
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, unavailable

HERE = Path(__file__).parent
# Where Debian installs them, and where tools/prepare-tests.sh unpacks them otherwise.
SOURCES = [Path("/usr/share/doc/rdma-core/tests"), ROOT / "build/rdma-core-tests"]
PASSING_ON_RXE = (HERE / "passing-on-rxe.txt").read_text().split()
ATOMIC_WRITE = "tests.test_qpex.QpExTestCase.test_qp_ex_rc_atomic_write"
PASSING_SINCE = {44: 141, 56: 152}  # From this version of rdma-core on, so many tests pass.


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """The folder of the tests, with those that Debian compresses unpacked."""
    source = next((folder for folder in SOURCES if (folder / "run_tests.py").exists()), None)
    if source is None:
        unavailable("rdma-core's tests are missing: run tools/prepare-tests.sh")
    folder = tmp_path_factory.mktemp("rdma-core") / "tests"
    folder.mkdir()
    for path in source.glob("*.py*"):
        unpack = gzip.decompress if path.suffix == ".gz" else bytes
        (folder / path.name.removesuffix(".gz")).write_bytes(unpack(path.read_bytes()))
    return folder


@pytest.fixture(scope="module", params=["loopback", "veth"])
def outcomes(request, module_network, suite):
    """Each test's id, with "passed", "skipped: why" or "failed: traceback"."""
    if request.param == "veth":
        host, _ = module_network.pair()
        module_network.daemon(host, "--iface", "eth0")
    else:
        host = module_network.host()
        module_network.daemon(host)
    report = suite.with_name(f"{request.param}.json")
    host.uroce("run", "--", sys.executable, HERE / "record.py", suite, report, "--dev", "rxe0",
               timeout=300)
    return json.loads(report.read_text())


def test_all_that_pass_on_rxe_pass(outcomes):
    assert len(set(PASSING_ON_RXE)) == 96
    assert {test: outcomes.get(test) for test in PASSING_ON_RXE
            if outcomes.get(test) != "passed"} == {}


def test_atomic_write_passes(outcomes):
    assert outcomes[ATOMIC_WRITE] == "passed"


def test_as_many_pass_as_are_known_to_in_this_version(outcomes):
    package = subprocess.check_output(["dpkg-query", "-Wf", "${Version}", "python3-pyverbs"])
    installed = int(package.partition(b".")[0])
    floor = max(count for version, count in PASSING_SINCE.items() if version <= installed)
    assert list(outcomes.values()).count("passed") >= floor


def test_none_fails(outcomes):
    assert [f"{test} {how}" for test, how in outcomes.items() if how.startswith("failed")] == []


def test_the_manual_says_what_each_skipped_test_needs(outcomes):
    section = (ROOT / "docs/coming-from-rxe.md").read_text().split("## rdma-core's tests")[1]
    listed = tuple(name.rstrip("*") for name in re.findall(r"`(test_[\w.]+\*?)`", section))
    assert [f"{test} {how}" for test, how in outcomes.items() if how.startswith("skipped")
            and not test.removeprefix("tests.").startswith(listed)
            and not test.rpartition(".")[2].startswith(listed)] == []
