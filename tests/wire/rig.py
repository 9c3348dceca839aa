"""A daemon on one end of a veth pair, and a sender of hand-made packets on the other."""
from harness import roce
from harness.peer import Peer
from harness.roce import Op, atomic_eth, bth, reth

MAC, IP, IP6 = "02:00:00:00:00:01", "10.0.0.1", "fd00::1"
PEER_MAC, PEER_IP, PEER_IP6 = "02:00:00:00:00:02", "10.0.0.2", "fd00::2"
PATH = roce.Path(PEER_MAC, PEER_IP, MAC, IP)
PATH6 = roce.Path(PEER_MAC, PEER_IP6, MAC, IP6)

ADDRESS, RKEY, SIZE = 0x10000, 0x1234, 4096
QPN, MARKER_QPN = 0x11, 0xFFF
DATA = b"8 bytes!"

REGION = f'[[mr]]\nname = "memory"\nsize = {SIZE}\naddr = {ADDRESS}\nrkey = {RKEY}\n'
MARKER = f'[[qp]]\nname = "marker"\nqpn = {MARKER_QPN}\npsn_check = "resync"\n'
TARGET = f'{MARKER}{REGION}[[qp]]\nname = "qp"\nqpn = {QPN}\npsn = 100\n'  # More keys may follow.


def pattern(length):
    """Bytes whose period is no power of two, so that a misplaced packet shows."""
    return (bytes(range(1, 252)) * (length // 251 + 1))[:length]


def ack(psn, msn, syndrome=roce.ACK):
    return Op.ACK, syndrome, psn, msn


def briefs(frames):
    return [frame.brief for frame in frames]


class Requests:
    """Makes the requests for one QP."""

    def __init__(self, qpn=QPN, transport=0):
        self.qpn = qpn
        self.transport = transport

    def packet(self, opcode, psn, headers=b"", payload=b"", **fields):
        return bth(opcode + self.transport, self.qpn, psn, headers, payload, **fields)

    def send(self, psn, data=DATA, **fields):
        return self.packet(Op.SEND_ONLY, psn, payload=data, **fields)

    def write(self, psn, data=DATA, at=ADDRESS, rkey=RKEY, length=None, opcode=Op.WRITE_ONLY,
              **fields):
        header = reth(at, rkey, len(data) if length is None else length)
        return self.packet(opcode, psn, header, data, **fields)

    def read(self, psn, length=8, at=ADDRESS, rkey=RKEY, **fields):
        return self.packet(Op.READ, psn, reth(at, rkey, length), **fields)

    def fetch_add(self, psn, amount=1, at=ADDRESS, rkey=RKEY, **fields):
        return self.packet(Op.FETCH_ADD, psn, atomic_eth(at, rkey, amount), **fields)

    def compare_swap(self, psn, compare, swap, at=ADDRESS, rkey=RKEY):
        return self.packet(Op.COMPARE_SWAP, psn, atomic_eth(at, rkey, swap, compare))

    def flush(self, psn, kind=roce.VISIBILITY, length=8, at=ADDRESS, rkey=RKEY, **fields):
        return self.packet(Op.FLUSH, psn, roce.u32(kind) + reth(at, rkey, length), **fields)

    def message(self, first, psn, data, mtu=1024, headers=b"", immediate=b""):
        """A Send or a Write, by its FIRST opcode. Only the last packet asks for an ACK."""
        pieces = [data[at:at + mtu] for at in range(0, len(data), mtu)] or [b""]
        packets = []
        for index, piece in enumerate(pieces):
            last = index == len(pieces) - 1
            step = (2 if index else 4) + bool(immediate) if last else min(index, 1)
            extension = (b"" if index else headers) + (immediate if last else b"")
            packets.append(self.packet(first + step, psn + index, extension, piece, ackreq=last))
        return packets


class Rig:
    """The config must have MARKER in it."""

    def __init__(self, daemon, peer):
        self.daemon = daemon
        self.peer = peer
        self._markers = [PATH.frame(Requests(MARKER_QPN).send(psn)) for psn in (0, 1)]

    @classmethod
    def on_veth(cls, network, config, *arguments, addresses=(None, None), mtu=1500, **options):
        """By default neither kernel has an address, so the daemon is alone on the link."""
        near, far = network.pair(addresses, mtu=mtu, macs=(MAC, PEER_MAC))
        own = [] if addresses[0] else ["--ip", f"{IP}/24", "--ip", f"{IP6}/64"]
        daemon = network.daemon(near, "--iface", "eth0", *own, *arguments, config=config, **options)
        return cls(daemon, Peer(far, PATH))

    def exchange(self, *packets, least=0):
        """All the replies to these packets.

        Requests to another QP follow them, and their ACKs prove that no more is coming. It takes
        two, since the replies within one burst may leave in any order. A long Read lets other
        QPs take turns, so give its number of responses as `least`.
        """
        self.peer.send(*packets)
        replies = [self.peer.receive() for _ in range(least)]
        for marker in self._markers:
            self.peer.send(marker)
            while (frame := self.peer.receive()).qpn != MARKER_QPN:
                replies.append(frame)
        return replies

    def answers(self, *packets):
        return briefs(self.exchange(*packets))

    def memory(self, length=8, offset=0):
        return self.daemon.read("memory", offset, length)

    def refusal(self, reason):
        """The one entry in `why`, which must have this reason."""
        entries = self.daemon.why()
        assert [entry["reason"] for entry in entries] == [reason]
        return entries[0]
