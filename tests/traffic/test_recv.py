"""`recv = "keep"` and `uroce recv`."""
import subprocess
from pathlib import Path

import pytest
import uroce

from harness import programs, roce, wait_until
from harness.roce import Op, deth, reth
from traffic.link import PEER_IP, finish
from wire.rig import Requests, ack, pattern


def keeper(link, **keys):
    qp = link.daemon.add_qp("in", recv="keep", **keys)
    return Requests(qp.qpn, {"uc": roce.UC, "ud": roce.UD}.get(keys.get("type"), 0))


def test_payloads_and_immediates_come_as_text_json_and_bytes(link):
    requests, region = keeper(link), link.daemon.add_region("memory", size=64)
    for first in (0, 5, 10):
        link.send(requests.send(first, b"hi there", ackreq=0),
                  *requests.message(Op.SEND_FIRST, first + 1, pattern(2049), immediate=roce.u32(9)),
                  requests.packet(Op.WRITE_ONLY_IMM, first + 4,
                                  reth(region.addr, region.rkey, 4) + roce.u32(0xABCD), b"data"))
    assert link.lines("recv", "in", "--count", 3) == [
        {"status": "success", "operation": "send", "length": 8, "data": b"hi there".hex()},
        {"status": "success", "operation": "send", "length": 2049, "data": pattern(2049).hex(),
         "imm": 9},
        {"status": "success", "operation": "write", "length": 4, "imm": 0xABCD}]
    text = link.uroce("recv", "in", "--count", 3)
    assert text.startswith("send: success, 8 bytes\n00000000  68 69") and "|hi there|" in text
    assert text.endswith("write: success, 4 bytes, imm 0xabcd\n")
    raw = link.start("recv", "in", "--raw", "--timeout", "10ms")
    assert raw.stdout.buffer.read() == b"hi there" + pattern(2049)
    finish(raw)


def test_a_full_queue_answers_rnr_until_it_is_read(link):
    requests = keeper(link, recv_depth=2)
    answers = [link.ask(requests.send(psn, bytes([psn]))).brief for psn in range(3)]
    assert answers == [ack(0, 1), ack(1, 2), ack(2, 2, roce.RNR | 12)]
    assert [message.data for message in link.daemon.recv("in", 1)] == [b"\0"]
    assert link.ask(requests.send(2, b"\2")).brief == ack(2, 3)
    assert link.ask(requests.send(3)).syndrome == roce.RNR | 12
    assert [message.data for message in link.daemon.recv("in")] == [b"\1", b"\2"]


@pytest.mark.parametrize("kind", ["uc", "ud"])
def test_on_uc_and_ud_a_full_queue_is_a_counted_drop(link, kind):
    requests = keeper(link, recv_depth=2, type=kind)
    header = deth(0x11111111, 0x33) if kind == "ud" else b""
    before = sum(link.daemon.reasons().values())
    link.send(*(requests.packet(Op.SEND_ONLY, psn, header, bytes([psn])) for psn in range(5)))
    assert sum(link.daemon.reasons().values()) - before == 3
    source = dict(source_ip=PEER_IP, source_qpn=0x33) if kind == "ud" else {}
    assert link.daemon.recv("in") == [
        uroce.Completion(status="success", length=1, data=bytes([psn]), **source) for psn in (0, 1)]


def test_a_message_above_recv_size_fails_the_qp_after_those_before_it_are_read(link):
    requests = keeper(link, recv_size=16)
    link.ask(requests.send(0, bytes(16)))
    assert link.ask(requests.send(1, bytes(17))).syndrome == roce.NAK_INVALID
    said = link.uroce("recv", "in", status=1)
    assert "success, 16 bytes" in said and "receive failed: local_length_error" in said
    assert '"in" is in ERR, after receive_too_small' in said


def test_messages_outlast_a_change_a_reset_and_a_reader_that_cannot_write(link):
    requests = keeper(link)
    link.ask(requests.send(0, b"first"))
    link.daemon.set_qp("in", recv_depth=3)
    link.ask(requests.send(1, b"second"))
    link.daemon.reset_qp("in")
    link.ask(requests.send(0, b"third"))
    assert link.ask(requests.send(1)).syndrome == roce.RNR | 12
    with open("/dev/full", "w") as full:
        assert link.start("recv", "in", stdout=full, stderr=subprocess.DEVNULL).wait(30) == 1
    assert [message.data for message in link.daemon.recv("in")] == [b"first", b"second", b"third"]


def test_a_new_reader_takes_over_and_a_removal_ends_it(link):
    requests = keeper(link)
    readers = []
    for psn in (0, 1):
        readers.append(link.start("recv", "in", "--raw"))
        if psn == 1:
            assert "another reader" in finish(readers[0], 1)
        link.ask(requests.send(psn, b"%d\n" % psn))
        assert f"{psn}\n" in iter(readers[-1].stdout.readline, "")
    link.daemon.remove_qp("in")
    finish(readers[1], 1)


def test_a_reader_of_a_qp_that_has_gone_takes_nothing_from_its_successor(link):
    link.send(*keeper(link).message(Op.SEND_FIRST, 0, bytes(40_000)))
    link.receive()
    stale = link.start("recv", "in")
    stale.stdout.read(1)  # The rest is more than the pipe holds.
    link.daemon.remove_qp("in")
    requests = keeper(link)
    assert link.daemon.recv("in") == []
    link.ask(requests.send(0, b"new"))
    assert "the QP was removed" in finish(stale, 1)
    assert [message.data for message in link.daemon.recv("in")] == [b"new"]


def test_it_says_when_the_qp_keeps_nothing_or_too_few_come(link):
    link.daemon.add_qp("sink")
    assert "`uroce qp set sink recv=keep`" in link.uroce("recv", "sink", status=2)
    link.ask(keeper(link).send(0))
    assert "1 of 2 messages came" in link.uroce("recv", "in", "--count", 2, "--timeout", "20ms",
                                                status=1)


def test_a_static_ud_qp_posts_to_its_peer(link):
    keeper(link, type="ud", qpn=0x200)
    link.daemon.add_qp("out", type="ud", qpn=0x201, peer_ip=link.daemon.ip, peer_qpn=0x200)
    assert link.daemon.post("out", "send", data=b"datagram", imm=1).status == "success"
    assert link.daemon.recv("in", 1) == [uroce.Completion(
        status="success", length=8, data=b"datagram", imm=1, source_ip=link.daemon.ip,
        source_qpn=0x201)]


def test_a_million_sends_reach_a_reader_that_pauses_in_order_and_in_flat_memory(network, host):
    count = 1_000_000
    daemon = network.daemon(host, config='[[qp]]\nname = "in"\nqpn = 0x100\nrecv = "keep"\n'
                                         'peer_qpn = 0x11\nrecv_size = 64\nmin_rnr_timer = 1')
    reader = daemon.spawn("recv", "in", "--raw", "--count", count, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL)
    program = network.folder / "numbered_sends"
    subprocess.run(["cc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", program,
                    Path(__file__).with_name("numbered_sends.c"), "-libverbs"], check=True)
    sender = programs.start(daemon, program, 0x100, count)

    def resident_kib():
        status = Path(f"/proc/{reader.pid}/status").read_text()
        return daemon.heap_kib() + int(status.partition("RssAnon:")[2].split()[0])

    sizes = []
    with reader.stdout:
        for first in range(0, count, count // 10):
            naks = daemon.stats()["totals"]["naks_sent"]
            wait_until(lambda: daemon.stats()["totals"]["naks_sent"] > naks, "RNR NAKs in a pause")
            sizes.append(resident_kib())
            numbers = memoryview(reader.stdout.read(8 * count // 10)).cast("Q")
            assert numbers.tolist() == list(range(first, first + count // 10))
        assert reader.stdout.read() == b""
    reader.finish()
    sender.finish()
    assert max(sizes) - sizes[1] < 2048
