"""Puts the whole run in a network namespace of its own, and gives every test its hosts."""
import os

import pytest

pytest.register_assert_rewrite("harness", "wire.rig")

from harness import Network, enter_private_namespace  # noqa: E402
from harness.newcomer import Newcomer  # noqa: E402
from harness.support import FOR_WANT_OF_ROOT  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--interop", action="store_true",
                     help="also run the tests against Linux's rxe in QEMU")
    parser.addoption("--all", action="store_true",
                     help="also run those, and the tests on other systems")


def pytest_configure():
    os.environ.pop("UROCE_SOCKET", None)  # It would name a daemon that is not ours.
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    # pytest names its temporary folder after the user, and in a user namespace everyone is root.
    os.environ["LOGNAME"] = f"uid{os.getuid()}"
    try:
        enter_private_namespace()
    except OSError as error:
        raise pytest.UsageError(
            f"cannot make a network namespace ({error}): run as root, or allow user namespaces")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if config.getoption("--all"):
            return True
        if item.get_closest_marker("interop"):
            return config.getoption("--interop")
        return not item.get_closest_marker("systems")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_terminal_summary(terminalreporter):
    skipped = sorted(report.nodeid for report in terminalreporter.stats.get("skipped", [])
                     if FOR_WANT_OF_ROOT in report.longrepr[2])
    if skipped:
        terminalreporter.section(f"{len(skipped)} skipped for want of root")
        terminalreporter.line("\n".join(skipped))


@pytest.fixture
def network(tmp_path):
    """Makes hosts, links and daemons that last for one test."""
    with Network(tmp_path) as made:
        yield made


@pytest.fixture(scope="module")
def module_network(tmp_path_factory):
    """The same, for those that the tests of one file share."""
    with Network(tmp_path_factory.mktemp("network")) as made:
        yield made


@pytest.fixture
def host(network):
    """A host with only a loopback interface."""
    return network.host()


@pytest.fixture
def daemon(network, host):
    """A loopback device on that host."""
    return network.daemon(host)


@pytest.fixture
def plain_user(network, host):
    """A Newcomer without privilege."""
    return Newcomer(network, host, plain=True)


@pytest.fixture(params=["root", "plain user"])
def anyone(request, network, host):
    """Runs the test once for each kind of Newcomer."""
    return Newcomer(network, host, plain=request.param != "root")
