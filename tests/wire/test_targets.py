"""The shipped collector, the metadata files, and regions that live in files."""
import mmap
import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from harness import ROOT, wait_until
from harness.peer import Peer
from harness.roce import NAK_OPERATIONAL, Op
from wire.rig import ADDRESS, DATA, MARKER, QPN, RKEY, SIZE, TARGET, Requests, Rig, ack

SCRIPT = Path(__file__).with_name("collector_script.py")
LAST_WORD = 2**20 - 8


@pytest.fixture(params=[None, "192.168.3.3/24"], ids=["own address", "the kernel's address"])
def collector(request, network, tmp_path):
    near, far = network.pair((request.param, None), name="veth0")
    config = shutil.copy(ROOT / "configs/collector.toml", tmp_path)

    def report(operation, number):
        far.run(sys.executable, "-IS", SCRIPT, tmp_path / "rdma_metadata", "veth0", operation,
                number)
    return network.daemon(near, "--config", config), Peer(far, None, "veth0"), report


def test_the_collector_script_takes_effect_each_time_in_any_order(collector):
    daemon, _, report = collector
    written = total = 0
    for number, operation in enumerate("add add write write add write add add write".split(), 1):
        report(operation, number)
        written, total = (number, total) if operation == "write" else (written, total + number)
        wait_until(lambda: (daemon.word("counters", 16), daemon.word("counters", LAST_WORD))
                   == (written, total), f"{operation} {number} to take effect")
    assert daemon.why() == []


def test_the_collector_loses_nothing_to_a_script_that_does_not_wait(collector):
    daemon, peer, report = collector
    for number in range(10):
        report("write", number)
        report("add", 1)
    replies = [peer.receive() for _ in range(10)]
    assert [(reply.opcode, reply.original) for reply in replies] == [
        (Op.ATOMIC_ACK, number) for number in range(10)]
    assert (replies[0].packet.dst, replies[0].packet["IP"].dst) == (
        "05:05:05:05:05:05", "192.168.4.3")
    assert daemon.word("counters", 16) == 9


def test_the_metadata_files_hold_decimal_numbers_and_follow_the_psn(network, tmp_path):
    rig = Rig.on_veth(network, TARGET + 'metadata_dir = "made/here"')
    folder = tmp_path / "made/here"
    assert {file.name: file.read_text() for file in folder.iterdir()} == {
        "tmp_qpnum": str(QPN), "tmp_psn": "100", "tmp_memaddr": str(ADDRESS),
        "tmp_memlen": str(SIZE), "tmp_rkey": str(RKEY)}

    delays = []
    with open(folder / "tmp_psn") as opened_earlier:
        for psn in range(100, 105):
            rig.peer.ask(Requests().write(psn))
            start = time.monotonic()
            wait_until(lambda: int((folder / "tmp_psn").read_text()) == psn + 1, "the next PSN")
            delays.append(time.monotonic() - start)
        assert opened_earlier.read() == "100"  # Replaced, so a reader never sees half of it.
    assert sorted(delays)[2] < 0.1  # The median, since a busy machine may delay any one.

    rig.daemon.reset("qp")
    assert (folder / "tmp_psn").read_text() == "100"


def test_the_daemon_serves_on_when_its_metadata_folder_is_removed(network, tmp_path):
    rig = Rig.on_veth(network, TARGET + 'metadata_dir = "metadata"')
    shutil.rmtree(tmp_path / "metadata")
    assert rig.answers(Requests().write(100)) == [ack(100, 1)]
    wait_until(lambda: len(list(tmp_path.glob("metadata/tmp_*"))) == 5, "the files to come back")
    assert (tmp_path / "metadata/tmp_psn").read_text() == "101"


IN_A_FILE = f"""{MARKER}
[[mr]]
name = "memory"
size = "64KiB"
addr = {ADDRESS}
rkey = {RKEY}
file = "data/memory.bin"
[[qp]]
name = "qp"
qpn = {QPN}
on_error = "continue"
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "data/memory.bin"


def test_another_program_shares_a_region_through_its_file(network, file):
    rig, qp = Rig.on_veth(network, IN_A_FILE), Requests()
    with open(file, "r+b") as opened, mmap.mmap(opened.fileno(), 0) as shared:
        assert len(shared) == 65536
        rig.exchange(qp.write(0), qp.fetch_add(1, 5, at=ADDRESS + 8))
        assert shared[:16] == DATA + (5).to_bytes(8, sys.byteorder)
        shared[:8] = b"from us!"
        assert rig.peer.ask(qp.read(2)).payload == b"from us!"


@pytest.mark.parametrize("size", [10, 65536, 100000])
def test_a_regions_file_is_never_cleared_or_shrunk(network, host, file, size):
    file.parent.mkdir()
    file.write_bytes(b"k" * size)
    daemon = network.daemon(host, config=IN_A_FILE)
    assert daemon.read("memory", 0, 10) == b"k" * 10
    daemon.write("memory", 0, b"new")
    daemon.stop()
    assert file.read_bytes() == (b"new" + b"k" * (size - 3)).ljust(65536, b"\0")


@pytest.mark.parametrize("make", [Requests.write, Requests.read, Requests.fetch_add])
def test_a_file_cut_short_under_the_daemon_costs_a_nak_and_no_more(network, file, make):
    rig, qp = Rig.on_veth(network, IN_A_FILE), Requests()
    os.truncate(file, 0)
    assert rig.answers(make(qp, 0)) == [ack(0, 0, NAK_OPERATIONAL)]
    assert "file" in rig.refusal("memory_fault")["fix"]
    assert "has shrunk" in rig.daemon.uroce("mr", "read", "memory", status=1).stderr
    os.truncate(file, 65536)
    assert rig.answers(qp.write(0)) == [ack(0, 1)]
    assert file.read_bytes()[:8] == DATA
