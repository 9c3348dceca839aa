"""The shim that serves the distribution's rdma-core serves conda-forge's too."""
import re
import subprocess
from pathlib import Path

import pytest

from harness import built, conda_rdma_core, programs, require_tool
from harness.programs import POLITE

from .sites import DEADLINE

pytestmark = pytest.mark.systems

VERBS = {"libibverbs", "librxe"}
VERBS_AND_CM = {*VERBS, "librdmacm"}


@pytest.fixture(scope="module")
def daemons(module_network):
    return [module_network.daemon(host, "--iface", "eth0") for host in module_network.pair()]


class Conda:
    """Starts programs on conda-forge's libraries, and has the loader log those that it loads."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []
        self.prefix = conda_rdma_core()

    def start(self, how, daemon, program, *arguments, **options):
        """`how` is a function of harness.programs. Conda's own programs know where to look."""
        is_its_own = self.prefix in Path(program).parents
        path = [] if is_its_own else [f"LD_LIBRARY_PATH={self.prefix}/lib"]
        log = ["LD_DEBUG=libs", f"LD_DEBUG_OUTPUT={self._folder}/loader"]
        self._started.append(
            how(daemon, "env", *path, *log, program, *arguments, prefix=POLITE, **options))
        return self._started[-1]

    def assert_loaded(self, names):
        for process in self._started:
            log = (self._folder / f"loader.{process.pid}").read_text()
            loaded = re.findall(r"calling init: (\S*/(libibverbs|librdmacm|librxe)\b\S*)", log)
            assert {name for _, name in loaded} == names
            for path, _ in loaded:
                assert self.prefix.resolve() in Path(path).resolve().parents


@pytest.fixture
def conda(tmp_path):
    return Conda(tmp_path)


@pytest.mark.parametrize("kind", ["rc", "uc", "ud", "srq"])
def test_its_pingpong_talks_to_the_distributions(daemons, conda, kind):
    program, flags = f"ibv_{kind}_pingpong", ["-g", 1, "-n", 20, "-c"]
    server = conda.start(programs.start_server, daemons[0], conda.prefix / "bin" / program, *flags)
    client = programs.start(daemons[1], program, *flags, "10.0.0.1", prefix=POLITE)
    for output in (client.finish(timeout=DEADLINE), server.finish()):
        assert "20 iters in" in output and "invalid data" not in output, output
    conda.assert_loaded(VERBS)


@pytest.mark.parametrize("program, server_flags, client_flags, success", [
    ("rping", "-s -C 10 -V -v", "-c -a 10.0.0.1 -C 10 -V -v", "ping data: rdma-ping-9:"),
    ("ucmatose", "-c 4", "-c 4 -s 10.0.0.1", "data transfers complete"),
    ("udaddy", "", "-s 10.0.0.1", "data transfers complete")])
def test_its_rdma_cm_programs_pass(daemons, conda, program, server_flags, client_flags, success):
    program = conda.prefix / "bin" / program
    server = conda.start(programs.start_server, daemons[0], program, *server_flags.split(),
                         port=None, cm=True)
    client = conda.start(programs.start, daemons[1], program, *client_flags.split())
    for output in (client.finish(timeout=DEADLINE), server.finish()):
        assert success in output
    conda.assert_loaded(VERBS_AND_CM)


def test_verbs_check_passes_on_its_libraries(daemons, conda):
    program = built("verbs-check")
    names = [name for name in programs.run(daemons[0], program, "--list").split()
             if not name.startswith(("gib_", "limits_", "user_"))]
    output = conda.start(programs.start, daemons[0], program, *names).finish(timeout=900)
    assert names and output.splitlines() == [f"ok {name}" for name in names]
    conda.assert_loaded(VERBS)


@pytest.mark.parametrize("flags", ["", "--loss 4% --duplicate 3% --reorder 3% --seed 1"])
def test_flush_passes_on_its_libraries(daemons, conda, flags):
    output = conda.start(programs.start, daemons[0], built("verbs-check"), "wr_flush_",
                         flags=flags.split()).finish(timeout=DEADLINE)
    assert output.count("ok wr_flush_") == len(output.splitlines()) > 1
    conda.assert_loaded(VERBS)


def test_its_librdmacm_resolves_addrinfo_and_writes_events(daemons, tmp_path):
    program, prefix = tmp_path / "addrinfo", conda_rdma_core()
    subprocess.run([require_tool("cc"), "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include", "-o",
                    program, Path(__file__).with_name("addrinfo.c"), f"-L{prefix}/lib",
                    f"-Wl,-rpath,{prefix}/lib", "-lrdmacm"], check=True)
    assert programs.run(daemons[0], program, "10.0.0.2").splitlines() == [
        "RDMA_CM_EVENT_ADDRINFO_RESOLVED 0", "10.0.0.2 port 7471", "RDMA_CM_EVENT_ADDR_RESOLVED 0",
        "RDMA_CM_EVENT_USER 5", "argument 77"]
    assert "RAI_SA needs InfiniBand" in daemons[0].why()[-1]["explanation"]


def test_a_daemon_starts_on_demand_with_its_libraries_on_the_path(daemons, network, host):
    """DPDK's drivers then load them into the daemon too."""
    network.callback(programs.stop_lingering_daemon, host)
    programs.run(host, built("cm-check"), "options", "127.0.0.1", timeout=DEADLINE,
                 env={"LD_LIBRARY_PATH": f"{conda_rdma_core()}/lib"})
