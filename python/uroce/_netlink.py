"""Makes and sets up network interfaces, also on a system that has no iproute2."""
import ipaddress
import os
import socket
import struct

RTM_NEWLINK, RTM_NEWADDR = 16, 20
NLM_F_REQUEST, NLM_F_ACK, NLM_F_CREATE = 0x1, 0x4, 0x400
IFF_UP = 1
IFLA_IFNAME, IFLA_MTU, IFLA_LINKINFO, IFLA_AF_SPEC = 3, 4, 18, 26
IFLA_INFO_KIND, IFLA_INFO_DATA = 1, 2
VETH_INFO_PEER = 1
IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE = 8, 1
IFA_LOCAL = 2
HEADER = struct.Struct("IHHII")


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _link(name: str, flags: int = 0) -> bytes:
    return (struct.pack("BxHiII", socket.AF_UNSPEC, 0, 0, flags, flags)
            + _attribute(IFLA_IFNAME, name.encode() + b"\0"))


def _request(kind: int, body: bytes, flags: int = 0) -> None:
    header = HEADER.pack(HEADER.size + len(body), kind, NLM_F_REQUEST | NLM_F_ACK | flags, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(header + body)
        [result] = struct.unpack_from("i", kernel.recv(4096), HEADER.size)
    if result != 0:
        raise OSError(-result, os.strerror(-result))


def add_veth(name: str, peer: str, mtu: int) -> None:
    size = _attribute(IFLA_MTU, struct.pack("I", mtu))
    info = (_attribute(IFLA_INFO_KIND, b"veth")
            + _attribute(IFLA_INFO_DATA, _attribute(VETH_INFO_PEER, _link(peer) + size)))
    _request(RTM_NEWLINK, _link(name) + size + _attribute(IFLA_LINKINFO, info), NLM_F_CREATE)


def forgo_link_local_address(name: str) -> None:
    mode = _attribute(IFLA_INET6_ADDR_GEN_MODE, bytes([IN6_ADDR_GEN_MODE_NONE]))
    _request(RTM_NEWLINK, _link(name) + _attribute(IFLA_AF_SPEC, _attribute(socket.AF_INET6, mode)))


def add_address(name: str, address: str) -> None:
    own = ipaddress.IPv4Interface(address)
    body = struct.pack("BBxxI", socket.AF_INET, own.network.prefixlen, socket.if_nametoindex(name))
    _request(RTM_NEWADDR, body + _attribute(IFA_LOCAL, own.packed), NLM_F_CREATE)


def set_up(name: str) -> None:
    _request(RTM_NEWLINK, _link(name, IFF_UP))
