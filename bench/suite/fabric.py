"""Rows for the switch: a link's rate and delay, and several senders to one receiver."""
import json
import time
from contextlib import ExitStack
from typing import Any

from .lab import TOOLS, Command, Daemon, Failure, Figures, Lab, Process
from .perftest import BULK, PORT, Test
from .rows import Row, source

WRITES = Test("ib_write_bw", 65536)
SENDERS = 4
# Of a 64 KiB Write on the link: 16 frames with their headers, FCS, preamble and gap, and a RETH.
PAYLOAD_SHARE = 65536 / (16 * (4096 + 58 + 24) + 16)


def node(daemon: Daemon, number: int, command: Command) -> Command:
    return daemon.program(command, ["--only", f"rxe{number}"])


def long_link(lab: Lab, test: Test, iterations: int) -> Figures:
    command = [word for word in test.command(iterations) if word != "-e"]  # perftest's default.
    with (lab.daemon("--devices", 2, "--rate", "1Gb/s", "--delay", "5ms") as daemon,
          Process(node(daemon, 0, command)) as server):
        server.wait_for_tcp(PORT)
        output = lab.run(node(daemon, 1, [*command, "127.0.0.1"]))
        server.finish(10)
    return test.figures(output)


def nominal(_: Lab) -> Figures:
    """What two links of 1 Gb/s and 5 ms allow."""
    return {"Gb/s": PAYLOAD_SHARE, "median": 10_000}


def incast(lab: Lab, delay: str) -> Figures:
    """The receiver counts the Writes, so that all senders are measured over the same time."""
    def receiver() -> tuple[float, Any]:
        output = lab.run(daemon.uroce("stats", "--device", "rxe0", "--json"))
        return time.monotonic(), json.loads(output)

    def writes(stats: Any) -> dict[int, int]:
        return {qp["qpn"]: qp["writes"] for qp in stats["qps"] if qp["writes"]}

    with ExitStack() as stack:
        daemon = stack.enter_context(
            lab.daemon("--devices", SENDERS + 1, "--rate", "1Gb/s", "--delay", delay))
        for number in range(1, SENDERS + 1):
            command = WRITES.command(10_000_000, PORT + number)
            stack.enter_context(Process(node(daemon, 0, command))).wait_for_tcp(PORT + number)
            client = stack.enter_context(Process(node(daemon, number, [*command, "127.0.0.1"])))
        client.wait_until(lambda: len(writes(receiver()[1])) == SENDERS)
        time.sleep(3)  # The senders have started one by one, and their rates must meet.
        start, before = receiver()
        time.sleep(2 * lab.seconds)
        end, after = receiver()
    if writes(after).keys() != writes(before).keys():
        raise Failure("a sender ended early")
    rates = [(count - writes(before)[qpn]) * WRITES.size * 8e-9 / (end - start)
             for qpn, count in writes(after).items()]
    if not any(rates):
        raise Failure("no Write arrived")
    return {"busy": 100 * sum(rates),
            "jain": sum(rates) ** 2 / (SENDERS * sum(rate ** 2 for rate in rates)),
            "pauses": after["queues"][0]["pauses"] - before["queues"][0]["pauses"]}


def simulated(lab: Lab, *flags: str) -> Figures:
    settled = json.loads(lab.run([TOOLS / "uroce-incast", *flags]))["settled"]
    return {"busy": 100 * settled["busy"], "jain": settled["jain"],
            "overflows": settled["pauses"] + settled["drops"]}


def fabric_rows() -> list[Row]:
    ping = Test("ib_send_lat", 8)
    rows = [Row(f"{test}, 1 Gb/s, 5 ms", "Gb/s", source("uroce", "Gb/s", long_link, test, 8000),
                source("the link", "Gb/s", nominal), at_least=0.9)
            for test in BULK]
    rows.append(Row(f"{ping}, 1 Gb/s, 5 ms", "µs", source("uroce", "median", long_link, ping, 50),
                    source("two links", "median", nominal), at_most=1.1))
    for name, delay, has_targets in [("4 to 1", "0s", True), ("4 to 1, 5 ms", "5ms", False)]:
        rows += [Row(f"{name}, busy", "%", source("uroce", "busy", incast, delay),
                     at_least=90 if has_targets else None),
                 Row(f"{name}, Jain's index", "", source("uroce", "jain", incast, delay),
                     at_least=0.95 if has_targets else None),
                 Row(f"{name}, pauses", "", source("uroce", "pauses", incast, delay))]
    switches: dict[str, list[str]] = {"lossless": [], "lossy": ["--lossy"]}
    for kind, flags in switches.items():
        name = f"16 to 1, simulated, {kind}"
        rows += [Row(f"{name}, busy", "%", source("uroce", "busy", simulated, *flags), at_least=90),
                 Row(f"{name}, Jain's index", "", source("uroce", "jain", simulated, *flags),
                     at_least=0.95),
                 Row(f"{name}, overflows", "", source("uroce", "overflows", simulated, *flags),
                     source("no DCQCN", "overflows", simulated, *flags, "--congestion", "none"),
                     at_most=0)]
    return rows
