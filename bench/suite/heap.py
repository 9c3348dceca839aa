"""Rows for what the shim's hook on free() costs."""
from .lab import TOOLS, Figures, Lab, figures_in
from .rows import Row, source


def pairs(lab: Lab) -> Figures:
    """The times with no shim, and what the shim adds to them."""
    tool = [TOOLS / "uroce-heap", "--seconds", lab.seconds / 2]
    with lab.daemon() as daemon:
        hooked = figures_in(lab.run(daemon.program([*tool, "--register"])))
    plain = figures_in(lab.run(tool))
    return {**plain, **{f"hooked_{name}": time for name, time in hooked.items()},
            "added": max(hooked[name] - plain[name] for name in plain)}


def heap_rows() -> list[Row]:
    return [*(Row(f"malloc and free, {where}", "ns", source("uroce", f"hooked_{key}", pairs),
                  source("no shim", key, pairs))
              for where, key in (("main thread", "main_ns"), ("another thread", "thread_ns"))),
            Row("the most that the shim adds to them", "ns", source("uroce", "added", pairs),
                at_most=5)]
