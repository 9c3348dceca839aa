"""`uroce conform` finds in Linux's rxe only the departures that docs/conform.md lists."""
import shutil

import pytest

from conform.reports import AT_THE_WRAP, conform, flags_for_target
from harness import built, malformed_frames
from interop.guest import PATIENCE
from interop.sides import Uroce

pytestmark = pytest.mark.interop
PORT = 7471
# tshark takes some short payloads for an EtherType, and then finds that protocol malformed.
SEED = 1
# Each case, and the wrong answer that it must show.
DEPARTURES = {"repeat.read_restarts": "READ_MIDDLE", "length.send_past_receive": "NAK 0x63"}


@pytest.fixture(scope="module")
def target(rxe):
    """It runs until the guest ends."""
    job = rxe.start(shutil.copy(built("conform-target"), rxe.folder), rxe.addresses["ipv4"],
                    Uroce.addresses["ipv4"], PORT)
    job.wait_for("ready")
    return job


@pytest.mark.parametrize("way", ["cm", "fixed numbers"])
def test_rxe_fails_only_where_it_departs(rxe, target, tmp_path, way):
    peer = rxe.addresses["ipv4"]
    report = conform(rxe.host, "--iface", "tap0", "--ip", Uroce.addresses["ipv4"], "--peer", peer,
                     *flags_for_target(target.output, peer, PORT, way),
                     "--skip", "malformed", "--timeout", "20s", "--seed", SEED,
                     "--capture", tmp_path / "run.pcapng", status=1, timeout=2 * PATIENCE)
    assert report.ended_early is None
    assert report.failures.keys() == DEPARTURES.keys(), report.failures
    for name, answer in DEPARTURES.items():
        assert any(line.startswith(answer) for line in report.cases[name]["came"])
    assert report.named("skip") == report.in_group("malformed") | (
        AT_THE_WRAP if way == "cm" else set())
    assert malformed_frames(tmp_path / "run.pcapng") == []
