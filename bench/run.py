"""Measures uroce beside baselines, in turns, in a private network namespace.

Each figure is a median, and ± is half the range of its runs. The exit status is 1 if a tool
failed; a missed target is only printed, as it depends on the machine.
"""
import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from suite import crowd, fabric, guest, heap, loss, programs, responder, scale, static, udp
from suite.lab import Lab
from suite.rows import Result, Row, heading, measure

GROUPS = {
    "responder": responder.responder_rows(),
    "idle": static.idle_rows(),
    "lcores": static.lcore_rows(),
    "latency": programs.latency_rows(),
    "loopback": programs.loopback_rows("busy"),
    "auto": programs.loopback_rows("auto"),
    "hosts": programs.host_rows(),
    "udp": udp.udp_rows() + guest.udp_rows(),
    "crowd": crowd.crowd_rows(),
    "loss": loss.loss_rows() + guest.rxe_loss_rows(),
    "fabric": fabric.fabric_rows(),
    "scale": scale.scale_rows(),
    "setup": scale.setup_rows(),
    "heap": heap.heap_rows(),
    "guest": guest.guest_rows(),
}
# Holds the pid that entered the namespace, so that an inherited value cannot stand in for it.
INSIDE = "UROCE_BENCH_PID"


def select(words: list[str]) -> dict[str, list[Row]]:
    def matches(word: str, group: str, row: Row) -> bool:
        return word == group if word in GROUPS else word.lower() in row.name.lower()

    for word in words:
        if not any(matches(word, group, row) for group, rows in GROUPS.items() for row in rows):
            raise LookupError(f'no group or row matches "{word}"; --list shows them')
    chosen = {group: [row for row in rows
                      if not words or any(matches(word, group, row) for word in words)]
              for group, rows in GROUPS.items()}
    return {group: rows for group, rows in chosen.items() if rows}


def enter_namespace(needs_guest: bool, kernel: Path | None) -> None:
    if os.environ.get(INSIDE) != str(os.getpid()):
        if needs_guest:  # Its kernel cannot be downloaded from inside. The rows report a failure.
            subprocess.run([*guest.launcher(kernel), "--prepare"], check=False)
        os.environ[INSIDE] = str(os.getpid())
        os.execvp("unshare", ["unshare", "-Urn", sys.executable, *sys.argv])
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def machine() -> dict[str, object]:
    names = [line.split(":")[1].strip() for line in Path("/proc/cpuinfo").read_text().splitlines()
             if line.startswith("model name")]
    return {"cpu": names[0] if names else os.uname().machine,
            "cores": len(os.sched_getaffinity(0)), "kernel": os.uname().release}


def cpu_times() -> tuple[int, int]:
    """All CPUs' time so far, and the part in which a hypervisor kept them from running."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks), ticks[7]


def measure_group(lab: Lab, group: str, rows: list[Row], rounds: int) -> list[Result]:
    print(heading(group), flush=True)
    before = cpu_times()
    results = measure(lab, group, rows, rounds)
    passed, stolen = (now - then for now, then in zip(cpu_times(), before))
    print(*(result.text() for result in results), sep="\n")
    if stolen > passed / 10:
        print(f"  The host took {stolen / passed:.0%} of the CPUs' time: measure these again.")
    print(flush=True)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__,
        epilog="$UROCE names the daemon, and $UROCE_TOOLS the folder of the tools [build/bin].")
    parser.add_argument("rows", nargs="*", metavar="ROWS",
                        help=f"a group ({', '.join(GROUPS)}), or part of a row's name [all]")
    parser.add_argument("--seconds", type=float, default=1, help="of one run, roughly [1]")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each side [3]")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--kernel", type=Path, metavar="DIR",
                        help="the guest boots the Debian kernel unpacked there [this release's]")
    parser.add_argument("--list", action="store_true", help="only name the rows")
    options = parser.parse_args()
    if not 0 < options.seconds <= 60 or options.rounds < 1:
        parser.error("--seconds must be more than 0 and at most 60, and --rounds at least 1")
    try:
        chosen = select(options.rows)
    except LookupError as error:
        parser.error(str(error))
    if options.list:
        print("\n".join(f"{group:<11}{row.name}" for group in chosen for row in chosen[group]))
        return 0

    needs_guest = any(guest.needs_guest(row) for rows in chosen.values() for row in rows)
    enter_namespace(needs_guest, options.kernel)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the children are stopped.
    results: list[Result] = []
    with tempfile.TemporaryDirectory(prefix="uroce-bench-") as folder:
        for group, rows in chosen.items():
            lab = Lab(Path(folder), options.seconds, options.kernel)
            results += measure_group(lab, group, rows, options.rounds)
            if options.json:
                report = {"machine": machine(), "seconds": options.seconds,
                          "guest_kernel": options.kernel and str(options.kernel),
                          "rows": [result.as_json() for result in results]}
                options.json.write_text(json.dumps(report, indent=1) + "\n")
    verdicts = [result.met() for result in results]
    failed = sum(result.error is not None for result in results)
    print(f"{verdicts.count(True)} met, {verdicts.count(False)} missed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
