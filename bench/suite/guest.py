"""Rows for perftest on uroce and on Linux's rxe, in turns inside one emulated guest."""
import shlex

from .lab import ROOT, TOOLS, UROCE, Failure, Figures, Lab, Process, figures_in
from .perftest import PORT, Test
from .rows import Row, source

RXE_GUEST = ROOT / "tools/rxe-guest"
BULK, SMALL = Test("ib_write_bw", 65536), Test("ib_write_bw", 8)
READ, ATOMIC, SEND = (Test(f"ib_{verb}_lat", 8) for verb in ("read", "atomic", "send"))
USUAL_RATES = {BULK: 1000, SMALL: 60_000, READ: 20_000, ATOMIC: 20_000, SEND: 6000}
RELAYED = {ATOMIC: "fetch-add", SEND: "send"}

PRELUDE = f"""
set -e
uroce={shlex.quote(str(UROCE))}
# On an emulated CPU these two are the quicker ways.
printf '[daemon]\\ncrc = "table"\\nword_copy = "call"\\n' >/tmp/config.toml
serve() {{
    rm -f /tmp/log
    "$uroce" serve -c /tmp/config.toml --poll "$1" >/tmp/log 2>&1 &
    daemon=$!
    until grep -qs 'uroce: ready' /tmp/log; do kill -0 $! || exec cat /tmp/log; sleep 0.1; done
}}
stop() {{ kill $daemon; wait $daemon; }}
on_rxe() {{ "$@"; }}
on_uroce() {{ "$uroce" run -- "$@"; }}
once() {{
    "$@" >/tmp/server 2>&1 &
    until [[ $(ss -Hltn sport = {PORT}) ]]; do kill -0 $! || exec cat /tmp/server; sleep 0.1; done
    "$@" 127.0.0.1 >/tmp/client 2>&1 || true
    wait $! || true
}}
# perftest gives no figure if the guest loses its CPU while it calibrates its clock.
pair() {{
    for _ in 1 2 3 4; do once "$@"; grep -q 'Correlation coefficient' /tmp/client || break; done
    cat /tmp/client
    echo end-of-pair
}}
relay() {{ {shlex.quote(str(TOOLS / "uroce-relay"))} "$@"; echo end-of-pair; }}
"""


def boot(lab: Lab) -> Figures:
    """The lcore has a CPU of its own, except beside ib_send_lat, whose two sides both spin."""
    def pairs(device: str, tests: list[Test]) -> list[str]:
        turns.extend((device, test) for test in tests)
        return [f"pair on_{device} {shlex.join(test.command(lab.iterations(USUAL_RATES[test])))}"
                for test in tests]

    def relays() -> list[str]:
        turns.extend(("relay", test) for test in RELAYED)
        return [f"relay --op {op} --seconds {lab.seconds}" for op in RELAYED.values()]

    def figures(device: str, test: Test, report: str) -> Figures:
        if device == "relay":
            return {"mean": figures_in(report)["mean_us"]}
        return test.figures(report)

    turns: list[tuple[str, Test]] = []
    script = "\n".join([PRELUDE, *pairs("rxe", list(USUAL_RATES)),
                        "serve busy", *pairs("uroce", [BULK, SMALL, READ, ATOMIC]), "stop",
                        "serve auto", *pairs("uroce", [SEND]), "stop", *relays()])
    limit = 120 + round(60 * lab.seconds)
    # The link MTU gives rxe the RDMA MTU that uroce has on loopback. The guest's /tmp starts
    # empty, so a build that lies there is seen only if it is shared.
    with Process([RXE_GUEST, "--cpus", 2, "--mtu", 4200, "--share", UROCE.parents[1],
                  "--timeout", limit, "bash", "-c", script]) as guest:
        *reports, rest = guest.finish(limit + 20).split("end-of-pair")
    if len(reports) != len(turns):
        raise Failure(f"the guest stopped early: {rest.strip()[-400:]}")
    return {f"{device} {test} {key}": value
            for (device, test), report in zip(turns, reports)
            for key, value in figures(device, test, report).items()}


def guest_rows() -> list[Row]:
    def row(test: Test, key: str, unit: str, least: float | None, most: float | None) -> Row:
        return Row(f"{test}, in the guest", unit, source("uroce", f"uroce {test} {key}", boot),
                   source("rxe", f"rxe {test} {key}", boot), least, most)

    def limit(test: Test) -> Row:
        return Row(f"{test}, in the guest, limit", "µs",
                   source("uroce", f"uroce {test} mean", boot),
                   source("bare relay", f"relay {test} mean", boot))
    return [row(BULK, "Gb/s", "Gb/s", 1, None), row(SMALL, "M/s", "M/s", 3, None),
            *(row(test, "mean", "µs", None, 1) for test in (READ, ATOMIC, SEND)),
            *map(limit, RELAYED)]
