"""Runs traffic under loss, and holds `uroce explain` to what happened."""
import contextlib
import re

from explain.files import Record, explain, pcap
from faults.script import add, applied
from observe import captures

GAPS = {"psn_gap", "psn_late"}
REPAIRS = {"sequence_nak", "retransmitted", "cm_resent"}


@contextlib.contextmanager
def losing(daemon, path, seed=1):
    """The daemon drops 2% of its frames each way, and captures them all into `path`."""
    for direction in ("tx", "rx"):
        add(daemon, f"drop probability=2% direction={direction} seed={seed}")
    capture = captures.start(daemon, path)
    yield
    captures.stop(capture)
    assert captures.missed(path) == 0
    assert min(applied(daemon)) > 0


def views(path):
    """The capture as it would be at each place: beside either end, before all loss and after."""
    frames = captures.frames(path)
    lost = {"nothing": (), "what was sent": (captures.OUTBOUND,),
            "what was received": (captures.INBOUND,), "both": (captures.INBOUND, captures.OUTBOUND)}
    return {name: pcap([Record(frame.nanoseconds, frame.data) for frame in frames
                        if "fault_injected" not in frame.comment
                        or frame.direction not in directions])
            for name, directions in lost.items()}


def totals_of_mix(output):
    """The counts that `cm-check connect --mix` ends with."""
    return {name: int(re.search(rf"{name} (\d+)", output)[1])
            for name in ("sends", "writes", "reads", "atomics", "payload_bytes")}


def assert_only_loss_and_repair(path, **totals):
    """`totals` are what both ends sent together, by the names that the report has for them."""
    for lacking, data in views(path).items():
        report = explain(data)
        allowed = REPAIRS if lacking == "nothing" else REPAIRS | GAPS
        strange = [finding for finding in report["findings"] if finding["reason"] not in allowed]
        assert not strange, f"in the capture that lacks {lacking}: {strange}"
        assert report["finding_counts"]["retransmitted"] > 0
        [connection] = report["connections"]
        counted = {kind: sum(end[kind] for end in connection["ends"]) for kind in totals}
        assert counted == totals, f"{counted} in the capture that lacks {lacking}, not {totals}"
