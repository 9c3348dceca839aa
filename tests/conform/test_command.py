"""`uroce conform` on a veth, against uroce's own responder and the one with planted bugs."""
import json
import re
import signal
import xml.etree.ElementTree as ElementTree

import pytest

from conform.reports import AT_THE_WRAP, Report, conform, flags_for_target
from harness import ROOT, UROCE, built, malformed_frames, require_tool

REGION = '[[mr]]\nname = "memory"\nsize = "128KiB"\naddr = 0x10000000\nrkey = 0x1234\n'
STATIC = REGION + '[[qp]]\nname = "dut"\nqpn = 0x11\npeer_qpn = 0x22\npsn = 0xffffe0\n'
LISTENER = REGION + '[[listen]]\nname = "door"\nport = 7471\n'
PATIENT = ["--timeout", "10s"]  # The machine may be busy.
MEMORY = ["--addr", "0x10000000", "--rkey", "0x1234", "--length", "128KiB"]
WAY = ["--iface", "eth0", "--ip", "10.0.0.1/24", "--peer", "10.0.0.2"]
FIXED = [*WAY, *MEMORY, "--qpn", "0x22", "--peer-qpn", "0x11", "--psn", "0xffffe0"]
PLANTED = [*WAY, "--addr", "0x7f0010000000", *MEMORY[2:], "--qpn", "0x22", "--peer-qpn", "0x11",
           "--psn", "100"]
RNR = {"rnr.send", "rnr.write_imm", "rnr.retry", "rnr.later_packet"}
TOO_LONG = {"length.send_past_receive"}  # A sink takes any length.


def reset_of(network):
    """A socket for the daemon that the tester's host can reach, and the command that resets."""
    socket = network.folder / "socket"
    return socket, f"{UROCE} qp reset dut --socket {socket}"


def test_uroces_static_qp_passes(network):
    tester, device = network.pair()
    socket, reset = reset_of(network)
    network.daemon(device, "--iface", "eth0", config=STATIC, socket=socket)
    report = conform(tester, *FIXED, *PATIENT, "--depth", 16, "--reset", reset)
    report.assert_clean(RNR | TOO_LONG)
    assert not report.cases["write.mtu"]["unchecked"]


def test_uroces_static_qp_with_no_receives_passes_the_rnr_cases(network):
    tester, device = network.pair()
    network.daemon(device, "--iface", "eth0", config=STATIC + 'recv = "none"')
    report = conform(tester, *FIXED, *PATIENT, "--receives", 0, "--only", "rnr,send.mtu,write_imm")
    assert report.failures == {} and RNR <= report.named("pass")
    assert "no receive posted" in report.cases["write_imm.mtu_plus_1"]["message"]


@pytest.mark.parametrize("own, peer, port", [
    ("10.0.0.1/24", "10.0.0.2", "--iface"),
    ("fd00::9/64", "fd00::2", "--iface"),  # The kernel does not have this address.
    ("10.0.0.1/24", "10.0.0.2", "--udp")])  # This port sends several answers as one datagram.
def test_uroces_listener_passes_by_the_cm(network, own, peer, port):
    tester, device = network.dual_pair()
    daemon = network.daemon(device, port, "eth0", config=LISTENER)
    report = conform(tester, "--iface", "eth0", "--ip", own, "--peer", peer, "--cm-port", 7471,
                     *MEMORY, *PATIENT, "--wrap-reach", 0)
    report.assert_clean(RNR | TOO_LONG | AT_THE_WRAP)
    assert [one for one in daemon.status()["connections"] if one["state"] == "established"] == []


@pytest.mark.parametrize("way", ["cm", "fixed numbers"])
def test_a_verbs_programs_qp_on_uroce_passes(network, way):
    tester, device = network.pair()
    daemon = network.daemon(device, "--iface", "eth0")
    target = daemon.spawn("run", "--", built("conform-target"), "10.0.0.2", "10.0.0.1", 7471)
    target.wait_for("ready: ")
    flags = flags_for_target(target.output, "10.0.0.2", 7471, way)
    report = conform(tester, *WAY, *PATIENT, *flags)
    report.assert_clean(AT_THE_WRAP if way == "cm" else ())


def test_a_listener_in_another_partition_passes_with_its_pkey(network):
    tester, device = network.pair()
    network.daemon(device, "--iface", "eth0", config=f"port.pkey = 0x8012\n{LISTENER}")
    report = conform(tester, *WAY, "--cm-port", 7471, *MEMORY, *PATIENT, "--pkey", "0x8012",
                     "--only", "header.limited_pkey,drop.other_pkey")
    assert report.named("pass") == {"reach.first_request", "header.limited_pkey", "drop.other_pkey"}


def test_it_answers_arp_for_its_address_and_crosses_a_router(network):
    tester, device, _ = network.routed_pair()
    network.daemon(device, "--iface", "eth0", config=STATIC)
    report = conform(tester, "--iface", "eth0", "--ip", "10.0.0.9/24", "--peer", "10.0.1.1",
                     *FIXED[len(WAY):], *PATIENT, "--only", "write.mtu,read.mtu")
    assert report.named("pass") == {"reach.first_request", "write.mtu", "read.mtu"}


def test_a_bug_is_in_the_text_the_junit_file_and_the_capture(network, tmp_path):
    tester, device = network.pair(addresses=("10.0.0.1/24", None))
    device.spawn(built("conform-planted"), "iface=eth0", "add-returns-sum").wait_for("ready")
    junit, capture = tmp_path / "report.xml", tmp_path / "run.pcapng"
    text = tester.uroce("conform", *PLANTED, *PATIENT, "--only", "fetch_add.carries,write.mtu,key",
                        "--junit", junit, "--capture", capture, "--seed", 5, status=1).stdout
    assert re.search(r"^FAIL  fetch_add.carries\n +rule .* \[fetch_add_adds\]\n +sent ", text,
                     re.MULTILINE), text
    assert re.search(r"due   ATOMIC_ACK psn \d+, value 0xffffffff\n", text), text
    assert re.search(r"^2 passed, 1 failed, \d+ skipped. Seed 5.\n\Z", text, re.MULTILINE), text

    suite = ElementTree.parse(junit).find("testsuite")
    assert int(suite.get("tests")) == len(suite) == int(suite.get("skipped")) + 3
    assert [case.get("name") for case in suite if case.find("failure") is not None] == [
        "fetch_add.carries"]

    assert malformed_frames(capture) == []
    opcodes = tester.run(require_tool("tshark"), "-r", capture, "-T", "fields", "-e",
                         "infiniband.bth.opcode", "-e", "frame.comment").stdout.splitlines()
    assert {"20\tfetch_add.carries", "18\t", "10\twrite.mtu"} <= set(opcodes)
    assert not tester.run("tshark", "-r", capture, "-Y", "icmp").stdout


def test_the_reset_command_is_given_the_psn_and_its_failure_ends_the_run(network):
    tester, device = network.pair(addresses=("10.0.0.1/24", None))
    device.spawn(built("conform-planted"), "iface=eth0").wait_for("ready")
    result = tester.uroce("conform", "--json", *PLANTED, *PATIENT, "--reset",
                          "echo to {psn}; test {psn} = 100", status=1)
    assert result.stderr == f"to 100\nto {0xfffffe}\n"
    assert Report(result.stdout).ended_early.endswith(f"test {0xfffffe} = 100` exited with 1")


@pytest.mark.parametrize("arguments, words", [
    ([*FIXED, "--peer-mac", "02:00:00:00:00:02"], "the peer is silent"),
    ([*WAY, *MEMORY, "--cm-port", 1, "--peer-mac", "02:00:00:00:00:02"], "no REP in 3 tries"),
    (FIXED, "no answer to ARP for 10.0.0.2 in 3 tries of 20ms")])
def test_a_silent_peer_ends_the_run(network, arguments, words):
    tester, _ = network.pair(addresses=("10.0.0.1/24", None))
    report = conform(tester, *arguments, "--timeout", "20ms", status=1)
    assert words in report.ended_early and report.named("fail") == {"reach.first_request"}


def test_a_wrong_port_or_psn_is_named(network):
    tester, device = network.pair()
    network.daemon(device, "--iface", "eth0", config=STATIC)
    assert "rejected with reason 8" in conform(tester, *WAY, *MEMORY, *PATIENT, "--cm-port", 7471,
                                               status=1).ended_early
    report = conform(tester, *FIXED[:-1], 5, *PATIENT, status=1)
    assert f"It expects PSN {0xffffe0}" in report.failures["reach.first_request"]


def test_a_listener_that_grants_no_reads_is_named(network):
    tester, device = network.pair()
    network.daemon(device, "--iface", "eth0", config=LISTENER + "max_dest_rd_atomic = 0")
    arguments = [*WAY, *MEMORY, *PATIENT, "--cm-port", 7471, "--only", "write.mtu"]
    assert "responder_resources 0" in conform(tester, *arguments, status=1).ended_early
    assert "write.mtu" in conform(tester, *arguments, "--supports", "write").named("pass")


def test_an_interrupted_run_still_writes_its_report(network, tmp_path):
    tester, device = network.pair(addresses=("10.0.0.1/24", None))
    listener = device.packet_socket()
    run = tester.spawn(UROCE, "conform", *FIXED, "--timeout", "1h", "--junit", tmp_path / "r.xml")
    listener.settimeout(30)
    while listener.recv(2000)[12:14] != b"\x08\x06":
        pass
    run.send_signal(signal.SIGINT)
    assert "The run ended early: it was interrupted." in run.finish(1)
    assert ElementTree.parse(tmp_path / "r.xml").find("testsuite").get("errors") == "1"


def test_bad_usage_is_named_and_exits_with_2(network):
    tester, _ = network.pair()
    for arguments, words in [
            (FIXED[2:], "needs --iface"),
            (FIXED[:-2], "all of --qpn, --peer-qpn and --psn"),
            ([*FIXED, "--cm-port", 1], "--cm-port excludes"),
            ([*FIXED[:-1], "0x1000000"], "--psn must be a number from 0 to 0xffffff"),
            (["--iface", "nowhere", *FIXED[2:]], "an interface of this host"),
            ([*WAY[:-1], "fd00::2", *FIXED[6:]], "all IPv4 or all IPv6"),
            ([*WAY[:-1], "10.9.9.9", *FIXED[6:]], "no route through eth0"),
            ([*FIXED, "--supports", "write,fly"], '"fly" is no operation'),
            ([*FIXED, "--skip", "malformd"], 'no case or group is named "malformd"'),
            ([*FIXED, "--mtu", 1500], "must be 256, 512"),
            ([*FIXED, "--mtu", 4096], "needs a link MTU of 4160, and eth0 has 1500"),
            ([*FIXED, "--timeout", "soon"], "--timeout must be a time"),
            ([*FIXED, "--junit", "/nowhere/report.xml"], "cannot write /nowhere/report.xml")]:
        assert words in tester.uroce("conform", *arguments, status=2).stderr


def table_of(rules):
    def cases(rule):
        marks = {"fatal": " (F)", "malformed": " (M)", "fatal malformed": " (F, M)", "": ""}
        return ", ".join(f"`{case['name']}`{marks[' '.join(case['groups'][1:])]}"
                         for case in rule["cases"]) or "Any"

    return "".join(f"| `{rule['id']}` | {rule['sentence']} | {rule['source']} | {cases(rule)} |\n"
                   for rule in rules)


def test_the_manual_has_every_flag_rule_and_case(host):
    page = (ROOT / "docs/conform.md").read_text()
    table = table_of(json.loads(host.uroce("conform", "--list", "--json").stdout)["rules"])
    assert page.endswith("|---|\n" + table), "the page must end in this table:\n" + table
    flags = set(re.findall(r"^  (--[\w-]+)", host.uroce("conform", "--help").stdout, re.MULTILINE))
    assert [flag for flag in flags - {"--socket"} if f"`{flag}" not in page] == []
