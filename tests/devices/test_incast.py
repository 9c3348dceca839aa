"""Sixteen simulated senders to one receiver, at 100 Gb/s, with the switch's default settings."""
import json
import subprocess

import pytest

from harness import built


def incast(flags):
    """The figures of the whole run, and of its second half."""
    output = subprocess.run([built("uroce-incast"), *flags.split()], stdout=subprocess.PIPE,
                            check=True, timeout=300).stdout
    report = json.loads(output)
    return report["whole"], report["settled"]


def assert_shared(figures, senders=16):
    assert len(figures["gbps"]) == senders
    assert figures["busy"] >= 0.9 and figures["jain"] >= 0.95, figures
    assert (figures["pauses"], figures["drops"]) == (0, 0)


@pytest.mark.parametrize("flags", ["--seed 1", "--seed 2 --read"])
@pytest.mark.parametrize("switch, overflows", [("", "pauses"), ("--lossy", "drops")])
def test_senders_settle_on_fair_shares_of_a_busy_link(switch, overflows, flags):
    whole, settled = incast(f"{switch} {flags} --duration 80ms")
    assert whole[overflows] > 0
    assert_shared(settled)


@pytest.mark.parametrize("switch, overflows", [("", "pauses"), ("--lossy", "drops")])
def test_with_no_congestion_control_the_queue_keeps_overflowing(switch, overflows):
    _, settled = incast(f"{switch} --congestion none --duration 10ms")
    assert settled[overflows] > 0 and settled["marks"] == 0


@pytest.mark.parametrize("seed", [1, 2])
def test_more_senders_than_a_lossy_queue_has_places_all_keep_their_qps(seed):
    _, settled = incast(f"--senders 64 --rate 100Mb/s --lossy --duration 20s --seed {seed}")
    assert settled["busy"] >= 0.9 and settled["jain"] >= 0.95, settled


def test_senders_that_start_one_by_one_share_a_slow_link_though_passes_come_late():
    _, settled = incast("--senders 4 --rate 1Gb/s --stagger 100ms --lateness 100us --duration 4s")
    assert_shared(settled, 4)


@pytest.mark.parametrize("flags", ["", "--read"])
def test_a_round_trip_of_20_ms_leaves_the_link_busy_and_shared(flags):
    _, settled = incast(f"--senders 4 --rate 1Gb/s --delay 5ms --duration 4s {flags}")
    assert settled["busy"] >= 0.9 and settled["jain"] >= 0.95, settled
