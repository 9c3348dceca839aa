"""A fault knows which try of its packet a frame is, whatever other traffic there is."""
import re
import resource
from pathlib import Path

from faults.script import add, applied
from harness import programs, roce
from wire.rig import MARKER, PATH, REGION, Requests, Rig

BTH = 42  # Where it starts in a frame.


def lenient(network, qpns):
    """These QPs execute any PSN."""
    tables = (f'[[qp]]\nname = "q{qpn}"\nqpn = {qpn}\npsn_check = "resync"\n' for qpn in qpns)
    return Rig.on_veth(network, MARKER + REGION + "".join(tables))


def test_the_second_try_is_told_from_the_first_on_many_qps(network):
    qpns, psns = range(0x100, 0x140), range(64)
    rig = lenient(network, qpns)
    add(rig.daemon, "drop direction=rx opcode=write try=1")
    write = PATH.frame(Requests().write(0, ackreq=0))
    for executed in (0, len(qpns) * len(psns)):
        for qpn in qpns:
            rig.exchange(*(roce.resealed(write[:BTH + 4] + roce.u32(qpn) + roce.u32(psn)
                                         + write[BTH + 12:]) for psn in psns))
        assert applied(rig.daemon) == [len(qpns) * len(psns)]
        assert rig.daemon.stats()["totals"]["writes"] == executed


def test_a_packet_has_a_new_chance_however_far_its_sender_went_on(network):
    rig = lenient(network, [0x11])
    add(rig.daemon, "drop qp=0x11 direction=rx probability=50% seed=1")
    psns = [100, 100 + 8192, 100 + (1 << 20)]
    writes = [PATH.frame(Requests(0x11).write(psn)) for psn in psns]
    for some in (writes[:2], writes[::2]):
        answered = [frame.psn for _ in range(40) for frame in rig.exchange(*some)]
        assert [5 < answered.count(psn) < 35 for psn in set(answered)] == [True, True]


def test_a_packet_from_far_back_is_not_the_same_try_for_ever(network):
    rig = lenient(network, [0x11])
    add(rig.daemon, "drop qp=0x11 direction=rx try=2")
    rig.exchange(Requests(0x11).write(100 + 1024))
    assert any([rig.exchange(Requests(0x11).write(100)) for _ in range(3)])


def test_counts_that_find_no_memory_do_not_end_the_daemon(network):
    qpns = range(0x10000, 0x10000 + 8000)
    rig = lenient(network, qpns)
    add(rig.daemon, "drop direction=rx opcode=write probability=1% seed=1")
    # A thread's heap has its addresses already, so this is the limit that stops it.
    status = Path(f"/proc/{rig.daemon.pid}/status").read_text()
    limit = (int(re.search(r"VmData:\s*(\d+)", status)[1]) + 1024) << 10
    resource.prlimit(rig.daemon.pid, resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))
    write = PATH.frame(Requests().write(0, ackreq=0))
    for first in qpns[::100]:
        rig.exchange(*(roce.resealed(write[:BTH + 4] + roce.u32(qpn) + write[BTH + 8:])
                       for qpn in range(first, first + 100)))
    resource.prlimit(rig.daemon.pid, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    assert 40 < applied(rig.daemon)[0] < 160


def test_no_qp_of_many_dies_of_random_loss(daemon):
    command = ["ib_write_bw", "-x", 1, "-F", "-q", 64, "-n", 40, "-s", 32768, "-m", 1024, "-u", 12]
    add(daemon, "drop probability=1% seed=1")
    _, output = programs.run_pair(daemon, daemon, command, timeout=120)
    assert re.search(r"^ *32768 +2560 ", output, re.MULTILINE)
    assert applied(daemon)[0] > 500 and daemon.why("retry_exceeded") == []
