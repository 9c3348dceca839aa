import pytest
import uroce

from harness import UROCE
from traffic.link import CONFIG, Link


@pytest.fixture(scope="package")
def lasting_link():
    with uroce.Daemon(CONFIG, program=UROCE) as daemon:
        yield Link(daemon)


@pytest.fixture
def link(lasting_link):
    """A daemon with no QP and no region, whose peer the test plays with scapy."""
    yield lasting_link
    lasting_link.clear()
