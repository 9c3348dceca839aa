"""Mixed requests between two daemons under loss, with each kind of recovery at each end."""
import pytest

from explain.lossy import assert_only_loss_and_repair, losing, totals_of_mix
from interop.sides import Uroce, assert_mix_verifies

RECOVERIES = ["selective", "go-back-n"]


@pytest.mark.parametrize("responder", RECOVERIES)
@pytest.mark.parametrize("requester", RECOVERIES)
def test_every_byte_arrives_and_the_capture_shows_only_loss_and_repair(network, tmp_path, requester,
                                                                       responder):
    server, client = (
        Uroce(network.daemon(host, "--iface", "eth0", config=f'port.recovery = "{recovery}"'))
        for host, recovery in zip(network.pair(), (responder, requester)))
    with losing(client.daemon, tmp_path / "capture"):
        output = assert_mix_verifies(server, client, "10.0.0.1", steps=300, seed=1)
    for end, recovery in ((server, responder), (client, requester)):
        assert ("packet_kept" in end.daemon.reasons()) == (recovery == "selective")
    assert_only_loss_and_repair(tmp_path / "capture", **totals_of_mix(output))
