"""Two daemons, and between them a link that mistreats one CM message."""
import contextlib
import select
import threading

import pytest

from cm import initiator
from harness import programs, veth, wait_until

KIND_AT = 14 + 20 + 8 + 12 + 8 + 16


class Relay(threading.Thread):
    """Passes frames between a host's two interfaces. The first message of a kind has a fault."""

    def __init__(self, host, kind, fault):
        super().__init__()
        self.ends = [host.packet_socket(name) for name in ("left", "right")]
        self.kind = kind.to_bytes(2, "big")
        self.fault = fault
        self.struck = False
        self.closing = False
        self.start()

    def run(self):
        held = None
        while not self.closing:
            for source in select.select(self.ends, [], [], 0.05)[0]:
                frame = source.recv(65536)
                copies = [frame]
                is_cm = frame[42:43] == bytes([initiator.UD_SEND]) and frame[47:50] == b"\0\0\1"
                if is_cm and frame[KIND_AT:KIND_AT + 2] == self.kind:
                    if not self.struck:
                        self.struck = True
                        held = frame if self.fault == "delayed" else None
                        copies *= 2 if self.fault == "duplicated" else 0
                    elif held:  # It arrives after its own retransmission.
                        copies, held = [frame, held], None
                for copy in copies:
                    self.ends[source is self.ends[0]].send(copy)

    def close(self):
        self.closing = True
        self.join()


@pytest.fixture(scope="module")
def line(module_network):
    middle = module_network.host()
    daemons = []
    for number, name in enumerate(("left", "right"), 1):
        host = module_network.host()
        veth(host, middle, name, addresses=(f"10.0.0.{number}/24", None))
        daemons.append(module_network.daemon(host, "--iface", name))
    return middle, *daemons


@pytest.mark.parametrize("fault", ["dropped", "duplicated", "delayed"])
@pytest.mark.parametrize("message", ["REQ", "REP", "RTU", "DREQ", "DREP"])
def test_a_connection_comes_up_and_ends(line, message, fault):
    middle, server, client = line
    with contextlib.closing(Relay(middle, getattr(initiator, message), fault)) as relay:
        serving = programs.start_server(server, "ucmatose", port=7471, cm=True)
        for output in (programs.run(client, "ucmatose", "-s", "10.0.0.1"), serving.finish()):
            assert "data transfers complete" in output and "return status 0" in output
        for daemon in (server, client):
            wait_until(lambda: daemon.status()["cm"]["connections"] == 0, "the connection's end")
    assert relay.struck
    assert "cm_timeout" not in {**server.reasons(), **client.reasons()}
