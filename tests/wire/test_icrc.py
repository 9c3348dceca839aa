"""The slips that senders make with the ICRC, named alike by `why` and by `explain`."""
import struct
import zlib

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from explain.talk import report_on
from harness import programs, wait_until
from wire.rig import PATH, PATH6, TARGET, Requests, Rig, ack


def covered(frame, masks=True, prefix=b"\xff" * 8):
    """What the ICRC at the frame's end is computed over."""
    data = bytearray(frame[14:-4])
    if masks and data[0] >> 4 == 4:
        for at in (1, 8, 10, 11, 26, 27, 32):
            data[at] = 0xFF
    elif masks:
        data[0:4] = b"\x6f\xff\xff\xff"
        data[7] = data[46] = data[47] = data[52] = 0xFF
    return prefix + data


def crc(frame, **options):
    return zlib.crc32(covered(frame, **options))


def sealed(frame, value, order="<"):
    return frame[:-4] + struct.pack(order + "I", value)


def high_bit_first(data):
    """The CRC of a shift register that takes each byte from its top."""
    register = 0xFFFFFFFF
    for byte in data:
        register ^= byte << 24
        for _ in range(8):
            register = (register << 1 ^ (0x04C11DB7 if register >> 31 else 0)) & 0xFFFFFFFF
    return register ^ 0xFFFFFFFF


def shortened(frame, ip=4, udp=4):
    """The same bytes, with lengths that leave some out."""
    packet = Ether(frame)
    packet[UDP].len -= udp
    if IP in packet:
        packet[IP].len -= ip
        del packet[IP].chksum
    else:
        packet[IPv6].plen -= ip
    return bytes(packet)


def resealed(frame):
    return sealed(frame, crc(frame))


SLIPS = {
    "zero": (lambda f: sealed(f, 0), "icrc_zero", "ICRC is 0"),
    "bytes swapped": (lambda f: sealed(f, crc(f), ">"), "icrc_byte_swapped", "swapped"),
    "no prefix": (lambda f: sealed(f, crc(f, prefix=b"")), "icrc_without_prefix", "eight 0xff"),
    "no prefix, and swapped": (lambda f: sealed(f, crc(f, prefix=b""), ">"),
                               "icrc_without_prefix", "eight 0xff"),
    "no mask": (lambda f: sealed(f, crc(f, masks=False)), "icrc_unmasked", "all of them"),
    "no inversion": (lambda f: sealed(f, crc(f) ^ 0xFFFFFFFF), "icrc_not_inverted", "inversion"),
    "reversed": (lambda f: sealed(f, int(f"{crc(f):032b}"[::-1], 2)), "icrc_bit_order", "reversed"),
    "high bit first": (lambda f: sealed(f, high_bit_first(covered(f)), ">"),
                       "icrc_bit_order", "highest bit first"),
    "after both lengths": (lambda f: resealed(shortened(f)),
                           "icrc_outside_lengths", "IP and UDP lengths end"),
    "after lengths that were cut later": (shortened, "icrc_outside_lengths", "lengths end"),
    "after the IP length": (lambda f: resealed(shortened(f, udp=0)),
                            "icrc_outside_lengths", "the IP length ends"),
    "after the UDP length": (lambda f: resealed(shortened(f, ip=0)),
                             "icrc_outside_lengths", "the UDP length ends"),
    "before the lengths grew": (lambda f: sealed(f, crc(shortened(f))),
                                "icrc_outside_lengths", "still left it out"),
    "none that is known": (lambda f: sealed(f, 0x1234), "icrc_mismatch", "0x34120000"),
}
REQUESTS = {"a Write": lambda qp: PATH.frame(qp.write(100, bytes(8))),
            "a Read over IPv6": lambda qp: PATH6.frame(qp.read(100))}


@pytest.mark.parametrize("request_kind", REQUESTS)
@pytest.mark.parametrize("slip", SLIPS)
def test_why_and_explain_name_the_slip(rig, fresh, slip, request_kind):
    spoil, reason, words = SLIPS[slip]
    frame = spoil(REQUESTS[request_kind](fresh("rc")))
    assert rig.answers(frame) == []
    entry = rig.refusal(reason)
    [finding] = report_on(frame)["findings"]
    assert (finding["reason"], finding["message"]) == (reason, entry["explanation"])
    assert words in entry["explanation"]


def test_icrcs_are_shown_as_scapy_shows_them_and_can_be_pasted(rig, fresh):
    qp = fresh("rc")
    right = Ether(PATH.frame(qp.write(100)))[BTH].icrc
    assert rig.answers(qp.write(100, icrc=0x12345678)) == []
    entry = rig.refusal("icrc_mismatch")
    assert entry["explanation"] == f"ICRC is 0x12345678, expected {right:#010x}."
    assert rig.answers(qp.write(100, icrc=entry["expected"])) == [ack(100, 1)]


def test_a_port_that_only_warns_names_the_slip_too(network):
    rig = Rig.on_veth(network, f'[port]\nicrc = "warn"\n{TARGET}')
    frame = PATH.frame(Requests().write(100))
    assert rig.answers(sealed(frame, crc(frame, prefix=b""))) == [ack(100, 1)]
    entry = rig.refusal("icrc_tolerated")
    assert entry["cause"] == "icrc_without_prefix" and "eight 0xff" in entry["explanation"]
    assert entry["expected"] == Ether(frame)[BTH].icrc


def test_a_flood_of_one_slip_is_all_counted_under_its_name(network):
    rig = Rig.on_veth(network, TARGET)
    frame = PATH.frame(Requests().write(100))
    burst = [sealed(frame, crc(frame, prefix=b""))] * 100
    for sent in range(100, 2001, 100):
        rig.peer.send(*burst)
        rig.exchange()
    wait_until(lambda: rig.daemon.reasons().get("icrc_without_prefix") == sent, rig.daemon.reasons)
    assert "icrc_mismatch" not in rig.daemon.reasons()


def test_an_icrc_that_is_ignored_is_no_receive_error(network):
    rig = Rig.on_veth(network, TARGET + '[port]\nicrc = "ignore"')
    assert rig.answers(Requests().write(100)) == [ack(100, 1)]
    errors = "/sys/class/infiniband/rxe0/ports/1/counters/port_rcv_errors"
    assert programs.run(rig.daemon, "cat", errors) == "0\n"
