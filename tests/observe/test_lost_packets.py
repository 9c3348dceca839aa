"""Where nothing repairs a loss, the packets that never came are counted."""
import re
from http.client import HTTPConnection

import pytest

from harness.roce import UC, UD, Op, deth
from harness.support import PATIENCE
from wire.rig import DATA, TARGET, Requests, Rig

PORT = 9479
DETH = deth(0x11111111, 7)
RESYNC = 'psn_check = "resync"'


def metrics(host):
    http = HTTPConnection("127.0.0.1", PORT, timeout=PATIENCE)
    with host.entered():
        http.connect()
    http.request("GET", "/metrics")
    with http.getresponse() as response:
        return response.read().decode()


@pytest.mark.parametrize("keys, transport, reason", [
    ('type = "uc"', UC, "message_lost"), (f'type = "uc"\n{RESYNC}', UC, "message_lost"),
    (RESYNC, 0, "packets_missing")])
def test_why_stats_and_the_metrics_count_seven_lost_of_a_hundred(network, keys, transport, reason):
    rig = Rig.on_veth(network, TARGET + keys, "--metrics", f"127.0.0.1:{PORT}")
    lost = {101, 110, 120, 121, 122, 150, 198}
    qp = Requests(transport=transport)
    rig.exchange(*(qp.write(psn, ackreq=0) for psn in range(100, 200) if psn not in lost))
    assert [(entry["reason"], entry["expected"], entry["count"]) for entry in rig.daemon.why()] == [
        (reason, psn, count) for psn, count in [(101, 1), (110, 1), (120, 3), (150, 1), (198, 1)]]
    stats = rig.daemon.stats()
    assert (stats["totals"]["writes"], stats["totals"]["lost_packets"]) == (93, 7)
    assert stats["reasons"][reason] == 7
    assert re.search(r'^uroce_qp_lost_packets_total\{.*name="qp"\} 7$', metrics(rig.daemon.host),
                     re.MULTILINE)


@pytest.mark.parametrize("kind, send", [
    ("uc", lambda psn: Requests(transport=UC).send(psn)),
    ("ud", lambda psn: Requests(transport=UD).packet(Op.SEND_ONLY, psn, DETH, DATA))])
def test_a_send_that_finds_no_receive_is_a_counted_drop_and_no_loss(network, kind, send):
    rig = Rig.on_veth(network, f'{TARGET}type = "{kind}"\nrecv = "none"')
    assert rig.answers(*map(send, range(100, 103))) == []
    entry = rig.refusal("receiver_not_ready")
    assert (entry["answer"], entry["count"]) == ("dropped", 3)
    assert "uroce recv" in entry["fix"] and "recv_depth" in entry["fix"]
    assert rig.daemon.stats()["totals"]["lost_packets"] == 0
