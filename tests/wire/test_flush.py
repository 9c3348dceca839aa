"""Flush, from hand-made packets, on a config's regions and on a program's."""
import errno
import os
import zlib
from pathlib import Path

import pytest

from harness import shared_library, wait_until
from harness.puppet import Puppet
from harness.roce import (ACK, NAK_ACCESS, NAK_INVALID, NAK_OPERATIONAL, PERSISTENCE, RNR,
                          VISIBILITY, WHOLE_REGION, Op)
from wire.rig import (ADDRESS, DATA, MARKER, PATH, PEER_IP, PEER_MAC, QPN, SIZE, Requests, Rig, ack)

PAGE = os.sysconf("SC_PAGE_SIZE")
KEPT, KEPT_KEY, KEPT_SIZE = 0x200000, 0x77, 16 * PAGE


def flushed(psn, msn):
    return Op.READ_ONLY, ACK, psn, msn


@pytest.mark.parametrize("kind", [VISIBILITY, PERSISTENCE, VISIBILITY | PERSISTENCE,
                                  VISIBILITY | WHOLE_REGION])
def test_a_flush_takes_one_psn_and_is_answered_by_an_empty_read_response(rig, fresh, kind):
    qp = fresh("mtu_256")
    [answer] = rig.exchange(qp.flush(100, kind, length=SIZE))
    assert (answer.brief, answer.payload) == (flushed(100, 1), b"")
    assert rig.answers(qp.write(101)) == [ack(101, 2)]
    assert rig.answers(qp.flush(100, kind, length=SIZE)) == [flushed(100, 2)]


@pytest.mark.parametrize("name, fields, syndrome, reason", [
    ("rc", {"length": SIZE + 1}, NAK_ACCESS, "out_of_bounds"),
    ("rc", {"rkey": 0x999}, NAK_ACCESS, "rkey_unknown"),
    ("rc", {"rkey": 0x5000}, NAK_ACCESS, "mr_access_denied"),
    ("no_atomic", {}, NAK_INVALID, "qp_access_denied"),
    ("rc", {"kind": 0}, NAK_INVALID, "flush_invalid"),
    ("rc", {"kind": 4}, NAK_INVALID, "flush_invalid"),
    ("rc", {"kind": 0x21}, NAK_INVALID, "flush_invalid")])
def test_a_wrong_flush_is_refused_with_its_reason(rig, fresh, name, fields, syndrome, reason):
    assert rig.answers(fresh(name).flush(100, **fields)) == [ack(100, 0, syndrome)]
    assert rig.refusal(reason)["opcode"] == "FLUSH"


def test_a_flush_of_the_whole_region_ignores_its_range(rig, fresh):
    flush = fresh("rc").flush(100, VISIBILITY | WHOLE_REGION, at=ADDRESS - 1, length=1 << 30)
    assert rig.answers(flush) == [flushed(100, 1)]


def test_a_flush_with_the_icrc_that_rxe_gives_it_is_taken(rig, fresh):
    right = PATH.frame(fresh("rc").flush(100))
    rxes = zlib.crc32(right[-36:-4], int.from_bytes(right[-4:], "little"))
    assert rig.answers(right[:-4] + (rxes ^ 1).to_bytes(4, "little")) == []
    assert rig.answers(right[:-4] + rxes.to_bytes(4, "little")) == [flushed(100, 1)]


class Disk:
    def __init__(self, folder):
        self.folder = folder
        library = shared_library(folder / "slow_disk.so", Path(__file__).with_name("slow_disk.c"))
        os.mkfifo(folder / "answer")
        (folder / "asked").touch()
        self.env = {"LD_PRELOAD": str(library), "DISK": str(folder)}

    def asked(self):
        return [int(line) for line in (self.folder / "asked").read_text().split()]

    def wait_until_asked(self):
        return wait_until(self.asked, "an msync")

    def answer(self, error=0):
        self.wait_until_asked()
        (self.folder / "answer").write_bytes(bytes([error]))


class Target:
    """A QP with a region on that disk, in a daemon that has other QPs."""

    def __init__(self, rig, qpn, address, key):
        self.rig, self.qp, self.place = rig, Requests(qpn), {"at": address, "rkey": key}

    def persist(self, psn, **fields):
        return self.qp.flush(psn, PERSISTENCE, **{**self.place, **fields})

    def write(self, psn):
        return self.qp.write(psn, **self.place)


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path)


@pytest.fixture(params=["config", "program"])
def target(request, network, disk, tmp_path):
    config = MARKER + f"""
        [[mr]]
        name = "kept"
        size = {KEPT_SIZE}
        addr = {KEPT}
        rkey = {KEPT_KEY}
        file = "{tmp_path}/kept"
        [[qp]]
        name = "qp"
        qpn = {QPN}
        psn = 100
        [[neighbour]]
        ip = "{PEER_IP}"
        mac = "{PEER_MAC}"
        """
    if request.param == "config":
        return Target(Rig.on_veth(network, config, env=disk.env), QPN, KEPT, KEPT_KEY)
    rig = Rig.on_veth(network, config)
    puppet = Puppet(rig.daemon, arguments=["--flushable"], env=disk.env)
    puppet.connect(PEER_IP, 0x22)
    return Target(rig, puppet.qpn, puppet.address, puppet.key)


def test_a_slow_disk_delays_a_persistent_flush_and_what_follows_but_no_other_qp(target, disk):
    rig = target.rig
    assert rig.answers(target.write(100)) == [ack(100, 1)]
    rig.peer.send(target.persist(101), target.write(102))
    disk.wait_until_asked()
    for _ in range(20):
        assert rig.answers() == []  # Each time, another QP answers twice.
    disk.answer()
    assert [rig.peer.receive().brief for _ in range(2)] == [flushed(101, 2), ack(102, 3)]
    assert rig.answers(target.persist(101)) == [flushed(101, 3)]
    assert len(disk.asked()) == 1


def test_a_flush_for_visibility_leaves_the_disk_alone(target, disk):
    assert target.rig.answers(target.qp.flush(100, **target.place)) == [flushed(100, 1)]
    assert disk.asked() == []


def test_a_failed_msync_gives_a_nak(target, disk):
    target.rig.peer.send(target.persist(100))
    disk.answer(errno.EIO)
    assert target.rig.peer.receive().brief == ack(100, 0, NAK_OPERATIONAL)
    assert "Input/output error" in target.rig.refusal("flush_failed")["explanation"]


def test_a_requester_that_keeps_asking_is_told_to_wait_and_then_answered(target, disk):
    rig = target.rig
    [told] = wait_until(lambda: rig.exchange(target.persist(100)), "an RNR NAK")
    assert (told.opcode, told.syndrome & 0xE0, told.psn) == (Op.ACK, RNR, 100)
    assert "for the disk" in rig.daemon.why("memory_slow")[0]["explanation"]
    disk.answer()
    wait_until(lambda: flushed(100, 1) in rig.answers(target.persist(100)), "the answer")
    assert len(disk.asked()) == 1


@pytest.mark.parametrize("target", ["config"], indirect=True)
@pytest.mark.parametrize("kind, synced", [(0, 2 * PAGE + 4), (WHOLE_REGION, KEPT_SIZE)])
def test_the_pages_of_the_range_or_of_the_region_are_synced(target, disk, tmp_path, kind, synced):
    at = KEPT + 3 * PAGE - 4
    target.rig.exchange(target.qp.write(100, at=at, rkey=KEPT_KEY))
    target.rig.peer.send(target.qp.flush(101, PERSISTENCE | kind, PAGE + 8, at, KEPT_KEY))
    disk.answer()
    assert target.rig.peer.receive().brief == flushed(101, 2)
    assert disk.asked() == [synced]
    assert (tmp_path / "kept").read_bytes()[3 * PAGE - 4:][:8] == DATA
