"""Reports, faults, capture and metrics know the device."""
import json
from pathlib import Path

import pytest
import uroce

from devices.lab import address, counted, only, rping, rping_server
from harness import UROCE, programs
from observe import captures
from observe.test_metrics import PORT, fetch


def test_a_report_covers_all_devices_or_the_one_that_it_names(four):
    rping(four, server=1, client=2)
    everything = four.stats()
    one = four.json("stats", "--device", "rxe1")
    assert one["totals"]["rx_frames"] == counted(everything, "rx_frames")["rxe1"] > 0
    assert four.json("stats", "--device", "rxe3")["totals"]["rx_frames"] == 0
    assert [port["device"] for port in four.json("status", "--device", "rxe2")["ports"]] == ["rxe2"]
    assert all(f"rxe{number}" in four.uroce("stats").stdout for number in range(4))
    for command in ("status", "stats", "why"):
        assert 'no device "eth0"' in four.uroce(command, "--device", "eth0", status=2).stderr


def test_why_names_the_device_and_keeps_the_others_entries_when_it_clears_one(four):
    for number in (1, 2):
        programs.run(four, "rping", "-c", "-a", address(number), flags=only(3), status=None)
    assert [entry["device"] for entry in four.why("cm_no_listener")] == ["rxe1", "rxe2"]
    shown = four.uroce("why", "--device", "rxe1", "--clear").stdout
    assert "rxe1  " in shown and "rxe2" not in shown
    assert [entry["device"] for entry in four.why("cm_no_listener")] == ["rxe2"]


def test_each_device_has_its_own_counters_in_sysfs(four):
    rping(four, server=1, client=2)
    programs.run(four, "true")
    tree = Path(four.status()["sysfs"]) / "class/infiniband"
    sent = {f"rxe{number}": int((tree / f"rxe{number}/ports/1/hw_counters/sent_pkts").read_text())
            for number in range(4)}
    assert sent == counted(four.stats(), "tx_packets") and sent["rxe1"] > 0 == sent["rxe0"]


def test_a_fault_on_one_device_spares_the_others(four):
    four.uroce("fault", "add", "drop", "--device", "rxe1")
    four.uroce("fault", "add", "port-down", "--device", "rxe0")
    rping(four, server=2, client=3)
    assert [port["link"] for port in four.status()["ports"]] == ["down", "up", "up", "up"]
    assert [fault["applied"] for fault in four.json("fault", "list", "--device", "rxe1")] == [0]
    rping_server(four, "-a", address(1))
    programs.start(four, "rping", "-c", "-a", address(1), flags=only(2))
    assert four.wait_for_reason("fault_injected")["device"] == "rxe1"
    assert four.json("fault", "clear", "--device", "rxe1") == {"removed": 1}
    assert [fault["action"] for fault in four.json("fault", "list")] == ["port-down"]


def test_a_frame_that_crosses_the_switch_meets_a_fault_once(four):
    four.uroce("fault", "add", "ecn", "--opcode", "send", "--skip", "1000")
    rping(four, server=1, client=2)
    [fault] = four.json("fault", "list")
    totals = four.stats()["totals"]
    cm_frames = totals["tx_frames"] - totals["tx_packets"]
    assert fault["matched"] == totals["sends"] + cm_frames


def test_a_capture_has_each_frame_once_and_an_interface_for_each_device(four, tmp_path):
    everything = captures.start(four, tmp_path / "all.pcapng")
    one = captures.start(four, tmp_path / "one.pcapng", "--device", "rxe2")
    idle = captures.start(four, tmp_path / "idle.pcapng", "--device", "rxe3")
    rping(four, server=1, client=2)
    programs.wait_until(lambda: not four.status()["cm"]["connections"], "the connection to end")
    for capture in (everything, one, idle):
        captures.stop(capture)
    received = counted(four.stats(), "rx_frames")
    names = [name for name, in captures.tshark_fields(tmp_path / "all.pcapng",
                                                      "frame.interface_name")]
    assert {name: names.count(name) for name in received} == received
    directions = [frame.direction for frame in captures.frames(tmp_path / "one.pcapng")]
    assert directions.count(captures.INBOUND) == received["rxe2"]
    assert directions.count(captures.OUTBOUND) == received["rxe1"]
    assert captures.frames(tmp_path / "idle.pcapng") == []
    four.uroce("explain", tmp_path / "all.pcapng")


def test_a_frame_that_is_lost_on_its_way_to_the_switch_is_captured_in_its_turn(four, tmp_path):
    capture = captures.start(four, tmp_path / "all.pcapng")
    command = ["ib_write_bw", "-F", "-n", "5", "-t", "1"]
    server = programs.start_server(four, *command, flags=only(1), prefix=programs.POLITE)
    programs.run(four, *command, address(1), prefix=programs.POLITE,
                 flags=[*only(2), "--fault", "drop direction=tx psn=+3 try=1"])
    server.finish()
    captures.stop(capture)
    frames = captures.frames(tmp_path / "all.pcapng")[:5]
    assert [(frame.roce.psn - frames[0].roce.psn) % 2**24 for frame in frames] == [0, 1, 2, 3, 4]
    assert [frame.comment.partition(":")[0] for frame in frames] == [
        "", "", "", "fault_injected", "psn_ahead"]
    totals = four.stats()["totals"]
    assert totals["tx_frames"] == totals["rx_frames"] == totals["tx_packets"] - 1


def test_metrics_have_a_device_label_among_several(network, host):
    daemon = network.daemon(host, "--devices", "3", "--metrics", f"127.0.0.1:{PORT}")
    rping(daemon, server=1, client=2)
    daemon.uroce("device", "down", "rxe0")
    lines = fetch(host)[1].splitlines()
    writes = counted(daemon.stats(), "writes")
    assert writes["rxe2"] == 3
    for name in writes:
        assert f'uroce_writes_total{{device="{name}",lcore="0"}} {writes[name]}' in lines
        assert f'uroce_link_up{{device="{name}"}} {int(name != "rxe0")}' in lines
    series = [line.rpartition(" ")[0] for line in lines if not line.startswith("#")]
    assert len(series) == len(set(series))


def test_the_python_module_knows_the_devices():
    config = '[[port]]\n[[port]]\n[[qp]]\nname = "far"\ndevice = "rxe1"\n'
    with uroce.Daemon(config, program=UROCE) as daemon:
        assert daemon.qp("far").device == "rxe1"
        assert all(isinstance(value, int) for value in daemon.counters("far").values())
        daemon.send(bytes.fromhex("ffffffffffff 020000000002 0806") + bytes(46))
        programs.wait_until(lambda: daemon.counters(device="rxe0")["rx_frames"], "the frame")
        assert daemon.counters(device="rxe1")["rx_frames"] == 0
        assert daemon.add_device() == "rxe2"
        daemon.device_down("rxe1")
        assert daemon.status(device="rxe1")["ports"][0]["link"] == "down"
        daemon.device_up("rxe1")
        daemon.remove_device("rxe2")
        assert daemon.devices() == ["rxe0", "rxe1"]
        with pytest.raises(uroce.Error, match="no device"):
            daemon.why(device="rxe7")


def test_doctor_finds_the_variables_of_a_node_in_order(four):
    report = json.loads(programs.run(four, str(UROCE), "doctor", "--json", flags=only(2),
                                     status=None))
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert (statuses["variables"], statuses["device"]) == ("ok", "ok")


def test_doctor_checks_each_interface(network):
    near, far = network.pair()
    near.ip("link add eth1 type veth peer name eth1 netns", far.pid)
    report = json.loads(near.uroce("doctor", "--iface", "eth0", "--iface", "eth1", "--json",
                                   status=1).stdout)
    assert [(check["status"], check["message"].split()[0]) for check in report["checks"]
            if check["name"] == "interface"] == [("ok", "eth0"), ("fault", "eth1")]
