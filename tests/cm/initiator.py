"""The CM as a switch's CPU or an FPGA speaks it, laid out by hand from the spec's tables."""
import ipaddress
import struct
from dataclasses import dataclass

from harness import roce

REQ, MRA, REJ, REP, RTU, DREQ, DREP = range(0x10, 0x17)
GSI_QKEY = 0x80010000
UD_SEND = roce.UD + roce.Op.SEND_ONLY
# Such initiators send from a QP other than 1, with one transaction id for everything.
SOURCE_QPN, TRANSACTION = 0x42, 7


def mad(kind, body):
    header = struct.pack("!BBBBIQHHI", 1, 7, 2, 3, 0, TRANSACTION, kind, 0, 0)
    return roce.bth(UD_SEND, 1, 0, roce.deth(GSI_QKEY, SOURCE_QPN), header + body.ljust(232, b"\0"),
                    ackreq=0)


def request(path, port, local_id, qpn, mtu_code=3, retries=15):
    source, destination = (ipaddress.ip_address(ip).packed for ip in (path.source_ip, path.ip))
    version = 0x40 if len(source) == 4 else 0x60
    body = bytearray(140)
    struct.pack_into("!I4xQQ", body, 0, local_id, 0x0106 << 16 | port, 0x1122334455667788)
    struct.pack_into("!III", body, 32, qpn << 8 | 4, 4, 17 << 3)  # The depths and a timeout.
    struct.pack_into("!IHBB", body, 44, 17 << 3 | 7, 0xFFFF, mtu_code << 4 | 7, retries << 4)
    body[56:88] = b"".join((bytes(10) + b"\xff\xff" + ip)[-16:] for ip in (source, destination))
    body[93], body[95] = 64, 14 << 3  # The hop limit and the ACK timeout.
    body += struct.pack("!BBH", 0, version, 50000)
    return mad(REQ, bytes(body) + source.rjust(16, b"\0") + destination.rjust(16, b"\0"))


@dataclass
class Message:
    frame: roce.Frame

    def field(self, offset, length):
        return int.from_bytes(self.frame.payload[8 + 24 + offset:][:length], "big")

    kind = property(lambda self: int.from_bytes(self.frame.payload[8 + 16:][:2], "big"))
    sender_id = property(lambda self: self.field(0, 4))
    receiver_id = property(lambda self: self.field(4, 4))
    reason = property(lambda self: self.field(10, 2))  # Of a REJ; the rest are of a REP.
    qpn = property(lambda self: self.field(12, 3))
    psn = property(lambda self: self.field(20, 3))
    address = property(lambda self: self.field(36, 8))
    rkey = property(lambda self: self.field(44, 4))
    length = property(lambda self: self.field(48, 8))


class Initiator:
    """One connection. `number` is both its communication id and its QPN."""

    def __init__(self, peer, port, number=0x100):
        self.peer = peer
        self.port = port
        self.number = number
        self.reply = None

    def expect(self, kind):
        """Passes over other connections' messages, and a REP that is sent again meanwhile."""
        while True:
            message = Message(self.peer.receive())
            repeated = kind != REP and message.kind == REP and self.reply
            if message.frame.opcode == UD_SEND and message.receiver_id == self.number \
                    and not repeated:
                assert (message.kind, message.frame.qpn) == (kind, SOURCE_QPN)
                return message

    def request(self, answer=REP, **fields):
        self.peer.send(request(self.peer.path, self.port, self.number, self.number, **fields))
        self.reply = self.expect(answer)
        return self.reply

    def confirm(self):
        self.peer.send(mad(RTU, struct.pack("!II", self.number, self.reply.sender_id)))

    def disconnect(self):
        self.peer.send(mad(DREQ, struct.pack("!III", self.number, self.reply.sender_id,
                                             self.reply.qpn << 8)))
        self.expect(DREP)

    def ask(self, opcode, headers, payload=b"", index=0):
        """The answer to the connection's request number `index`."""
        self.peer.send(roce.bth(opcode, self.reply.qpn, self.reply.psn + index, headers, payload))
        while (frame := self.peer.receive()).opcode == UD_SEND:
            pass
        assert frame.qpn == self.number
        return frame

    def write(self, data, index=0):
        header = roce.reth(self.reply.address, self.reply.rkey, len(data))
        return self.ask(roce.Op.WRITE_ONLY, header, data, index)

    def fetch_add(self, amount, index=0):
        header = roce.atomic_eth(self.reply.address, self.reply.rkey, amount)
        return self.ask(roce.Op.FETCH_ADD, header, index=index)
