"""Stock programs on the verbs that rxe's provider lacks, however they come by libibverbs."""
import re

import pytest

from harness import conda_rdma_core, programs, require_tool
from harness.programs import FIGURE, POLITE

from .forwarding import through_dlopen
from .sites import DEADLINE


@pytest.fixture(scope="module")
def daemons(module_network):
    return [module_network.daemon(host, "--iface", "eth0") for host in module_network.pair()]


@pytest.fixture(params=[
    ("distribution", "linked"), ("distribution", "dlopen"),
    *(pytest.param(("conda", how), marks=pytest.mark.systems) for how in ("linked", "dlopen"))],
    ids="-".join)
def run_pair(request, daemons, tmp_path):
    """Runs a program as a server and its client, and gives what the client said."""
    source, how = request.param
    prefix = conda_rdma_core() if source == "conda" else None

    def run(name, *arguments):
        path = [tmp_path, *([prefix / "lib"] if prefix else [])]
        is_condas = prefix and (prefix / "bin" / name).exists()
        program = prefix / "bin" / name if is_condas else require_tool(name)
        if how == "dlopen":
            program = through_dlopen(program, tmp_path)
        command = ["env", f"LD_LIBRARY_PATH={':'.join(map(str, path))}", program, *arguments]
        outputs = programs.run_pair(*daemons, command, "10.0.0.1", prefix=POLITE, timeout=DEADLINE)
        assert "invalid data" not in "".join(outputs)
        return outputs[1]
    return run


@pytest.mark.parametrize("command", [
    "ibv_xsrq_pingpong", "ibv_xsrq_pingpong -e", "ibv_rc_pingpong -c -o", "ibv_rc_pingpong -c -O",
    "ibv_rc_pingpong -c -o -P", "ibv_rc_pingpong -c -j"])
def test_a_pingpong_passes(run_pair, command):
    success = "success" if "xsrq" in command else "20 iters in"
    assert success in run_pair(*command.split(), "-g", 1, "-n", 20)


def test_a_pingpong_measures_with_timestamps(run_pair):
    output = run_pair("ibv_rc_pingpong", "-t", "-g", 1, "-n", 20)
    most, least = (int(re.search(rf"{word} receive completion clock cycles = (\d+)", output)[1])
                   for word in ("Max", "Min"))
    assert 0 < least <= most < DEADLINE * 10**9


@pytest.mark.parametrize("command", [
    *(f"{program} {flags}" for flags in ("-c XRC", "--odp")
      for program in ("ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_send_lat")),
    "ib_atomic_bw -c XRC"])  # It refuses --odp on any device.
def test_perftest_passes(run_pair, command):
    output = run_pair(*command.split(), "-F", "-n", 20, "-u", 20, "-x", 1)
    assert re.search(rf"^ *\d+ +20 +{FIGURE}", output, re.M), output
