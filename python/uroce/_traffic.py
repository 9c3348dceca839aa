"""Posting, receiving and a region's bytes, which each take several requests to the daemon."""
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ._connection import Connection, Refused
from ._records import Completion

PART = 256 << 10  # The bytes in one request.


def _parts(data: bytes | bytearray) -> Iterator[tuple[int, str]]:
    return ((at, data[at:at + PART].hex()) for at in range(0, len(data), PART))


def _completion(entry: Mapping[str, Any], why: str = "") -> Completion:
    return Completion(status=entry["status"], length=entry.get("length", 0),
                      data=bytes.fromhex(entry.get("data", "")), value=entry.get("value"),
                      imm=entry.get("imm"), source_ip=entry.get("source_ip"),
                      source_qpn=entry.get("source_qpn"), why=why)


def _check_range(daemon: Connection, region: str, offset: int, length: int | None) -> int:
    size = daemon.ask("mr describe", name=region)["size"]
    length = max(size - offset, 0) if length is None else length
    for name, number in (("offset", offset), ("length", length)):
        if number < 0:
            raise Refused(f'{name}: "{number}" is not a number of bytes')
    if offset + length > size:
        raise Refused(f'{length} bytes at offset {offset} lie outside "{region}", which has '
                      f"{size} bytes")
    return int(length)


def read(daemon: Connection, region: str, offset: int, length: int | None) -> bytes:
    end = offset + _check_range(daemon, region, offset, length)
    return b"".join(
        bytes.fromhex(daemon.ask("mr read", name=region, offset=at, length=min(PART, end - at)))
        for at in range(offset, end, PART))


def write(daemon: Connection, region: str, offset: int, data: bytes | bytearray) -> None:
    _check_range(daemon, region, offset, len(data))
    for at, digits in _parts(data):
        daemon.ask("mr write", name=region, offset=offset + at, hex=digits)


def post(daemon: Connection, data: bytes | bytearray | None, timeout: float,
         fields: Mapping[str, object]) -> Completion:
    deadline = time.monotonic() + timeout
    for _, digits in _parts(data or b""):
        daemon.ask("post data", hex=digits)
    reply = daemon.ask("post", data=None if data is None else True, **fields)
    while not reply["completions"] and time.monotonic() < deadline:
        reply = daemon.ask("post more")
    why = "\n".join(f"[{entry['reason']}] {entry['message']}" for entry in reply.get("why", []))
    if not reply["completions"]:
        raise Refused(f"no completion came in {timeout} s\n{why}".strip())
    return _completion(reply["completions"][0], why)


def receive(daemon: Connection, qp: str, count: int | None, timeout: float) -> list[Completion]:
    messages: list[Completion] = []
    taken = 0
    deadline = time.monotonic() + timeout
    while len(messages) != count:
        wait = 0 if count is None else min(max(deadline - time.monotonic(), 0), 1)
        try:
            batch = daemon.ask("recv", name=qp, taken=taken, wait_us=round(wait * 1e6),
                               most=1024 if count is None else count - len(messages))
        except Refused:
            if messages:  # They have left the daemon. The next call meets the same refusal.
                return messages
            raise
        messages += map(_completion, batch)
        taken = len(batch)
        if not batch and not wait:
            return messages
        if count is None and time.monotonic() > deadline:  # A sender keeps the queue filled.
            break
    daemon.ask("recv", name=qp, taken=taken, most=0)
    return messages
