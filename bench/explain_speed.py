"""Times `uroce explain` and `tshark -r` on generated captures.

    bench/explain_speed.py [--frames 1000000] [--connections 16] [--flows 200000] [--keep FILE]

Each connection has 256-byte Writes and their ACKs, and one Write in 1,000 is sent twice.
A second capture has one empty Send for each of many flows.
"""
import argparse
import os
import struct
import subprocess
import tempfile
import time
import zlib
from pathlib import Path

SEND_ONLY, WRITE_ONLY, ACKNOWLEDGE = 0x04, 0x0A, 0x11
FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
HOSTS = bytes([10, 0, 0, 1]), bytes([10, 0, 0, 2])


class Template:
    """A frame in which only the PSN, an ACK's MSN and the ICRC change."""

    def __init__(self, sender: int, opcode: int, qpn: int, rest: bytes) -> None:
        udp_length = 8 + 12 + len(rest) + 4
        ip = bytearray(struct.pack("!BBHHHBBH", 0x45, 0, 20 + udp_length, 0, 0x4000, 64, 17, 0)
                       + HOSTS[sender] + HOSTS[1 - sender])
        ip[10:12] = struct.pack("!H", -int.from_bytes(ip, "big") % 0xFFFF)
        headers = ip + struct.pack("!4HBBHI", 49152, 4791, udp_length, 0, opcode, 0, 0xFFFF, qpn)
        self.start = bytes(12) + b"\x08\x00" + headers
        for masked in (1, 8, 10, 11, 26, 27, 32):
            headers[masked] = 0xFF
        self.crc = zlib.crc32(b"\xff" * 8 + headers)
        self.ack_request = 1 << 31 if opcode != ACKNOWLEDGE else 0
        self.rest = rest

    def record(self, microseconds: int, psn: int, msn: int = 0) -> bytes:
        rest = self.rest if self.ack_request else struct.pack("!I", 0x1F << 24 | msn & 0xFFFFFF)
        end = struct.pack("!I", self.ack_request | psn & 0xFFFFFF) + rest
        frame = self.start + end + struct.pack("<I", zlib.crc32(end, self.crc))
        return struct.pack("<IIII", *divmod(microseconds, 10**6), len(frame), len(frame)) + frame


def generate(path: Path, frames: int, connections: int) -> None:
    write = struct.pack("!QII", 0x10000, 0x1234, 256) + bytes(256)
    pairs = [(Template(0, WRITE_ONLY, 0x100 + n, write),
              Template(1, ACKNOWLEDGE, 0x100 + n, b"\x1f\0\0\0")) for n in range(connections)]
    with path.open("wb") as file:
        file.write(FILE_HEADER)
        written = turn = 0
        while written < frames:
            lap, n = divmod(turn, connections)
            request, ack = pairs[n]
            for template in [request] * (2 if turn % 1000 == 999 else 1) + [ack]:
                if written < frames:
                    file.write(template.record(written, n * 1009 + lap, lap + 1))
                    written += 1
            turn += 1


def generate_flows(path: Path, flows: int) -> None:
    with path.open("wb") as file:
        file.write(FILE_HEADER)
        for n in range(flows):
            file.write(Template(0, SEND_ONLY, 0x100 + n, b"").record(n, n * 1009))


def measure(name: str, *command: str | Path) -> None:
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{name} ended with status {process.returncode}")
    print(f"{name:22} {time.monotonic() - start:6.2f} s elapsed "
          f"{usage.ru_utime + usage.ru_stime:6.2f} s of CPU {usage.ru_maxrss / 1024:6.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--connections", type=int, default=16)
    parser.add_argument("--flows", type=int, default=200_000)
    parser.add_argument("--keep", type=Path, help="write the capture here, and leave it")
    options = parser.parse_args()
    uroce = os.environ.get("UROCE", Path(__file__).resolve().parents[1] / "build/bin/uroce")
    with tempfile.TemporaryDirectory() as folder:
        capture = options.keep or Path(folder) / "capture.pcap"
        generate(capture, options.frames, options.connections)
        measure("uroce explain", uroce, "explain", capture)
        measure("uroce explain --html", uroce, "explain", "--html", capture)
        measure("tshark -n -r", "tshark", "-n", "-r", capture)
        capture = Path(folder) / "flows.pcap"
        generate_flows(capture, options.flows)
        print(f"{options.flows} flows in {capture.stat().st_size / 1e6:.1f} MB:")
        measure("uroce explain", uroce, "explain", capture)
        for flag in ("--json", "--html"):
            measure(f"uroce explain {flag}", uroce, "explain", flag, capture)


if __name__ == "__main__":
    main()
