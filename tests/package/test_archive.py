"""The portable archive, unpacked on this machine. tests/systems takes it to others."""
import json
import os
import platform
import re
import socket
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from scapy.utils import rdpcap

from harness import (ROOT, programs, require_taps, require_tool, roce, wait_until,
                     write_pcap)
from harness.peer import Peer
from harness.roce import ACK, Op
from harness.users import User, require_other_users
from package.container import archive
from wire.rig import IP, MAC, PATH, PEER_IP, PEER_MAC, TARGET, Requests, Rig, ack, briefs

OWN = f'[port]\nip = "{IP}/24"\nmac = "{MAC}"\n{TARGET}'
REQUESTS = [Requests().write(100), Requests().read(101)]
ANSWERS = [ack(100, 1), (Op.READ_ONLY, ACK, 101, 2)]
PYTEST_FILE = """
import os

def test_the_daemon_is_the_archives(start_uroce):
    daemon = start_uroce('mr = [{name = "words", size = 64}]')
    assert daemon.read("words", 0, 8) == bytes(8)
    assert os.readlink(f"/proc/{daemon.status()['pid']}/exe") == os.environ["EXPECTED"]
"""


@pytest.fixture(scope="module")
def top():
    """Read-only, at a path that LD_PRELOAD cannot name. Beside it is a link to its program."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name, "my tools:1")
        folder.mkdir()
        subprocess.run(["tar", "-xf", archive(), "--no-same-owner", "-pC", folder], check=True)
        [unpacked] = folder.iterdir()
        Path(name, "uroce").symlink_to(unpacked / "bin/uroce")
        for path in (folder, folder.parent):
            path.chmod(0o755)
        subprocess.run(["chmod", "-R", "a-w", folder], check=True)
        yield unpacked


@pytest.fixture
def uroce(top):
    return top / "bin/uroce"


def mapped_files(pid):
    return set(map(Path, re.findall(r" (/.*\.so\b.*)", Path(f"/proc/{pid}/maps").read_text())))


def ping(server_place, client_place, address, *more, **options):
    words = ["-a", address, "-C", 3, "-V", *more]
    server = programs.start_server(server_place, "rping", "-s", *words, port=7174, cm=True,
                                   **options)
    said = programs.run(client_place, "rping", "-c", "-v", *words, **options)
    assert said.count("ping data: rdma-ping-") == 3
    server.finish()


@pytest.mark.parametrize("name", ["bin/uroce", "lib/uroce/liburoce-shim.so"])
def test_the_binaries_are_hardened(top, name):
    said = subprocess.check_output(["readelf", "-hldW", "--dyn-syms", top / name], text=True)
    assert re.search(r"Type: +DYN", said) and re.search(r"GNU_STACK .* RW ", said)
    assert "GNU_RELRO" in said and "BIND_NOW" in said
    assert "UND __stack_chk_fail@" in said and re.search(r"UND __\w+_chk@", said)


def test_all_is_under_one_folder_that_names_the_version_and_the_processor(host, uroce):
    name = f"uroce-{host.run(uroce, '--version').stdout.split()[1]}-linux-{platform.machine()}"
    assert archive().name == f"{name}.tar.gz"
    with tarfile.open(archive()) as members:
        for member in members:
            assert Path(member.name).parts[0] == name
            assert (member.uid, member.gid) == (0, 0) and member.mode in (0o644, 0o755), member


def test_the_manual_is_there_with_all_that_it_links_to(top):
    for source in [ROOT / "README.md", ROOT / "examples/README.md", *ROOT.glob("docs/*.md")]:
        page = top / "share/doc/uroce" / source.relative_to(ROOT)
        for target in re.findall(r"\]\(([^):#]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), page


def test_the_binaries_are_stripped_and_need_nothing_but_glibc_2_34(host, top, uroce):
    libraries = list((top / "lib/uroce").iterdir())
    assert "liburoce-shim.so" in [library.name for library in libraries]
    for file in [uroce, *libraries]:
        headers = host.run("objdump", "--private-headers", "--syms", file).stdout
        assert "no symbols" in headers, file
        for name in re.findall(r"NEEDED +(\S+)", headers):
            assert (re.match(r"lib[cm]\.so|ld-linux", name)
                    or (top / "lib/uroce" / name).exists()), file
        versions = re.findall(r" GLIBC_(\S+)", headers.partition("Version References")[2])
        assert max(int(version.split(".")[1]) for version in versions) <= 34, file


def test_packaging_names_what_a_program_needs_beyond_that(host, tmp_path):
    source = """#include <stdlib.h>
                #include <zlib.h>
                int main() { return arc4random() + *zlibVersion(); }"""
    host.run("c++", "-xc++", "-", "-o", tmp_path / "new", "-lz", input=source)
    said = host.run("/usr/bin/python3", "-Bc", "import archive, pathlib, sys; "
                    "archive.check('readelf', [pathlib.Path(sys.argv[1])])", tmp_path / "new",
                    cwd=ROOT / "packaging", status=1).stderr
    assert "new needs libz.so.1, arc4random@GLIBC_2.36, which" in said


def test_each_bundled_library_has_its_notice_with_the_licences_that_it_names(top):
    folder = top / "share/doc/uroce/notices"
    for source in ["dpdk", "libisal", "libmnl", "libpcap", "zlib", "numactl", "xdp-tools", "libbpf",
                   "elfutils", "spdlog", "fmtlib", "tomlplusplus", "cli11", "nlohmann-json3",
                   "robin-map", "boost*", "gcc-*"]:
        assert list(folder.glob(f"{source}.txt")), source
    for notice in folder.glob("*.txt"):
        text = notice.read_text()
        assert "Copyright" in text, notice
        for licence in re.findall(r"common-licenses/(L?GPL-[\d.]*\d|Apache-2.0)", text):
            assert (folder / "common-licenses" / licence).exists(), notice


def test_a_plain_user_runs_rping_through_a_link_to_the_program(network, host, top):
    user = User(top.parents[1])
    network.callback(programs.stop_lingering_daemon, host, **user.options)
    words = ["-a", "127.0.0.1", "-C", 3]
    server = programs.start(host, "rping", "-s", *words, **user.options)
    wait_until(lambda: ":7174" in user.uroce(host, "status", status=None).stdout,
               lambda: f"rping to listen. It said:\n{server.output}")
    assert top / "lib/uroce/liburoce-shim.so" in mapped_files(server.pid)
    said = programs.run(host, "rping", "-c", "-v", *words, flags=["--loss", "2%"], **user.options)
    assert said.count("ping data: rdma-ping-") == 3
    server.finish()


def test_the_daemon_loads_nothing_of_this_machines_but_libc(network, host, top, uroce):
    [system] = {file.parent for file in mapped_files("self") if file.name == "libc.so.6"}
    assert list(system.glob("dpdk/pmds-*/*.so*")) and (system / "libmnl.so.0").exists()
    daemon = network.daemon(host, "--vdev", "null", uroce=uroce, config=OWN,
                            env={"LD_LIBRARY_PATH": str(system)})
    foreign = {file.name for file in mapped_files(daemon.pid) if not file.is_relative_to(top)}
    assert {name for name in foreign if "ld-linux" not in name} == {"libc.so.6", "libm.so.6"}


def test_pytest_finds_the_fixture_and_that_finds_the_archives_program(host, top, uroce, tmp_path):
    (tmp_path / "test_mine.py").write_text(PYTEST_FILE)
    (tmp_path / "modules").symlink_to(top / "lib/python")  # PYTHONPATH splits at a colon.
    result = host.run("/usr/bin/python3", "-Bm", "pytest", "test_mine.py", cwd=tmp_path,
                      env={"PYTHONPATH": "modules", "UROCE": "", "EXPECTED": str(uroce)},
                      timeout=120)
    assert "1 passed" in result.stdout


def test_af_packet_answers_with_only_the_capability_for_raw_sockets(network, uroce):
    near, far = network.pair((None, None), macs=(MAC, PEER_MAC))
    daemon = network.daemon(near, "--iface", "eth0", config=OWN, uroce=uroce,
                            prefix=["setpriv", "--bounding-set=-all,+net_raw"])
    assert Rig(daemon, Peer(far, PATH)).answers(*REQUESTS) == ANSWERS


def test_a_tap_answers(network, host, uroce):
    require_taps()
    daemon = network.daemon(host, "--vdev", "net_tap0,iface=tap0", config=OWN, uroce=uroce)
    assert Rig(daemon, Peer(host, PATH, "tap0")).answers(*REQUESTS) == ANSWERS


def test_af_xdp_answers_with_no_file_of_libxdps(network, uroce, tmp_path):
    require_other_users()
    try:
        socket.socket(44, socket.SOCK_RAW).close()
    except OSError as error:
        pytest.skip(f"this kernel gives no AF_XDP socket: {error}")
    near, far = network.pair((f"{IP}/24", f"{PEER_IP}/24"), macs=(MAC, PEER_MAC))
    daemon = network.daemon(near, "--vdev", "net_af_xdp0,iface=eth0", config=TARGET, uroce=uroce,
                            env={"LIBXDP_OBJECT_PATH": str(tmp_path)})
    far.run(require_tool("ping"), "-c", 1, "-w", 20, IP)
    assert Rig(daemon, Peer(far, PATH)).answers(*REQUESTS) == ANSWERS


def test_pcap_answers_one_file_into_another(network, host, uroce, tmp_path):
    write_pcap(tmp_path / "in.pcap", map(PATH.frame, REQUESTS))
    daemon = network.daemon(host, "--vdev", "net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap",
                            config=OWN, cwd=tmp_path, uroce=uroce)
    wait_until(lambda: daemon.stats()["totals"]["tx_packets"] == 2, "two replies")
    daemon.stop()
    assert briefs(map(roce.parse, rdpcap(str(tmp_path / "out.pcap")))) == ANSWERS


@pytest.mark.parametrize("driver, returns", [("null", False), ("ring", True)])
def test_null_takes_frames_and_ring_gives_them_back(network, host, uroce, driver, returns):
    daemon = network.daemon(host, "--vdev", driver, config=OWN, uroce=uroce)
    programs.start(daemon, "rping", "-c", "-a", PEER_IP, uroce=uroce)  # It asks by ARP.
    wait_until(lambda: daemon.stats()["totals"]["rx_frames" if returns else "tx_frames"], "a frame")
    assert bool(daemon.stats()["totals"]["rx_frames"]) == returns


def test_memif_notices_each_peer_that_leaves(network, host, uroce):
    def start(role, address, more=""):
        vdev = f"net_memif0,role={role}{more}"
        return network.daemon(host, "--vdev", vdev, "--ip", f"{address}/24", socket=f"@{role}",
                              uroce=uroce)

    server = start("server", IP)
    # Each client's rings are laid out differently, and a frame takes a chain of their buffers.
    for layout in (",bsize=1024,rsize=10", ",bsize=512,rsize=8"):
        client = start("client", PEER_IP, f"{layout},mac={PEER_MAC}")
        wait_until(lambda: server.port()["link"] == client.port()["link"] == "up", "the link")
        ping(server, client, IP, "-S", 20000, uroce=uroce)
        client.stop()
        wait_until(lambda: server.port()["link"] == "down", "the link to go down")


def test_a_link_joins_two_daemons(network, host, uroce):
    name = f"archive{os.getpid()}"
    a, b = (network.daemon(host, "--link", name, socket=f"@{end}", uroce=uroce) for end in "ab")
    ping(a, b, "192.0.2.1", uroce=uroce)


@pytest.mark.parametrize("arguments, status, complaint", [
    ("--pci 0000:ff:1f.7", 1, "has no driver for a PCI NIC such as 0000:ff:1f.7"),
    ("--vdev net_vhost0,iface=v", 2, "It has these: af_packet af_xdp memif null pcap ring tap"),
    ("--vdev null -- -d librte_net_vhost.so", 2, "the portable archive's uroce can load none"),
])
def test_a_driver_that_it_lacks_is_named(host, uroce, arguments, status, complaint):
    result = host.run(uroce, "serve", "--ip", f"{IP}/24", *arguments.split(), status=status)
    assert complaint in result.stderr


def test_doctor_says_that_it_cannot_drive_a_pci_nic(host, uroce):
    report = host.run(uroce, "doctor", "--pci", "0000:ff:1f.7", "--json", status=1).stdout
    [check] = [check for check in json.loads(report)["checks"] if check["name"] == "pci"]
    assert "has no driver for a PCI NIC" in check["message"] and "Debian package" in check["fix"]
