"""A private daemon, and all that a test can ask of it."""
import contextlib
import dataclasses
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, SupportsBytes, TypeVar

from . import _linux, _traffic
from ._connection import Connection, Refused
from ._keeper import NO_NAMESPACE
from ._records import Completion, Fault, Qp, Refusal, Region

PATIENCE = 60  # Seconds for the daemon to start.
READY = "uroce: ready\n"
KEEPER = "import sys; sys.path.append(sys.argv.pop(1)); from uroce._keeper import main; main()"

Record = TypeVar("Record", Fault, Qp, Refusal, Region)


class Error(Exception):
    """The daemon did not start, has died, or refused a request. The text says why."""

    __module__ = "uroce"


class NamespaceError(Error):
    """This user may not make a network namespace here. The text has the cause and the fix."""

    __module__ = "uroce"


def _record(kind: type[Record], entry: Mapping[str, Any]) -> Record:
    return kind(**{field.name: entry[field.name] for field in dataclasses.fields(kind)
                   if field.name in entry})


def _named(entries: Iterable[dict[str, Any]], name: str, kind: str) -> dict[str, Any]:
    by_name = {entry["name"]: entry for entry in entries if entry["name"] is not None}
    if name not in by_name:
        raise Error(f"there is no {kind} named {name!r}; the config has {list(by_name) or 'none'}")
    return by_name[name]


def _about(device: str | None) -> list[str]:
    return [] if device is None else [f"--device={device}"]


def _keys(keys: Mapping[str, object]) -> dict[str, object]:
    def text(value: object) -> str:
        if isinstance(value, (list, tuple)):
            return ", ".join(value) or "none"
        return "" if value is None else str(value)
    return {"fields": {key: text(value) for key, value in keys.items()}, "folder": os.getcwd()}


def _archives_program() -> Path | None:
    """In the portable archive, this module is lib/python/uroce beside bin/uroce."""
    folder = Path(__file__).resolve().parents[1]
    program = folder.parent.parent / "bin/uroce"
    return program if folder.match("lib/python") and program.exists() else None


def _find_program(program: str | os.PathLike[str] | None) -> str:
    name = os.fspath(program or os.environ.get("UROCE") or _archives_program() or "uroce")
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise Error(f"cannot find the program {name!r}: put uroce on the PATH, or set UROCE to it")


class Daemon:
    """A `uroce serve` in a network namespace of its own, with this object at the link's far end.

    `config` is TOML text, or the Path of a file. `program` defaults to $UROCE, else the `uroce` of
    the archive that this module is in, else that on the PATH. The daemon is ready when this
    returns. It ends with `close()` or the `with` block, or at the latest with this process.
    """

    mac: str
    """The device's MAC address."""
    ip: str
    """The first address of the config's `[port] ip`, else 192.0.2.1."""

    def __init__(self, config: str | os.PathLike[str] = "", *,
                 program: str | os.PathLike[str] | None = None) -> None:
        if isinstance(config, str) and config.endswith(".toml") and "\n" not in config:
            raise Error(f"a str is the config's text; for the file, pass Path({config!r})")
        self._program = _find_program(program)
        self._closed = False
        with contextlib.ExitStack() as resources:
            self._posters = resources.enter_context(ThreadPoolExecutor(32))
            self._start(config, resources)
            port = self._await_link()
            self.mac, self.ip = port["mac"], port["addresses"][0].partition("/")[0]
            self._resources = resources.pop_all()

    def close(self) -> None:
        """Stops the daemon. Raises Error if it had died, or did not stop cleanly."""
        if self._closed:
            return
        self._closed = True
        with self._resources:
            if self._stop() != 0:
                raise self._death()

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # The link.

    def send(self, frame: bytes | bytearray | SupportsBytes) -> None:
        """Sends one Ethernet frame to the device. A scapy packet will do."""
        self._check_running()
        data = bytes(frame)
        try:
            self._link.send(data)
        except OSError as error:
            raise Error(f"cannot send a frame of {len(data)} bytes: {error.strerror}. It must "
                        "have an Ethernet header, and at most 4200 bytes after it") from None

    def receive(self, timeout: float = 5) -> bytes:
        """The next Ethernet frame from the device. Raises TimeoutError after `timeout` seconds."""
        self._check_running()
        if lost := _linux.frames_dropped(self._link):
            raise Error(f"{lost} frames from the device were lost, as too many were waiting. "
                        "Receive sooner, or raise `sysctl net.core.rmem_max`")
        self._link.settimeout(timeout)
        try:
            return _linux.receive_frame(self._link)
        except (TimeoutError, BlockingIOError):
            pass
        refusals = "".join(f"\n[{entry.reason}] {entry.message}" for entry in self.why()[-3:])
        raise TimeoutError(f"the device sent no frame in {timeout} s. "
                           + (f"Its latest refusals:{refusals}" if refusals else
                              "It has refused nothing; did the request set AckReq?"))

    def command(self, *words: str | os.PathLike[str]) -> list[str]:
        """A command line for `subprocess` that runs `words` in the daemon's namespace.

        There the link's far end is `veth1`, and `uroce` commands find this daemon.
        """
        self._check_running()
        pid = self._keeper.pid
        shares_users = os.path.samefile(f"/proc/{pid}/ns/user", "/proc/self/ns/user")
        return ["nsenter", f"--target={pid}", "--net",
                *([] if shares_users else ["--user", "--preserve-credentials"]),
                "env", f"UROCE_SOCKET={self._socket}", *(os.fspath(word) for word in words)]

    # Targets and their memory.

    def qp(self, name: str) -> Qp:
        """The static QP of that name, as it is now."""
        return _record(Qp, _named(self.status()["qps"], name, "QP"))

    def add_qp(self, name: str, **keys: object) -> Qp:
        """Makes a static QP. The keys are those of `[[qp]]`."""
        self._ask("qp add", name=name, **_keys(keys))
        return self.qp(name)

    def set_qp(self, name: str, **keys: object) -> Qp:
        """As `uroce qp set`. None gives a key its default."""
        self._ask("qp set", name=name, **_keys(keys))
        return self.qp(name)

    def reset_qp(self, name: str) -> None:
        """Brings a static QP back to its configured state."""
        self._ask("qp reset", name=name)

    def remove_qp(self, name: str) -> None:
        """Takes a static QP away, with the messages that it has kept."""
        self._ask("qp remove", name=name)

    def region(self, name: str) -> Region:
        """The static region of that name."""
        return _record(Region, _named(self.status()["mrs"], name, "region"))

    def add_region(self, name: str, **keys: object) -> Region:
        """Makes a static region. The keys are those of `[[mr]]`."""
        return _record(Region, self._ask("mr add", name=name, **_keys(keys)))

    def remove_region(self, name: str) -> None:
        """Takes a static region away. Its file stays."""
        self._ask("mr remove", name=name)

    def read(self, region: str, offset: int = 0, length: int | None = None) -> bytes:
        """Bytes of a region; by default, up to its end."""
        self.region(region)  # This also lets the device take the frames that have been sent.
        with self._connection() as daemon:
            return _traffic.read(daemon, region, offset, length)

    def write(self, region: str, offset: int, data: bytes | bytearray) -> None:
        """Sets bytes of a region."""
        self.region(region)  # As in read().
        with self._connection() as daemon:
            _traffic.write(daemon, region, offset, data)

    # Requests and messages.

    def post(self, qp: str, operation: str, *, addr: int | None = None, rkey: int | None = None,
             data: bytes | bytearray | None = None, length: int | None = None,
             value: int | None = None, compare: int | None = None, imm: int | None = None,
             timeout: float = 30) -> Completion:
        """Makes one request, as `uroce post` does, and waits for its completion."""
        fields = dict(name=qp, operation=operation.replace("_", "-"), addr=addr, rkey=rkey,
                      length=length, value=value, compare=compare, imm=imm)
        with self._connection() as daemon:
            return _traffic.post(daemon, data, timeout, fields)

    def start_post(self, qp: str, operation: str, **fields: Any) -> "Future[Completion]":
        """The same in the background, for a caller that plays the peer on the link."""
        return self._posters.submit(self.post, qp, operation, **fields)

    def recv(self, qp: str, count: int | None = None, *, timeout: float = 5) -> list[Completion]:
        """Takes `count` messages, or as many as come in `timeout` seconds; by default, those kept.
        """
        if count is None:
            self.status()  # As in read().
        with self._connection() as daemon:
            return _traffic.receive(daemon, qp, count, timeout)

    # Reports.

    def status(self, *, device: str | None = None) -> dict[str, Any]:
        """All of `uroce status --json`. Each report covers all devices, unless it names one."""
        return dict(self._ask("status", device=device))

    def counters(self, qp: str | None = None, *, device: str | None = None) -> dict[str, int]:
        """The counters of `uroce stats`: the totals, or those of one static QP."""
        stats = self._ask("stats", device=device)
        counters = stats["totals"] if qp is None else _named(stats["qps"], qp, "QP")
        return {key: value for key, value in counters.items()
                if key not in ("name", "qpn", "pid", "device")}

    def reasons(self, *, device: str | None = None) -> dict[str, int]:
        """How often each reason has occurred since the start. Those that have not are left out."""
        counts = self._ask("stats", device=device)["reasons"]
        return {reason: count for reason, count in counts.items() if count}

    def queues(self) -> dict[str, dict[str, int]]:
        """The switch's queue toward each device: depth, peak_depth, marks, pauses and drops."""
        return {queue.pop("device"): queue for queue in self._ask("stats").get("queues", [])}

    def why(self, *, device: str | None = None) -> list[Refusal]:
        """The latest refusals, oldest first, each with its cause and fix."""
        return [_record(Refusal, entry) for entry in self._ask("why", device=device)]

    # Devices.

    def devices(self) -> list[str]:
        """The names of those that are there. The first of the config has the link."""
        return [port["device"] for port in self.status()["ports"]]

    def add_device(self, name: str | None = None) -> str:
        """Brings back a device that was removed, or adds one to the switch. Returns its name."""
        return str(self._json("device", "add", *_about(name))["device"])

    def remove_device(self, name: str | None = None) -> None:
        """As `uroce device remove`. The only device need not be named."""
        self._run("device", "remove", *_about(name))

    def device_down(self, name: str | None = None) -> None:
        """As `uroce device down`."""
        self._run("device", "down", *_about(name))

    def device_up(self, name: str | None = None) -> None:
        """As `uroce device up`."""
        self._run("device", "up", *_about(name))

    # Faults.

    def add_fault(self, action: str, **fields: str | int | float) -> Fault:
        """Sets a fault, as `uroce fault add` does. Write `try` and `for` as `try_` and `for_`."""
        words = [f"--{key.rstrip('_')}={value}" for key, value in fields.items()]
        return _record(Fault, self._json("fault", "add", action, *words)[0])

    def faults(self) -> list[Fault]:
        """The faults that are set."""
        self.status()  # As in read().
        return [_record(Fault, entry) for entry in self._json("fault", "list")]

    def clear_faults(self) -> None:
        """Removes every fault."""
        self._run("fault", "clear")

    def _start(self, config: str | os.PathLike[str], resources: contextlib.ExitStack) -> None:
        # A socket's path has room for 107 bytes, which a test runner's $TMPDIR can exceed.
        is_short = len(os.fsencode(tempfile.gettempdir())) < 80
        folder = Path(tempfile.mkdtemp(prefix="uroce-", dir=None if is_short else "/tmp"))
        resources.callback(shutil.rmtree, folder, ignore_errors=True)
        self._socket = folder / "socket"
        if isinstance(config, str):
            (folder / "config.toml").write_text(config, encoding="utf-8")
            config = folder / "config.toml"

        self._output = resources.enter_context(tempfile.TemporaryFile("ab+"))
        self._lifeline, far_end = socket.socketpair()
        resources.enter_context(self._lifeline)
        with far_end:
            # A session of its own keeps Ctrl-C in a debugger from it. Under `uroce run`, the
            # preloaded shim is another daemon's.
            self._keeper = subprocess.Popen(
                [sys.executable, "-ISB", "-c", KEEPER, Path(__file__).parents[1], str(os.getpid()),
                 folder, self._program, "serve", "--config", config, "--socket", self._socket],
                stdin=far_end.fileno(), stdout=self._output, stderr=self._output,
                start_new_session=True, env={**os.environ, "LD_PRELOAD": ""})
        resources.callback(self._stop)

        deadline = time.monotonic() + PATIENCE
        while READY not in self._log():
            if self._keeper.poll() is not None:
                raise self._failed_start()
            if time.monotonic() > deadline:
                raise Error(f"the daemon was not ready in {PATIENCE} s:\n{self._log().strip()}")
            time.sleep(0.005)
        [descriptor] = socket.recv_fds(self._lifeline, 1, 1)[1]
        os.set_inheritable(descriptor, False)
        self._link = resources.enter_context(socket.socket(fileno=descriptor))

    def _failed_start(self) -> Error:
        text = f"the daemon did not start:\n{self._log().strip()}"
        if NO_NAMESPACE not in text:
            return Error(text)
        doctor = subprocess.run([self._program, "doctor", "--json", "--socket", self._socket],
                                capture_output=True)
        with contextlib.suppress(ValueError):
            for check in json.loads(doctor.stdout)["checks"]:
                if check["name"] == "namespaces" and check["fix"]:
                    text += "\n  ".join([f"\n{check['message']}\nFix: {check['fix']}",
                                         *check["commands"]])
        return NamespaceError(text)

    def _await_link(self) -> Any:
        """The kernel brings a link up in its own time. A config's fault may also hold it down."""
        deadline = time.monotonic() + 2
        while (port := self.status()["ports"][0])["link"] != "up" and time.monotonic() < deadline:
            time.sleep(0.01)
        return port

    def _stop(self) -> int:
        self._lifeline.shutdown(socket.SHUT_WR)
        return self._keeper.wait()

    def _log(self) -> str:
        descriptor = self._output.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def _death(self) -> Error:
        last_lines = "\n".join(self._log().splitlines()[-20:])
        return Error(f"the daemon has ended with status {self._keeper.returncode}. "
                     f"Its last words:\n{last_lines}")

    def _check_running(self) -> None:
        if self._closed:
            raise Error("the daemon has been closed")
        if self._keeper.poll() is not None:
            raise self._death()

    def _check_still_running(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._keeper.wait(1)
        self._check_running()

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Connection]:
        self._check_running()
        try:
            with contextlib.closing(Connection(self._socket)) as connection:
                yield connection
        except Refused as refusal:
            raise Error(str(refusal)) from None
        except OSError as error:
            self._check_still_running()
            raise Error(f"cannot ask the daemon: {error}") from None

    def _ask(self, command: str, **fields: object) -> Any:
        with self._connection() as daemon:
            return daemon.ask(command, **fields)

    def _run(self, *words: str) -> bytes:
        self._check_running()
        result = subprocess.run([self._program, "--socket", self._socket, *words],
                                stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode == 0:
            return result.stdout
        if result.returncode != 2:  # Not the caller's mistake, so the daemon may just have died.
            self._check_still_running()
        raise Error(result.stderr.decode(errors="replace").strip().removeprefix("uroce: "))

    def _json(self, *words: str) -> Any:
        return json.loads(self._run(*words, "--json"))
