"""Where middleware runs: on one host with nothing started first, or on two."""
from collections import Counter
from dataclasses import dataclass

from harness import programs
from harness.programs import POLITE
from harness.users import lasting_loopback

DEADLINE = 120
MIB = 1 << 20


@dataclass
class Site:
    server: object
    client: object
    address: str
    stats: object  # Gives those of each daemon.
    options: dict  # For harness.programs.

    def totals(self):
        """The sums of the daemons' counters."""
        return sum((Counter(stats["totals"]) for stats in self.stats()), Counter())

    def run_pair(self, command, port, **options):
        """Returns both outputs, and by how much the counters have grown."""
        before = self.totals()
        outputs = programs.run_pair(self.server, self.client, command, self.address, port=port,
                                    timeout=DEADLINE, **self.options, **options)
        return outputs, self.totals() - before


def loopback(network, host):
    nobody, options = lasting_loopback(network, host)
    return Site(host, host, "127.0.0.1", lambda: [nobody.json(host, "stats")], options)


def two_hosts(network):
    hosts = network.pair()
    daemons = [network.daemon(host, "--iface", "eth0") for host in hosts]
    return Site(*hosts, "10.0.0.1", lambda: [daemon.stats() for daemon in daemons],
                {"prefix": POLITE})


# libfabric's search for devices skips lo, and takes another path if there is nothing else.
SITES = {"lo alone": lambda network: loopback(network, network.host()),
         "loopback beside eth0": lambda network: loopback(network, network.pair()[0]),
         "two hosts": two_hosts}
