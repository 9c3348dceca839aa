"""The SystemVerilog module on wide streams. tests/examples has it against a Verilog responder."""
import re

from embed.rig import BUILD
from harness import ROOT, require_tool


def test_two_modules_do_each_operation_through_stalls_and_a_mistake_is_fatal(host, tmp_path):
    for folder in ROOT / "embed/hdl", ROOT / "tests/embed", BUILD / "lib":
        (tmp_path / folder.name).symlink_to(folder)
    host.run(require_tool("verilator"), "--binary", "--Mdir", ".", "--top-module", "pair",
             "-LDFLAGS", "-Llib -luroce",
             "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0 OBJCACHE=ccache",
             "hdl/uroce_pkg.sv", "hdl/uroce_nic.sv", "embed/pair.sv", cwd=tmp_path, timeout=300)
    said = host.run("sh", "-c", "ulimit -c 0; LD_LIBRARY_PATH=lib ./Vpair || exit 1", cwd=tmp_path,
                    status=1).stdout
    assert said.splitlines()[:10] == [
        "write success 0:",
        "memory success 0: 2 3 4 0",
        "read success 0: 2 3 4",
        "send success 0:",
        "recv success 4294967295: 2 3 4",
        "fetch-add success 0:",
        "compare-swap success 5:",
        "fetch-add success 9:",
        "sent again 0",
        "read remote_access_error 0:"]
    refused, now = re.search(r"^(\d+) ns .*\n +rkey_unknown: .*\n +Fix: .*\nnow (\d+) ps", said,
                             re.M).groups()
    assert 0 < int(now) // 1000 - int(refused) < 100  # The bench's unit of time is not the NIC's.
    assert "uroce: there is no QP 0x11" in said
