"""Rows for a static responder beside a bare echo.

What a frame costs to cross between two virtual CPUs depends on where the host has put them, and
it may move them whenever they idle. So all contenders are started first, and then take short
turns with no pause between them.
"""
import signal
from contextlib import ExitStack
from dataclasses import dataclass

from .lab import ON_FIRST_CPU, TOOLS, Command, Figures, Lab, Process, figures_in
from .rows import Row, Source, source
from .static import WINDOW, config

ACK_BYTES = 62  # Ethernet, IPv4, UDP, BTH, AETH and ICRC.
TURN_SECONDS = 0.025
SMALL = [("write", 8, "8 B Write"), ("read", 8, "8 B Read"), ("fetch-add", 8, "Fetch&Add")]
LARGE = [("write", 4096, "4 KiB Write"), ("read", 4096, "4 KiB Read")]
UROCE, ECHO, LEAST_WORK = "uroce", "bare echo", "least work"


@dataclass
class Contender:
    """A target, which is stopped outside its turns, and the generator that loads it."""
    target: Process
    generator: Process
    requests: float = 0
    seconds: float = 0

    def take_turn(self) -> None:
        self.target.child.send_signal(signal.SIGCONT)
        figures = figures_in(self.generator.ask())
        self.target.child.send_signal(signal.SIGSTOP)
        self.requests += figures["requests"]
        self.seconds += figures["seconds"]


def start_target(stack: ExitStack, lab: Lab, name: str, port: Command, reply_bytes: int) -> Process:
    if name == UROCE:
        return stack.enter_context(lab.daemon(*port, "--poll", "busy", config=config())).process
    echo = stack.enter_context(Process([TOOLS / "uroce-echo", *port, "--pin", "--reply-bytes",
                                        reply_bytes, *["--least-work"] * (name == LEAST_WORK)]))
    echo.wait_for("ready")
    return echo


def enter(stack: ExitStack, lab: Lab, name: str, cable: str, op: str, size: int,
          flags: Command) -> Contender:
    """An echo's reply is as long as the responder's, so the port moves the same frames."""
    near, far = stack.enter_context(lab.cable(cable))
    target = start_target(stack, lab, name, near, ACK_BYTES + (0 if op == "write" else size))
    generator = stack.enter_context(Process(
        [*ON_FIRST_CPU, TOOLS / "uroce-gen", *far, "--op", op, "--size", size, "--window", WINDOW,
         "--turns", "--seconds", TURN_SECONDS, *flags, *["--echo"] * (name in (ECHO, LEAST_WORK))],
        converse=True))
    Contender(target, generator).take_turn()  # It touches the rings' pages, and is not counted.
    return Contender(target, generator)


def contest(lab: Lab, cable: str, op: str, size: int, *flags: str) -> Figures:
    with ExitStack() as stack:
        contenders = {name: enter(stack, lab, name, cable, op, size, flags)
                      for name in (ECHO, LEAST_WORK, UROCE)}
        for _ in range(max(1, round(lab.seconds / TURN_SECONDS))):
            for contender in contenders.values():
                contender.take_turn()
    return {f"{name} {unit}": contender.requests / contender.seconds * factor
            for name, contender in contenders.items()
            for unit, factor in [("M/s", 1e-6), ("Gb/s", size * 8e-9)]}


def responder_rows() -> list[Row]:
    def side(name: str, unit: str, *work: object) -> Source:
        return source(name, f"{name} {unit}", contest, *work)

    rows = [Row(f"{port} {title}{note}", unit, side(name, unit, cable, op, size),
                side(ECHO, unit, cable, op, size), at_least=target if name == UROCE else None)
            for name, note in [(UROCE, ""), (LEAST_WORK, ", least work")]
            for port, cable, works, unit, target in [("memif", "memif", SMALL, "M/s", 0.7),
                                                     ("memif", "memif", LARGE, "Gb/s", 0.75),
                                                     ("af_packet", "veth", SMALL, "M/s", 0.9),
                                                     ("af_packet", "veth", LARGE, "Gb/s", 0.9)]
            for op, size, title in works]
    singly = ("memif", "write", 8, "--singly")
    return [*rows, Row("memif 8 B Write, no trains", "M/s", side(UROCE, "M/s", *singly),
                       side(ECHO, "M/s", *singly))]
