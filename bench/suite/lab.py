"""The private network namespace, and the processes that run in it."""
import itertools
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("UROCE_TOOLS", ROOT / "build/bin")).resolve()
UROCE = Path(os.environ.get("UROCE", TOOLS / "uroce")).resolve()
# A daemon on `--poll busy` takes the last CPU, so whatever loads it keeps to the first.
ON_FIRST_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
CABLE_NUMBERS = itertools.count()
HOST_ADDRESSES = ("192.0.2.1", "192.0.2.2")

Command = Sequence[object]
Figures = dict[str, float]


class Failure(Exception):
    """A tool failed, so its rows have no figure."""


class Spoiled(Failure):
    """A run gave no figure for a known cause that lies outside what it measures."""


def figures_in(output: str) -> Figures:
    """The line of JSON that each native tool ends with."""
    lines = [line for line in output.splitlines() if line.startswith("{")]
    if not lines:
        raise Failure(f"no result in: {output.strip()}")
    return {name: float(value) for name, value in json.loads(lines[-1]).items()}


class Process:
    """A command in a process group of its own, which ends with the `with` block."""

    def __init__(self, command: Command, converse: bool = False, own_session: bool = True) -> None:
        self.words = [str(word) for word in command]
        self.log = tempfile.TemporaryFile()
        self.started = time.monotonic()
        self.child = subprocess.Popen(self.words, start_new_session=own_session,
                                      process_group=None if own_session else 0,
                                      stdin=subprocess.PIPE if converse else subprocess.DEVNULL,
                                      stdout=subprocess.PIPE if converse else self.log,
                                      stderr=self.log)

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        for ending in (signal.SIGTERM, signal.SIGKILL):
            if self.child.poll() is None:
                os.killpg(self.child.pid, ending)
                os.killpg(self.child.pid, signal.SIGCONT)
                with suppress(subprocess.TimeoutExpired):
                    self.child.wait(5)
        self.log.close()

    def output(self) -> str:
        return os.pread(self.log.fileno(), 1 << 24, 0).decode(errors="replace")

    def failure(self, what: str) -> Failure:
        tail = self.output().strip().splitlines()[-4:]
        return Failure("\n".join([f"`{' '.join(self.words)[:200]}` {what}", *tail]))

    def ask(self) -> str:
        """With `converse`: sends an empty line, and returns the line that answers it."""
        assert self.child.stdin and self.child.stdout
        with suppress(BrokenPipeError):
            os.write(self.child.stdin.fileno(), b"\n")
        if not (answer := self.child.stdout.readline()):
            raise self.failure(f"exited with {self.child.wait()}")
        return answer.decode()

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 15
        while not is_ready():
            if self.child.poll() is not None:
                raise self.failure(f"exited with {self.child.returncode} before it was ready")
            if time.monotonic() > deadline:
                raise self.failure("did not get ready")
            time.sleep(0.002)

    def wait_for(self, text: str) -> None:
        self.wait_until(lambda: text in self.output())

    def wait_for_tcp(self, port: int) -> None:
        """Reads the kernel's table: a trial connection would be taken for the client."""
        def is_listening() -> bool:
            rows = [line.split() for table in Path(f"/proc/{self.child.pid}/net").glob("tcp*")
                    for line in table.read_text().splitlines()]
            return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)
        self.wait_until(is_listening)

    def finish(self, timeout: float) -> str:
        try:
            status = self.child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self.failure(f"did not finish in {timeout:.0f} s") from None
        if status != 0:
            raise self.failure(f"exited with {status}")
        return self.output()

    def stop(self) -> str:
        self.child.terminate()
        return self.finish(10)


@dataclass
class Daemon:
    process: Process
    socket: Path
    start_seconds: float
    place: Command  # The prefix that it runs under, and so do its programs.

    def uroce(self, *words: object) -> Command:
        return [*self.place, "env", f"UROCE_SOCKET={self.socket}", UROCE, *words]

    def program(self, command: Command, flags: Command = ()) -> Command:
        return self.uroce("run", *flags, "--", *command)


@dataclass
class Lab:
    folder: Path
    seconds: float  # Roughly how long one measurement lasts.
    kernel: Path | None = None  # The guest's, if not this release's.

    def run(self, command: Command, extra_seconds: float = 0) -> str:
        with Process(command) as process:
            return process.finish(60 + 20 * self.seconds + extra_seconds)

    def iterations(self, per_second: int) -> int:
        """For tools that count rather than time, from the rate that is usual for them."""
        return max(10, int(per_second * self.seconds))

    @contextmanager
    def daemon(self, *flags: object, config: str = "", place: Command = ()) -> Iterator[Daemon]:
        with tempfile.TemporaryDirectory(dir=self.folder) as home:
            socket, file = Path(home, "socket"), Path(home, "uroce.toml")
            file.write_text(config)
            with Process([*place, UROCE, "serve", "--socket", socket, "--config", file,
                          *flags]) as process:
                process.wait_for("uroce: ready")
                yield Daemon(process, socket, time.monotonic() - process.started, place)

    @contextmanager
    def cable(self, kind: str) -> Iterator[tuple[Command, Command]]:
        """The port flags for the two ends of a link. The first end must start first."""
        near, far = (f"{end}{next(CABLE_NUMBERS)}" for end in ("near", "far"))
        if kind == "memif":
            memif = f"net_memif0,socket=/{near},role="
            yield ["--vdev", memif + "server"], ["--vdev", memif + "client"]
            return
        self.run(f"ip link add {near} mtu 4200 up type veth peer name {far} mtu 4200".split())
        try:
            self.run(["ip", "link", "set", far, "up"])
            yield ["--iface", near], ["--iface", far]
        finally:
            self.run(["ip", "link", "del", near])

    @contextmanager
    def two_hosts(self, mtu: int) -> Iterator[list[Command]]:
        """The prefixes that enter two network namespaces. Their eth0s are the ends of a veth."""
        with ExitStack() as stack:
            holders = [stack.enter_context(
                Process(["unshare", "--net", "sh", "-c", "echo ready; exec sleep 3600"]))
                for _ in HOST_ADDRESSES]
            for holder in holders:
                holder.wait_for("ready")
            near, far = (f"eth0 mtu {mtu} netns {holder.child.pid}" for holder in holders)
            self.run(f"ip link add {near} type veth peer name {far}".split())
            hosts: list[Command] = [["nsenter", "--net", "--target", holder.child.pid]
                                    for holder in holders]
            for host, address in zip(hosts, HOST_ADDRESSES):
                self.run([*host, "sh", "-ec", f"ip address add {address}/24 dev eth0; "
                          "ip link set lo up; ip link set eth0 up"])
            for host, holder in zip(hosts, holders):
                holder.wait_until(lambda: "state UP" in self.run([*host, "ip", "link"]))
            yield hosts
