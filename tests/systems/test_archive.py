"""The portable archive in the minimal systems of prepare-archive.sh, as a plain user."""
import collections
import re
import shutil
import time
from pathlib import Path

import pytest

from harness.programs import READMES_RPING
from package.container import PATH, Container, archive, prepared_root

pytestmark = pytest.mark.systems

UNPACK = "mkdir tools && tar -xf uroce.tar.gz -C tools --strip-components=1"
WITH_UROCE = f"/tmp/tools/bin:{PATH}:/opt/conda/bin"
EVERYDAY_COMMANDS = """
mkdir -p work/a/b && cd work && seq 20000 >a/b/numbers && ln -s a/b link && mkfifo a/pipe
echo */*/num* && (cd link && pwd -P) && realpath link/numbers && readlink link
cp -a a copy && ls -R copy && find . -type f -size +1k -printf '%p %s %m\\n' | sort
tar -czf all.tgz --sort=name a && tar -tf all.tgz && tar -xOf all.tgz a/b/numbers | sha256sum
diff -r a/b copy/b && stat -c '%s %F' link a/pipe && sort --parallel=2 -rn link/numbers | sed 3q
sleep 0 & wait $! && getent passwd root && id && timeout 9 xargs echo </etc/debian_version
awk 'END { print NR; system("echo child") }' link/numbers && du -s --inodes a && namei link/numbers
cat absent 2>&1 || echo $?
cd .. && rm -r work
"""
PYTHON_FILE = """
import uroce
with uroce.Daemon('mr = {name = "words", size = 8}') as daemon:
    daemon.write("words", 0, b"uroce")
    print(daemon.read("words", 0, 5))
"""


def enter(host, system):
    container = Container(host, prepared_root(f"minimal/{system}", "prepare-archive.sh"))
    shutil.copy(archive(), container.files / "tmp/uroce.tar.gz")
    return container


@pytest.fixture
def old(host):
    container = enter(host, "glibc-2.34")
    container.run(UNPACK)
    return container


def same_under_the_shim(container, script):
    """The script's output, which the shim must not change."""
    (container.files / "tmp/script").write_text(script)
    plain = container.run("sh -e script 2>&1", path=WITH_UROCE)
    shimmed = "uroce run -- sh -ec 'grep -q liburoce-shim /proc/self/maps; sh -e script' 2>&1"
    assert container.run(shimmed, path=WITH_UROCE) == plain
    return plain


@pytest.mark.parametrize("system, glibc", [("bookworm", "2.36"), ("trixie", "2.41"),
                                           ("glibc-2.34", "2.34")])
def test_the_readmes_rping_is_done_five_seconds_after_unpacking_starts(host, system, glibc):
    container = enter(host, system)
    assert container.run("getconf GNU_LIBC_VERSION") == f"glibc {glibc}\n"
    assert not re.search("libstdc|librte|libisal|libpcap|libnuma", container.run("ls /usr/lib/*/"))
    start = time.monotonic()
    said = container.run(UNPACK + READMES_RPING, path=WITH_UROCE)
    assert time.monotonic() - start < 5
    assert said.count("ping data: rdma-ping-") == 3


def test_with_the_oldest_glibc_doctor_finds_no_fault(old):
    assert "rxe" in old.run("uroce run -- uroce doctor", path=WITH_UROCE)


def test_with_the_oldest_glibc_an_exception_reaches_its_handler(old):
    said = old.run("echo 'qp = [' >bad.toml; uroce serve --config bad.toml 2>&1", path=WITH_UROCE,
                   status=2)
    assert said.startswith("uroce: bad.toml")


def test_with_the_oldest_glibc_everyday_commands_are_the_same_under_the_shim(old):
    assert "/tmp/work/a/b/numbers\n" in same_under_the_shim(old, EVERYDAY_COMMANDS)


def test_with_the_oldest_glibc_its_functions_are_the_same_under_the_shim(old):
    shutil.copy(Path(__file__).with_name("libc_script.py"), old.files / "tmp")
    assert same_under_the_shim(old, "python libc_script.py") == "all as expected\n"


def test_no_hook_can_reach_an_outdated_version_of_its_function(host, old):
    """Before glibc 2.36, dlsym(RTLD_NEXT) gives a function's oldest version."""
    def addresses(file):
        found = collections.defaultdict(set)
        for line in host.run("nm", "--dynamic", "--defined-only", file).stdout.splitlines():
            address, _, name = line.split()
            found[name.partition("@")[0]].add(address)
        return found

    libc = addresses(old.files / "usr/lib/x86_64-linux-gnu/libc.so.6")
    hooks = addresses(old.files / "tmp/tools/lib/uroce/liburoce-shim.so")
    # libc_script.py calls each of these in a way that its oldest version gets wrong.
    assert {name for name in hooks if len(libc[name]) > 1} <= {"realpath", "glob", "glob64"}
    assert len(libc["realpath"]) == 2 and "realpath" in hooks


def test_with_the_oldest_glibc_and_python_the_module_starts_a_daemon(old):
    (old.files / "tmp/mine.py").write_text(PYTHON_FILE)
    assert old.run("PYTHONPATH=tools/lib/python /opt/conda/bin/python mine.py") == "b'uroce'\n"
