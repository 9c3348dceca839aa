"""[port] pkey: what leaves carries it, and what arrives must be of its partition."""
import re
import sys

import pytest

from cm.initiator import REP, Message, request
from harness import programs, roce
from wire.rig import IP, PATH, PEER_IP, QPN, REGION, Requests, Rig

FULL, LIMITED = 0x8012, 0x0012
QP = f'{REGION}[[qp]]\nname = "qp"\nqpn = {QPN}\npsn_check = "resync"\n'
CE = 3
QUERY_PKEY = """
import ctypes
verbs = ctypes.CDLL("libibverbs.so.1")
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
verbs.ibv_open_device.restype = ctypes.c_void_p
context = verbs.ibv_open_device(ctypes.c_void_p(verbs.ibv_get_device_list(None)[0]))
pkey = ctypes.create_string_buffer(2)
assert verbs.ibv_query_pkey(ctypes.c_void_p(context), 1, 0, pkey) == 0
print(pkey.raw.hex(), open("/sys/class/infiniband/rxe0/ports/1/pkeys/0").read())
"""


def rig_with(network, pkey, tables=QP, **options):
    return Rig.on_veth(network, f"[port]\npkey = {pkey}\n{tables}", **options)


@pytest.mark.parametrize("ours, taken", [
    (0xFFFF, [0xFFFF, 0x7FFF]), (FULL, [FULL, LIMITED]), (LIMITED, [FULL])])
def test_a_packet_needs_the_partition_and_one_full_member(network, ours, taken):
    rig = rig_with(network, ours)
    pkeys = [0xFFFF, 0x7FFF, FULL, LIMITED, 0x8013, 0x8000, 0]
    for pkey in pkeys:
        rig.peer.send(Requests().fetch_add(0, 1 << pkeys.index(pkey), pkey=pkey))
    rig.peer.send(Requests().read(1, pkey=taken[0]))
    answers = [rig.peer.receive() for _ in range(len(taken) + 1)]
    assert {answer.bth.pkey for answer in answers} == {ours}
    assert int.from_bytes(answers[-1].payload, sys.byteorder) == sum(
        1 << pkeys.index(pkey) for pkey in taken)
    assert [entry["actual"] for entry in rig.daemon.why("pkey_mismatch")] == [
        pkey for pkey in pkeys if pkey not in taken]


@pytest.mark.parametrize("ours, theirs, words", [
    (0xFFFF, 0x1234, "not of one partition"), (LIMITED, LIMITED, "two limited members")])
def test_both_fixes_for_a_wrong_pkey_work(network, ours, theirs, words):
    rig = rig_with(network, ours)
    rig.peer.send(Requests().write(0, pkey=theirs))
    entry = rig.daemon.wait_for_reason("pkey_mismatch")
    assert words in entry["explanation"]
    to_send, to_set = re.fullmatch(r"send P_Key (\w+), or set \[port\] pkey = (\w+)\.",
                                   entry["fix"]).groups()
    assert rig.peer.ask(Requests().write(0, pkey=int(to_send, 16))).syndrome == roce.ACK
    assert rig_with(network, to_set).peer.ask(Requests().write(0, pkey=theirs)).syndrome == roce.ACK


def test_no_fix_asks_for_a_pkey_or_a_qpn_that_the_config_refuses(network):
    rig = rig_with(network, 0xFFFF)
    rig.peer.send(Requests().write(0, pkey=0), Requests(0).write(0), Requests(0xFFFFFF).write(0),
                  Requests(0x12).write(0))
    rig.peer.ask(Requests().write(0))
    no_partition, qp_0, qp_of_groups, other_qp = (entry["fix"] for entry in rig.daemon.why())
    assert "send P_Key 0xffff" in no_partition and "[port]" not in no_partition
    assert qp_0 == qp_of_groups and "from 0x2 to 0xfffffe" in qp_0 and "[[qp]]" not in qp_0
    assert "[[qp]]" in other_qp


def test_cnps_and_the_cms_answers_carry_the_pkey(network):
    rig = rig_with(network, FULL, QP + '[[listen]]\nname = "door"\nport = 7471')
    cnp = rig.peer.ask(PATH.frame(Requests().write(0, pkey=FULL, ackreq=0), tos=CE))
    assert (cnp.opcode, cnp.bth.pkey) == (roce.CNP, FULL)
    stranger, member = (request(PATH, 7471, number, number) for number in (0x100, 0x101))
    member.pkey = FULL
    rig.peer.send(stranger, member)
    reply = Message(rig.peer.receive())
    assert (reply.kind, reply.receiver_id, reply.frame.bth.pkey) == (REP, 0x101, FULL)
    assert rig.daemon.reasons()["pkey_mismatch"] == 1


def test_a_programs_request_names_the_pkey_in_its_bth_and_its_path(network):
    rig = rig_with(network, FULL, "", addresses=(f"{IP}/24", f"{PEER_IP}/24"))
    programs.start(rig.daemon, "rping", "-c", "-a", PEER_IP)
    req = Message(rig.peer.receive())
    assert (req.frame.bth.pkey, req.field(48, 2)) == (FULL, FULL)


@pytest.mark.parametrize("kind", ["--iface", "--udp"])
def test_programs_see_the_pkey_and_talk_within_their_partition(network, kind):
    server, client = (network.daemon(host, kind, "eth0", config=f"[port]\npkey = {pkey}")
                      for host, pkey in zip(network.pair(), (FULL, LIMITED)))
    assert programs.run(client, sys.executable, "-c", QUERY_PKEY).split() == ["0012", "0x0012"]
    for program in ("ibv_rc_pingpong", "ibv_ud_pingpong"):
        programs.run_pair(server, client, [program, "-g", 1, "-n", 3, "-s", 64, "-e"], IP)


@pytest.mark.parametrize("pkey, words", [
    ("0", "names no partition"), ("0x8000", "names no partition"), ("0x10000", "to 65535")])
def test_an_invalid_pkey_is_refused(host, tmp_path, pkey, words):
    (tmp_path / "config.toml").write_text(f"[port]\npkey = {pkey}")
    message = host.uroce("serve", "-c", tmp_path / "config.toml", status=2).stderr
    assert "config.toml:2: pkey is" in message and words in message
