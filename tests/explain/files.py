"""Writes captures in the forms that people take them, and runs `uroce explain` on them."""
import json
import struct
import subprocess
from dataclasses import dataclass

from harness import ROOT, UROCE

CAPTURES = ROOT / "tests/captures"
CLEAN = sorted(path.name for path in CAPTURES.glob("rxe-*.pcap") if "refused" not in path.name)
ETHERNET, RAW_IP, COOKED, ERF, INFINIBAND, COOKED2 = 1, 101, 113, 197, 247, 276
MS = 1_000_000


@dataclass
class Record:
    time: int  # Nanoseconds.
    data: bytes
    interface: int = 0


def records(name):
    """The frames of one of the captures in the repository."""
    data, at, found = (CAPTURES / name).read_bytes(), 24, []
    while at < len(data):
        seconds, microseconds, held, _ = struct.unpack_from("<IIII", data, at)
        found.append(Record(seconds * 10**9 + microseconds * 1000, data[at + 16:at + 16 + held]))
        at += 16 + held
    return found


def timed(frames, step=MS):
    return [Record(index * step, frame) for index, frame in enumerate(frames)]


def pcap(frames, link=ETHERNET, order="<", nano=False, snap=65535):
    parts = [struct.pack(order + "IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, snap,
                         link)]
    for frame in frames:
        seconds, rest = divmod(frame.time, 10**9)
        held = frame.data[:snap]
        parts += [struct.pack(order + "IIII", seconds, rest if nano else rest // 1000, len(held),
                              len(frame.data)), held]
    return b"".join(parts)


def pcapng(frames, order="<", links=(ETHERNET,)):
    def block(kind, layout, *fields, tail=b""):
        body = struct.pack(order + layout, *fields) + tail + bytes(-len(tail) % 4)
        length = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + length + body + length

    in_nanoseconds = struct.pack(order + "HHB3xI", 9, 1, 9, 0)
    return b"".join([
        block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1),
        *(block(1, "HHI", link, 0, 65535, tail=in_nanoseconds) for link in links),
        *(block(6, "IIIII", frame.interface, *divmod(frame.time, 2**32), len(frame.data),
                len(frame.data), tail=frame.data) for frame in frames)])


def run(*arguments, data=None):
    return subprocess.run([UROCE, "explain", *map(str, arguments)], input=data or b"",
                          capture_output=True, timeout=120)


def explain(data, *arguments):
    """The JSON report on a capture's bytes. The exit status must agree with it."""
    result = run("--json", *arguments, "-", data=data)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["findings"] else 2 if report["not_judged"] else 0)
    return report


def briefs(report):
    return [(finding["frame"], finding["reason"]) for finding in report["findings"]]
