"""The captures of tests/captures/cases, and those of `conform` against each planted bug."""
import re

import pytest

from conform.reports import simulate
from conform.test_planted import BUGS, CORRECT_WAYS
from explain.files import CAPTURES, briefs, explain, run
from harness import ROOT

PLAIN = [(3, "psn_gap"), (4, "sequence_nak")]
CASES = {
    "clean": [],
    "ack-psn-off-by-one": [(frame, "ack_psn_wrong") for frame in (2, 4, 6)],
    "ack-to-own-qpn": [(4, "response_qpn_wrong")],
    "msn-stuck-at-0": [(8, "msn_wrong")],
    "read-answered-by-plain-ack": [(4, "response_kind_wrong")],
    "write-answered-by-read-response": [(4, "response_kind_wrong")],
    "read-responses-all-middle": [(4, "response_order_wrong"), (6, "response_order_wrong")],
    "ack-past-a-gap": [(3, "psn_gap"), (4, "ack_past_gap")],
    "duplicate-atomic-executed-again": [(5, "retransmitted"), (6, "atomic_executed_twice")],
    "resend-with-other-payload": [(4, "resend_differs")],
    "rnr-timer-ignored": [(4, "receiver_not_ready"), (5, "retransmitted"), (5, "rnr_wait_short")],
    "nak-ignored-by-requester": [*PLAIN, (7, "nak_ignored")],
    **dict.fromkeys(["plain", "erspan-2", "vxlan", "ip-in-ipv6", "roce-v1", "udp-port-4792",
                     "switch-truncated-128", "two-link-types"], PLAIN),
    "span-both-directions": [],
    "pfc-pause-storm": [(3, "pfc_pause"), (3, "pfc_storm")],
}


@pytest.mark.parametrize("path", sorted((CAPTURES / "cases").iterdir()), ids=lambda path: path.stem)
def test_a_case_has_its_findings_and_no_others(path):
    flags = ["--port", 4792] if path.stem == "udp-port-4792" else []
    report = explain(path.read_bytes(), *flags)
    assert (briefs(report), report["not_judged"]) == (CASES[path.stem], [])


def test_without_its_flag_the_other_port_is_named():
    result = run(CAPTURES / "cases/udp-port-4792.pcap")
    assert result.returncode == 2 and b"--port 4792" in result.stdout


# Each bug that frames can prove: the finding about the responder, and the rule that it names.
PROVED = {
    "ack-past-a-gap": ("ack_past_gap", "gap_nak"),
    "nak-has-early-psn": ("ack_past_gap", "gap_nak"),
    "ack-psn-off-by-one": ("ack_psn_wrong", "acknowledged"),
    "duplicate-atomic-executed-again": ("atomic_executed_twice", "atomic_once"),
    "forgotten-atomic-executed-again": ("atomic_executed_twice", "atomic_once"),
    **dict.fromkeys(["msn-stuck-at-0", "msn-counts-packets", "duplicate-counted", "wrap-skips-0",
                     "rnr-takes-psn"], ("msn_wrong", "msn_counts")),
    "read-answered-by-plain-ack": ("response_kind_wrong", "read_answered"),
    "write-answered-by-read-response": ("response_kind_wrong", "acknowledged"),
    **dict.fromkeys(["read-responses-all-middle", "read-psn-stands-still",
                     "read-length-of-16-bits"], ("response_order_wrong", "read_answered")),
    "read-unpadded": ("padding_invalid", "read_answered"),
    "answer-pkey-0": ("response_pkey_wrong", "answer_frame"),
    "answer-icrc-swapped": ("icrc_byte_swapped", None),
    **dict.fromkeys(["psns-compared-as-integers", "duplicate-draws-nak", "cnp-draws-nak"],
                    ("nak_unfounded", "gap_nak")),
    **dict.fromkeys(["duplicate-ends-message", "cnp-ends-message"],
                    ("nak_unfounded", "acknowledged")),
    "empty-write-needs-key": ("nak_unfounded", "empty_needs_no_key"),
    "access-error-as-invalid": ("nak_unfounded", "key_checked"),
    **dict.fromkeys(["read-takes-one-psn", "duplicate-read-rewinds"],
                    ("nak_psn_wrong", "psn_advances")),
    "nak-for-each-early-packet": ("nak_repeated", "gap_one_nak"),
    "runs-on-after-error": ("executed_after_error", "error_halts"),
    **{bug: ("invalid_executed", BUGS[bug][1]) for bug in [
        "icrc-ignored", "zero-icrc-taken", "pkey-ignored", "qpn-of-16-bits", "bounds-overflow",
        "alignment-unchecked", "mtu-unchecked", "dma-length-unchecked", "pad-count-unchecked",
        "first-restarts-message", "reserved-opcode-acknowledged"]},
}
DOUBTED = {"ack-to-own-qpn": "own_qpn", "resumed-read-starts-in-middle": "resumed_in_middle"}
# What a correct responder sends to the tester's bad requests.
REFUSALS = {"sequence_nak", "remote_nak", "receiver_not_ready", "rnr_storm", "cnp_seen"}


@pytest.fixture
def judged(module_network, tmp_path):
    """The report on a run's capture, and what it holds against the responder."""
    def judge(*switches):
        simulate(module_network.host(), *switches, f"capture={tmp_path}/run.pcap")
        report = explain((tmp_path / "run.pcap").read_bytes(), "--limit", 1000)
        return report, [(finding["reason"], finding.get("rule")) for finding in report["findings"]
                        if finding["source"] == "10.0.0.2" and finding["reason"] not in REFUSALS]
    return judge


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_named_if_frames_prove_it_and_else_nobody_is_accused(judged, bug):
    report, accusations = judged(bug)
    if bug in PROVED:
        assert PROVED[bug] in accusations
    else:
        assert accusations == []
    if bug in DOUBTED:
        assert DOUBTED[bug] in report["doubt_counts"]


@pytest.mark.parametrize("ways", [[], ["mtu=256"], ["mtu=4096"], ["reset=none"], CORRECT_WAYS,
                                  *([way] for way in CORRECT_WAYS)], ids="+".join)
def test_a_correct_responder_is_never_accused(judged, ways):
    report, accusations = judged(*ways)
    assert accusations == [] and report["finding_counts"]["sequence_nak"] > 0
    assert not set(DOUBTED.values()) & set(report["doubt_counts"])


def test_the_manual_lists_the_planted_bugs_that_frames_cannot_prove():
    manual = (ROOT / "docs/explain.md").read_text()
    section = manual.partition("## What frames cannot prove")[2].partition("\n## ")[0]
    assert set(re.findall(r"`([\w-]+)`", section)) & set(BUGS) == set(BUGS) - set(PROVED)
