"""A static QP makes requests of Linux's rxe, and keeps its Sends."""
import json
import struct
from pathlib import Path

import pytest

from interop.guest import PATIENCE
from wire.rig import pattern

pytestmark = pytest.mark.interop


def test_post_writes_reads_sends_and_does_both_atomics(rxe, start_uroce):
    uroce = start_uroce()
    script = Path(__file__).with_name("target_script.py").read_text()
    target = rxe.start("/usr/bin/python3", "-c", script, uroce.addresses["ipv4"], 0x50)
    target.wait_for(" ready", timeout=PATIENCE)
    numbers = json.loads(target.output[target.output.index("{"):target.output.index("}") + 1])
    uroce.daemon.uroce("qp", "add", "out", "qpn=0x50", f"peer_ip={rxe.addresses['ipv4']}",
                       f"peer_qpn={numbers['qpn']}", "send_psn=0xfffff0", "psn=300", "timeout=18",
                       "recv=keep")

    def post(operation, *flags, data=None):
        place = ["--addr", numbers["addr"], "--rkey", numbers["rkey"]] * (operation != "send")
        result = uroce.daemon.uroce("post", "out", operation, *place, *flags, "--json", text=False,
                                    input=data)
        return json.loads(result.stdout)

    data = struct.pack("=Q", 40) + pattern(100_001)
    assert post("write", "--file", "-", data=data) == {"status": "success", "length": len(data)}
    assert post("read", "--length", len(data))["data"] == data.hex()
    assert post("fetch-add", "--value", 2)["value"] == 40
    assert post("compare-swap", "--compare", 42, "--value", 7)["value"] == 42
    assert post("send", "--file", "-", data=data[:5001])["status"] == "success"
    assert uroce.daemon.json("recv", "out", "--count", 1)["data"] == data[:5001].hex()
    assert (struct.pack("=Q", 7) + data[8:16]).hex() in target.finish(timeout=PATIENCE)
