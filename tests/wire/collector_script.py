"""A reporter as people write them: it reads five files, sends one frame, and exits.

    collector_script.py METADATA_FOLDER INTERFACE write|add NUMBER

It is off the collector's subnet, answers no ARP, asks for no ACK, and sends an ICRC of 0.
"""
import socket
import struct
import sys
from pathlib import Path


def frame(folder, operation, number):
    qpn, psn, address, length, rkey = (int(Path(folder, "tmp_" + name).read_text())
                                       for name in ("qpnum", "psn", "memaddr", "memlen", "rkey"))
    if operation == "write":
        opcode, rest = 0x0A, struct.pack("!QII", address + 16, rkey, 8) + struct.pack("Q", number)
    else:
        opcode, rest = 0x14, struct.pack("!QIQQ", address + length - 8, rkey, number, 0)
    roce = struct.pack("!BBHII", opcode, 0x40, 0xFFFF, qpn, psn) + rest + bytes(4)
    udp = struct.pack("!HHHH", 10000, 4791, 8 + len(roce), 0) + roce
    ip = bytearray(struct.pack("!BBHHHBBH8B", 0x45, 2, 20 + len(udp), 1, 0x4000, 64, 17, 0,
                               192, 168, 4, 3, 192, 168, 3, 3))
    ip[10:12] = struct.pack("!H", -int.from_bytes(ip, "big") % 0xFFFF)
    return b"\x06" * 6 + b"\x05" * 6 + b"\x08\x00" + ip + udp


if __name__ == "__main__":
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.bind((sys.argv[2], 0))
        raw.send(frame(sys.argv[1], sys.argv[3], int(sys.argv[4])))
