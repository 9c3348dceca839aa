"""Rows for static targets: two lcores, and an idle daemon."""
import json
import time
from pathlib import Path

from .lab import TOOLS, Failure, Figures, Lab
from .rows import Row, source

FIRST_QPN = 0x11
ADDRESS = 0x10000000
WINDOW = 128


def config(qps: int = 1, psn_check: str = "strict") -> str:
    """What uroce-gen's defaults aim at."""
    return f"""
        [port]
        ip = ["192.168.3.3/24"]
        mac = "06:06:06:06:06:06"
        [[mr]]
        name = "target"
        size = "1MiB"
        addr = {ADDRESS}
        rkey = 0x1234
        """ + "".join(f"""
        [[qp]]
        name = "qp{index}"
        qpn = {FIRST_QPN + index}
        mtu = 4096
        max_dest_rd_atomic = {WINDOW}
        psn_check = "{psn_check}"
        """ for index in range(qps))


def replay(lab: Lab, lcores: int) -> Figures:
    """Each lcore has a QP, and a queue that repeats a file of that QP's 8-byte Writes."""
    devargs = "net_pcap0,infinite_rx=1"
    for index in range(lcores):
        file = lab.folder / f"queue{index}.pcap"
        devargs += f",rx_pcap={file}"
        if not file.exists():
            lab.run([TOOLS / "uroce-gen", "--vdev", f"net_pcap0,tx_pcap={file}", "--one-way",
                     "--count", 512, "--qpn", FIRST_QPN + index, "--addr", ADDRESS + index * 4096])
    with lab.daemon("--vdev", devargs, "--lcores", lcores, "--poll", "busy",
                    config=config(lcores, "resync")) as daemon:
        def progress() -> tuple[int, float]:
            stats = json.loads(lab.run(daemon.uroce("stats", "--json")))
            return stats["totals"]["writes"], time.monotonic()
        before, start = progress()
        time.sleep(lab.seconds)
        after, end = progress()
    if after == before:
        raise Failure("the daemon executed none of the replayed Writes")
    return {"M/s": (after - before) / (end - start) / 1e6}


def idle(lab: Lab, on_veth: bool, devices: int = 1) -> Figures:
    flags = ["--devices", str(devices)]
    with (lab.cable("veth") as (near, _),
          lab.daemon(*(near if on_veth else flags), config=config() if on_veth else "") as daemon):
        proc = Path(f"/proc/{daemon.process.child.pid}")

        def cpu_seconds() -> float:
            return sum(int(thread.read_text().split()[0])
                       for thread in proc.glob("task/*/schedstat")) / 1e9
        time.sleep(0.1)  # The end of starting is not idling.
        before = cpu_seconds()
        time.sleep(lab.seconds)
        share = (cpu_seconds() - before) / lab.seconds
        kibibytes = int((proc / "status").read_text().split("VmRSS:")[1].split()[0])
    return {"%": 100 * share, "MB": kibibytes * 1024 / 1e6, "ms": daemon.start_seconds * 1e3}


def idle_rows() -> list[Row]:
    return [Row(f"{name}, {port}", unit, source("uroce", unit, idle, port == "af_packet", devices),
                at_most=limit)
            for port, devices, most_mb in [("af_packet", 1, 100), ("loopback", 1, 100),
                                           ("16 devices", 16, 150)]
            for name, unit, limit in [("idle share of a core", "%", 1), ("idle RSS", "MB", most_mb),
                                      ("start time", "ms", 500)]]


def lcore_rows() -> list[Row]:
    return [Row("two lcores, frames replayed from memory", "M/s", source("uroce", "M/s", replay, 2),
                source("one lcore", "M/s", replay, 1), at_least=1.7)]
