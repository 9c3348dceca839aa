"""ucx_perftest on the verbs transports. It has no data check: the MPI job has UCX's."""
import re
import subprocess
from pathlib import Path

import pytest

from harness import built, programs, require_tool

from .sites import MIB

CONTROL_PORT = 13337
ROUNDS = 10


def settings():
    """UCX 1.13 runs on its defaults. Without the threshold, 1.18 never reads."""
    known = subprocess.check_output([require_tool("ucx_info"), "-c"], text=True)
    newer = {"UCX_FENCE_MODE": "weak", "UCX_RNDV_THRESH": "256k"}
    return {"UCX_TLS": "rc_verbs,ud_verbs", **(newer if "UCX_FENCE_MODE" in known else {})}


def perftest(site, test, *flags, rounds=ROUNDS):
    """Returns the device's counters."""
    # Debian 13's takes itself for a rank of an MPI job, unless its input is a terminal.
    with open("/dev/ptmx", "rb") as terminal:
        outputs, counted = site.run_pair(
            ["ucx_perftest", "-t", test, "-n", rounds, "-w", 1, "-f", *flags], CONTROL_PORT,
            env=settings(), stdin=terminal)
    assert re.search(rf"^ +{rounds} +\d+\.\d+ ", outputs[1], re.M), outputs[1]
    assert not re.search("UCX +(WARN|ERROR)", "".join(outputs)), outputs
    return counted


# A large tagged message goes by rendezvous, in which the receiver reads it.
@pytest.mark.parametrize("test, size, operation", [
    ("tag_lat", 8, "sends"), ("tag_bw", MIB, "reads"),
    ("ucp_put_lat", 8, "writes"), ("ucp_put_bw", MIB, "writes"),
    ("ucp_get", 8, "reads"), ("ucp_get", MIB, "reads")])
def test_a_transfer_crosses_the_device(site, test, size, operation):
    counted = perftest(site, test, "-s", size)
    assert counted[operation] >= ROUNDS
    assert counted["rx_bytes"] >= ROUNDS * size


def test_fetch_add_crosses_the_device_as_messages(site):
    """UCP emulates all atomics unless a device has and, or, xor and swap, which verbs lack."""
    assert perftest(site, "ucp_fadd")["sends"] >= 2 * ROUNDS


def test_the_transports_own_fetch_add_is_the_devices_atomic(site):
    assert perftest(site, "fadd", "-x", "rc_verbs", "-d", "rxe0:1")["atomics"] >= ROUNDS


def test_a_worker_that_sleeps_misses_no_completion(site):
    """One that comes between UCX's last poll and its arming does so every few thousand rounds."""
    rounds = 10000
    assert perftest(site, "tag_lat", "-I", "-E", "sleep", rounds=rounds)["sends"] >= 2 * rounds


def test_only_beside_ucx_does_arming_give_an_event_for_earlier_entries(network, host):
    require_tool("ucx_perftest")
    [transport] = Path("/usr/lib").glob("*/ucx/libuct_ib.so.0")
    daemon = network.daemon(host)
    case = (built("verbs-check"), "channel_earlier_entries")
    programs.run(daemon, *case)
    assert "a stray completion event came" in programs.run(daemon, *case, status=1,
                                                           env={"LD_PRELOAD": str(transport)})
