"""Starts the daemon on a veth pair in a private namespace, and talks to it with scapy.

Then runs a stock verbs program on it. Where namespaces are refused, it shows what needs none.
"""
import os
import shlex
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.packet import Raw

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "python"))

import uroce  # noqa: E402

UROCE = os.environ.get("UROCE", str(ROOT / "build/bin/uroce"))
CONFIG = "configs/target.toml"
PATIENCE = 20  # Seconds.

Place = Callable[..., list[str]]  # Gives the command line that runs some words beside a daemon.

WRITE_ONLY, READ, READ_RESPONSE_ONLY, ATOMIC_ACK, FETCH_ADD = 0x0A, 0x0C, 0x10, 0x12, 0x14
NAKS = {0x60: "PSN sequence error", 0x61: "invalid request", 0x62: "remote access error",
        0x63: "remote operational error"}


class DemoError(Exception):
    pass


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show(place: Place, *arguments: str) -> None:
    """Runs a uroce command as its user would."""
    print("$ uroce", shlex.join(arguments), flush=True)
    subprocess.run(place(UROCE, *arguments), check=True, timeout=PATIENCE)


def describe(reply: bytes) -> str:
    """`reply` runs from the BTH to the ICRC."""
    opcode, syndrome, body = reply[0], reply[12], reply[16:-4]
    if syndrome in NAKS:
        return f"NAK {syndrome:#x}, {NAKS[syndrome]}"
    if opcode == READ_RESPONSE_ONLY:
        return f"Read response {body!r}"
    if opcode == ATOMIC_ACK:
        return f"Atomic ACK, the word was {int.from_bytes(body, 'big')}"
    return "ACK"


def ask(daemon: uroce.Daemon, what: str, opcode: int, rest: bytes) -> None:
    qp = daemon.qp("target")
    daemon.send(Ether(src="02:00:00:00:00:02", dst=daemon.mac)
                / IP(src="192.168.3.4", dst=daemon.ip, flags="DF") / UDP(sport=49152, chksum=0)
                / BTH(opcode=opcode, dqpn=qp.qpn, psn=qp.expected_psn, ackreq=1) / Raw(rest))
    reply = Ether(daemon.receive(PATIENCE))[BTH].original
    print(f"psn {qp.expected_psn}  {what:32}  ->  {describe(reply)}", flush=True)


def send_requests(daemon: uroce.Daemon) -> None:
    region, text = daemon.region("buffer"), b"hello over RoCE!"
    reth = struct.pack("!QII", region.addr, region.rkey, len(text))
    ask(daemon, f"Write {text!r}", WRITE_ONLY, reth + text)
    ask(daemon, f"Read {len(text)} bytes", READ, reth)
    for offset in (16, 20):
        ask(daemon, f"Fetch&Add 42 at offset {offset}", FETCH_ADD,
            struct.pack("!QIQQ", region.addr + offset, region.rkey, 42, 0))


def run_pair(place: Place, server_words: list[str], client_words: list[str],
             listens: Callable[[], bool]) -> None:
    print("$ uroce run --", *server_words, ">/dev/null &", flush=True)
    with subprocess.Popen(place(UROCE, "run", "--", *server_words),
                          stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while not listens():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise DemoError(f"{server_words[0]} did not start")
                time.sleep(0.02)
            show(place, "run", *client_words)
            if server.wait(PATIENCE) != 0:
                raise DemoError(f"the {server_words[0]} server failed")
        finally:
            server.kill()


def tour() -> None:
    heading("A daemon with one QP and one region, on a veth pair in a private namespace")
    print(f"$ uroce serve --config {CONFIG} --iface veth0 &", flush=True)
    with uroce.Daemon(ROOT / CONFIG, program=UROCE) as daemon:
        show(daemon.command, "status")
        heading("Requests made with scapy, and their replies. The last is a bad one")
        send_requests(daemon)
        heading("The memory")
        show(daemon.command, "mr", "read", "buffer", "0", "32")
        heading("Why the last request was refused")
        show(daemon.command, "why")
        heading("rdma-core's own ibv_rc_pingpong, unmodified, on the same device")
        pingpong = ["ibv_rc_pingpong", "-g", "1", "-e"]  # With -e it sleeps, and needs no free CPU.
        run_pair(daemon.command, pingpong, ["--", *pingpong, "127.0.0.1"],
                 lambda: bool(subprocess.check_output(
                     daemon.command("ss", "-Hltn", "sport", "18515"))))


def tour_on_loopback() -> None:
    """rping uses no socket of the kernel's, so nothing listens on the machine's own network."""
    def place(*words: str) -> list[str]:
        return ["env", f"UROCE_SOCKET=@uroce/demo-{os.getpid()}", *words]

    heading("rdma-core's own rping, unmodified, on a loopback device that loses a frame")
    rping = ["-a", "127.0.0.1", "-C", "3"]
    run_pair(place, ["rping", "-s", *rping],
             ["--fault", "drop opcode=send count=1", "--", "rping", "-c", *rping, "-v"],
             lambda: b":7174" in subprocess.run(place(UROCE, "status"), capture_output=True).stdout)
    heading("What became of that frame")
    show(place, "why")


def main() -> None:
    try:
        try:
            tour()
        except uroce.NamespaceError as refusal:
            tour_on_loopback()
            heading("The part with hand-made packets was left out")
            print(refusal)
    except (DemoError, uroce.Error, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
