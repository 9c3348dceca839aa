"""Rows for perftest inside an emulated guest: uroce beside Linux's rxe, and rxe under loss."""
import math
import re
import shlex
from pathlib import Path

from .lab import ROOT, TOOLS, UROCE, Failure, Figures, Lab, Process, figures_in
from .loss import TARGETS
from .perftest import BULK as BULK_TESTS, PORT, UNCALIBRATED, Test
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
# $server_host and $client_host, and $host for a daemon, are prefixes that enter a namespace.
serve() {{
    rm -f /tmp/log
    $host "$uroce" serve -c /tmp/config.toml --poll "$@" >/tmp/log 2>&1 &
    daemon=$!
    until grep -qs 'uroce: ready' /tmp/log; do kill -0 $! || exec cat /tmp/log; sleep 0.1; done
}}
stop() {{ kill $daemon; wait $daemon; }}
once() {{
    $server_host "$@" ${{server_device:+-d $server_device}} >/tmp/server 2>&1 &
    until [[ $($server_host ss -Hltn sport = {PORT}) ]]; do
        kill -0 $! || exec cat /tmp/server
        sleep 0.1
    done
    $client_host "$@" ${{client_device:+-d $client_device}} "${{address:-127.0.0.1}}" \\
        >/tmp/client 2>&1 || true
    wait $! || true
}}
# A run is repeated here, to save a boot, if either side could not measure the clock.
pair() {{
    for _ in 1 2 3 4; do
        once "$@"
        grep -qF '{UNCALIBRATED}' /tmp/client /tmp/server || break
    done
    cat /tmp/client
    echo end-of-pair
}}
relay() {{ {shlex.quote(str(TOOLS / "uroce-relay"))} "$@"; echo end-of-pair; }}
"""
# rxe hands its own frames over without the interface, so a link takes two devices. Linux 6.1 has
# them only in the first network namespace, where each must accept the other's local address.
TWO_DEVICES = """
modprobe -a veth sch_netem
ip link add end1 mtu "$mtu" type veth peer name end2 mtu "$mtu"
for end in 1 2; do
    echo 1 >/proc/sys/net/ipv4/conf/end$end/accept_local
    ip address add 192.0.2.$end/24 dev end$end
    ip link set end$end up
    rdma link add rxe$end type rxe netdev end$end
done
server_device=rxe1 client_device=rxe2
lose() { for end in 1 2; do tc qdisc replace dev end$end root netem limit 100000 loss "$1"; done; }
"""
# Takes that veth from rxe, and gives each end a namespace and a daemon.
TWO_DAEMONS = """
for end in 1 2; do
    rdma link delete rxe$end
    ip netns add host$end
    ip link set end$end netns host$end
    host="nsenter --net=/run/netns/host$end"
    $host ip address add 192.0.2.$end/24 dev end$end
    $host ip link set lo up
    $host ip link set end$end up
done
for end in 1 2; do host="nsenter --net=/run/netns/host$end" serve auto --udp end$end; done
server_host='nsenter --net=/run/netns/host1' client_host='nsenter --net=/run/netns/host2'
server_device='' client_device='' address=192.0.2.1
"""


def launcher(kernel: Path | None) -> list[str | Path]:
    return [RXE_GUEST, "--kernel", kernel] if kernel else [RXE_GUEST]


def run_in_guest(lab: Lab, lines: list[str], count: int, limit: int) -> list[str]:
    """The `count` reports of a script that may take `limit` seconds."""
    # The link MTU gives rxe the RDMA MTU that uroce has on loopback. The guest's /tmp starts
    # empty, so a build that lies there is seen only if it is shared.
    with Process([*launcher(lab.kernel), "--cpus", 2, "--mtu", 4200, "--share", UROCE.parents[1],
                  "--timeout", limit, "bash", "-c", "\n".join([PRELUDE, *lines])]) as guest:
        *reports, rest = guest.finish(limit + 20).split("end-of-pair")
    if len(reports) != count:
        raise Failure(f"the guest stopped early: {rest.strip()[-400:]}")
    return reports


def pair(lab: Lab, device: str, test: Test) -> str:
    prefix = '"$uroce" run -- ' if device == "uroce" else ""
    return f"pair {prefix}{shlex.join(test.command(lab.iterations(USUAL_RATES[test])))}"


def boot(lab: Lab) -> Figures:
    """The lcore has a CPU of its own, except beside ib_send_lat, whose two sides both spin."""
    def pairs(device: str, tests: list[Test]) -> list[str]:
        turns.extend((device, test) for test in tests)
        return [pair(lab, device, test) for test in tests]

    def relays() -> list[str]:
        turns.extend(("relay", test) for test in RELAYED)
        return [f"relay --op {op} --seconds {lab.seconds}" for op in RELAYED.values()]

    def figures(device: str, test: Test, report: str) -> Figures:
        if device == "relay":
            return {"mean": figures_in(report)["mean_us"]}
        return test.figures(report)

    turns: list[tuple[str, Test]] = []
    script = [*pairs("rxe", list(USUAL_RATES)),
              "serve busy", *pairs("uroce", [BULK, SMALL, READ, ATOMIC]), "stop",
              "serve auto", *pairs("uroce", [SEND]), "stop", *relays()]
    reports = run_in_guest(lab, script, len(turns), 120 + round(60 * lab.seconds))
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


def over_veth(lab: Lab) -> Figures:
    script = ["mtu=1500", TWO_DEVICES, pair(lab, "rxe", BULK),
              TWO_DAEMONS, pair(lab, "uroce", BULK)]
    reports = run_in_guest(lab, script, 2, 120 + round(60 * lab.seconds))
    return {device: BULK.figures(report)["Gb/s"]
            for device, report in zip(("rxe", "uroce"), reports)}


def udp_rows() -> list[Row]:
    return [Row(f"{BULK}, udp, 1500, in the guest", "Gb/s", source("uroce", "uroce", over_veth),
                source("rxe", "rxe", over_veth), at_least=2)]


def rxe_under_loss(lab: Lab) -> Figures:
    """Each run lasts a set time, since no count of messages suits every rate of loss."""
    def rate(test: Test, report: str) -> float:
        """From the count of messages: perftest's own rate is 0 if it cannot calibrate its clock."""
        found = re.search(rf"(?m)^ *{test.size} +(\d+) ", report)
        if not found:
            raise Failure(f"{test.program} gave no result: {report.strip()[-400:]}")
        return int(found[1]) * test.size * 8e-9 / measured

    measured = math.ceil(3 * lab.seconds)
    seconds = measured + 2  # With a margin of a second at each end.
    turns = [(test, loss) for test in BULK_TESTS for loss in ("0%", *TARGETS)]
    script = [f"lose {loss}; pair timeout {seconds + 20} {test.program} -F -x 1 -p {PORT} "
              f"-s {test.size} -D {seconds} -f 1" for test, loss in turns]
    reports = run_in_guest(lab, ["mtu=4200", TWO_DEVICES, *script], len(turns),
                           120 + len(turns) * (seconds + 20))
    return {f"{test} {loss}": rate(test, report) for (test, loss), report in zip(turns, reports)}


def rxe_loss_rows() -> list[Row]:
    return [Row(f"{test}, {loss} loss, rxe", "Gb/s",
                source("rxe", f"{test} {loss}", rxe_under_loss),
                source("no loss", f"{test} 0%", rxe_under_loss))
            for test in BULK_TESTS for loss in TARGETS]


def needs_guest(row: Row) -> bool:
    return row.subject.job.function in (boot, over_veth, rxe_under_loss)
