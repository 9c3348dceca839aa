"""liburoce's NIC, inside this process and under the caller's clock. No call waits.

    nic = Nic(ip="10.0.0.1/24", clock=lambda: int(get_sim_time("ns")))
    qpn = nic.add_qp(peer_ip="10.0.0.2", peer_qpn=0x22)
    nic.post(qpn, "write", addr=0x10000, rkey=0x1234, data=b"hello")
    frame = nic.take_frame()

Keyword arguments are the settings of the C API, which docs/embedding.md lists.
"""
import ctypes
import enum
import functools
import os
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._daemon import Error

__all__ = ["Completion", "ConformState", "Error", "Nic", "Reason"]

Setting = int | float | str | Sequence[str]

_SONAME = "liburoce.so.0"
_NEVER = 2**64 - 1
_OPERATIONS = ["write", "read", "send", "fetch-add", "compare-swap"]


@dataclass(frozen=True, kw_only=True)
class Completion:
    """Of posted work, or of a message that came. `value` is what an atomic found."""
    status: str
    id: int = 0
    data: bytes = b""
    imm: int | None = None
    value: int = 0


@dataclass(frozen=True, kw_only=True)
class Reason:
    """Why the NIC refused, dropped or repeated something. `id` is stable."""
    time: int
    id: str
    headline: str
    message: str
    fix: str

    def __str__(self) -> str:
        return (f"{self.time} ns  {self.headline}\n    {self.id}: {self.message}"
                + (f"\n    Fix: {self.fix}" if self.fix else ""))


class ConformState(enum.Enum):
    RUNNING = 0
    WANTS_RESET = 1
    PASSED = 2
    FAILED = 3


class _Work(ctypes.Structure):
    _fields_ = [("id", c_uint64), ("operation", c_uint32), ("rkey", c_uint32), ("addr", c_uint64),
                ("data", c_char_p), ("length", c_uint32), ("has_imm", c_uint32), ("imm", c_uint32),
                ("value", c_uint64), ("compare", c_uint64)]


class _Completion(ctypes.Structure):
    _fields_ = [("id", c_uint64), ("status", c_uint32), ("status_name", c_char_p),
                ("data", c_void_p), ("length", c_uint32), ("has_imm", c_uint32), ("imm", c_uint32),
                ("value", c_uint64)]


class _Reason(ctypes.Structure):
    _fields_ = [("time", c_uint64), ("id", c_char_p), ("headline", c_char_p),
                ("message", c_char_p), ("fix", c_char_p)]


# What each function returns, and what it takes after the NIC.
_METHODS: dict[str, list[Any]] = {
    "close": [None],
    "add_mr": [c_int64, c_char_p],
    "add_qp": [c_int, c_char_p],
    "reset_qp": [c_int, c_uint32],
    "remove_qp": [c_int, c_uint32],
    "add_neighbour": [c_int, c_char_p],
    "add_fault": [c_int, c_char_p],
    "clear_faults": [c_int],
    "advance": [c_int, c_uint64],
    "deadline": [c_int, POINTER(c_uint64)],
    "give_frame": [c_int, c_char_p, c_uint32],
    "take_frame": [c_int, POINTER(c_void_p)],
    "post": [c_int, c_uint32, POINTER(_Work)],
    "poll": [c_int, c_uint32, POINTER(_Completion)],
    "recv": [c_int, c_uint32, POINTER(_Completion)],
    "read_memory": [c_int, c_uint32, c_uint64, c_char_p, c_uint64],
    "write_memory": [c_int, c_uint32, c_uint64, c_char_p, c_uint64],
    "next_reason": [c_int, POINTER(_Reason)],
    "count": [c_int64, c_char_p],
    "conform_start": [c_int, c_char_p],
    "conform_state": [c_int, POINTER(c_uint32)],
    "conform_resume": [c_int],
    "conform_report": [c_char_p, c_char_p],
}


def _find_library() -> str:
    """That of this module's checkout or prefix, else whichever the system's loader finds."""
    package = Path(__file__).resolve().parent
    # A prefix has the module in lib/python3*/*-packages.
    near = [package.parent.parent / "build/lib", package.parent.parent.parent]
    return next((str(folder / _SONAME) for folder in near if (folder / _SONAME).exists()), _SONAME)


@functools.cache
def _load(path: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(path)
        library.uroce_error.restype = c_char_p
        library.uroce_open.restype, library.uroce_open.argtypes = c_void_p, [c_char_p]
        for name, (result, *arguments) in _METHODS.items():
            function = getattr(library, f"uroce_{name}")
            function.restype, function.argtypes = result, [c_void_p, *arguments]
    except (OSError, AttributeError) as error:
        raise Error(f"cannot load liburoce: {error}. Install it, or set UROCE_LIBRARY to its "
                    "path") from None
    return library


def _words(settings: dict[str, Setting]) -> bytes:
    """A key may end in an underscore, as `try_` and `for_` must."""
    def word(key: str, value: Setting) -> str:
        text = ",".join(value) if isinstance(value, (list, tuple)) else str(value)
        return key.rstrip("_") + "=" + "".join(text.split())
    return " ".join(word(key, value) for key, value in settings.items()).encode()


def _fits(bits: int, name: str, value: int) -> int:
    """ctypes would cut the value short in silence."""
    if not isinstance(value, int) or not 0 <= value < 1 << bits:
        raise Error(f"{name} is {value!r}, but must be an integer from 0 to 2^{bits} - 1")
    return value


class Nic:
    """One NIC. `clock` gives the time in nanoseconds, and is asked at each call; without one, the
    time moves only by `advance`. A wrong argument raises Error.
    """

    def __init__(self, *, clock: Callable[[], int] | None = None,
                 library: str | os.PathLike[str] | None = None, **settings: Setting) -> None:
        self._library = _load(os.fspath(
            library or os.environ.get("UROCE_LIBRARY") or _find_library()))
        self._clock = clock
        self._handle = self._checked(self._library.uroce_open(_words(settings)))
        self._close = weakref.finalize(self, self._library.uroce_close, self._handle)

    def close(self) -> None:
        self._close()

    def __enter__(self) -> "Nic":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _checked(self, result: Any) -> Any:
        if result is None or result == -1:
            raise Error(self._library.uroce_error().decode(errors="replace"))
        return result

    def _call(self, name: str, *arguments: object) -> Any:
        if not self._close.alive:
            raise Error("the NIC is closed")
        if self._clock and name != "advance":
            self.advance(self._clock())
        return self._checked(getattr(self._library, f"uroce_{name}")(self._handle, *arguments))

    def add_mr(self, **settings: Setting) -> int:
        """Returns the region's rkey."""
        return int(self._call("add_mr", _words(settings)))

    def add_qp(self, **settings: Setting) -> int:
        """Returns the QP's number."""
        return int(self._call("add_qp", _words(settings)))

    def reset_qp(self, qpn: int) -> None:
        self._call("reset_qp", _fits(32, "qpn", qpn))

    def remove_qp(self, qpn: int) -> None:
        self._call("remove_qp", _fits(32, "qpn", qpn))

    def add_neighbour(self, *, ip: str, mac: str) -> None:
        self._call("add_neighbour", _words({"ip": ip, "mac": mac}))

    def add_fault(self, **settings: Setting) -> None:
        self._call("add_fault", _words(settings))

    def clear_faults(self) -> None:
        self._call("clear_faults")

    def advance(self, now: int) -> None:
        self._call("advance", _fits(64, "the time", now))

    def deadline(self) -> int | None:
        """When it next acts by itself, if ever."""
        time = c_uint64()
        self._call("deadline", byref(time))
        return None if time.value == _NEVER else time.value

    def give_frame(self, frame: bytes | bytearray) -> None:
        self._call("give_frame", bytes(frame), _fits(32, "the length", len(frame)))

    def take_frame(self) -> bytes | None:
        frame = c_void_p()
        length = self._call("take_frame", byref(frame))
        return ctypes.string_at(frame, length) if length else None

    def post(self, qpn: int, operation: str, *, addr: int = 0, rkey: int = 0, data: bytes = b"",
             length: int = 0, imm: int | None = None, value: int = 0, compare: int = 0,
             id: int = 0) -> None:
        """`operation` is write, read, send, fetch-add or compare-swap. `length` is a Read's."""
        if operation not in _OPERATIONS:
            raise Error(f"the operation is {operation!r}, but must be one of {_OPERATIONS}")
        if length and operation != "read":
            raise Error("only a Read has a length; give a Write or a Send its data")
        if data and operation not in ("write", "send"):
            raise Error("only a Write or a Send has data")
        work = _Work(id=_fits(64, "id", id), operation=_OPERATIONS.index(operation),
                     rkey=_fits(32, "rkey", rkey), addr=_fits(64, "addr", addr), data=bytes(data),
                     length=_fits(32, "length", length or len(data)), has_imm=imm is not None,
                     imm=_fits(32, "imm", imm or 0), value=_fits(64, "value", value),
                     compare=_fits(64, "compare", compare))
        self._call("post", _fits(32, "qpn", qpn), byref(work))

    def _completion(self, function: str, qpn: int) -> Completion | None:
        found = _Completion()
        if not self._call(function, _fits(32, "qpn", qpn), byref(found)):
            return None
        return Completion(status=found.status_name.decode(), id=found.id, value=found.value,
                          data=bytes((ctypes.c_char * found.length).from_address(found.data or 0)),
                          imm=found.imm if found.has_imm else None)

    def poll(self, qpn: int) -> Completion | None:
        """Of the oldest posted work, if that has ended."""
        return self._completion("poll", qpn)

    def recv(self, qpn: int) -> Completion | None:
        """The oldest unread message of a QP with recv="keep"."""
        return self._completion("recv", qpn)

    def read_memory(self, rkey: int, offset: int, length: int) -> bytes:
        data = ctypes.create_string_buffer(_fits(32, "length", length))
        self._call("read_memory", _fits(32, "rkey", rkey), _fits(64, "offset", offset), data,
                   length)
        return data.raw

    def write_memory(self, rkey: int, offset: int, data: bytes | bytearray) -> None:
        self._call("write_memory", _fits(32, "rkey", rkey), _fits(64, "offset", offset),
                   bytes(data), len(data))

    def reasons(self) -> list[Reason]:
        """Those since the last call."""
        reasons, found = [], _Reason()
        while self._call("next_reason", byref(found)):
            reasons.append(Reason(time=found.time, id=found.id.decode(), fix=found.fix.decode(),
                                  headline=found.headline.decode(), message=found.message.decode()))
        return reasons

    def count(self, name: str) -> int:
        """A total of `uroce stats`, or the count of a reason's id."""
        return int(self._call("count", name.encode()))

    def conform_start(self, **settings: Setting) -> None:
        self._call("conform_start", _words(settings))

    def conform_state(self) -> ConformState:
        return ConformState(self._call("conform_state", None))

    def conform_psn(self) -> int:
        """While a reset is wanted: the PSN that the responder is to expect."""
        psn = c_uint32()
        if ConformState(self._call("conform_state", byref(psn))) is not ConformState.WANTS_RESET:
            raise Error("the conformance cases want no reset now")
        return psn.value

    def conform_resume(self) -> None:
        self._call("conform_resume")

    def conform_report(self, format: str = "text") -> str:
        """`format` is text, json or junit."""
        return str(self._call("conform_report", format.encode()).decode())
