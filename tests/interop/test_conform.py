"""`uroce conform` finds in Linux's rxe only the departures that docs/conform.md lists."""
import re
import shutil

import pytest

from conform.reports import AT_THE_WRAP, conform
from harness import built, malformed_frames
from interop.guest import PATIENCE
from interop.sides import Uroce, ports

pytestmark = pytest.mark.interop
# Each case, and the wrong answer that it must show.
DEPARTURES = {"repeat.read_restarts": "READ_MIDDLE", "length.send_past_receive": "NAK 0x63"}


@pytest.fixture(scope="module")
def target(rxe):
    """The port and the numbers of conform-target, which runs until the guest ends."""
    port = next(ports)
    job = rxe.start(shutil.copy(built("conform-target"), rxe.folder), rxe.addresses["ipv4"],
                    Uroce.addresses["ipv4"], port)
    job.wait_for("ready")
    return {"port": port, **dict(re.findall(r"(\w+) (\d+)", job.output))}


@pytest.mark.parametrize("way", ["cm", "fixed numbers"])
def test_rxe_fails_only_where_it_departs(rxe, target, tmp_path, way):
    peer = rxe.addresses["ipv4"]
    reset = f"bash -c 'exec 3<>/dev/tcp/{peer}/{target['port']} && echo {{psn}} >&3 && cat <&3'"
    numbers = (["--cm-port", target["port"], "--wrap-reach", 0] if way == "cm" else
               ["--qpn", 0x22, "--peer-qpn", target["qpn"], "--psn", 100, "--reset", reset])
    report = conform(rxe.host, "--iface", "tap0", "--ip", Uroce.addresses["ipv4"], "--peer", peer,
                     *numbers, "--addr", target["addr"], "--rkey", target["rkey"],
                     "--length", target["length"], "--depth", 4, "--receives", 24,
                     "--receive-size", 3072, "--skip", "malformed", "--timeout", "20s",
                     "--capture", tmp_path / "run.pcapng", status=1, timeout=2 * PATIENCE)
    assert report.ended_early is None
    assert report.failures.keys() == DEPARTURES.keys(), report.failures
    for name, answer in DEPARTURES.items():
        assert any(line.startswith(answer) for line in report.cases[name]["came"])
    assert report.named("skip") == report.in_group("malformed") | (
        AT_THE_WRAP if way == "cm" else set())
    assert malformed_frames(tmp_path / "run.pcapng") == []
