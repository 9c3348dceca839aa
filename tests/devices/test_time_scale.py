"""With --time-scale, stock programs keep their default timeouts across a very long link."""
import time

import pytest

from cm.initiator import REP, Initiator
from devices.lab import address, only, rping_server
from harness import programs, wait_until
from wire.rig import REGION, Rig

WRITE_BW = ["ib_write_bw", "-n", 5]
PATIENCE = 180


class LongLink:
    """Two devices, with ib_write_bw and rping under way between them."""

    def __init__(self, network, round_trip_ms, pings, *flags):
        # There and back, a frame crosses four links.
        self.daemon = network.daemon(network.host(), "--devices", 2,
                                     "--delay", f"{round_trip_ms // 4}ms", *flags)
        self.servers = [
            programs.start_server(self.daemon, *WRITE_BW, flags=only(1), prefix=programs.POLITE),
            rping_server(self.daemon, "-a", address(1), "-C", pings, flags=only(1))]
        self.write_bw = programs.start(self.daemon, *WRITE_BW, address(1), flags=only(0),
                                       prefix=programs.POLITE)
        self.rping = programs.start(self.daemon, "rping", "-c", "-a", address(1), "-p", 7174,
                                    "-C", pings, "-Vv", flags=only(0))

    def wait_for(self, reason, program):
        wait_until(lambda: program.pid in [entry["pid"] for entry in self.daemon.why(reason)],
                   lambda: f"{reason} for {program.args}, which said:\n{program.output}")


@pytest.mark.parametrize("round_trip_ms, scale, pings, unscaled_rping_meets", [
    (800, 25, 1, "retransmitted"),
    pytest.param(3000, 100, 3, "retry_exceeded", marks=pytest.mark.interop)])
def test_default_timeouts_cross_a_long_link_only_with_a_time_scale(
        network, round_trip_ms, scale, pings, unscaled_rping_meets):
    scaled = LongLink(network, round_trip_ms, pings, "--time-scale", scale)
    unscaled = LongLink(network, round_trip_ms, pings)

    unscaled.wait_for("retry_exceeded", unscaled.write_bw)
    unscaled.wait_for(unscaled_rping_meets, unscaled.rping)

    assert "BW average" in scaled.write_bw.finish(timeout=PATIENCE)
    assert f"rdma-ping-{pings - 1}" in scaled.rping.finish(timeout=PATIENCE)
    for server in scaled.servers:
        server.finish()
    totals = scaled.daemon.stats()["totals"]
    assert (totals["writes"], totals["retransmitted"]) == (5 + pings, 0)


def test_the_cm_still_tries_again_but_later(network):
    rig = Rig.on_veth(network, f'[daemon]\ntime_scale = 3\n{REGION}'
                               '[[listen]]\nname = "door"\nport = 7471')
    initiator = Initiator(rig.peer, 7471)
    start = time.monotonic()
    initiator.request()
    initiator.expect(REP)
    assert time.monotonic() - start >= 3 * 0.536


@pytest.mark.parametrize("scale", [0, 1_000_001, "1.5"])
def test_a_time_scale_out_of_range_is_refused(host, scale):
    assert "--time-scale" in host.uroce("serve", "--time-scale", scale, status=2).stderr


def test_status_shows_the_time_scale_and_the_pkey(network, host):
    daemon = network.daemon(host, "--time-scale", 40, config="[port]\npkey = 0x8012")
    assert (daemon.status()["time_scale"], daemon.port()["pkey"]) == (40, 0x8012)
    text = daemon.uroce("status").stdout
    assert "40 times as long" in text and "pkey 0x8012" in text
