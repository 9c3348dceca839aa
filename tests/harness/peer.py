"""The far end of a link, played by the test."""
import socket
import struct
import time

import pytest

from . import roce
from .support import PATIENCE

TP_STATUS_VLAN_VALID = 0x10


class Peer:
    def __init__(self, host, path, interface="eth0"):
        self.host = host
        self.path = path
        self.socket = host.packet_socket(interface)
        self.heard = []  # The bytes of every frame that next_frame() has given.

    def send(self, *packets):
        """Each is what roce.bth() gave, or the bytes of a whole frame."""
        frames = [p if isinstance(p, bytes) else self.path.frame(p) for p in packets]
        for frame in frames:
            self.socket.send(frame)

    def next_frame(self, timeout=PATIENCE):
        """The bytes of the next frame of any kind."""
        self.socket.settimeout(max(timeout, 0.001))
        try:
            data, [(_, _, auxiliary)], _, _ = self.socket.recvmsg(65536, socket.CMSG_SPACE(20))
        except TimeoutError:
            pytest.fail("the frame that was awaited did not arrive")
        status, _, _, _, _, tag, _ = struct.unpack("IIIHHHH", auxiliary)
        if status & TP_STATUS_VLAN_VALID:  # The kernel has taken the tag off.
            data = data[:12] + struct.pack("!HH", 0x8100, tag) + data[12:]
        self.heard.append(data)
        return data

    def receive(self, timeout=PATIENCE):
        """The next RoCEv2 frame, whose ICRC must be right."""
        deadline = time.monotonic() + timeout
        while not (frame := roce.parse(self.next_frame(deadline - time.monotonic()))):
            pass
        assert frame.has_valid_icrc(), frame
        return frame

    def ask(self, packet):
        self.send(packet)
        return self.receive()
