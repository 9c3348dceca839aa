"""The arm64 archive, unpacked by a plain user in an emulated machine, once for each size of page.

The emulator keeps the host's order of memory, so nothing here can show a missing barrier.
"""
import re
import shlex
import subprocess
import tarfile

import pytest

from harness import ROOT, Network
from systems.arm64_guest import BUILD, SYSROOT, Guest, only

pytestmark = pytest.mark.systems

PAGE_BYTES = {"arm64": 4 << 10, "arm64-16k": 16 << 10}
NEEDS_A_SMALL_MTU = "refuse_path_mtu"
# Each moves a gibibyte, makes a million requests, or makes 16,384 objects.
TOO_LONG = ("gib_", "limits_cq_depth", "limits_srq_depth", "limits_qp_depth", "limits_count_")


def archive():
    return only(BUILD, "package/uroce-*-linux-aarch64.tar.gz")


def quoted(path):
    return shlex.quote(str(path))


@pytest.fixture(scope="module", params=PAGE_BYTES)
def guest(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm64")
    files = [archive(), only(BUILD, "bin/verbs-check"), only(BUILD, "bin/cm-check")]
    with Network(folder) as network:
        made = Guest(network.host(), folder, request.param)
        page_kib = made.run("uname -m; grep -m1 KernelPageSize /proc/self/smaps").split()
        assert (page_kib[0], int(page_kib[2]) << 10) == ("aarch64", PAGE_BYTES[request.param])
        made.run(f"cp {quoted(files[0])} /tmp; cp {quoted(files[1])} {quoted(files[2])} /usr/bin")
        made.run(f"tar -xzf {files[0].name}", user="nobody")
        yield made


def test_the_archive_can_be_loaded_into_pages_of_64_kib(tmp_path):
    with tarfile.open(archive()) as packed:
        files = {member.name: packed.extractfile(member).read()
                 for member in packed if member.isfile()}
    programs = {name: data for name, data in files.items() if data.startswith(b"\x7fELF")}
    assert {"uroce", "liburoce-shim.so"} <= {name.rpartition("/")[2] for name in programs}
    for name, data in programs.items():
        (tmp_path / "program").write_bytes(data)
        headers = subprocess.check_output(["readelf", "-hlW", tmp_path / "program"], text=True)
        assert "AArch64" in headers, name
        assert set(re.findall(r"^ +LOAD .* (\w+)$", headers, re.M)) == {"0x10000"}, name


def test_the_unit_tests_pass(guest):
    libraries = ":".join(f"{SYSROOT}/{lib}/aarch64-linux-gnu" for lib in ("lib", "usr/lib"))
    output = guest.run(
        f"LD_LIBRARY_PATH={quoted(libraries)} {quoted(only(BUILD, 'bin/unit_tests'))}")
    # The guest's terminal gives the words a colour.
    assert re.search(r"All tests passed\S* \(\d+ assertions in \d{3,} test cases\)", output), output


def test_the_rping_of_the_readme_works(guest):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    commands = next(block for block in blocks if "rping -c" in block)
    assert guest.run(commands + "wait $!", user="nobody").count("ping data") == 3


def test_the_verbs_checks_pass(guest):
    names = [name for name in guest.run("verbs-check --list").split()
             if name != NEEDS_A_SMALL_MTU and not name.startswith(TOO_LONG)]
    assert len(names) > 100
    output = guest.run(f"uroce run -- verbs-check {' '.join(names)}", user="nobody")
    assert output.splitlines() == [f"ok {name}" for name in names]


def test_the_checks_of_the_connection_manager_pass(guest):
    output = guest.run("uroce run -- cm-check options 127.0.0.1", user="nobody")
    assert {line.split()[0] for line in output.splitlines()} == {"ok"}, output


def rping_between(first, second):
    """Starts a daemon with each of these arguments, and sends over 1,000 frames each way."""
    return f"""
        serve() {{
            export UROCE_SOCKET=/tmp/$1.sock
            uroce serve $2 --ip $1/24 &
            daemons="$daemons $!"
            until uroce status >/dev/null 2>&1; do kill -0 $!; sleep 0.1; done
        }}
        trap 'kill $daemons; wait' EXIT
        serve 192.0.2.1 "{first}"
        uroce run -- rping -s -a 192.0.2.1 -C 20 -S 60000 -V &
        server=$!
        until uroce status | grep -q :7174; do kill -0 $server; sleep 0.1; done
        serve 192.0.2.2 "{second}"
        uroce run -- rping -c -a 192.0.2.1 -C 20 -S 60000 -V -v | grep -c 'ping data'
        wait $server
    """


def test_rping_goes_round_the_rings_of_an_interface(guest):
    guest.run("ip link add type veth; ip link set veth0 up; ip link set veth1 up")
    assert "20" in guest.run(rping_between("--iface veth0", "--iface veth1")).splitlines()


def test_rping_crosses_a_link_in_shared_memory(guest):
    assert "20" in guest.run(rping_between("--link wire", "--link wire")).splitlines()
