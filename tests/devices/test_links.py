"""Traffic on links that have a rate or a delay. Only lower bounds on time are checked."""
import re
import time

import pytest
import uroce

from devices.lab import address, least_latency, only, rping_server
from harness import UROCE, programs, wait_until
from harness.programs import EXCHANGE_PORT, POLITE
from observe.test_metrics import PORT, fetch
from wire.rig import ADDRESS, MARKER, QPN, RKEY, Requests, Rig, pattern

# Senders that never slow down, three of which can fill one queue.
CROWDED = """
[port]
congestion = "none"
[switch]
rate = "100Mb/s"
buffer = "32KiB"
"""


def start_pair(place, command, server, client, flags=(), port=EXCHANGE_PORT):
    command = [*command, "-F", "-p", port]
    serving = programs.start_server(place, *command, flags=[*only(server), *flags], prefix=POLITE,
                                    port=port, cm="-R" in command)
    return serving, programs.start(place, *command, address(server), prefix=POLITE,
                                   flags=[*only(client), *flags])


def finish(pair):
    said = pair[1].finish()
    pair[0].finish()
    return said


def queues(daemon):
    return {queue.pop("device"): queue for queue in daemon.stats()["queues"]}


def crowd(daemon):
    """Three nodes write to rxe0 at once, until they are stopped."""
    command = ["ib_write_bw", "-D", "60", "--tclass", "2"]  # ECN-capable.
    return [process for client in (1, 2, 3) for process in start_pair(
        daemon, command, 0, client, port=EXCHANGE_PORT + client)]


def stop(processes):
    for process in processes:
        process.kill()
        process.wait()


@pytest.mark.parametrize("program", ["ib_write_bw", "ib_read_bw", "ib_send_bw"])
def test_a_transfer_takes_at_least_as_long_as_the_runs_rate_needs(four, program):
    began = time.monotonic()
    said = programs.calibrated(lambda: finish(start_pair(
        four, [program, "-n", "40", "--report_gbits"], 1, 2, ["--rate", "40Mb/s"])))
    assert time.monotonic() - began >= 40 * 65536 * 8 / 40e6
    assert float(re.search(r"^ 65536 +40 +[\d.]+ +([\d.]+)", said, re.M)[1]) <= 0.044


def test_a_frame_takes_the_delay_of_two_links_of_the_daemon(network, host):
    daemon = network.daemon(host, "--devices", "2", "--delay", "10ms")
    least = least_latency(lambda: finish(start_pair(daemon, ["ib_read_lat", "-n", "5"], 0, 1)))
    assert least >= 38_000  # A round trip, by perftest's estimate of the CPU's clock.


def test_rdma_cm_connects_across_a_long_link(four):
    flags = ["--rate", "1Gb/s", "--delay", "5ms"]
    serving = rping_server(four, "-a", address(1), "-C", "3", flags=[*only(1), *flags])
    programs.run(four, "rping", "-c", "-a", address(1), "-C", "3", "-V", flags=[*only(2), *flags])
    serving.finish()
    command = ["ib_send_lat", "-R", "-n", "5"]
    assert least_latency(lambda: finish(start_pair(four, command, 1, 2, flags))) >= 9_000


def test_a_plain_run_is_not_held_up_by_anothers_flags(four):
    crawling = start_pair(four, ["ib_write_bw", "-u", "31"], 1, 2, ["--rate", "10kb/s"],
                          port=EXCHANGE_PORT + 1)
    wait_until(lambda: four.json("stats", "--device", "rxe2")["totals"]["tx_packets"], "a frame")
    # At that rate, these 13 MB would take three hours.
    finish(start_pair(four, ["ib_write_bw", "-n", "200"], 1, 2))
    assert four.stats()["totals"]["writes"] == 200
    assert all(process.poll() is None for process in crawling)


def test_a_run_can_lift_the_daemons_rate_for_itself(network, host):
    daemon = network.daemon(host, "--devices", "2", "--rate", "10kb/s")
    finish(start_pair(daemon, ["ib_write_bw", "-n", "200"], 0, 1, ["--rate", "none"]))
    assert daemon.stats()["totals"]["writes"] == 200


def test_why_says_when_both_ends_are_on_one_device_and_so_cross_no_link(four):
    finish(start_pair(four, ["ib_write_bw", "-n", "5"], 1, 1))
    finish(start_pair(four, ["ib_write_bw", "-n", "5"], 1, 2, ["--delay", "1ms"]))
    assert four.why("link_bypassed") == []
    finish(start_pair(four, ["ib_write_bw", "-n", "5"], 1, 1, ["--delay", "1ms"]))
    entry = four.why("link_bypassed")[0]
    assert entry["device"] == "rxe1" and entry["explanation"].startswith("127.1.0.1 is an address")


def test_why_says_that_a_ports_rate_leaves_loopback_alone(network, host):
    daemon = network.daemon(host, config='port.rate = "1Mb/s"')
    finish(start_pair(daemon, ["ib_write_bw", "-n", "5"], 0, 0))
    assert daemon.why("link_bypassed")


def test_all_that_a_long_link_holds_is_kept_while_a_loss_is_repaired(four):
    finish(start_pair(four, ["ib_write_bw", "-n", "600", "-u", "17"], 1, 2,
                      ["--delay", "5ms", "--fault", "drop opcode=write skip=6000 count=1"]))
    assert four.why("fault_injected") and four.why("keeping_full") == []


def test_a_full_queue_marks_and_pauses_and_all_reports_show_it(network, host):
    daemon = network.daemon(host, "--devices", "4", "--metrics", f"127.0.0.1:{PORT}",
                            config=CROWDED)
    processes = crowd(daemon)
    wait_until(lambda: all(queues(daemon)["rxe0"][key] for key in ("depth", "marks", "pauses")),
               lambda: f"a full queue among {queues(daemon)}")
    stop(processes)
    wait_until(lambda: not daemon.status()["qps"] and not queues(daemon)["rxe0"]["depth"]
               and queues(daemon) == queues(daemon), "the queue to drain")
    queue = queues(daemon)["rxe0"]
    assert queue["peak_depth"] > 25 * 1024 and queue["drops"] == 0
    assert queues(daemon)["rxe1"]["marks"] == 0
    row = re.search(r"^to rxe0 +(.*)", daemon.uroce("stats").stdout, re.M)[1]
    assert [int(cell) for cell in row.split()] == list(queue.values())
    lines = fetch(host)[1].splitlines()
    for key, value in queue.items():
        unit = "bytes" if "depth" in key else "total"
        assert f'uroce_switch_{key}_{unit}{{device="rxe0"}} {value}' in lines
    assert [entry["device"] for entry in daemon.json("stats", "--device", "rxe2")["queues"]] == [
        "rxe2"]


def test_a_full_queue_that_is_not_lossless_drops_and_why_explains_it(network, host):
    daemon = network.daemon(host, "--devices", "4", config=CROWDED + "lossless = false")
    processes = crowd(daemon)
    entry = daemon.wait_for_reason("switch_buffer_full")
    stop(processes)
    assert entry["pid"] in [process.pid for process in processes[1::2]]
    assert entry["device"] in ("rxe1", "rxe2", "rxe3") and "lossless" in entry["fix"]
    assert "[switch_buffer_full" in programs.run(daemon, str(UROCE), "why", flags=only(1))
    wait_until(lambda: queues(daemon)["rxe0"]["drops"] == daemon.reasons()["switch_buffer_full"],
               "both counts of the drops to agree")
    queue = queues(daemon)["rxe0"]
    assert queue["pauses"] == 0 and queue["peak_depth"] <= 32 * 1024


def test_a_ports_rate_paces_a_static_qps_read_responses(network):
    data = pattern(64 * 1024)
    rig = Rig.on_veth(network, f"""{MARKER}
        [port]
        rate = "1Mb/s"
        [[mr]]
        name = "memory"
        size = {len(data)}
        addr = {ADDRESS}
        rkey = {RKEY}
        [[qp]]
        name = "qp"
        qpn = {QPN}""")
    rig.daemon.write("memory", 0, data)
    began = time.monotonic()
    responses = rig.exchange(Requests().read(0, len(data)), least=64)
    assert time.monotonic() - began >= 0.9 * len(data) * 8 / 1e6
    assert b"".join(frame.payload for frame in responses) == data


def test_the_python_module_gives_the_queues():
    with uroce.Daemon("[[port]]\n[[port]]\n[[port]]\n", program=UROCE) as daemon:
        idle = {"depth": 0, "peak_depth": 0, "marks": 0, "pauses": 0, "drops": 0}
        assert daemon.queues() == {"rxe1": idle, "rxe2": idle}
