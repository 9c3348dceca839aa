"""The command line: its text, its JSON, its exit statuses, and the daemon's life."""
import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import UROCE, require_tool, wait_until
from wire.rig import ADDRESS, DATA, IP, MAC, PEER_IP, SIZE, TARGET, Requests, Rig


def rows(text):
    """The cells of each line of a table."""
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


@pytest.mark.parametrize("command", [
    "", "serve", "run", "env", "fault", "fault add", "fault list", "fault clear", "status", "stats",
    "why", "reasons", "capture", "explain", "mr", "mr read", "mr write", "qp reset", "doctor"])
def test_every_command_has_help(host, command):
    assert "Usage:" in host.uroce(*command.split(), "--help").stdout


def test_the_version_is_the_daemons(rig):
    version = rig.daemon.status()["version"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert rig.daemon.uroce("--version").stdout == f"uroce {version}\n"


@pytest.mark.parametrize("command, words", [
    ("", "Usage"), ("statsu", "statsu"), ("status --jsno", "--jsno"), ("mr read", "name"),
    ("serve --lcores 0", "--lcores"), ("serve --poll lazy", "lazy"),
    ("serve --iface a --vdev b", "excludes"), ("serve --ip 1.2.3", "1.2.3"),
    ("serve --iface eth9", "eth9"), ("serve -- --no-such-flag", "EAL")])
def test_bad_usage_exits_2(host, command, words):
    assert words in host.uroce(*command.split(), status=2).stderr


def test_status_shows_the_port_then_qps_and_regions(rig, fresh):
    qp = fresh("rxe")
    rig.exchange(qp.write(100))
    table = rows(rig.daemon.uroce("status").stdout)
    assert table[0][:8] == [
        "Name", "Link", "Driver", "Speed", "MTU", "Address", "Device", "RDMA MTU"]
    assert table[1] == [
        "eth0", "up", "net_af_packet", "10Gb/s", "4200", f"{IP}/24", "rxe0", "4096", MAC]
    assert ["1", f"::ffff:{IP}"] in table
    assert ["rxe", hex(qp.qpn), "RC", "RTS", PEER_IP, "0x22", "1024", "101", "1",
            "write,read,atomic,flush"] in table
    assert ["memory", hex(ADDRESS), "4 KiB", "0x1234", "write,read,atomic,flush", "-"] in table


def test_a_name_cannot_drive_the_terminal(network, host):
    """U+009B is a terminal's CSI, as ESC [ is."""
    daemon = network.daemon(host, config='[[qp]]\nname = "\\u00e9\\u009b2J"')
    for command in ("status", "stats"):
        assert "é??2J".encode() in daemon.uroce(command, text=False).stdout


def test_stats_counts_frames_operations_and_reasons(network):
    rig, qp = Rig.on_veth(network, TARGET), Requests()
    for request in (qp.write(100), qp.read(101), qp.fetch_add(102), qp.send(103), qp.write(200)):
        rig.peer.ask(request)
    stats = rig.daemon.stats()
    [own] = [entry for entry in stats["qps"] if entry["name"] == "qp"]
    for counters in (own, stats["totals"], stats["lcores"][0]):
        assert [counters[name] for name in ("rx_packets", "tx_packets", "writes", "reads",
                                            "atomics", "sends", "naks_sent")] == [5, 5] + 5 * [1]
    table = rows(rig.daemon.uroce("stats").stdout)
    assert ["psn_ahead", "1"] in table and ["rx_packets", "5"] in table
    assert ["qp", "0x11", "5", "5", "1", "1", "1", "1", "1", "0", "1"] in table


def test_stats_watch_prints_rates_or_a_json_line_each_second(rig):
    text, lines = (rig.daemon.spawn("stats", "--watch", *more) for more in ([], ["--json"]))
    wait_until(lambda: rig.exchange() or "(marker)" in text.output, "the busy QP's row")
    assert "lcore 0" in text.output
    lines.wait_for("}\n")
    assert json.loads(lines.output.splitlines()[0])["totals"]["rx_packets"] > 0
    for process in (text, lines):
        process.terminate()


def test_why_says_what_happened_and_what_to_do(rig, fresh):
    assert rig.daemon.uroce("why").stdout == "Nothing was refused or dropped.\n"
    qp = fresh("depth_0")
    rig.exchange(qp.fetch_add(100))
    headline, cause, fix = rig.daemon.uroce("why", "--clear").stdout.splitlines()
    assert re.match(rf"\d\d:\d\d:\d\d\.\d{{3}}  qp {qp.qpn:#x} \(depth_0\)  FETCH_ADD psn 100 "
                    rf"from {PEER_IP}  ->  NAK invalid request", headline)
    assert cause == "  This QP takes no Reads, atomics or Flushes: max_dest_rd_atomic is 0."
    assert fix.startswith("  Fix: set it to 1 or more.")
    assert rig.daemon.why() == []


def test_reasons_lists_every_counter_of_stats_without_a_daemon(rig, host):
    listed = [entry["reason"] for entry in json.loads(host.uroce("reasons", "--json").stdout)]
    assert sorted(listed) == sorted(rig.daemon.stats()["reasons"])
    assert [row[0] for row in rows(host.uroce("reasons").stdout)[1:]] == listed


def test_what_mr_write_sets_is_seen_by_mr_read_and_on_the_wire(rig, fresh):
    uroce = rig.daemon.uroce
    assert "Wrote 3 bytes" in uroce("mr", "write", "memory", 0, "--text", "abc").stdout
    assert rig.daemon.json("mr", "write", "memory", 3, "0x00ff")["length"] == 2
    uroce("mr", "write", "memory", "--offset", "0x8", "--u64", 258)
    assert rig.peer.ask(fresh("rc").read(100, 5)).payload == b"abc\0\xff"
    assert uroce("mr", "read", "memory", 0, 5).stdout.split() == [
        "00000000", "61", "62", "63", "00", "ff", "|abc..|"]
    assert uroce("mr", "read", "memory", 8, 8, "--u64").stdout.split()[-1] == "258"
    assert rig.daemon.json("mr", "read", "memory", 1, 2) == {
        "name": "memory", "offset": 1, "addr": ADDRESS + 1, "length": 2, "hex": "6263"}


@pytest.mark.parametrize("command, status, words", [
    (f"mr write memory {SIZE - 1} ffff", 2, "outside"), (f"mr read memory {SIZE} 1", 2, "outside"),
    ("mr write memory 0 xyz", 2, "hexadecimal"), ("mr write memory", 2, "--hex"),
    ("mr read nothing", 1, "nothing"), ("qp reset nothing", 1, "nothing")])
def test_a_wrong_request_is_explained_and_changes_nothing(rig, command, status, words):
    assert words in rig.daemon.uroce(*command.split(), status=status).stderr
    assert rig.memory(SIZE) == bytes(SIZE)


def test_qp_reset_revives_a_qp_and_keeps_the_memory(rig, fresh):
    qp = fresh("rc")
    rig.exchange(qp.write(100), qp.write(101, rkey=9))
    assert "is in ERR after rkey_unknown" in rig.daemon.uroce("status").stdout
    assert rig.daemon.uroce("qp", "reset", "rc").stdout == "rc is in RTS, and expects PSN 100.\n"
    assert rig.daemon.json("qp", "reset", hex(qp.qpn))["name"] == "rc"
    [reply] = rig.exchange(qp.read(100))
    assert (reply.payload, reply.msn) == (DATA, 1)


@pytest.mark.parametrize("command", ["status", "stats", "why", "mr read m", "qp reset q"])
def test_without_a_daemon_a_command_says_how_to_start_one(host, command):
    assert "uroce serve" in host.uroce(*command.split(), status=1).stderr


def test_a_second_daemon_names_the_first_and_changes_nothing(network, host, tmp_path):
    first = network.daemon(host, config='[[mr]]\nname = "m"\nsize = 8\n'
                                        '[[qp]]\nname = "q"\nmetadata_dir = "."')
    rkey = (tmp_path / "tmp_rkey").read_text()
    message = host.run(*first.process.args, status=1).stderr
    assert "already running" in message and f"pid {first.pid}" in message
    assert (tmp_path / "tmp_rkey").read_text() == rkey
    assert first.status()["pid"] == first.pid


def test_daemons_with_sockets_of_their_own_share_a_host(network, host, tmp_path):
    usual, other = network.daemon(host), network.daemon(host, socket=tmp_path / "socket")
    assert (usual.status()["pid"], other.status()["pid"]) == (usual.pid, other.pid)
    assert usual.json("status", "--socket", tmp_path / "socket")["pid"] == other.pid


@pytest.mark.parametrize("in_file", [True, False])
def test_a_killed_daemons_socket_does_not_hinder_the_next(network, host, tmp_path, in_file):
    socket = tmp_path / "socket" if in_file else None
    dead = network.daemon(host, socket=socket)
    dead.kill()
    assert "no daemon is running" in dead.uroce("status", status=1).stderr
    assert network.daemon(host, socket=socket).status()["pid"] != dead.pid


def test_a_file_in_the_sockets_place_is_kept(host, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "not a socket" in host.uroce("serve", "--socket", tmp_path / "notes", status=2).stderr
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_daemon_cleanly(network, host, tmp_path, number):
    daemon = network.daemon(host, socket=tmp_path / "socket")
    daemon.stop(number)
    assert list(tmp_path.iterdir()) == []


def without_privilege():
    return [require_tool("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]


@pytest.mark.parametrize("port, privilege", [
    ("--iface eth0", "CAP_NET_RAW"), ("--vdev net_tap0", "CAP_NET_ADMIN")])
def test_a_missing_privilege_is_named(network, port, privilege):
    near, _ = network.pair()
    result = near.run(*without_privilege(), UROCE, "serve", *port.split(), status=None)
    assert result.returncode in (1, 2) and privilege in result.stderr


def test_a_loopback_device_needs_no_privilege(network, host):
    assert network.daemon(host, prefix=without_privilege()).port()["link"] == "up"


def test_an_idle_daemon_is_small_and_quiet(network):
    near, _ = network.pair()
    daemon = network.daemon(near, "--iface", "eth0", config=TARGET + 'metadata_dir = "metadata"')

    def busy_seconds():
        return sum(int(path.read_text().split()[0])
                   for path in Path(f"/proc/{daemon.pid}/task").glob("*/schedstat")) / 1e9
    before = busy_seconds()
    time.sleep(2)  # What is measured. The kernels also introduce themselves on the link meanwhile.
    assert 0 < busy_seconds() - before < 0.02
    resident_pages = int(Path(f"/proc/{daemon.pid}/statm").read_text().split()[1])
    assert resident_pages * os.sysconf("SC_PAGE_SIZE") < 100e6
    assert daemon.why() == []
    assert "warning" not in daemon.log
