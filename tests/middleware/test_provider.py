"""The shim's own verbs reach programs however they load libibverbs, and only on our contexts."""
import sys
from pathlib import Path

import pytest

from harness import conda_rdma_core, programs, shared_library
from harness.support import CONDA_RDMA_CORE

HERE = Path(__file__).parent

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
    path = [f"LD_LIBRARY_PATH={conda_rdma_core()}/lib"] if newer else []
    plugin = shared_library(tmp_path / "plugin.so", HERE / "verbs_plugin.c", "-libverbs")
    library, completions = call(daemon, plugin, "destroy_a_flushed_qp()", *path)
    assert (CONDA_RDMA_CORE.resolve() in Path(library).resolve().parents) == newer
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
    library = shared_library(tmp_path / "library.so", HERE / "mock_verbs.c", "-DLIBRARY", *flags)
    provider = shared_library(tmp_path / "provider.so", HERE / "mock_verbs.c", library, *flags)
    assert call(daemon, provider, f"open_context(b'{device}')") == [outcome]
    assert bool(daemon.why("provider_unknown", clear=True)) == (order == "unknown")
