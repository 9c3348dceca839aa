"""A [[listen]] takes connections with no program behind it."""
import dataclasses
import itertools
import re
import time

import pytest
from scapy.layers.l2 import Dot1Q

from cm.initiator import DREQ, REJ, REP, Initiator, Message, request
from harness import ROOT, assert_well_formed, built, programs, roce, wait_until
from wire.rig import ADDRESS, DATA, IP, PATH, PATH6, PEER_IP, REGION, RKEY, SIZE, Rig

PORT = 7471
LISTENER = f'{REGION}[[listen]]\nname = "door"\nport = {PORT}\n'  # More keys may follow.


def states(daemon):
    return [connection["state"] for connection in daemon.status()["connections"]]


def wait_for_states(daemon, expected):
    wait_until(lambda: states(daemon) == expected, lambda: f"{expected}, not {states(daemon)}")


def test_the_example_config_takes_a_programs_write(network, host):
    daemon = network.daemon(host, "--config", ROOT / "configs/listener.toml")
    output = programs.run(daemon, built("cm-check"), "connect", "127.0.0.1", PORT,
                          "--write", "a letter")
    [region] = daemon.status()["mrs"]
    assert f"region {region['addr']:#x} rkey {region['rkey']:#x} length {2**20}" in output
    assert daemon.read("inbox") == b"a letter"


@pytest.mark.parametrize("path", [PATH, PATH6, dataclasses.replace(PATH, vlan=5)],
                         ids=["ipv4", "ipv6", "tagged"])
def test_a_hand_made_initiator_is_told_of_the_region_the_way_it_asked(network, path):
    rig = Rig.on_veth(network, LISTENER)
    rig.peer.path = path
    initiator = Initiator(rig.peer, PORT)
    reply = initiator.request()
    assert (reply.address, reply.rkey, reply.length) == (ADDRESS, RKEY, SIZE)
    initiator.confirm()
    ack = initiator.write(DATA)
    assert (ack.syndrome, ack.psn, rig.memory()) == (roce.ACK, reply.psn, DATA)
    assert initiator.fetch_add(1, index=1).original == int.from_bytes(DATA, "little")
    for frame in (reply.frame, ack):
        assert (frame.packet[Dot1Q].vlan if Dot1Q in frame.packet else None) == path.vlan
    initiator.disconnect()
    assert rig.daemon.why() == []
    assert_well_formed(rig.peer.heard)


def test_a_first_request_stands_in_for_the_rtu(network):
    rig = Rig.on_veth(network, LISTENER)
    initiator = Initiator(rig.peer, PORT)
    initiator.request()
    assert states(rig.daemon) == ["REP sent"]
    assert initiator.write(DATA).syndrome == roce.ACK
    wait_for_states(rig.daemon, ["established"])
    assert rig.memory() == DATA


def test_an_initiator_that_goes_silent_is_asked_again_and_then_loses_its_qp(network):
    rig = Rig.on_veth(network, LISTENER)
    initiator = Initiator(rig.peer, PORT)
    reply = initiator.request(retries=1)
    assert initiator.expect(REP).qpn == reply.qpn
    assert initiator.expect(REJ).reason == 4
    assert "REP was sent 2 times" in rig.daemon.wait_for_reason("cm_timeout")["message"]
    assert rig.daemon.status()["qps"] == []


def test_a_repeated_request_makes_one_connection(network):
    rig = Rig.on_veth(network, LISTENER)
    initiator = Initiator(rig.peer, PORT)
    first, second = initiator.request(), initiator.request()
    assert (first.qpn, first.psn) == (second.qpn, second.psn)
    assert len(rig.daemon.status()["qps"]) == 1


def test_a_disconnect_frees_the_qp_and_makes_room_under_max_connections(network):
    rig = Rig.on_veth(network, LISTENER + "max_connections = 2", "--lcores", 2)
    first, second, third, fourth = (Initiator(rig.peer, PORT, 0x100 + i) for i in range(4))
    for initiator in (first, second):
        initiator.request()
        initiator.confirm()
    assert third.request(answer=REJ).reason == 3
    assert "max_connections" in rig.refusal("cm_refused")["message"]
    first.disconnect()
    assert [qp["qpn"] for qp in rig.daemon.status()["qps"]] == [second.reply.qpn]
    fourth.request()
    assert [each.write(DATA).syndrome for each in (second, fourth)] == [roce.ACK] * 2


def connected(rig, number):
    initiator = Initiator(rig.peer, PORT, number)
    initiator.request()
    initiator.confirm()
    return initiator


def knock(rig, number):
    """Asks to connect. Returns the answer, and the DREQs that other connections got first."""
    rig.peer.send(request(rig.peer.path, PORT, number, number))
    ended = []
    while (message := Message(rig.peer.receive())).receiver_id != number:
        ended += [message.receiver_id] if message.kind == DREQ else []
    return message, ended


def knock_until_admitted(rig, meanwhile=lambda: None):
    """Returns the connections that were ended to make room."""
    numbers, ended = itertools.count(0x200), []

    def is_admitted():
        meanwhile()
        answer, dreqs = knock(rig, next(numbers))
        ended.extend(dreqs)
        return answer.kind == REP

    wait_until(is_admitted, "the listener to make room")
    return ended


def test_a_full_listener_takes_back_its_longest_idle_connection(network):
    config = LISTENER + 'max_connections = 3\nreclaim_after = "500ms"'
    rig = Rig.on_veth(network, config, "--lcores", 2)
    started = time.monotonic()
    busy, vanished, younger = (connected(rig, 0x100 + i) for i in range(3))
    # The oldest connection stays busy with nothing but duplicates, which move no PSN.
    assert knock_until_admitted(rig, lambda: busy.write(DATA)) == [vanished.number]
    assert time.monotonic() - started >= 0.5
    entry = rig.daemon.wait_for_reason("cm_idle_reclaimed")
    assert entry["qpn"] == vanished.reply.qpn and f"port {PORT}" in entry["message"]
    qpns = {qp["qpn"] for qp in rig.daemon.status()["qps"]}
    assert len(qpns) == 3 and vanished.reply.qpn not in qpns
    assert younger.write(DATA).syndrome == busy.write(DATA, index=1).syndrome == roce.ACK


def test_idle_connections_are_left_alone_until_room_is_needed_and_traffic_renews_them(network):
    # The second listener's connections time the wait.
    clock = f'[[listen]]\nname = "clock"\nport = {PORT + 1}\n'
    rig = Rig.on_veth(network, LISTENER + 'max_connections = 2\nreclaim_after = "100ms"\n' + clock)
    older, younger = connected(rig, 0x100), connected(rig, 0x101)
    silent = Initiator(rig.peer, PORT + 1, 0x102)
    silent.request(retries=0)
    silent.expect(REJ)  # After 537 ms.
    assert DREQ not in [Message(frame).kind for frame in map(roce.parse, rig.peer.heard) if frame]
    assert older.write(DATA).syndrome == roce.ACK
    answer, ended = knock(rig, 0x200)
    assert (answer.kind, ended) == (REP, [younger.number])


@pytest.mark.parametrize("age", ["", 'reclaim_after = "never"'], ids=["default", "never"])
def test_a_full_listener_keeps_connections_that_are_not_past_the_age(network, age):
    rig = Rig.on_veth(network, f"{LISTENER}max_connections = 1\n{age}")
    first = connected(rig, 0x100)
    answer, ended = knock(rig, 0x200)
    assert (answer.kind, answer.reason, ended) == (REJ, 3, [])
    assert "reclaim_after" in rig.refusal("cm_refused")["message"]
    assert first.write(DATA).syndrome == roce.ACK


def test_status_shows_the_listener_and_its_connection(network):
    rig = Rig.on_veth(network, LISTENER)
    initiator = Initiator(rig.peer, PORT)
    reply = initiator.request()
    initiator.confirm()
    wait_for_states(rig.daemon, ["established"])
    text = rig.daemon.uroce("status").stdout
    assert re.search(rf"door +\w+ +\*:{PORT}", text), text
    assert re.search(rf"established +{IP}:{PORT} +{PEER_IP}:50000 +{reply.qpn:#x} +0x100", text)
    assert rig.daemon.qp("door")["peer_qpn"] == 0x100


def test_a_listener_on_one_address_refuses_the_others(network):
    rig = Rig.on_veth(network, LISTENER + f'ip = "{IP}"')
    Initiator(rig.peer, PORT).request()
    rig.peer.path = PATH6
    rejection = Initiator(rig.peer, PORT, 0x101).request(answer=REJ)
    assert (rejection.reason, rejection.sender_id) == (8, 0)
    assert f"port {PORT}" in rig.refusal("cm_no_listener")["message"]


def test_a_depth_of_0_lets_a_write_land_and_explains_the_refused_atomic(network):
    rig = Rig.on_veth(network, LISTENER + "max_dest_rd_atomic = 0")
    initiator = Initiator(rig.peer, PORT)
    initiator.request()
    assert initiator.write(DATA).syndrome == roce.ACK
    assert initiator.fetch_add(1, index=1).syndrome == roce.NAK_INVALID
    [entry] = rig.daemon.why()
    assert "max_dest_rd_atomic" in entry["message"] and "responder_resources" in entry["message"]


def test_a_program_cannot_take_a_static_listeners_port(network, host):
    daemon = network.daemon(host, config=LISTENER)
    output = programs.run(daemon, built("cm-check"), "serve", "0.0.0.0", PORT, status=1)
    assert "rdma_bind_addr: Cannot assign" in output
    assert f"Port {PORT}" in daemon.wait_for_reason("cm_bind_refused")["message"]
