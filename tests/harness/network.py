"""Owns the hosts and daemons of a test, and ends them in the right order."""
import contextlib
import itertools
from pathlib import Path

from .daemon import Daemon
from .host import Host, veth


class Network(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self._serial = itertools.count()

    def host(self):
        return self.enter_context(contextlib.closing(Host()))

    def pair(self, addresses=("10.0.0.1/24", "10.0.0.2/24"), **options):
        """Two hosts, joined by eth0. `options` are those of veth()."""
        a, b = self.host(), self.host()
        veth(a, b, addresses=addresses, **options)
        return a, b

    def dual_pair(self, **options):
        """The same, with fd00::1 and fd00::2 as well."""
        hosts = self.pair(**options)
        for number, host in enumerate(hosts, 1):
            host.ip(f"address add fd00::{number}/64 dev eth0")
        return hosts

    def routed_pair(self, mtus=(1500, 1500)):
        """Hosts N of 0 and 1, with 10.0.N.1 and fd00:N::1 on eth0, and their router on its ethN."""
        *hosts, router = self.host(), self.host(), self.host()
        for subnet, host in enumerate(hosts):
            veth(host, router, mtu=mtus[subnet], other_name=f"eth{subnet}",
                 addresses=(f"10.0.{subnet}.1/24", f"10.0.{subnet}.254/24"))
            host.ip(f"address add fd00:{subnet}::1/64 dev eth0")
            router.ip(f"address add fd00:{subnet}::fe/64 dev eth{subnet}")
            host.ip(f"route add default via 10.0.{subnet}.254")
            host.ip(f"route add default via fd00:{subnet}::fe")
        with router.entered():
            for switch in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
                Path("/proc/sys/net", switch).write_text("1")
        return *hosts, router

    def daemon(self, host, *arguments, config=None, **options):
        """A ready daemon, which must exit with 0 at the end. `config` is TOML text."""
        if config is not None:
            folder = options["user"].folder if options.get("user") else self.folder
            path = folder / f"config{next(self._serial)}.toml"
            path.write_text(config)
            arguments = ("--config", path, *arguments)
        daemon = Daemon(host, *arguments, **options)
        # A test that has seen it end has judged that itself.
        self.callback(lambda: daemon.process.returncode is None and daemon.stop())
        return daemon
