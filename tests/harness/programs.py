"""Stock verbs programs under `uroce run`, alone and as a server with its client.

    server, client = run_pair(a, b, ["ibv_rc_pingpong", "-g", "1"], "10.0.0.1")

A `place` is a Host, where `run` finds or starts the daemon, or a Daemon.
"""
import contextlib
import json
import os
import signal
from pathlib import Path

from .daemon import Daemon
from .support import PATIENCE, UROCE, require_tool, wait_until

TCP_LISTEN = "0A"
EXCHANGE_PORT = 18515  # Where the pingpongs and perftest meet.
# A prefix for programs that spin. With few cores, they must not starve a daemon into a timeout.
POLITE = ["nice", "-n", "19"]
# perftest measures the CPU's clock for each row. Preempted meanwhile, it says so, and that row's
# figures are inf, nan or 0.00.
UNCALIBRATED = "Correlation coefficient r^2"
FIGURE = r"(?:[\d.]+|inf|-?nan)"
READMES_RPING = """
uroce run -- rping -s -a 127.0.0.1 -C 3 &
until uroce status | grep -q :7174; do sleep 0.1; done
uroce run --loss 2% -- rping -c -a 127.0.0.1 -C 3 -v
wait $!
"""


def start(place, program, *arguments, prefix=(), uroce=UROCE, flags=(), env=None, **options):
    """Starts `uroce run FLAGS -- PROGRAM ARGUMENTS`. `prefix` is a command that runs uroce."""
    if isinstance(place, Daemon):
        if place.user:
            prefix, uroce = [*prefix, *place.user.options["prefix"]], place.user.options["uroce"]
        place, env = place.host, {**place._env, **(env or {})}
    return place.spawn(*prefix, uroce, "run", *flags, "--", require_tool(program), *arguments,
                       env=env, **options)


def run(place, *command, status=0, timeout=PATIENCE, **options):
    """The same, to its end. Returns the output."""
    return start(place, *command, **options).finish(status, timeout)


def listens_on_tcp(process, port):
    """Whether anything in the process's network namespace listens there."""
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError):
            for line in Path(f"/proc/{process.pid}/net/{table}").read_text().splitlines()[1:]:
                _, local, _, state, *_ = line.split()
                if state == TCP_LISTEN and int(local.split(":")[1], 16) == port:
                    return True
    return False


def listens_on_cm(daemon, port=None):
    return any(port in (None, entry["port"]) for entry in daemon.status()["listeners"])


def start_server(place, *command, port=EXCHANGE_PORT, cm=False, **options):
    """Returns once it listens on that TCP port; with `cm`, on that rdma_cm port of a Daemon."""
    server = start(place, *command, **options)
    wait_until(lambda: server.poll() is not None
               or (listens_on_cm(place, port) if cm else listens_on_tcp(server, port)),
               lambda: f"{server.args} to listen on port {port}. It said:\n{server.output}")
    assert server.poll() is None, server.output
    return server


def start_pair(server_place, client_place, command, address="127.0.0.1", port=EXCHANGE_PORT,
               cm=False, **options):
    """Starts `command` as a server, and `command ADDRESS` as its client."""
    server = start_server(server_place, *command, port=port, cm=cm, **options)
    return server, start(client_place, *command, address, **options)


def run_pair(*arguments, timeout=PATIENCE, **options):
    """The same, until both have exited with 0. Returns their outputs."""
    server, client = start_pair(*arguments, **options)
    said = client.finish(timeout=timeout)
    return server.finish(), said


def calibrated(run):
    """The output of the first `run()` in which perftest could measure the clock."""
    for _ in range(8):
        if UNCALIBRATED not in (output := run()):
            return output
    raise AssertionError(output)


def open_files(pid):
    """What each of a process's descriptors leads to."""
    files = {}
    for name in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            files[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return files


def has_ended(pid):
    """For a process that is not our child, and that nothing may be reaping."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def is_on(host, pid):
    try:
        return os.path.samefile(f"/proc/{pid}/ns/net", f"/proc/{host.pid}/ns/net")
    except OSError:
        return False


def stop_lingering_daemon(host, prefix=(), uroce=UROCE):
    """Ends the daemon that `uroce run` started on this host, if it is still there."""
    status = host.run(*prefix, uroce, "status", "--json", status=None)
    if status.returncode == 0:
        pid = json.loads(status.stdout)["pid"]
        # In a pid namespace of its own, its pid means another process here. It ends with that.
        if not is_on(host, pid):
            return
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: has_ended(pid), "the daemon to end")
