"""What a daemon reports. Each is a snapshot, and its fields are named as in `uroce ... --json`.

A record that is written out with no `device` equals the one that the daemon gives.
"""
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Qp:
    """A static QP."""
    name: str
    qpn: int
    type: str
    state: str
    peer_qpn: int
    mtu: int
    expected_psn: int
    msn: int
    device: str | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Region:
    """A static memory region."""
    name: str
    addr: int
    size: int
    rkey: int
    device: str | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Completion:
    """What came of a request, or a message that was received. `why` explains a failed request."""
    status: str
    length: int = 0
    data: bytes = b""
    value: int | None = None
    imm: int | None = None
    source_ip: str | None = None
    source_qpn: int | None = None
    why: str = ""


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """An entry of `uroce why`. `reason` is a stable id, and `message` is for people."""
    reason: str
    message: str
    count: int
    qpn: int | None
    psn: int | None
    device: str | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Fault:
    """A scripted fault, with how many frames it has matched, and how many it has touched."""
    id: int
    action: str
    matched: int
    applied: int
