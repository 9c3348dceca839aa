"""The commands of docs/devices.md, as a plain user types them."""
import re

from devices.lab import least_latency, listed
from harness import ROOT

LIST, PERFTEST, LONG, NODES = re.findall(r"^```sh\n(.*?)^```$",
                                         (ROOT / "docs/devices.md").read_text(), re.M | re.S)


def test_one_command_gives_four_devices(plain_user):
    assert listed(plain_user.run(LIST)) == ["rxe0", "rxe1", "rxe2", "rxe3"]


def test_perftest_runs_between_two_and_stats_shows_their_frames(plain_user):
    received = dict(re.findall(r"^(rxe\d) +(\d+) ", plain_user.run(PERFTEST), re.M))
    assert int(received["rxe1"]) >= 1600 and int(received["rxe2"]) > 0
    assert received["rxe0"] == received["rxe3"] == "0"


def test_a_send_over_two_links_of_5_ms_takes_10_ms(plain_user):
    assert least_latency(lambda: plain_user.run(LONG)) >= 9_000


def test_rping_runs_between_two_nodes(plain_user):
    assert "ping data: rdma-ping-2" in plain_user.run(NODES)
