"""Builds and parses RoCEv2 frames with scapy, sharing nothing with the code under test."""
import struct
import zlib
from dataclasses import dataclass
from enum import IntEnum

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether
from scapy.packet import Raw

PORT = 4791
UC, UD, XRC, CNP = 0x20, 0x60, 0xA0, 0x81  # Add UC, UD or XRC to an RC opcode.
VISIBILITY, PERSISTENCE, WHOLE_REGION = 1, 2, 0x10  # The bits of an FETH.
ACK, RNR, NAK_SEQUENCE, NAK_INVALID, NAK_ACCESS, NAK_OPERATIONAL = 0x1F, 0x20, *range(0x60, 0x64)

Op = IntEnum("Op", {name: code for code, name in enumerate("""
    SEND_FIRST SEND_MIDDLE SEND_LAST SEND_LAST_IMM SEND_ONLY SEND_ONLY_IMM
    WRITE_FIRST WRITE_MIDDLE WRITE_LAST WRITE_LAST_IMM WRITE_ONLY WRITE_ONLY_IMM
    READ READ_FIRST READ_MIDDLE READ_LAST READ_ONLY ACK ATOMIC_ACK COMPARE_SWAP FETCH_ADD
    """.split())} | {"SEND_LAST_INV": 0x16, "SEND_ONLY_INV": 0x17, "FLUSH": 0x1C,
                     "ATOMIC_WRITE": 0x1D})


def reth(address, rkey, length):
    return struct.pack("!QII", address, rkey, length)


def atomic_eth(address, rkey, swap_or_add, compare=0):
    return struct.pack("!QIQQ", address, rkey, swap_or_add, compare)


def aeth(syndrome, msn):
    return struct.pack("!I", syndrome << 24 | msn)


def deth(qkey, source_qpn):
    return struct.pack("!II", qkey, source_qpn)


def u32(value):
    """An immediate, an FETH, or the key of an IETH."""
    return struct.pack("!I", value)


def bth(opcode, qpn, psn, headers=b"", payload=b"", **fields):
    """All that follows UDP. It is padded, and asks for an ACK unless `fields` say otherwise."""
    pad = fields.setdefault("padcount", -len(payload) % 4)
    fields.setdefault("ackreq", 1)
    return (BTH(opcode=int(opcode), dqpn=qpn, psn=psn & 0xFFFFFF, **fields)
            / Raw(headers + payload + bytes(pad)))


def _icrc_over_ipv6(packet):
    """scapy computes it for IPv4 only. `packet` runs from the IP header to the ICRC's end."""
    masked = bytearray(packet[:-4])
    masked[0:4] = b"\x6f\xff\xff\xff"  # Traffic class and flow label.
    masked[7] = masked[46] = masked[47] = masked[52] = 0xFF  # Hop limit, checksum, FECN and BECN.
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def resealed(frame):
    """An untagged IPv4 frame with its ICRC made right. Far quicker than building it again."""
    masked = bytearray(frame[14:-4])
    for at in (1, 8, 10, 11, 26, 27, 32):  # TOS, TTL, both checksums, FECN and BECN.
        masked[at] = 0xFF
    return frame[:-4] + struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


@dataclass(frozen=True)
class Path:
    """The headers below the BTH."""
    source_mac: str
    source_ip: str
    mac: str
    ip: str
    vlan: int | None = None
    priority: int = 0

    def ethernet(self):
        header = Ether(src=self.source_mac, dst=self.mac)
        return header if self.vlan is None else header / Dot1Q(vlan=self.vlan, prio=self.priority)

    def frame(self, transport, udp=None, **ip_fields):
        """The bytes of a whole frame around what bth() gave."""
        udp = UDP(**{"sport": 49152, "dport": PORT, "chksum": 0, **(udp or {})})
        addresses = {"src": self.source_ip, "dst": self.ip}
        if ":" not in self.ip:
            ip = IP(**{**addresses, "flags": "DF", **ip_fields})
            return bytes(self.ethernet() / ip / udp / transport)
        packet = IPv6(**addresses, **ip_fields) / udp / transport
        if transport.icrc is None:
            packet[BTH].icrc = 0
            packet[BTH].icrc = int.from_bytes(_icrc_over_ipv6(bytes(packet)), "big")
        return bytes(self.ethernet() / packet)


class Frame:
    """A RoCEv2 frame, taken apart. Headers that its opcode lacks leave None."""

    def __init__(self, packet):
        self.packet = packet  # As scapy sees it.
        self.bth = packet[BTH]
        self.opcode, self.qpn, self.psn = self.bth.opcode, self.bth.dqpn, self.bth.psn
        self.syndrome = self.msn = self.original = None
        rest = self.bth.original[12:len(self.bth.original) - 4 - self.bth.padcount]
        if self.opcode in (Op.READ_FIRST, Op.READ_LAST, Op.READ_ONLY, Op.ACK, Op.ATOMIC_ACK):
            self.syndrome, self.msn, rest = rest[0], int.from_bytes(rest[1:4], "big"), rest[4:]
        if self.opcode == Op.ATOMIC_ACK:
            self.original, rest = int.from_bytes(rest[:8], "big"), rest[8:]
        self.payload = rest  # For a request, its extension headers come first.

    @property
    def brief(self):
        return self.opcode, self.syndrome, self.psn, self.msn

    def has_valid_icrc(self):
        actual = self.bth.original[-4:]
        if IPv6 in self.packet:
            return actual == _icrc_over_ipv6(self.packet[IPv6].original)
        again = self.packet[IP].copy()
        again[BTH].icrc = None
        again[BTH].remove_payload()
        return bytes(again / Raw(self.bth.original[12:-4]))[-4:] == actual

    def __repr__(self):
        return (f"<opcode {self.opcode:#x} qp {self.qpn:#x} psn {self.psn} syndrome "
                f"{self.syndrome} msn {self.msn}, {len(self.payload)} bytes>")


def parse(data):
    """A Frame, or None if it is not RoCEv2."""
    packet = Ether(bytes(data))
    is_roce = BTH in packet and type(packet[BTH].underlayer) is UDP
    return Frame(packet) if is_roce else None
