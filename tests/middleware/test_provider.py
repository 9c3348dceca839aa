"""The shim's own verbs reach programs however they load libibverbs, and only on our contexts."""
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, programs, require_tool, unavailable

HERE = Path(__file__).parent
NEWER = ROOT / "build/conda-rdma-core"

PYVERBS = """
from pyverbs import cq, device, enums, pd, qp, wr
context = device.Context(name="rxe0")
queue = cq.CQ(context, 8)
pair = qp.QP(pd.PD(context), qp.QPInitAttr(scq=queue, rcq=queue, cap=qp.QPCap(max_recv_wr=4)))
pair.to_init(qp.QPAttr())
for _ in range(2):
    pair.post_recv(wr.RecvWR(num_sge=1, sg=[wr.SGE(0, 0, 0)]))
pair.modify(qp.QPAttr(qp_state=enums.IBV_QPS_ERR), enums.IBV_QP_STATE)
before = queue.poll()[0]
pair.close()
print(before, "before,", queue.poll()[0], "after")
"""


def compiled(folder, name, source, *flags):
    subprocess.run([require_tool("cc"), "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o",
                    folder / name, HERE / source, *flags], check=True)
    return folder / name


def call(daemon, library, function, *variables):
    """Python links no libibverbs, and ctypes keeps what it loads out of the global scope."""
    script = f"import ctypes; exit(ctypes.CDLL('{library}').{function})"
    return programs.run(daemon, "env", *variables, sys.executable, "-c", script).splitlines()


@pytest.fixture(scope="module")
def daemon(module_network):
    return module_network.daemon(module_network.host())


@pytest.mark.parametrize("newer", [False, pytest.param(True, marks=pytest.mark.systems)],
                         ids=["distribution", "conda"])
def test_a_plugin_that_brings_libibverbs_in_gets_them(daemon, tmp_path, newer):
    if newer and not (NEWER / "complete").exists():
        unavailable(f"{NEWER} is missing: `./dev test --all` makes it, given micromamba")
    plugin = compiled(tmp_path, "plugin.so", "verbs_plugin.c", "-libverbs")
    path = [f"LD_LIBRARY_PATH={NEWER}/lib"] if newer else []
    library, completions = call(daemon, plugin, "destroy_a_flushed_qp()", *path)
    assert (NEWER.resolve() in Path(library).resolve().parents) == newer
    assert completions == "1 before, 0 after"


def test_pyverbs_gets_them(daemon):
    assert programs.run(daemon, sys.executable, "-c", PYVERBS) == "1 before, 0 after\n"


@pytest.mark.parametrize("device, order, outcome", [
    ("/dev/infiniband/uverbs0", "known", "replaced"),
    ("/dev/infiniband/uverbs0", "unknown", "left alone"),
    ("/dev/null", "known", "left alone")])
def test_verbs_are_replaced_only_on_our_device_and_in_a_known_table(daemon, tmp_path, device, order,
                                                                    outcome):
    flags = ["-DUNKNOWN_ORDER"] if order == "unknown" else []
    library = compiled(tmp_path, "library.so", "mock_verbs.c", "-DLIBRARY", *flags)
    provider = compiled(tmp_path, "provider.so", "mock_verbs.c", library, *flags)
    assert call(daemon, provider, f"open_context(b'{device}')") == [outcome]
    assert bool(daemon.why("provider_unknown", clear=True)) == (order == "unknown")
