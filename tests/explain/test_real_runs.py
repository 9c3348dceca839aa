"""Stock programs on two devices, with a relay between them that records frames and loses some."""
import contextlib
import select
import threading
import time

import pytest

from explain.files import Record, explain, pcap
from harness import veth
from harness.programs import run_pair

MESSAGES, SIZE = 40, 5000
LOSSES = {"psn_gap", "psn_late", "sequence_nak", "retransmitted"}


@contextlib.contextmanager
def relay(host, lost):
    """Gives the RoCEv2 frames that arrived, and those that went on: all whose count is not lost."""
    ends = [host.packet_socket(name) for name in ("left", "right")]
    arrived, passed, done = [], [], threading.Event()

    def forward():
        while not done.is_set():
            for end in select.select(ends, [], [], 0.02)[0]:
                record = Record(time.monotonic_ns(), end.recv(65536))
                if record.data[23] == 17 and record.data[36:38] == (4791).to_bytes(2, "big"):
                    arrived.append(record)
                    if len(arrived) in lost:
                        continue
                    passed.append(record)
                ends[1 - ends.index(end)].send(record.data)

    thread = threading.Thread(target=forward)
    thread.start()
    try:
        yield arrived, passed
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("lost", [(), (30, 31, 77, 140)], ids=["clean", "lossy"])
def test_losses_are_the_only_findings_and_every_message_counts_once(network, lost):
    server, middle, client = network.host(), network.host(), network.host()
    veth(server, middle, "left", addresses=("10.0.0.1/24", None))
    veth(client, middle, "right", addresses=("10.0.0.2/24", None))
    with relay(middle, lost) as captures:
        run_pair(network.daemon(server, "--iface", "left"),
                 network.daemon(client, "--iface", "right"),
                 ["ib_read_bw", "-R", "-F", "-n", MESSAGES, "-s", SIZE, "-t", 8], "10.0.0.1",
                 cm=True)
    for frames in captures:
        report = explain(pcap(frames))
        found = set(report["finding_counts"])
        assert found <= LOSSES and ("retransmitted" in found or not lost), report["findings"]
        assert ("psn_gap" in found) == (len(frames) < len(captures[0]))
        assert sum(end["reads"] for connection in report["connections"]
                   for end in connection["ends"]) == MESSAGES
