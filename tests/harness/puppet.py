"""Drives verbs-puppet: a verbs program with one RC QP, whose first PSNs are 100."""
import subprocess

from . import programs
from .support import built, wait_until

SUCCESS, LOCAL_LENGTH, LOCAL_PROTECTION, FLUSHED, REMOTE_ACCESS, RETRY_EXCEEDED = 0, 1, 4, 5, 10, 12
BAD_RESPONSE = 7
QP_ACCESS_ERROR, DEVICE_FATAL = 3, 8


class Puppet:
    def __init__(self, place, program=None, arguments=(), **options):
        self.process = programs.start(place, program or built("verbs-puppet"), *arguments,
                                      stdin=subprocess.PIPE, **options)
        self.pid = self.process.pid
        self.process.wait_for("ready")
        [(self.qpn, self.address, self.key)] = self.said("ready")

    def said(self, word):
        """The numbers on each whole line that starts with `word`."""
        lines = map(str.split, self.process.output.split("\n")[:-1])
        return [tuple(map(int, line[1:])) for line in lines if line[:1] == [word]]

    def tell(self, *words):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        self.process.stdin.flush()

    def do(self, *words):
        before = len(self.said("done"))
        self.tell(*words)
        wait_until(lambda: len(self.said("done")) > before or self.process.poll() is not None,
                   lambda: f"{words} to be done:\n{self.process.output}")
        assert self.process.poll() is None, self.process.output

    def connect(self, ip, qpn, timeout=17):
        self.do("connect", ip, qpn, timeout)

    def join(self, other, timeout=17):
        """Connects two on one loopback device."""
        self.connect("127.0.0.1", other.qpn, timeout)
        other.connect("127.0.0.1", self.qpn, timeout)

    def word(self):
        """The first eight bytes of its region, which start as its QP's number."""
        self.do("peek")
        return self.said("word")[-1][0]

    def _at_least(self, count, word):
        wait_until(lambda: len(self.said(word)) >= count,
                   lambda: f"{count} of {word!r} in:\n{self.process.output}")
        return self.said(word)

    def completions(self, count):
        """The id and status of all so far, once there are `count`."""
        return self._at_least(count, "completion")

    def events(self, count):
        return [event for event, in self._at_least(count, "event")]

    def finish(self):
        self.process.stdin.close()
        self.process.finish()
