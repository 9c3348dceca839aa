"""Each action and each matcher, as a hand-made sender sees it on the wire."""
import time

import pytest
from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6

from faults.script import add, applied, listed
from harness import roce, wait_until
from wire.rig import DATA, MARKER, PATH, PATH6, REGION, TARGET, Requests, Rig, ack, briefs

qp, second = Requests(), Requests(0x12)


def answered(rig, *packets):
    """Which of these, sent one at a time, get an answer."""
    return [bool(rig.exchange(packet)) for packet in packets]


@pytest.mark.parametrize("direction, memory", [("rx", bytes(8)), ("tx", DATA)])
def test_drop_loses_the_request_or_its_answer(rig, direction, memory):
    number = add(rig.daemon, f"drop qp=qp direction={direction}")["id"]
    assert rig.answers(qp.write(100)) == []
    assert rig.memory() == memory
    assert f"Fault {number} (drop)" in rig.refusal("fault_injected")["message"]
    rig.daemon.uroce("fault", "clear", number)
    assert rig.answers(qp.write(100)) == [ack(100, 1)]


@pytest.mark.parametrize("direction", ["rx", "tx"])
def test_a_duplicate_is_answered_twice_and_adds_once(rig, direction):
    add(rig.daemon, f"duplicate qp=qp direction={direction}")
    assert [frame.original for frame in rig.exchange(qp.fetch_add(100, 5), least=2)] == [0, 0]
    assert rig.daemon.word("memory") == 5


@pytest.mark.parametrize("direction", ["rx", "tx"])
def test_delay_holds_a_frame_for_its_time(rig, direction):
    add(rig.daemon, f"delay qp=qp direction={direction} delay=300ms")
    start = time.monotonic()
    assert rig.peer.ask(qp.write(100)).brief == ack(100, 1)
    assert time.monotonic() - start >= 0.3


def test_reorder_puts_a_frame_behind_its_qps_next(rig):
    add(rig.daemon, "reorder qp=qp direction=tx count=1 delay=10min")
    assert answered(rig, qp.read(100), second.read(100)) == [False, True]
    assert [frame.psn for frame in rig.exchange(qp.read(101), least=2)] == [101, 100]


def test_a_reordered_frame_that_none_follows_goes_on_after_the_delay(rig):
    add(rig.daemon, "reorder qp=qp")
    assert rig.peer.ask(qp.write(100)).brief == ack(100, 1)
    assert applied(rig.daemon) == [2]


def test_a_frame_corrupted_on_its_way_in_fails_the_icrc_check(rig):
    add(rig.daemon, "corrupt qp=qp direction=rx")
    assert rig.answers(qp.write(100)) == []
    assert rig.memory() == bytes(8)
    assert rig.daemon.why("icrc_mismatch")


def test_a_frame_corrupted_on_its_way_out_has_a_wrong_icrc(rig):
    add(rig.daemon, "corrupt qp=qp direction=tx")
    rig.peer.send(qp.read(100))
    while not (frame := roce.parse(rig.peer.next_frame())):
        pass
    assert frame.payload == bytes(7) + b"\1" and not frame.has_valid_icrc()


def test_ecn_marks_either_ip_version_and_leaves_the_frame_sound(rig):
    add(rig.daemon, "ecn qp=qp direction=tx")
    header = rig.peer.ask(qp.write(100)).packet[IP]
    unsummed = header.copy()
    del unsummed.chksum
    assert (header.tos & 3, header.chksum) == (3, IP(bytes(unsummed)).chksum)
    assert rig.peer.ask(PATH6.frame(qp.write(101))).packet[IPv6].tc & 3 == 3


def test_rnr_refuses_sends_alone_and_the_retry_lands(rig):
    add(rig.daemon, "rnr qp=qp count=1")
    assert rig.answers(qp.write(100)) == [ack(100, 1)]
    [refusal] = rig.exchange(qp.send(101))
    assert (refusal.syndrome & 0xE0, refusal.psn) == (roce.RNR, 101)
    assert rig.answers(qp.send(101)) == [ack(101, 2)]
    rig.refusal("fault_rnr")


@pytest.mark.parametrize("words, syndrome, state", [
    ("nak=sequence", roce.NAK_SEQUENCE, "RTS"), ("nak=invalid", roce.NAK_INVALID, "ERR"),
    ("nak=access", roce.NAK_ACCESS, "ERR"), ("", roce.NAK_OPERATIONAL, "ERR")])
def test_nak_refuses_a_good_request_as_the_real_error_would(rig, words, syndrome, state):
    add(rig.daemon, f"nak qp=qp {words}")
    assert rig.answers(qp.write(100)) == [ack(100, 0, syndrome)]
    assert (rig.memory(), rig.daemon.qp("qp")["state"]) == (bytes(8), state)


def test_fail_qp_with_only_a_qp_acts_at_once_and_only_once(rig):
    add(rig.daemon, "fail-qp qp=qp")
    assert [rig.daemon.qp(name)["state"] for name in ("qp", "second")] == ["ERR", "RTS"]
    rig.daemon.reset("qp")
    assert rig.answers(qp.write(100)) == [ack(100, 1)]


def test_fail_qp_with_a_matcher_waits_for_its_frame(rig):
    add(rig.daemon, "fail-qp qp=qp psn=101")
    assert answered(rig, qp.write(100), qp.write(101)) == [True, False]
    assert rig.daemon.qp("qp")["state"] == "ERR"
    assert rig.daemon.why("fault_injected")[0]["fatal"]


def test_port_down_stops_all_frames_until_it_is_cleared(rig):
    add(rig.daemon, "port-down")
    assert rig.daemon.port()["link"] == "down"
    rig.peer.send(qp.write(100))
    wait_until(lambda: rig.daemon.why(), "the Write to be dropped")
    rig.daemon.uroce("fault", "clear")
    assert (rig.daemon.port()["link"], rig.memory()) == ("up", bytes(8))
    assert rig.answers(qp.write(100)) == [ack(100, 1)]


@pytest.mark.parametrize("name", ["second", "0x12", "18"])
def test_qp_matches_by_name_or_number(rig, name):
    add(rig.daemon, f"drop --qp {name}")
    assert answered(rig, qp.write(100), second.write(100)) == [True, False]


@pytest.mark.parametrize("opcode, spared", [
    ("write", "read add"), ("WRITE_ONLY", "read add"), ("0x0c", "write add"),
    ("atomic,read", "write"), ("read-response", "write add"), ("ack", "read add"),
    ("request", ""), ("response", "")])
def test_opcode_matches_by_name_group_or_number(rig, opcode, spared):
    add(rig.daemon, f"drop qp=qp opcode={opcode}")
    for name, packet in dict(write=qp.write(100), read=qp.read(100), add=qp.fetch_add(100)).items():
        rig.daemon.reset("qp")
        assert bool(rig.exchange(packet)) == (name in spared), name


@pytest.mark.parametrize("psn", ["102", "+2"])
def test_psn_matches_absolutely_or_from_the_qps_first(rig, psn):
    add(rig.daemon, f"drop qp=qp psn={psn}")
    assert answered(rig, *map(qp.write, (100, 101, 102, 102))) == [True, True, False, False]


def test_try_counts_each_packets_own_appearances(rig):
    add(rig.daemon, "drop qp=qp direction=rx try=2")
    assert answered(rig, *map(qp.read, (100, 101, 100, 100, 101))) == [
        True, True, False, True, False]


def test_skip_and_count_choose_a_stretch_of_the_matches(rig):
    add(rig.daemon, "drop qp=qp direction=rx skip=1 count=2")
    assert answered(rig, *[qp.read(100)] * 4) == [True, False, False, True]
    assert [(fault["matched"], fault["applied"]) for fault in listed(rig.daemon)] == [(4, 2)]


def test_the_first_fault_that_applies_wins(rig):
    add(rig.daemon, "drop qp=qp direction=rx count=1")
    add(rig.daemon, "nak qp=qp nak=sequence")
    assert rig.answers(qp.write(100)) == []
    assert rig.answers(qp.write(100)) == [ack(100, 0, roce.NAK_SEQUENCE)]


def test_a_fault_goes_when_its_time_is_up(rig):
    add(rig.daemon, "port-down for=200ms")
    wait_until(lambda: listed(rig.daemon) == [], "the fault to go")
    assert rig.answers(qp.write(100)) == [ack(100, 1)]


def test_a_seed_repeats_its_choices_and_another_makes_others(rig):
    reads = [PATH.frame(qp.read(psn)) for psn in range(100, 300)]

    def survivors(words):
        rig.daemon.uroce("fault", "clear")
        rig.daemon.reset("qp")
        fault = add(rig.daemon, f"drop qp=qp direction=tx probability=50% {words}")
        psns = [frame.psn for at in range(0, 200, 10) for frame in rig.exchange(*reads[at:at + 10])]
        assert 60 < len(psns) < 140
        return psns, fault["fields"]["seed"]

    first, chosen_seed = survivors("")
    assert survivors(f"seed={chosen_seed}")[0] == first
    assert survivors("seed=1")[0] != survivors("seed=2")[0]


def test_a_configs_faults_are_set_from_the_start(network):
    rig = Rig.on_veth(network, TARGET + """
        [[fault]]
        action = "drop"
        qp = "qp"
        opcode = ["write", "read"]
        psn = "+1"
        try = 1
        probability = 1.0
    """)
    assert answered(rig, *map(qp.write, (100, 101, 101))) == [True, False, True]


def test_delayed_frames_past_a_users_share_are_dropped_until_some_leave(network):
    rig = Rig.on_veth(network, f'{MARKER}{REGION}[[qp]]\nname = "qp"\nqpn = 0x11\npsn = 100')
    add(rig.daemon, "reorder qp=qp opcode=write delay=10min")
    write = PATH.frame(qp.write(100, ackreq=0))
    for count in [128] * 128 + [4]:
        assert rig.exchange(*[write] * count) == []
    assert rig.daemon.reasons()["queue_full"] == 4
    rig.exchange(qp.send(99))  # It overtakes them all.
    wait_until(lambda: rig.daemon.reasons().get("psn_duplicate", 0) >= 16_383,
               lambda: f"the held frames to arrive: {rig.daemon.reasons()}")
    rig.exchange()
    assert rig.exchange(qp.write(101)) == []
    assert ack(101, 2) in briefs(rig.exchange(qp.send(99), least=1) + rig.exchange())
    assert rig.daemon.reasons()["queue_full"] == 4
