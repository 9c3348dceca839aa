"""Starts the daemon on a veth pair in a private namespace, and talks to it with scapy.

Then runs a stock verbs program on it.
"""
import contextlib
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.packet import Raw

UROCE = os.environ.get("UROCE", str(Path(__file__).resolve().parents[1] / "build/bin/uroce"))
PATIENCE = 20  # Seconds.

MAC, HOST, QPN, ADDRESS, RKEY = "06:06:06:06:06:06", "192.168.3.3", 0x11, 0x10000000, 0x1234
CONFIG = f"""
[port]
iface = "veth0"
ip = ["{HOST}/24"]
mac = "{MAC}"

[[mr]]
name = "memory"
size = "4KiB"
addr = {ADDRESS:#x}
rkey = {RKEY:#x}

[[qp]]
name = "demo"
qpn = {QPN:#x}
"""

WRITE_ONLY, READ, READ_RESPONSE_ONLY, ATOMIC_ACK, FETCH_ADD = 0x0A, 0x0C, 0x10, 0x12, 0x14
NAKS = {0x60: "PSN sequence error", 0x61: "invalid request", 0x62: "remote access error",
        0x63: "remote operational error"}


class DemoError(Exception):
    pass


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show(*arguments: str) -> None:
    """Runs a uroce command as its user would."""
    print("$ uroce", *arguments, flush=True)
    subprocess.run([UROCE, *arguments], check=True, timeout=PATIENCE)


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


class Requester:
    """The other end of the link: a raw socket, and a PSN."""

    def __init__(self, link: socket.socket) -> None:
        self.link = link
        self.psn = 0

    def ask(self, what: str, opcode: int, rest: bytes) -> None:
        self.link.send(bytes(
            Ether(src="02:00:00:00:00:02", dst=MAC) / IP(src="192.168.3.4", dst=HOST, flags="DF")
            / UDP(sport=49152, dport=4791, chksum=0)
            / BTH(opcode=opcode, dqpn=QPN, psn=self.psn, ackreq=1) / Raw(rest)))
        while BTH not in (reply := Ether(self.link.recv(65536))):
            pass
        print(f"psn {self.psn}  {what:32}  ->  {describe(reply[BTH].original)}", flush=True)
        self.psn += 1


def send_requests() -> None:
    text = b"hello over RoCE!"
    reth = struct.pack("!QII", ADDRESS, RKEY, len(text))
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        link.bind(("veth1", 0x0800))
        link.settimeout(PATIENCE)
        requester = Requester(link)
        requester.ask(f"Write {text!r}", WRITE_ONLY, reth + text)
        requester.ask(f"Read {len(text)} bytes", READ, reth)
        for offset in (16, 20):
            requester.ask(f"Fetch&Add 42 at offset {offset}", FETCH_ADD,
                          struct.pack("!QIQQ", ADDRESS + offset, RKEY, 42, 0))


def run_pingpong() -> None:
    command = ["run", "--", "ibv_rc_pingpong", "-g", "1"]
    print("$ uroce", *command, ">/dev/null &", flush=True)
    with subprocess.Popen([UROCE, *command], stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while not subprocess.check_output(["ss", "-Hltn", "sport", "18515"]):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise DemoError("ibv_rc_pingpong did not start")
                time.sleep(0.02)
            show(*command, "127.0.0.1")
            if server.wait(PATIENCE) != 0:
                raise DemoError("the ibv_rc_pingpong server failed")
        finally:
            server.kill()


@contextlib.contextmanager
def daemon() -> Iterator[None]:
    for command in ("link add veth0 type veth peer name veth1", "link set veth0 up",
                    "link set veth1 up"):
        subprocess.run(["ip", *command.split()], check=True)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        Path(folder, "demo.toml").write_text(CONFIG)
        print("$ uroce serve --config demo.toml &", flush=True)
        with subprocess.Popen([UROCE, "serve", "--config", "demo.toml"], cwd=folder, text=True,
                              stdout=subprocess.PIPE, stderr=log) as process:
            try:
                if process.stdout is None or process.stdout.readline() != "uroce: ready\n":
                    log.seek(0)
                    raise DemoError(f"the daemon did not start:\n{log.read()}")
                yield
            finally:
                process.terminate()


def tour() -> None:
    heading("A daemon with one QP and one region, on a veth pair in a private namespace")
    with daemon():
        show("status")
        heading("Requests made with scapy, and their replies. The last is a bad one")
        send_requests()
        heading("The memory")
        show("mr", "read", "memory", "0", "32")
        heading("Why the last request was refused")
        show("why")
        heading("rdma-core's own ibv_rc_pingpong, unmodified, on the same device")
        run_pingpong()


def enter_namespace() -> None:
    """Runs this script again inside one. Root can do without a user namespace."""
    for flags in ("-Urn", "-n"):
        if subprocess.run(["unshare", flags, "true"], stderr=subprocess.DEVNULL).returncode == 0:
            # scapy complains on loading if `lo` is down.
            os.execvp("unshare", ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"',
                                  "sh", sys.executable, __file__, "--inside"])
    raise DemoError("cannot make a network namespace with `unshare -Urn`. Allow user namespaces, "
                    "or run as root; a container needs --cap-add SYS_ADMIN")


def main() -> None:
    os.environ.pop("UROCE_SOCKET", None)
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    try:
        if sys.argv[1:] != ["--inside"]:
            enter_namespace()
        tour()
    except (DemoError, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
