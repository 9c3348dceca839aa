"""Programs on chosen devices of a daemon, and what those devices count."""
import re

from harness import built, programs, wait_until

DEVICE_FATAL, PORT_ACTIVE, PORT_ERR = 8, 9, 10


def address(number):
    return f"127.1.0.{number}" if number else "127.0.0.1"


def only(*numbers):
    return [word for number in numbers for word in ("--only", f"rxe{number}")]


def listed(output):
    """The names in the output of ibv_devices."""
    return re.findall(r"^ +(\S+)\s+[0-9a-f]{16}$", output, re.MULTILINE)


def devices_seen(place, *flags):
    return listed(programs.run(place, "ibv_devices", flags=flags))


def counted(stats, counter):
    return {entry["device"]: entry["totals"][counter] for entry in stats["devices"]}


def least_latency(run):
    """In microseconds. `run()` gives the output of one of perftest's latency programs."""
    output = programs.calibrated(run)
    return float(re.findall(r"^ \d+ +\d+ +([\d.]+) ", output, re.MULTILINE)[-1])


def rping_server(daemon, *arguments, port=7174, **options):
    return programs.start_server(daemon, "rping", "-s", "-p", port, *arguments, port=port, cm=True,
                                 **options)


def rping(daemon, server, client, *arguments, port=7174, flags=()):
    """Three checked pings from a node on one device to a node on another."""
    serving = rping_server(daemon, "-a", "0.0.0.0", "-C", "3", port=port, flags=only(server))
    said = programs.run(daemon, "rping", "-c", "-a", address(server), "-p", port, "-C", "3", "-Vv",
                        *arguments, flags=[*only(client), *flags])
    serving.finish()
    assert "rdma-ping-2" in said


class Watcher:
    """A program on one device, with a receive posted, that prints its asynchronous events."""

    def __init__(self, daemon, number):
        self.process = programs.start(daemon, built("cm-check"), "watch", flags=only(number))
        self.process.wait_for("watching")

    def events(self):
        return [int(number) for number in re.findall(r"^event (\d+)", self.process.output, re.M)]

    def expect(self, *events):
        wait_until(lambda: len(self.events()) >= len(events), lambda: self.process.output)
        assert self.events() == list(events)
