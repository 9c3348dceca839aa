"""Starts a private uroce daemon, as a target for hand-made RoCEv2 packets. It needs no root.

    with uroce.Daemon(Path("target.toml")) as daemon:
        daemon.send(frame)
        reply = daemon.receive()
        print(daemon.read("buffer", 0, 16), daemon.why())

Only the names below, and the fixture in uroce.pytest_plugin, are public.
"""
from ._daemon import Daemon, Error, NamespaceError
from ._records import Completion, Fault, Qp, Refusal, Region

__all__ = ["Completion", "Daemon", "Error", "Fault", "NamespaceError", "Qp", "Refusal", "Region"]
