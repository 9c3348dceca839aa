"""Puts a frame into a tunnel or another framing. test_framings.py has tshark confirm each."""
import struct
import zlib

from scapy.all import IP, UDP, Ether, IPv6, IPv6ExtHdrDestOpt

LINK = Ether(src="02:00:00:00:01:01", dst="02:00:00:00:01:02")
OUTER, OUTER6 = IP(src="192.0.2.1", dst="192.0.2.2"), IPv6(src="fc00::1", dst="fc00::2")


def in_ip(protocol, payload, **fields):
    return bytes(LINK / IP(src=OUTER.src, dst=OUTER.dst, proto=protocol, **fields) / payload)


def in_gre(flags, protocol, payload):
    return in_ip(47, struct.pack("!HH", flags, protocol) + payload)


def in_udp(port, payload, outer=OUTER):
    return bytes(LINK / outer / UDP(sport=50000, dport=port) / payload)


def erspan_2(frame, truncated=False):
    return in_gre(0x1000, 0x88BE, struct.pack("!IHHI", 1, 0x1000, truncated << 10 | 7, 0) + frame)


def erspan_3(frame, flags=0, platform=b""):
    header = struct.pack("!IHHIHH", 1, 0x2000, 7, 0, 0, flags | bool(platform))
    return in_gre(0x1000, 0x22EB, header + platform + frame)


def vxlan(frame, vni=5, outer=OUTER):
    return in_udp(4789, struct.pack("!II", 0x08 << 24, vni << 8) + frame, outer)


def geneve(frame):
    option = struct.pack("!HBBI", 0xFFF0, 1, 1, 9)
    return in_udp(6081, struct.pack("!BBHI", 2, 0, 0x6558, 5 << 8) + option + frame)


def ether_type(frame):
    return int.from_bytes(frame[12:14], "big")


def ip_protocol(frame):
    return 4 if ether_type(frame) == 0x0800 else 41


TUNNELS = {
    "erspan 1": lambda frame: in_gre(0, 0x88BE, frame),
    "erspan 2": erspan_2,
    "erspan 3": erspan_3,
    "erspan 3 with a platform header": lambda frame: erspan_3(frame, platform=b"\x0c" + bytes(7)),
    "gre": lambda frame: in_gre(0, ether_type(frame), frame[14:]),
    "gre with every field": lambda frame: in_gre(0xB000, 0x6558, bytes(12) + frame),
    "vxlan": vxlan,
    "vxlan over ipv6": lambda frame: vxlan(frame, outer=OUTER6),
    "vxlan gpe": lambda frame: in_udp(4790, struct.pack("!II", 0x0C000003, 5 << 8) + frame),
    "geneve": geneve,
    "ip in ip": lambda frame: in_ip(ip_protocol(frame), frame[14:]),
    "ip in ipv6": lambda frame: bytes(
        LINK / OUTER6 / IPv6ExtHdrDestOpt(nh=ip_protocol(frame)) / frame[14:]),
    "vxlan in erspan": lambda frame: erspan_2(vxlan(frame)),
}


def _sealed(masked_start, start, transport):
    """`transport` runs from the BTH to the ICRC's end."""
    covered = masked_start + transport[:4] + b"\xff" + transport[5:-4]
    return start + transport[:-4] + struct.pack("<I", zlib.crc32(covered))


def _grh(frame):
    """For an IPv4 frame: the GRH, and as the ICRC covers it."""
    gids = b"".join(bytes(10) + b"\xff\xff" + frame[at:at + 4] for at in (26, 30))
    middle = struct.pack("!HB", len(frame) - 42, 0x1B)
    return b"\x60\0\0\0" + middle + b"\x40" + gids, b"\x6f\xff\xff\xff" + middle + b"\xff" + gids


def roce_v1(frame):
    grh, masked = _grh(frame)
    return frame[:12] + b"\x89\x15" + _sealed(b"\xff" * 8 + masked, grh, frame[42:])


def infiniband(frame, is_global=False):
    """The LIDs are the addresses' last bytes. It ends in a VCRC of 0."""
    grh, masked = _grh(frame) if is_global else (b"", b"")
    words = (8 + len(grh) + len(frame) - 42) // 4
    lrh = struct.pack("!BBHHH", 0x10, 2 + is_global, frame[33], words, frame[29])
    masked_lrh = b"\xff" * 8 if is_global else b"\xf0" + lrh[1:]
    return _sealed(masked_lrh + masked, lrh + grh, frame[42:]) + bytes(2)


def erf(packet, kind=21, time=0, extension=b""):
    body = extension + (bytes(2) if kind == 2 else b"") + packet
    body += bytes(-len(body) % 8)
    return (struct.pack("<Q", (time << 32) // 10**9)
            + struct.pack("!BBHHH", kind | bool(extension) << 7, 4, 16 + len(body), 0, len(packet))
            + body)


def pause(priority, quanta, sender="02:00:00:00:00:02"):
    """With no priority, it is for the whole link."""
    if priority is None:
        body = struct.pack("!HH", 1, quanta)
    else:
        body = struct.pack("!HH8H", 0x101, 1 << priority,
                           *(quanta * (n == priority) for n in range(8)))
    return bytes(Ether(src=sender, dst="01:80:c2:00:00:01", type=0x8808) / body.ljust(46, b"\0"))
