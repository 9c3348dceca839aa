"""The recipes of docs/bad-network.md, as a plain user types them."""
import re

from harness import ROOT

LOSSY, GOING_BACK, FAR, CROWDED, PARTITION = re.findall(
    r"^```sh\n(.*?)^```$", (ROOT / "docs/bad-network.md").read_text(), re.M | re.S)


def resent_for_each_loss(said):
    assert re.search(r"^ 65536 +1000 ", said, re.M), said
    return int(re.search(r"^retransmitted +(\d+)$", said, re.M)[1]) / 160


def test_a_loss_costs_a_few_packets(plain_user):
    assert 1 <= resent_for_each_loss(plain_user.run(LOSSY)) < 8


def test_going_back_a_loss_costs_much_of_a_window(plain_user):
    assert resent_for_each_loss(plain_user.run(GOING_BACK)) > 16


def test_every_ping_crosses_a_long_and_lossy_link(plain_user):
    assert re.findall(r"ping data: rdma-ping-(\d)", plain_user.run(FAR)) == list("0123456789")


def test_four_senders_are_marked_and_all_finish(plain_user):
    said = plain_user.run(CROWDED)
    assert len(re.findall(r"^ 65536 +200 ", said, re.M)) == 4
    assert int(re.search(r"^cnp_received +(\d+)$", said, re.M)[1]) > 0


def test_a_partition_ends_in_retry_exceeded(plain_user):
    said = plain_user.run(PARTITION)
    assert "retry counter exceeded (12)" in said and "[retry_exceeded]" in said
