"""Embedded NICs, and a cable between two of them."""
from collections import deque

from harness import UROCE
from uroce.embedded import Nic

BUILD = UROCE.parents[1]
LIBRARY = BUILD / "lib/liburoce.so"
IP, MAC, PEER_IP, PEER_MAC = "10.0.0.1", "02:00:0a:00:00:01", "10.0.0.2", "02:00:0a:00:00:02"
ADDR, RKEY = 0x10000, 0x1234


def new_nic(ip=IP, **settings):
    return Nic(library=LIBRARY, ip=ip, **settings)


def frames_of(nic):
    return list(iter(nic.take_frame, None))


class Cable:
    """Each frame takes a microsecond. `trace` has them all, with the times at which they left."""

    def __init__(self, near, far):
        self.near, self.far = near, far
        self.now = 0
        self.trace = []
        self._under_way = deque()

    def run(self, until, tick=None):
        """Returns the first true value of `until()`. With `tick`, it also stops that often."""
        for _ in range(1_000_000):
            if result := until():
                return result
            for sender, receiver in (self.near, self.far), (self.far, self.near):
                for frame in frames_of(sender):
                    self.trace.append((self.now, frame))
                    self._under_way.append((self.now + 1000, receiver, frame))
            if result := until():
                return result
            times = [self.near.deadline(), self.far.deadline(), tick and self.now + tick,
                     self._under_way[0][0] if self._under_way else None]
            assert any(time is not None for time in times), "nothing more will happen"
            self.now = min(time for time in times if time is not None)
            self.near.advance(self.now)
            self.far.advance(self.now)
            while self._under_way and self._under_way[0][0] == self.now:
                _, receiver, frame = self._under_way.popleft()
                receiver.give_frame(frame)
        raise AssertionError("the run does not end")


class Pair(Cable):
    """Two NICs whose QPs 0x11 are connected. The far one has a region."""

    def __init__(self, addresses=(IP, PEER_IP), port={}, far={}, **both):
        super().__init__(new_nic(addresses[0], **port), new_nic(addresses[1], **port))
        self.far.add_mr(size="4MiB", addr=ADDR, rkey=RKEY)
        self.near.add_qp(qpn=0x11, peer_ip=addresses[1], **both)
        self.far.add_qp(qpn=0x11, peer_ip=addresses[0], **both, **far)

    def post(self, operation, tick=None, **work):
        """Returns the completion."""
        self.near.post(0x11, operation, **{"addr": ADDR, "rkey": RKEY, **work})
        return self.run(lambda: self.near.poll(0x11), tick)
