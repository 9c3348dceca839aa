"""One source floods a daemon for ten seconds, beside a connection that behaves."""
import itertools
import random
import re
import threading
import time

import pytest

from cm import check, initiator
from harness import roce, wait_until
from harness.peer import Peer
from wire.rig import MAC, PEER_MAC, Requests

SECONDS = 10
LISTENER = 7000
CONFIG = f"""
mr = {{ name = "memory", size = "64MiB", addr = 0x10000, rkey = 0x1234 }}
qp = {{ name = "open", qpn = 0x11, psn_check = "resync", on_error = "continue" }}
listen = {{ name = "door", port = {LISTENER}, max_connections = 16384 }}
"""
# The flood's answers go to a MAC that nobody has.
FLOODER = roce.Path("02:00:00:00:00:66", "10.0.0.66", MAC, "10.0.0.1")
NUMBER = 0xABCDEF


def bad_frames():
    qp, choices = Requests(), random.Random(1)
    sound = [FLOODER.frame(packet) for packet in (
        qp.write(0, rkey=1), qp.fetch_add(0, at=0x10001), qp.packet(0x1F, 0), qp.read(0, 1 << 30),
        Requests(0x999).send(0), initiator.mad(0x99, b""))]
    damaged = []
    for frame in map(bytearray, sound * 100):
        frame[choices.randrange(14, len(frame))] ^= 1 << choices.randrange(8)
        damaged += [bytes(frame), bytes(frame[:choices.randrange(14, len(frame))])]
    return [frame for frames in zip(damaged, itertools.cycle(sound)) for frame in frames]


def requests():
    """More than a peer may have half open. Only the ICRC needs making anew for each."""
    frame = FLOODER.frame(initiator.request(FLOODER, LISTENER, NUMBER, NUMBER))
    return [roce.resealed(frame.replace(NUMBER.to_bytes(3, "big"), number.to_bytes(3, "big")))
            for number in range(0x100, 0x100 + 8192)]


def long_reads():
    return [FLOODER.frame(Requests().read(index << 16, 64 << 20)) for index in range(256)]


class Flood(threading.Thread):
    """Up to 50,000 frames a second: it leaves a small machine some time for the daemons."""

    def __init__(self, socket, frames):
        super().__init__(daemon=True)
        self.socket = socket
        self.frames = itertools.cycle(frames)
        self.start()

    def run(self):
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            for frame in itertools.islice(self.frames, 100):
                self.socket.send(frame)
            time.sleep(0.002)


def progress(client):
    return int(re.findall(r"progress (\d+)\n", client.output)[-1])


@pytest.mark.parametrize("frames, reason", [
    (bad_frames, "icrc_mismatch"), (requests, "quota_reached"), (long_reads, None)],
    ids=["bad frames", "CM REQs", "long Reads"])
def test_a_connection_goes_on_through_a_flood(network, frames, reason):
    near, far = network.pair(macs=(MAC, PEER_MAC))
    daemon = network.daemon(near, "--iface", "eth0", config=CONFIG)
    other = network.daemon(far, "--iface", "eth0")
    server = check.serve(daemon)
    client = check.connect(other, "--stream", 120)
    client.wait_for("progress")
    socket = Peer(far, FLOODER).socket
    socket.bind(("eth0", 0x88B5))  # It need hear nothing.

    flood = Flood(socket, frames())
    heap, done = [], []
    while flood.is_alive():
        flood.join(SECONDS / 4)
        assert daemon.status()["ports"][0]["link"] == "up"
        heap.append(daemon.heap_kib())
        done.append(progress(client))
        if len(done) == 1:
            newcomer = check.connect(other)
    assert all(before < after for before, after in zip(done, done[1:4])), done
    assert heap[-1] - heap[1] < 8192, heap
    newcomer.finish()

    client.terminate()
    assert "failed 0 disconnected self" in client.finish()
    server.terminate()
    if reason:
        assert daemon.reasons()[reason] > 1000
    else:
        wait_until(lambda: daemon.stats()["totals"]["reads"] > 0, "a Read to be served")
