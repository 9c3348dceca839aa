"""Each planted bug fails the case for it, and each correct way of answering passes."""
import pytest
from scapy.contrib.roce import BTH
from scapy.utils import rdpcap

from conform.reports import AT_THE_WRAP, simulate
from harness import malformed_frames

FIRST = "reach.first_request"
# A switch of responder.cpp: the case that must fail, and the rule that it must name.
BUGS = {
    "ack-past-a-gap": ("gap.of_1", "gap_nak"),
    "ack-psn-off-by-one": (FIRST, "acknowledged"),
    "ack-to-own-qpn": (FIRST, "answer_qpn"),
    "duplicate-atomic-executed-again": ("repeat.fetch_add", "atomic_once"),
    "msn-stuck-at-0": ("msn.writes", "msn_counts"),
    "read-answered-by-plain-ack": ("read.4_bytes", "read_answered"),
    "read-responses-all-middle": ("read.mtu_plus_1", "read_answered"),
    "write-answered-by-read-response": (FIRST, "acknowledged"),
    "answer-pkey-0": (FIRST, "answer_frame"),
    "answer-icrc-swapped": (FIRST, "answer_icrc"),
    "wrap-skips-0": ("wrap.writes", "psn_wraps"),
    "psns-compared-as-integers": ("wrap.in_gap", "psn_wraps"),
    "padding-written": ("write.1_byte", "write_lands"),
    "packets-land-on-first": ("write.2_mtus", "write_lands"),
    "last-byte-refused": ("write.last_byte", "acknowledged"),
    "empty-write-needs-key": ("write.empty_any_key", "empty_needs_no_key"),
    "immediate-taken-as-payload": ("write_imm.1_byte", "send_accepted"),
    "read-unpadded": ("read.3_bytes", "read_answered"),
    "read-psn-stands-still": ("read.2_mtus", "read_answered"),
    "read-repeats-first-packet": ("read.2_mtus", "read_contents"),
    "read-takes-one-psn": ("read.2_mtus", "psn_advances"),
    "read-length-of-16-bits": ("read.over_64_kib", "read_answered"),
    "add-returns-sum": ("fetch_add.adds", "fetch_add_adds"),
    "add-drops-carry": ("fetch_add.carries", "fetch_add_adds"),
    "compare-of-32-bits": ("compare_swap.high_bit_differs", "compare_swap_swaps"),
    "ackreq-ignored-in-message": ("ack.within_message", "acknowledged"),
    "msn-starts-at-1": ("msn.first", "msn_counts"),
    "msn-counts-packets": ("msn.long_write", "msn_counts"),
    "duplicate-counted": ("msn.duplicate_send", "msn_counts"),
    "duplicate-dropped": ("duplicate.write", "duplicate_acknowledged"),
    "duplicate-draws-nak": ("duplicate.send", "duplicate_acknowledged"),
    "duplicate-write-lands": ("duplicate.earlier_write", "duplicate_acknowledged"),
    "duplicate-ends-message": ("duplicate.middle_packet", "duplicate_acknowledged"),
    "duplicate-read-dropped": ("repeat.read", "read_repeated"),
    "duplicate-read-rewinds": ("repeat.read_after_write", "psn_advances"),
    "resumed-read-starts-in-middle": ("repeat.read_restarts", "read_resumed_opcode"),
    "gap-dropped-silently": ("gap.of_1", "gap_nak"),
    "nak-has-early-psn": ("gap.of_9", "gap_nak"),
    "early-write-lands": ("gap.write_waits", "gap_nak"),
    "nak-for-each-early-packet": ("gap.one_nak", "gap_one_nak"),
    "one-nak-for-ever": ("gap.second_gap", "gap_one_nak"),
    "trailer-taken-as-icrc": ("header.trailer", "header_freedom"),
    "icrc-needs-tos-0": ("icrc.dscp", "icrc_masks"),
    "icrc-ignored": ("icrc.wrong", "icrc_checked"),
    "zero-icrc-taken": ("icrc.zero", "icrc_checked"),
    "cnp-draws-nak": ("cnp.no_answer", "cnp_no_request"),
    "cnp-ends-message": ("cnp.within_write", "cnp_no_request"),
    "pkey-ignored": ("drop.other_pkey", "foreign_dropped"),
    "qpn-of-16-bits": ("drop.other_qp", "foreign_dropped"),
    "saves-only-the-latest": ("depth.atomics_repeated", "depth_served"),
    "forgotten-atomic-executed-again": ("depth.forgotten_atomic", "atomic_once"),
    "send-needs-no-receive": ("rnr.send", "rnr_nak"),
    "rnr-takes-psn": ("rnr.retry", "rnr_nak"),
    "rkey-ignored": ("key.write", "key_checked"),
    "rkey-of-16-bits": ("key.write_top_bit", "key_checked"),
    "nak-only-when-asked": ("key.write_unasked", "key_checked"),
    "access-error-as-invalid": ("key.read", "key_checked"),
    "only-start-is-checked": ("bounds.write_past_end", "bounds_checked"),
    "address-of-32-bits": ("bounds.read_4_gib_on", "bounds_checked"),
    "bounds-overflow": ("bounds.write_round_zero", "bounds_checked"),
    "alignment-unchecked": ("alignment.fetch_add_by_4", "atomic_aligned"),
    "runs-on-after-error": ("error.same_psn", "error_halts"),
    "receive-overrun": ("length.send_past_receive", "receive_fits"),
    "mtu-unchecked": ("length.send_first_short", "packet_length"),
    "dma-length-unchecked": ("length.less_than_reth", "dma_length"),
    "pad-count-unchecked": ("length.no_padding", "pad_count"),
    "first-restarts-message": ("opcode.only_in_write", "opcode_order"),
    "reserved-opcode-acknowledged": ("opcode.reserved", "opcode_known"),
}
CORRECT_WAYS = ["coalesces-acks", "counts-credits", "acks-every-packet", "acks-duplicates-own-psn",
                "keeps-early-packets", "big-endian", "counts-read-when-done", "naks-after-rnr",
                "naks-late-after-rnr", "posts-receives-late", "refuses-reserved-opcodes",
                "reset-clears-memory"]


@pytest.fixture(scope="module")
def host(module_network):
    return module_network.host()


@pytest.mark.parametrize("mtu", [256, 1024, 4096])
def test_with_no_bug_every_case_passes(host, mtu):
    report = simulate(host, f"mtu={mtu}")
    report.assert_clean()
    assert len(report.cases) >= 60


@pytest.mark.parametrize("ways", [[way] for way in CORRECT_WAYS] + [CORRECT_WAYS], ids="+".join)
def test_each_correct_way_of_answering_passes(host, ways):
    simulate(host, *ways).assert_clean()


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_fails_its_case(host, bug):
    name, rule = BUGS[bug]
    case = simulate(host, bug).cases[name]
    assert (case["result"], case.get("broken_rule")) == ("fail", rule), case
    assert case["sent"] and case["due"] and case["came"]


@pytest.mark.parametrize("bug, groups", [
    ("msn-stuck-at-0", {"msn"}), ("icrc-ignored", {"icrc"}), ("add-drops-carry", {"fetch_add"}),
    ("duplicate-read-rewinds", {"repeat"}), ("cnp-draws-nak", {"cnp"}),
    ("gap-dropped-silently", {"gap", "msn", "wrap"}),
    ("duplicate-draws-nak", {"duplicate", "msn", "wrap"})])
def test_with_no_reset_the_run_gets_back_in_step_after_a_failure(host, bug, groups):
    report = simulate(host, bug, "reset=none")
    assert report.ended_early is None
    assert {name.split(".")[0] for name in report.failures} == groups


def test_a_failure_shows_what_was_sent_what_was_due_and_what_came(host):
    case = simulate(host, "nak-has-early-psn", "only=gap.of_1", "supports=write").cases["gap.of_1"]
    assert case["sent"] == [
        "WRITE_ONLY psn 102, AckReq, addr 0x7f0010000004 rkey 0x1234 length 4, payload 4"]
    assert case["due"] == "NAK 0x60 (PSN sequence error) psn 101"
    assert case["came"] == ["NAK 0x60 (PSN sequence error) psn 102, msn 1"]
    assert all(part in case["message"] for part in [*case["sent"], case["due"], *case["came"]])


def test_with_no_reset_the_cases_that_end_a_qp_are_skipped(host):
    report = simulate(host, "reset=none")
    report.assert_clean(report.in_group("fatal") | AT_THE_WRAP | {"msn.first"})


def test_a_qp_that_starts_before_the_wrap_is_taken_across_it(host):
    assert AT_THE_WRAP & simulate(host, "reset=none", "psn=0xfffff0").named("pass") == {
        "wrap.writes"}
    simulate(host, "reset=first", "psn=0xffff00").assert_clean()


def test_a_small_responder_that_only_writes_has_its_contents_unchecked(host, tmp_path):
    report = simulate(host, "supports=write", "length=1024", "mtu=256",
                      f"capture={tmp_path}/run.pcap")
    assert report.failures == {} and len(report.named("pass")) >= 60
    assert report.cases["write.mtu"]["unchecked"]
    assert report.cases["write.mtu"]["message"] == "contents unchecked"
    assert report.cases["read.mtu"]["message"] == "it needs read"
    assert report.cases["write.over_64_kib"]["message"] == "it needs a region of 65556 bytes"
    requests = {frame[42] for frame in map(bytes, rdpcap(f"{tmp_path}/run.pcap"))
                if frame[12:14] == b"\x08\x00"}
    assert requests & {0, 1, 2, 3, 4, 5, 9, 11, 12, 0x13, 0x14} == set()


@pytest.mark.parametrize("supports", ["read", "send", "send,imm", "fetch-add", "compare-swap",
                                      "write,read"])
@pytest.mark.parametrize("reset", ["any", "none"])
def test_any_set_of_operations_gets_a_clean_report(host, supports, reset):
    report = simulate(host, f"supports={supports}", f"reset={reset}", "length=64")
    assert (report.failures, report.ended_early) == ({}, None) and len(report.named("pass")) > 4


def test_only_the_malformed_group_sends_malformed_frames(host, tmp_path):
    report = simulate(host, "skip=malformed", f"capture={tmp_path}/run.pcap")
    report.assert_clean(report.in_group("malformed"))
    assert report.totals["malformed"] == 0
    assert malformed_frames(tmp_path / "run.pcap") == []
    for name in report.in_group("malformed"):
        assert simulate(host, f"only={name}").totals["malformed"] == 1, name


def test_scapy_agrees_with_the_icrcs_of_unusual_frames(host, tmp_path):
    simulate(host, "only=icrc", "skip=malformed", f"capture={tmp_path}/run.pcap")
    frames = [frame for frame in rdpcap(f"{tmp_path}/run.pcap") if BTH in frame]
    assert len(frames) > 20
    for frame in frames:
        sent = bytes(frame)
        frame[BTH].icrc = None
        assert bytes(frame) == sent


def test_a_seed_repeats_a_run(host, tmp_path):
    captures = []
    for seed in (7, 7, 8):
        simulate(host, f"seed={seed}", f"capture={tmp_path}/run.pcap")
        captures.append((tmp_path / "run.pcap").read_bytes())
    assert captures[0] == captures[1] != captures[2]


@pytest.mark.parametrize("peer, words", [
    ("mute", "no answer to ARP for 10.0.0.2"), ("silent", "the peer is silent"),
    ("garbage", "no right answer"), ("babble", "no right answer"), ("chatter", "no right answer")])
def test_a_silent_or_noisy_peer_ends_the_run_within_three_timeouts(host, peer, words):
    for seed in range(5):
        report = simulate(host, f"peer={peer}", f"seed={seed}")
        assert words in report.ended_early
        assert report.named("fail") == {FIRST} and report.named("pass") == set()
        assert report.totals["microseconds"] < 3100


@pytest.mark.parametrize("reset", ["any", "none"])
@pytest.mark.parametrize("peer", ["silent", "garbage", "babble", "chatter"])
def test_a_peer_that_breaks_down_later_ends_the_run(host, peer, reset):
    report = simulate(host, f"peer={peer}", "after=100", f"reset={reset}")
    assert "no longer answers" in report.ended_early
    assert len(report.named("fail")) == 1 and report.named("pass")
    assert report.totals["microseconds"] < 10_000
