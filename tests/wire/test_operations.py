"""Every operation, on every transport and MTU."""
import pytest

from harness.roce import ACK, NAK_ACCESS, NAK_INVALID, NAK_SEQUENCE, Op, deth, reth, u32
from wire.rig import ADDRESS, DATA, PATH, PATH6, RKEY, SIZE, ack, pattern

LARGE = {"at": 0x100000000, "rkey": 0x2000}


def counters(rig, name):
    return next(qp for qp in rig.daemon.stats()["qps"] if qp["name"] == name)


@pytest.mark.parametrize("mtu", [256, 512, 1024, 2048, 4096])
def test_what_is_written_is_read_back_at_any_mtu(rig, fresh, mtu):
    qp = fresh(f"mtu_{mtu}")
    psn, msn = 100, 0
    for length in (1, 2, 3, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 5):
        data = pattern(length + msn)[msn:]
        at = LARGE["at"] + 3
        packets = qp.message(Op.WRITE_FIRST, psn, data, mtu, reth(at, LARGE["rkey"], length))
        psn += len(packets)
        assert rig.answers(*packets) == [ack(psn - 1, msn + 1)]
        replies = rig.exchange(qp.read(psn, length, at, LARGE["rkey"]), least=len(packets))
        assert [reply.psn for reply in replies] == list(range(psn, psn + len(packets)))
        assert b"".join(reply.payload for reply in replies) == data
        psn, msn = psn + len(packets), msn + 2
    assert rig.daemon.read("large", 3, length) == data


def test_a_write_changes_only_its_own_bytes(rig, fresh):
    rig.daemon.write("memory", 0, b"-" * 8)
    rig.exchange(fresh("rc").write(100, b"abc", at=ADDRESS + 1))
    assert rig.memory() == b"-abc----"


def test_the_last_bytes_of_a_region_can_be_reached(rig, fresh):
    qp, at = fresh("rc"), ADDRESS + SIZE - 8
    assert rig.exchange(qp.write(100, at=at), qp.read(101, at=at))[-1].payload == DATA


def test_a_write_of_2_gib_may_begin(rig, fresh):
    first = fresh("rc").write(100, pattern(1024), length=2**31, opcode=Op.WRITE_FIRST, **LARGE)
    assert rig.answers(first) == [ack(100, 0)]


def test_replies_stay_in_order_behind_a_long_read(rig, fresh):
    qp = fresh("mtu_256")
    replies = rig.exchange(qp.read(100, 150 * 256, **LARGE), qp.fetch_add(250), qp.write(251),
                           least=152)
    assert [reply.psn for reply in replies] == list(range(100, 252))


@pytest.mark.parametrize("immediate", [b"", u32(7)], ids=["plain", "immediate"])
def test_sends_and_writes_of_any_shape_complete(rig, fresh, immediate):
    qp = fresh("rc")
    before = counters(rig, "rc")
    psn, msn = 100, 0
    for length in (0, 5, 1024, 3000):
        for first, header in ((Op.SEND_FIRST, b""), (Op.WRITE_FIRST, reth(ADDRESS, RKEY, length))):
            packets = qp.message(first, psn, pattern(length), 1024, header, immediate)
            psn, msn = psn + len(packets), msn + 1
            assert rig.answers(*packets) == [ack(psn - 1, msn)]
    after = counters(rig, "rc")
    assert [after[name] - before[name] for name in ("sends", "writes")] == [4, 4]
    assert rig.memory(3000) == pattern(3000)


@pytest.mark.parametrize("long", [False, True])
def test_a_send_with_invalidate_ends_a_key_until_the_qp_is_reset(rig, fresh, long):
    qp = fresh("rc")
    packets = [qp.packet(Op.SEND_FIRST, 100, payload=pattern(1024), ackreq=0)] if long else []
    psn = 100 + long
    packets.append(qp.packet(Op.SEND_LAST_INV if long else Op.SEND_ONLY_INV, psn, u32(RKEY), DATA))
    assert rig.answers(*packets) == [ack(psn, 1)]
    assert rig.answers(qp.write(psn + 1)) == [ack(psn + 1, 1, NAK_ACCESS)]
    assert "qp reset" in rig.refusal("rkey_invalidated")["fix"]
    assert rig.answers(fresh("rc").write(100)) == [ack(100, 1)]


def test_compare_swap_swaps_only_on_a_match(rig, fresh):
    qp = fresh("rc")
    replies = rig.exchange(qp.compare_swap(100, 0, 5), qp.compare_swap(101, 4, 9),
                           qp.compare_swap(102, 5, 2**63))
    assert [reply.original for reply in replies] == [0, 5, 5]
    assert rig.daemon.word("memory") == 2**63


def test_fetch_add_sees_an_earlier_write_and_wraps_at_64_bits(rig, fresh):
    qp = fresh("rc")
    assert rig.exchange(qp.write(100, b"\xff" * 8), qp.fetch_add(101, 3))[-1].original == 2**64 - 1
    assert rig.daemon.word("memory") == 2


def test_an_atomic_write_is_answered_by_an_empty_read_response(rig, fresh):
    qp = fresh("rc")
    [reply] = rig.exchange(qp.write(100, opcode=Op.ATOMIC_WRITE))
    assert (reply.brief, reply.payload) == ((Op.READ_ONLY, ACK, 100, 1), b"")
    assert rig.memory() == DATA
    misaligned = qp.write(101, at=ADDRESS + 1, opcode=Op.ATOMIC_WRITE)
    assert rig.answers(misaligned) == [ack(101, 1, NAK_INVALID)]


def test_psns_wrap_at_24_bits(rig, fresh):
    qp = fresh("wrap")
    replies = rig.exchange(qp.read(0xFFFFFE, 3000), least=3)
    assert [reply.psn for reply in replies] == [0xFFFFFE, 0xFFFFFF, 0]
    assert rig.answers(qp.write(1)) == [ack(1, 2)]
    assert rig.answers(qp.write(0xFFFFFF)) == [ack(1, 2)]
    assert rig.answers(qp.write(9)) == [ack(2, 2, NAK_SEQUENCE)]


def test_a_message_cannot_change_its_operation(rig, fresh):
    qp = fresh("rc")
    assert rig.answers(qp.packet(Op.SEND_FIRST, 100, payload=pattern(1024), ackreq=0),
                       qp.packet(Op.WRITE_LAST, 101, payload=DATA)) == [ack(101, 0, NAK_INVALID)]
    assert "another operation" in rig.refusal("opcode_sequence")["message"]


def test_a_resyncing_qp_executes_any_psn_and_counts_it(rig, fresh):
    qp = fresh("resync")
    before = rig.daemon.stats()["reasons"]["psn_resynced"]
    replies = [rig.peer.ask(qp.fetch_add(psn)) for psn in (7, 7, 5000, 3)]
    assert [(reply.psn, reply.original) for reply in replies] == [(7, 0), (7, 1), (5000, 2), (3, 3)]
    assert rig.daemon.stats()["reasons"]["psn_resynced"] == before + 4


def test_a_continuing_qp_naks_and_stays_up(rig, fresh):
    qp = fresh("continue")
    assert rig.answers(qp.write(100, rkey=9)) == [ack(100, 0, NAK_ACCESS)]
    assert rig.answers(qp.write(100)) == [ack(100, 1)]


def test_uc_takes_writes_and_sends_without_a_reply(rig, fresh):
    qp = fresh("uc")
    before = counters(rig, "uc")["sends"]
    write = qp.message(Op.WRITE_FIRST, 100, pattern(2500), headers=reth(ADDRESS, RKEY, 2500))
    assert rig.answers(*write, qp.send(103)) == []
    assert rig.memory(2500) == pattern(2500)
    assert counters(rig, "uc")["sends"] == before + 1


def test_a_depth_of_3_is_rounded_up_to_4(rig, fresh):
    qp = fresh("depth_3")
    assert rig.daemon.qp("depth_3")["max_dest_rd_atomic"] == 4
    first, *_ = rig.answers(*(qp.read(psn) for psn in range(100, 104)))
    assert [brief[:3] for brief in rig.answers(qp.read(100))] == [first[:3]]


@pytest.mark.parametrize("path, field", [(PATH, "tos"), (PATH6, "tc")])
def test_each_reply_has_its_requests_dscp_and_is_ecn_capable_if_that_was(rig, fresh, path, field):
    qp = fresh("rc")
    not_ect, ect1, ect0 = range(3)
    marks = [(0, ect0), (26, ect0), (26, not_ect), (26, ect1), (0, not_ect), (46, ect0)]
    replies = rig.exchange(*(path.frame(qp.write(100 + i), **{field: dscp << 2 | ecn})
                             for i, (dscp, ecn) in enumerate(marks)))
    assert [getattr(reply.packet, field) for reply in replies] == [
        dscp << 2 | (not_ect if ecn == not_ect else ect0) for dscp, ecn in marks]


def test_uc_gives_up_a_message_with_a_gap_and_takes_the_next(rig, fresh):
    qp = fresh("uc")
    first, _, last = qp.message(Op.WRITE_FIRST, 100, pattern(2500),
                                headers=reth(ADDRESS, RKEY, 2500))
    assert rig.answers(first, last, qp.write(103)) == []
    assert rig.refusal("message_lost")["expected"] == 101
    assert rig.memory(2500) == DATA + pattern(1024)[8:] + bytes(1476)


def test_uc_drops_a_bad_write_and_stays_up(rig, fresh):
    qp = fresh("uc")
    assert rig.answers(qp.write(100, rkey=9), qp.write(101)) == []
    assert rig.refusal("rkey_unknown")["answer"] == "dropped"
    assert (rig.memory(), qp.state()) == (DATA, "RTS")


def test_ud_takes_only_datagrams_with_its_qkey(rig, fresh):
    qp = fresh("ud")
    before = counters(rig, "ud")["sends"]
    assert rig.answers(qp.packet(Op.SEND_ONLY, 9, deth(0x11111111, 5), DATA),
                       qp.packet(Op.SEND_ONLY, 1, deth(0x22222222, 5), DATA),
                       qp.packet(Op.SEND_ONLY_IMM, 3, deth(0x11111111, 5) + u32(1), DATA)) == []
    assert counters(rig, "ud")["sends"] == before + 2
    refusal = rig.refusal("qkey_mismatch")
    assert (refusal["expected"], refusal["actual"]) == (0x11111111, 0x22222222)
