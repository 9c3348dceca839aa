"""A running `uroce serve`, and the commands that talk to it."""
import contextlib
import json
import re
import signal
from pathlib import Path

from .support import UROCE, wait_until


class Daemon:
    def __init__(self, host, *arguments, socket=None, prefix=(), uroce=UROCE, user=None, **options):
        """`prefix` is a command that runs the daemon; `options` are those of Host.spawn.

        A `user` runs the daemon, and all commands and programs on it.
        """
        self.host = host
        self.user = user
        self._uroce = [*user.options["prefix"], user.options["uroce"]] if user else [UROCE]
        self._env = {"UROCE_SOCKET": str(socket)} if socket else {}
        env = {**self._env, **options.pop("env", {})}
        self.process = host.spawn(*prefix, *(self._uroce if user else [uroce]), "serve", *arguments,
                                  env=env, **options)
        self.pid = self.process.pid
        self.process.wait_for("uroce: ready")

    @property
    def log(self):
        return self.process.output

    def heap_kib(self):
        """Its private memory that is resident."""
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1])

    def thread(self, name):
        """The id of the thread that has this name."""
        return next(int(task.name) for task in Path(f"/proc/{self.pid}/task").iterdir()
                    if (task / "comm").read_text().strip() == name)

    def stop(self, signal_number=signal.SIGTERM):
        """Also fails if the daemon has died meanwhile."""
        self.process.send_signal(signal_number)
        self.process.finish()

    @contextlib.contextmanager
    def stopped(self):
        """No thread of it runs meanwhile."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: all(stat.read_text().rpartition(")")[2].split()[0] == "T"
                                   for stat in Path(f"/proc/{self.pid}/task").glob("*/stat")),
                       "the daemon to stop")
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def uroce(self, *arguments, env=None, **options):
        """Runs `uroce ARGUMENTS` to its end; see Host.run."""
        return self.host.run(*self._uroce, *arguments, env={**self._env, **(env or {})}, **options)

    def spawn(self, *arguments, env=None, **options):
        """Starts `uroce ARGUMENTS` in the background; see Host.spawn."""
        return self.host.spawn(*self._uroce, *arguments, env={**self._env, **(env or {})},
                               **options)

    def json(self, *arguments):
        return json.loads(self.uroce(*arguments, "--json").stdout)

    def status(self):
        return self.json("status")

    def port(self):
        return self.status()["ports"][0]

    def qp(self, name):
        return next(qp for qp in self.status()["qps"] if qp["name"] == name)

    def stats(self):
        return self.json("stats")

    def reasons(self):
        """The counters of the reasons that have occurred."""
        return {reason: count for reason, count in self.stats()["reasons"].items() if count}

    def why(self, reason=None, clear=False):
        entries = self.json("why", *(["--clear"] if clear else []))
        return [entry for entry in entries if reason in (None, entry["reason"])]

    def wait_for_reason(self, reason):
        """The first entry of `why` with this reason."""
        return wait_until(lambda: self.why(reason), lambda: f"{reason} among {self.why()}")[0]

    def read(self, region, offset=0, length=8):
        return self.uroce("mr", "read", region, offset, length, "--raw", text=False).stdout

    def word(self, region, offset=0):
        """Eight bytes as an atomic sees them."""
        return self.json("mr", "read", region, offset, 8, "--u64")["u64"][0]

    def write(self, region, offset, data):
        self.uroce("mr", "write", region, offset, "--file", "-", input=data, text=False)

    def reset(self, qp):
        self.uroce("qp", "reset", qp)
