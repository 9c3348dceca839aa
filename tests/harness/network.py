"""Owns the hosts and daemons of a test, and ends them in the right order."""
import contextlib
import itertools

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

    def daemon(self, host, *arguments, config=None, **options):
        """A ready daemon, which must exit with 0 at the end. `config` is TOML text."""
        if config is not None:
            path = self.folder / f"config{next(self._serial)}.toml"
            path.write_text(config)
            arguments = ("--config", path, *arguments)
        daemon = Daemon(host, *arguments, **options)
        # A test that has seen it end has judged that itself.
        self.callback(lambda: daemon.process.returncode is None and daemon.stop())
        return daemon
