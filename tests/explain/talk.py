"""Frames between a requester and a responder, made with scapy."""
from explain.files import explain, pcap, timed
from harness import roce
from harness.roce import Op

A, B = "10.0.0.1", "10.0.0.2"
A_QPN, B_QPN = 0x21, 0x11
OUT = roce.Path("02:00:00:00:00:01", A, "02:00:00:00:00:02", B)
BACK = roce.Path("02:00:00:00:00:02", B, "02:00:00:00:00:01", A)
ADDRESS, RKEY = 0x10000, 0x1234


def request(opcode, psn, headers=b"", size=0, qpn=B_QPN, **fields):
    return OUT.frame(roce.bth(opcode, qpn, psn, headers, bytes(size), **fields))


def write(psn, size=8, length=None, address=ADDRESS, opcode=Op.WRITE_ONLY, **fields):
    return request(opcode, psn, roce.reth(address, RKEY, length or size), size, **fields)


def send(psn, size=8, opcode=Op.SEND_ONLY, **fields):
    return request(opcode, psn, size=size, **fields)


def read(psn, length, address=ADDRESS):
    return request(Op.READ, psn, roce.reth(address, RKEY, length))


def fetch_add(psn, address=ADDRESS):
    return request(Op.FETCH_ADD, psn, roce.atomic_eth(address, RKEY, 1))


def answer(psn, syndrome=roce.ACK, opcode=Op.ACK, size=0, qpn=A_QPN, msn=0, **fields):
    headers = b"" if opcode == Op.READ_MIDDLE else roce.aeth(syndrome, msn)
    return BACK.frame(roce.bth(opcode, qpn, psn, headers, bytes(size), ackreq=0, **fields))


def response(opcode, psn, size, msn=0):
    return answer(psn, opcode=opcode, size=size, msn=msn)


def atomic_answer(psn, value, msn):
    headers = roce.aeth(roce.ACK, msn) + value.to_bytes(8, "big")
    return BACK.frame(roce.bth(Op.ATOMIC_ACK, A_QPN, psn, headers, ackreq=0))


def report_on(*frames, **timing):
    return explain(pcap(timed(frames, **timing)))
