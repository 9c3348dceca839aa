"""The Debian package, in a clean root."""
import json
import re

import pytest

from harness import ROOT, require_tool, veth
from package.container import package

PYTEST_FILE = """
def test_a_region_starts_empty(start_uroce):
    daemon = start_uroce('mr = [{name = "words", size = 64}]')
    assert daemon.read("words", 0, 8) == bytes(8)
"""


def test_lintian_finds_no_error(host):
    host.run(require_tool("lintian"), "--allow-root", "--fail-on", "error", package(), timeout=300)


@pytest.mark.systems
def test_the_first_example_runs_as_a_plain_user(debian):
    assert not (debian.files / ROOT.relative_to("/") / "dev").exists()
    debian.check_first_example()


@pytest.mark.systems
@pytest.mark.parametrize("port, driver, user", [
    ("--vdev null", "net_null", 1000),
    ("--vdev ring", "net_ring", 1000),
    ("--vdev net_memif0,role=server", "net_memif", 1000),
    ("--vdev net_pcap0,tx_pcap=out.pcap", "net_pcap", 1000),
    ("--iface eth0", "net_af_packet", 0),
    ("--vdev net_tap0,iface=tap0", "net_tap", 0),
])
def test_the_dependencies_bring_the_driver(network, debian, port, driver, user):
    veth(debian.host, network.host())
    debian.run("mkdir /dev/net && mknod /dev/net/tun c 10 200", user=0)
    debian.spawn(f"uroce serve {port} --ip 10.0.0.1/24", user).wait_for("uroce: ready")
    assert json.loads(debian.run("uroce status --json", user))["ports"][0]["driver"] == driver


@pytest.mark.systems
@pytest.mark.parametrize("config", sorted(path.name for path in ROOT.glob("configs/*.toml")))
def test_a_copy_of_each_sample_config_is_served(debian, config):
    debian.spawn(f"""cp -r /usr/share/uroce/configs .
                     uroce serve --config configs/{config} --vdev null --ip 10.0.0.1/24
                 """).wait_for("uroce: ready")


@pytest.mark.systems
def test_pytest_finds_the_fixture_with_no_conftest(debian):
    debian.install("python3-pytest")
    (debian.files / "tmp/test_mine.py").write_text(PYTEST_FILE)
    assert "1 passed" in debian.run("pytest-3 test_mine.py", timeout=120)


@pytest.mark.systems
def test_the_dependencies_bring_what_liburoce_needs(debian):
    debian.run("python3 -c 'from uroce.embedded import Nic; Nic(ip=\"10.0.0.1\")'")


@pytest.mark.systems
def test_the_manual_is_there_with_all_that_it_links_to(debian):
    for source in [ROOT / "README.md", ROOT / "examples/README.md", *ROOT.glob("docs/*.md")]:
        page = debian.files / "usr/share/doc/uroce" / source.relative_to(ROOT)
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), page


@pytest.mark.systems
def test_the_example_scripts_can_be_executed(debian):
    debian.run("for script in /usr/share/uroce/examples/*.sh; do test -x $script; done")


@pytest.mark.systems
def test_systemd_accepts_the_units_and_rates_the_service_as_confined(debian):
    assert "systemd\n" not in debian.run("dpkg-query -Wf '${Package}\\n'")
    debian.install("systemd")
    # It only warns of a key that it does not know.
    assert debian.run("systemd-analyze verify --man=no uroce.service uroce.socket 2>&1") == ""
    debian.run("systemd-analyze security --offline=yes --threshold=20 uroce.service")
    assert debian.run("systemctl is-enabled uroce", status=1) == "disabled\n"


@pytest.mark.systems
def test_purging_leaves_only_the_user(debian):
    debian.run("python3 -c 'import uroce' && rm /tmp/uroce.deb && dpkg --purge uroce", user=0)
    assert debian.run("find / -xdev -name '*uroce*'", user=0) == ""
    assert "(uroce)" in debian.run("id uroce")
