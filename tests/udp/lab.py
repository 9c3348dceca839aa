"""Daemons on --udp as user nobody, and the traffic that the tests put between them."""
import contextlib
import fcntl
import os
import re
import select
import struct
import threading

from harness import programs, require_taps
from harness.programs import FIGURE, POLITE
from harness.users import User, public_copy

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000
SMALL_BUFFERS = "port.socket_buffer = 212992"


def udp_daemons(network, *hosts, config=None):
    nobody = User(public_copy(network))
    return [network.daemon(host, "--udp", "eth0", user=nobody, config=config) for host in hosts]


def segment_in_software(*hosts):
    """Their veths then carry what a wire would."""
    for host in hosts:
        host.ip("link set eth0 gso_max_segs 1")


@contextlib.contextmanager
def tunnel(hosts):
    """Gives each of two hosts a tun device eth0, and carries the packets between them."""
    require_taps()
    with contextlib.ExitStack() as stack:
        ends = []
        for number, host in enumerate(hosts, 1):
            with host.entered():
                ends.append(stack.enter_context(open("/dev/net/tun", "r+b", buffering=0)))
            fcntl.ioctl(ends[-1], TUNSETIFF, struct.pack("16sH22x", b"eth0", IFF_TUN | IFF_NO_PI))
            host.ip(f"address add 10.0.0.{number}/24 dev eth0")
            host.ip(f"address add fd00::{number}/64 dev eth0")
            host.ip("link set eth0 mtu 1420 up")
        stop = os.eventfd(0)

        def carry():
            while stop not in (ready := select.select([*ends, stop], [], [])[0]):
                for end in ready:
                    ends[1 - ends.index(end)].write(end.read(2048))
        carrier = threading.Thread(target=carry)
        carrier.start()
        stack.callback(os.close, stop)
        stack.callback(carrier.join)
        stack.callback(os.eventfd_write, stop, 1)
        yield


def rping(server, client, address, size=60000, count=3, flags=()):
    """Each ping is a Read and a Write of `size` bytes, which the client checks."""
    options = ["-a", address, "-S", size, "-C", count, "-V"]
    serving = programs.start_server(server, "rping", "-s", *options, cm=True, port=7174)
    said = programs.run(client, "rping", "-c", "-v", *options, flags=flags)
    assert len(re.findall(r"ping data: rdma-ping-\d+:", said)) == count
    serving.finish()


def gid_of(daemon, address):
    start = "fd00:" if ":" in address else "::ffff:"
    return next(gid["index"] for gid in daemon.port()["gids"] if gid["gid"].startswith(start))


def perftests(server, client, address, *flags, count=50, verbs=("write", "read", "send", "atomic")):
    """All at once. Their data goes by the IP version of `address`, and their TCP by IPv4."""
    ports = range(20000, 20000 + len(verbs))
    commands = [[f"ib_{verb}_bw", "-F", "-n", count, "-u", 18, "-p", port, *flags]
                for verb, port in zip(verbs, ports)]
    servers = [programs.start_server(server, *command, "-x", gid_of(server, address), port=port,
                                     prefix=POLITE) for command, port in zip(commands, ports)]
    clients = [programs.start(client, *command, "-x", gid_of(client, address), "10.0.0.1",
                              prefix=POLITE) for command in commands]
    for process in clients:
        assert re.search(rf"^ \d+ +{count} +{FIGURE} ", process.finish(), re.M), process.output
    for process in servers:
        process.finish()


def total(daemons, counter):
    return sum(daemon.stats()["totals"][counter] for daemon in daemons)
