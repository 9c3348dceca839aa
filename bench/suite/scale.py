"""Rows for many QPs, regions and connections."""
from .baselines import number_in
from .lab import TOOLS, Figures, Lab, Process, figures_in
from .rows import Row, source

CM_ADDRESS = ["127.0.0.1", 7471]


def writes(lab: Lab, busy: int, idle: int) -> Figures:
    with lab.daemon("--poll", "busy") as daemon:
        figures = figures_in(lab.run(daemon.program(
            [TOOLS / "uroce-scale", "--busy", busy, "--idle", idle, "--seconds", lab.seconds])))
    return {"M/s": figures["requests_per_second"] / 1e6}


def objects(lab: Lab, count: int) -> Figures:
    """The cost of one object, with the memory of the program and the daemon together."""
    with lab.daemon() as daemon:
        figures = figures_in(lab.run(daemon.program(
            [TOOLS / "uroce-scale", "--objects", count, "--daemon", daemon.process.child.pid])))
    # Connecting allocates next to nothing, so alone its ratio would be noise.
    figures["create_bytes"] += figures["connect_bytes"]
    return {name: value / count * (1e6 if name.endswith("seconds") else 1)
            for name, value in figures.items()}


def cm_client(lab: Lab, flag: str, count: int) -> str:
    with (lab.daemon() as daemon,
          Process(daemon.program([TOOLS / "cm-check", "serve", *CM_ADDRESS])) as server):
        server.wait_for("listening")
        return lab.run(daemon.program([TOOLS / "cm-check", "connect", *CM_ADDRESS, flag, count]),
                       extra_seconds=count / 20)  # A busy host slows each of their wake-ups.


def cycles(lab: Lab) -> Figures:
    output = cm_client(lab, "--cycles", lab.iterations(500))
    return {"/s": number_in(output, r"connections_per_second ([\d.]+)")}


def held(lab: Lab, count: int) -> Figures:
    return {"µs": number_in(cm_client(lab, "--hold", count), r"seconds ([\d.]+)") * 1e6 / count}


def scale_rows() -> list[Row]:
    one = source("one QP", "M/s", writes, 1, 0)
    return [Row("one busy QP beside 10,000 idle ones", "M/s",
                source("uroce", "M/s", writes, 1, 10_000), one, at_least=0.9),
            Row("1,000 busy QPs, in total", "M/s", source("uroce", "M/s", writes, 1000, 0), one,
                at_least=0.7)]


def setup_rows() -> list[Row]:
    """A cost grows in proportion if one of 10,000 objects costs about what one of 1,000 does."""
    costs = [("time to register a region", "µs", "register_seconds", objects),
             ("memory for a region", "B", "register_bytes", objects),
             ("time to create a QP", "µs", "create_seconds", objects),
             ("time to connect a QP", "µs", "connect_seconds", objects),
             ("memory for a connected QP", "B", "create_bytes", objects),
             ("time to connect with rdma_cm", "µs", "µs", held)]
    return [*(Row(f"{name}, of 10,000", unit, source("uroce", key, job, 10_000),
                  source("of 1,000", key, job, 1000), at_most=1.5)
              for name, unit, key, job in costs),
            Row("connections a second", "/s", source("uroce", "/s", cycles))]
