"""Wireshark's opinion of our frames."""
import struct
import subprocess
import tempfile

from .support import require_tool


def write_pcap(path, frames):
    with open(path, "wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for frame in map(bytes, frames):
            file.write(struct.pack("<IIII", 0, 0, len(frame), len(frame)) + frame)


def malformed_frames(path):
    """One line for each frame of a capture that is malformed or has a wrong checksum."""
    # The RPC-over-RDMA dissector takes any payload for its own, and then finds it malformed.
    command = [require_tool("tshark"), "-n", "-r", path, "--disable-protocol", "rpcordma",
               "-o", "ip.check_checksum:TRUE",
               "-Y", "_ws.malformed or ip.checksum.status == 0 or icmp.checksum.status == 0"
                     " or icmpv6.checksum.status == 0"]
    return subprocess.run(command, capture_output=True, text=True, check=True,
                          timeout=120).stdout.splitlines()


def assert_well_formed(frames):
    with tempfile.NamedTemporaryFile(suffix=".pcap") as file:
        write_pcap(file.name, frames)
        assert malformed_frames(file.name) == []
