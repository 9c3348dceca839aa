"""Rows for more spinning programs than cores: pairs of pingpongs, and the ranks of an MPI job."""
import json
import os
import select
import time
from contextlib import ExitStack

from .lab import ROOT, Command, Failure, Figures, Lab, Process, figures_in
from .perftest import PORT
from .rows import Row, source

ON_TWO_CPUS = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
PAIRS = 8
RANKS = 16
# In the benchmarks' user namespace everyone seems to be root.
MPIRUN = ["mpirun", "--allow-run-as-root", "-n", RANKS, "--oversubscribe", "--bind-to", "none"]
OVER_UROCE = ["--mca", "pml", "ucx", "-x", "UCX_TLS=rc_verbs,ud_verbs,self"]
OVER_TCP = ["--mca", "pml", "ob1", "--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"]


def finish_promptly(process: Process, timeout: float) -> None:
    """Process.finish alone looks only every 50 ms, which would add to each pair's time."""
    with open(os.pidfd_open(process.child.pid), "rb") as end:
        select.select([end], [], [], timeout)
    process.finish(1)


def pingpongs(lab: Lab, at_once: int, own_sessions: bool = False) -> Figures:
    """Linux may share the CPUs out among sessions first. A test suite's programs are in one."""
    def start(port: int, *address: str) -> Process:
        command = ["ibv_rc_pingpong", "-g", 1, "-p", port, "-n", lab.iterations(10_000), *address]
        return stack.enter_context(Process(daemon.program(command), own_session=own_sessions))

    ports = range(PORT, PORT + PAIRS)
    with lab.daemon(place=ON_TWO_CPUS) as daemon, ExitStack() as stack:
        servers = {port: start(port) for port in ports}  # Each sleeps until its client comes.
        for port, server in servers.items():
            server.wait_for_tcp(port)
        began = time.monotonic()
        for first in range(0, PAIRS, at_once):
            for client in [start(port, "127.0.0.1") for port in ports[first:first + at_once]]:
                finish_promptly(client, 60 + 60 * lab.seconds)
        seconds = time.monotonic() - began
        for server in servers.values():
            server.finish(10)
    return {"s": seconds}


def all_reduce_job(lab: Lab, size: int) -> Command:
    program = lab.folder / "all-reduce"
    if not program.exists():  # It is built here, so that the main build needs no MPI.
        lab.run(["mpicc", "-O2", "-o", program, ROOT / "bench/native/all_reduce.c"])
    return [program, size, lab.seconds]


def all_reduce_over_tcp(lab: Lab, size: int) -> Figures:
    return figures_in(lab.run([*ON_TWO_CPUS, *MPIRUN, *OVER_TCP, *all_reduce_job(lab, size)]))


def all_reduce_over_uroce(lab: Lab, size: int) -> Figures:
    with lab.daemon(place=ON_TWO_CPUS) as daemon:
        figures = figures_in(
            lab.run(daemon.program([*MPIRUN, *OVER_UROCE, *all_reduce_job(lab, size)])))
        totals = json.loads(lab.run(daemon.uroce("stats", "--json")))["totals"]
    # In each round, every rank must hear from another, and take in a whole vector's worth.
    least = figures["rounds"] * RANKS
    if totals["sends"] < least or totals["rx_bytes"] < least * size:
        raise Failure(f"{figures['rounds']:.0f} all-reduces went past the device, which saw only "
                      f"{totals['sends']} Sends and {totals['rx_bytes']} bytes")
    return figures


def crowd_rows() -> list[Row]:
    name = f"{PAIRS} ibv_rc_pingpong pairs at once"
    in_turn = source("one after another", "s", pingpongs, 1)
    return [Row(name, "s", source("uroce", "s", pingpongs, PAIRS), in_turn, at_most=2),
            Row(f"{name}, own sessions", "s", source("uroce", "s", pingpongs, PAIRS, True),
                in_turn),
            *(Row(f"MPI all-reduce {label}, {RANKS} ranks", "µs",
                  source("uroce", "mean_us", all_reduce_over_uroce, size),
                  source("Open MPI over TCP", "mean_us", all_reduce_over_tcp, size))
              for label, size in [("8 B", 8), ("64 KiB", 65536)])]
