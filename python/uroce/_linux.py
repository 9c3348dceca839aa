"""Network namespaces and packet sockets."""
import ctypes
import os
import re
import socket
import struct
from pathlib import Path

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
CAP_NET_ADMIN, CAP_NET_RAW, CAP_SYS_ADMIN = 12, 13, 21
PR_SET_PDEATHSIG = 1
ETH_P_ALL = 3
SOL_PACKET = 263
PACKET_STATISTICS = 6
PACKET_AUXDATA = 8
PACKET_IGNORE_OUTGOING = 23
SO_RCVBUFFORCE = 33
TP_STATUS_VLAN_VALID = 0x10
AUXDATA = struct.Struct("IIIHHHH")
RECEIVE_BUFFER = 8 << 20

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _is_privileged() -> bool:
    held = int(re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[0], 16)
    return all(held >> bit & 1 for bit in (CAP_NET_ADMIN, CAP_NET_RAW, CAP_SYS_ADMIN))


def unshare_network() -> None:
    """Does to this process what `unshare -n` does, or without privilege `unshare -Urn`.

    Root does without the user namespace, where it would lose its rights to other users' files.
    """
    if _is_privileged():
        _check(_libc.unshare(CLONE_NEWNET))
        return
    uid, gid = os.geteuid(), os.getegid()
    _check(_libc.unshare(CLONE_NEWUSER | CLONE_NEWNET))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
    Path("/proc/self/gid_map").write_text(f"0 {gid} 1")


def join_network(namespace: int) -> None:
    """Moves this thread to the namespace of that descriptor."""
    _check(_libc.setns(namespace, CLONE_NEWNET))


def signal_at_parents_death(signal_number: int) -> None:
    _check(_libc.prctl(PR_SET_PDEATHSIG, signal_number))


def packet_socket(interface: str) -> socket.socket:
    """A raw socket that sends frames on an interface, and gets those that arrive there."""
    raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    raw.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    raw.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
    try:
        raw.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER)
    except PermissionError:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
    raw.bind((interface, ETH_P_ALL))
    return raw


def receive_frame(raw: socket.socket) -> bytes:
    """The next frame, with the VLAN tag that the kernel has taken off put back."""
    data, [(_, _, auxiliary)], _, _ = raw.recvmsg(65536, socket.CMSG_SPACE(AUXDATA.size))
    status, _, _, _, _, tag, _ = AUXDATA.unpack(auxiliary)
    if status & TP_STATUS_VLAN_VALID:
        return data[:12] + struct.pack("!HH", 0x8100, tag) + data[12:]
    return data


def frames_dropped(raw: socket.socket) -> int:
    """How many found the socket's buffer full since the last call."""
    return int(struct.unpack("II", raw.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))[1])
