"""Flush and Atomic Write against the rxe of Debian 13's kernel, which Debian 12's lacks."""
import contextlib

import pytest

from harness import ROOT, conda_rdma_core, unavailable
from interop.guest import PATIENCE
from interop.sides import Rxe, ports

pytestmark = pytest.mark.systems

KERNEL = ROOT / "build/debian13-kernel"
# With a fault or a capture, a UDP port's frames are changed and sealed again before they leave.
WATCHED = 'fault = [{action = "drop", skip = 1000000}]'


@pytest.fixture(scope="module")
def rxe(module_network, tmp_path_factory):
    if not KERNEL.with_suffix(".made").exists():
        unavailable(f"{KERNEL} is missing: `./dev test --all` makes it")
    conda_rdma_core()
    folder = tmp_path_factory.mktemp("guest")
    options = ["--kernel", KERNEL]
    with contextlib.closing(Rxe(module_network.host(), folder, options=options)) as made:
        [image] = KERNEL.glob("boot/vmlinuz-*")
        assert made.start("uname", "-r").finish().strip() == image.name.removeprefix("vmlinuz-")
        yield made


@pytest.mark.parametrize("port, family, config", [
    ("--iface", "ipv4", None), ("--iface", "ipv6", None), ("--udp", "ipv4", None),
    pytest.param("--udp", "ipv4", WATCHED, id="--udp-watched")])
def test_flush_for_visibility_and_atomic_write_pass(sides, port, family, config):
    server, client = sides(config, port)
    newer = ["env", f"LD_LIBRARY_PATH={conda_rdma_core()}/lib"]  # Debian 12's has no ibv_wr_flush.
    options = [server.addresses[family], next(ports), "--flush"]
    serving = server.start(*newer, server.cm_check, "serve", *options, "--count", 1)
    serving.wait_for("listening on port")
    output = client.start(*newer, client.cm_check, "connect", *options).finish(timeout=PATIENCE)
    assert "flushed, and wrote atomically" in output
    serving.finish(timeout=PATIENCE)
