"""Very many flows take little memory, and past the limit the run stops."""
import re
import struct
import subprocess
from pathlib import Path

import pytest

from explain.files import pcap, timed
from explain.talk import answer, send
from harness import UROCE


def frames_to_many_qps(frame, count):
    """Each has its own PSN, and is cut before the ICRC."""
    record = pcap(timed([frame]), snap=len(frame) - 4)[24:]
    return b"".join(record[:62] + struct.pack("!II", 0x100 + n, 1 << 31 | n * 31) + record[70:]
                    for n in range(count))


def output_and_peak(capture, *flags):
    """The peak, in MB, is read while the end of the output waits to be taken."""
    with subprocess.Popen([UROCE, "explain", *flags, capture], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as process:
        output, status = [], ""
        while part := process.stdout.read(1 << 18):
            output.append(part)
            now = Path(f"/proc/{process.pid}/status").read_text()
            status = now if "VmHWM" in now else status
    return process.returncode, b"".join(output), int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


@pytest.mark.parametrize("flags", [[], ["--json"], ["--html"]], ids=["text", "json", "page"])
def test_200_000_flows_take_under_300_mb(tmp_path, flags):
    (tmp_path / "many").write_bytes(pcap([]) + frames_to_many_qps(send(0, 0), 200_000))
    status, output, peak = output_and_peak(tmp_path / "many", *flags)
    assert status == 0 and b"200000" in output and peak < 300


def test_each_of_very_many_answers_finds_its_qp(tmp_path):
    (tmp_path / "many").write_bytes(pcap([]) + frames_to_many_qps(send(0, 0), 100_000)
                                    + frames_to_many_qps(answer(0, msn=1), 100_000))
    status, output, peak = output_and_peak(tmp_path / "many")
    assert status == 0 and output.count(b" <-> ") == 100_000 and peak < 300


def test_it_stops_past_500_000_flows(tmp_path):
    (tmp_path / "many").write_bytes(pcap([]) + frames_to_many_qps(answer(0), 500_009))
    result = subprocess.run([UROCE, "explain", tmp_path / "many"], stdout=subprocess.DEVNULL,
                            stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    assert "no further than frame 500001: it has more than 500000 flows" in result.stderr
