"""The far end of a link, played by the test."""
import time

import pytest
from uroce import _linux

from . import roce
from .support import PATIENCE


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
            data = _linux.receive_frame(self.socket)
        except TimeoutError:
            pytest.fail("the frame that was awaited did not arrive")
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
