"""The far end of a uroce.Daemon's link."""
import contextlib
import json
import subprocess

from harness import UROCE, roce
from harness.roce import Op

PEER_IP, PEER_MAC, PEER_QPN = "192.0.2.2", "02:00:00:00:00:02", 0x22
CONFIG = f'[daemon]\nlcores = 2\n[[neighbour]]\nip = "{PEER_IP}"\nmac = "{PEER_MAC}"'
# With no timeout, a slow test sees no request twice.
POSTING = dict(peer_ip=PEER_IP, peer_qpn=PEER_QPN, send_psn=500, timeout=0)


class Link:
    def __init__(self, daemon):
        self.daemon = daemon
        self.path = roce.Path(PEER_MAC, PEER_IP, daemon.mac, daemon.ip)

    def send(self, *packets):
        for packet in packets:
            self.daemon.send(packet if isinstance(packet, bytes) else self.path.frame(packet))

    def receive(self):
        frame = roce.parse(self.daemon.receive(30))
        assert frame.has_valid_icrc()
        return frame

    def ask(self, packet):
        self.send(packet)
        return self.receive()

    def answer(self, qp, psn, opcode=Op.ACK, payload=b"", syndrome=roce.ACK, **fields):
        header = b"" if opcode == Op.READ_MIDDLE else roce.aeth(syndrome, 1)
        self.send(roce.bth(opcode, qp.qpn, psn, header, payload, ackreq=0, **fields))

    def start(self, *words, **options):
        return subprocess.Popen(self.daemon.command(UROCE, *map(str, words)), text=True,
                                **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options})

    def uroce(self, *words, status=0):
        """Its output, with its errors."""
        return finish(self.start(*words), status)

    def lines(self, *words):
        return [json.loads(line) for line in self.uroce(*words, "--json").splitlines()]

    def clear(self):
        status = self.daemon.status()
        for qp in status["qps"]:
            self.daemon.remove_qp(qp["name"])
        for region in status["mrs"]:
            self.daemon.remove_region(region["name"])
        with contextlib.suppress(TimeoutError):
            while True:
                self.daemon.receive(0)


def finish(process, status=0):
    output, errors = process.communicate(timeout=60)
    assert process.returncode == status, f"{output}{errors}"
    return output + errors
