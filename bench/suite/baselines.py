"""What uroce is compared with: TCP as a user without RDMA would run it, and bare ceilings."""
import json
import re
from contextlib import ExitStack

from .lab import HOST_ADDRESSES, TOOLS, Command, Failure, Figures, Lab, Process, figures_in

QPERF_PORT = 19765
UCX_PORT = 13337


def number_in(output: str, pattern: str) -> float:
    found = re.search(pattern, output)
    if not found:
        raise Failure(f"no result in: {output.strip()[-400:]}")
    return float(found[1])


def qperf(lab: Lab, test: str, size: int, near: Command = (), far: Command = (),
          address: str = "127.0.0.1") -> str:
    with Process([*near, "qperf", "--listen_port", QPERF_PORT]) as server:
        server.wait_for_tcp(QPERF_PORT)
        return lab.run([*far, "qperf", address, "--listen_port", QPERF_PORT, "--unify_units",
                        "--time", max(1, round(lab.seconds)), "--msg_size", size, test])


def bandwidth_in(report: str) -> Figures:
    return {"Gb/s": number_in(report, r"([\d.]+) bytes/sec") * 8e-9}


def tcp_bandwidth(lab: Lab) -> Figures:
    return bandwidth_in(qperf(lab, "tcp_bw", 65536))


def tcp_between_hosts(lab: Lab, mtu: int) -> Figures:
    with lab.two_hosts(mtu) as (near, far):
        return bandwidth_in(qperf(lab, "tcp_bw", 65536, near, far, HOST_ADDRESSES[0]))


def tcp_latency(lab: Lab) -> Figures:
    return {"mean": number_in(qperf(lab, "tcp_lat", 1), r"([\d.]+) ns") / 1e3}


def ucx(lab: Lab, test: str, size: int, shared_memory: bool = False) -> Figures:
    settings = ["UCX_TLS=sm"] if shared_memory else ["UCX_TLS=tcp", "UCX_NET_DEVICES=lo"]
    # Debian 13's takes itself for a rank of an MPI job, unless its input is a terminal.
    program = ["sh", "-c", 'exec "$@" </dev/ptmx', "-",
               "env", *settings, "ucx_perftest", "-p", UCX_PORT]
    count = lab.iterations(50_000 if test == "ucp_fadd" else 150_000 if size == 8 else 15_000)
    if shared_memory:
        count *= 20 if size > 8 else 200
    with Process(program) as server:
        server.wait_for_tcp(UCX_PORT)
        output = lab.run([*program, "127.0.0.1", "-t", test, "-s", size, "-n", count,
                          "-w", count // 10, "-f", "-v"])
    # The last column is the overall rate; its inverse is the mean time of a fetch-add.
    rate = number_in(output, r"(?m)^[ \d.,]+, *([\d.]+)$")
    return {"M/s": rate / 1e6, "Gb/s": rate * size * 8e-9, "mean": 1e6 / rate}


def copy_ceiling(lab: Lab) -> Figures:
    return {"Gb/s": figures_in(lab.run([TOOLS / "uroce-copy", "--seconds", lab.seconds]))["gbps"]}


def relay(lab: Lab, op: str) -> Figures:
    output = lab.run([TOOLS / "uroce-relay", "--op", op, "--seconds", lab.seconds])
    return {"mean": figures_in(output)["mean_us"]}


def mac_of(lab: Lab, interface: object) -> str:
    return str(json.loads(lab.run(["ip", "-json", "link", "show", interface]))[0]["address"])


def bare_port(lab: Lab, cable: str, to_interface: bool = False) -> Figures:
    """Payload that arrives one way in 4 KiB frames, while a process spins as perftest does."""
    with ExitStack() as stack:
        near, far = stack.enter_context(lab.cable(cable))
        sink = stack.enter_context(Process([TOOLS / "uroce-echo", *near, "--sink"]))
        sink.wait_for("ready")
        spinner = ["timeout", 30 + lab.seconds, "sh", "-c", "while :; do :; done"]
        stack.enter_context(Process(spinner))
        mac = ["--mac", mac_of(lab, near[1])] if to_interface else []
        lab.run([TOOLS / "uroce-gen", *far, *mac, "--one-way", "--size", 4096,
                 "--seconds", lab.seconds])
        figures = figures_in(sink.stop())
    if figures["seconds"] == 0:
        raise Failure("no frame crossed the bare port")
    return {"Gb/s": figures["frames"] * 4096 * 8e-9 / figures["seconds"]}


def veth_limit(lab: Lab) -> Figures:
    """The most that two daemons could move on the core that a spinning program leaves them.

    Their frames are for the interface's MAC, so they also climb the kernel's IP stack, and each
    byte is copied and checked twice as well.
    """
    parts = [bare_port(lab, "veth", to_interface=True), copy_ceiling(lab)]
    return {"Gb/s": 1 / sum(1 / part["Gb/s"] for part in parts)}
