"""Which rate and delay the links have, from the config and from flags."""
import json

import pytest

from devices.lab import only
from harness import UROCE, programs, wait_until

TWO = ["--devices", "2"]
SLOW = ["--rate", "1Gb/s", "--delay", "5ms"]
SLOW_LINK = (10**9, 5_000_000)
NULL_PORT = ["--vdev", "null"]


def link(entry):
    return entry["rate_bps"], entry["delay_ns"]


def run_links(status):
    return [link(run) for run in status.get("switch", {}).get("runs", [])]


def links_within(place, *flags, inner=()):
    """Those of the live runs, as a command under these flags finds them."""
    return run_links(json.loads(programs.run(place, str(UROCE), *inner, "status", "--json",
                                             flags=flags)))


def hold(place, *flags):
    holder = programs.start(place, "sh", "-c", "echo held; exec sleep 600", flags=flags)
    holder.wait_for("held")
    return holder


def test_rates_and_delays_are_read_as_people_type_them(four):
    rates = {"1Gb/s": 10**9, "1gbps": 10**9, "2.5 Gbit/s": 25 * 10**8, "100Mb/s": 10**8,
             "10G": 10**10, "1gbit": 10**9, "1 GBit/s": 10**9, "64 kbits/sec": 64_000,
             "1e9b/s": 10**9, "1Mibit/s": 2**20}
    for text, rate in rates.items():
        assert links_within(four, "--rate", text) == [(rate, 0)], text
    delays = {"5us": 5000, "5\u00b5s": 5000, "5\u00a0\u03bcs": 5000, "5 MS": 5 * 10**6,
              "0.29ms": 290_000, "500ns": 500, "1s": 10**9}
    for text, delay in delays.items():
        assert links_within(four, "--delay", text) == [(None, delay)], text


@pytest.mark.parametrize("command", ["serve", "run"])
def test_a_malformed_flag_is_named_with_what_it_takes(four, command):
    for flag, text, words in [("--rate", "1GB/s", '"8Gb/s"'), ("--rate", "1MiB/s", "counts bytes"),
                              ("--rate", "100", "its unit"), ("--rate", "1,5Gb/s", "2.5Gb/s"),
                              ("--rate", "", "its unit"), ("--rate", "infGb/s", "1Tb/s"),
                              ("--delay", "5", "its unit"), ("--delay", "nanms", "up to 1s")]:
        rest = ["--", "true"] if command == "run" else []
        said = four.uroce(command, *TWO, flag, text, *rest, status=2).stderr
        assert said.startswith(f'uroce: {flag}: {flag[2:]} is "{text}"') and words in said


def test_status_shows_the_configs_switch_and_a_flag_wins_over_it(network, host):
    daemon = network.daemon(host, *TWO, "--delay", "2ms", config="""
        [switch]
        rate = "25Gb/s"
        delay = "5us"
        buffer = "1MiB"
        lossless = false
        ecn = { min = "5KiB", max = "100KiB", probability = "1%" }""")
    assert daemon.status()["switch"] == {
        "rate_bps": 25 * 10**9, "delay_ns": 2_000_000, "buffer": 2**20, "lossless": False,
        "ecn": {"min": 5120, "max": 102400, "probability": 0.01}, "devices": ["rxe0", "rxe1"],
        "runs": []}
    text = daemon.uroce("status").stdout
    assert "25Gb/s and a delay of 2ms" in text and "holds 1 MiB, drops frames when full" in text
    assert programs.run(daemon, "cat", "/sys/class/infiniband/rxe1/ports/1/rate").startswith("25 ")


@pytest.mark.parametrize("keys, thresholds", [
    ('buffer = "64KiB"', (5, 50)), ('buffer = "4MiB"', (20, 200)), ("ecn = true", (20, 200)),
    ('ecn.max = "10KiB"', (1, 10)), ('buffer = "1MiB"\necn.min = "300KiB"', (300, 1024)),
    ("ecn = { min = 0, max = 0 }", (0, 0)), ("ecn = false", None)])
def test_thresholds_that_are_left_out_suit_those_given(network, host, keys, thresholds):
    ecn = network.daemon(host, *TWO, config="[switch]\n" + keys).status()["switch"]["ecn"]
    assert (ecn and (ecn["min"] / 1024, ecn["max"] / 1024)) == thresholds


def sending(daemon):
    return [(port["rate_bps"], port["recovery"], port["congestion"])
            for port in daemon.status()["ports"]]


def test_devices_with_no_table_follow_a_lone_port_but_for_its_rate(network, host):
    daemon = network.daemon(host, *TWO, config='[port]\nrate = "1Gb/s"\nrecovery = "Go_Back_N"\n'
                                               'congestion = "none"')
    daemon.uroce("device", "add")
    assert sending(daemon) == [(rate, "go-back-n", "none") for rate in (10**9, None, None)]
    assert [port["speed_mbps"] for port in daemon.status()["ports"]] == [1000, None, None]
    assert "rxe0 sends with rate 1Gb/s, recovery go-back-n" in daemon.uroce("status").stdout


def test_each_of_several_ports_has_only_its_own_settings(network, host):
    daemon = network.daemon(host, "--devices", "3", config='[[port]]\nrecovery = "go-back-n"\n'
                                                           '[[port]]\ncongestion = "none"')
    assert sending(daemon) == [(None, "go-back-n", "dcqcn"), (None, "selective", "none"),
                               (None, "selective", "dcqcn")]


def test_a_lone_device_reports_no_switch_and_its_table_gets_a_warning(network, host):
    daemon = network.daemon(host, config='\n[switch]\nrate = "1Gb/s"')
    assert ":2: [switch] has no effect until two devices" in daemon.log
    assert "switch" not in daemon.status() and "queues" not in daemon.stats()
    assert "Switch" not in daemon.uroce("status").stdout + daemon.uroce("stats").stdout
    assert "device add" in daemon.uroce("run", *SLOW, "--", "true", status=2).stderr
    daemon.uroce("device", "add")
    assert link(daemon.status()["switch"]) == (10**9, 0)


def test_flags_that_could_shape_nothing_are_refused(on_demand):
    for command, words in [(["serve", *SLOW], "--devices 2"),
                           (["serve", *NULL_PORT, *TWO, *SLOW], "rate under [port]"),
                           (["run", *SLOW, "--", "true"], "--devices 2"),
                           (["env", "--devices", "1", "--delay", "1ms"], "loop back")]:
        assert words in on_demand.uroce(*command, status=2).stderr
    assert links_within(on_demand, *only(1), *SLOW) == [SLOW_LINK]


def test_a_warning_names_the_devices_that_flags_do_not_reach(network, host):
    daemon = network.daemon(host, *NULL_PORT, "--devices", "3", "--delay", "1us")
    assert "not the port of rxe0" in daemon.log
    assert "not the port of rxe0" in daemon.uroce("run", *SLOW, "--", "true").stderr
    assert "not the port of rxe0" in daemon.uroce("run", *only(0), *SLOW, "--", "true",
                                                  status=2).stderr
    assert daemon.uroce("run", *only(1), *SLOW, "--", "true").stderr == ""
    assert [queue["device"] for queue in daemon.stats()["queues"]] == ["rxe1", "rxe2"]


def test_flags_that_differ_from_a_live_runs_are_refused_until_it_ends(four):
    holder = hold(four, *SLOW)
    for flags in (["--rate", "2Gb/s", "--delay", "5ms"], ["--rate", "1Gb/s"]):
        said = four.uroce("run", *flags, "--", "true", status=1).stderr
        assert f"conflicts with --rate 1Gb/s --delay 5ms, which the run of pid {holder.pid}" in said
    assert links_within(four, "--rate", "1000Mbps", "--delay", "5000us") == [SLOW_LINK] * 2
    assert links_within(four) == [SLOW_LINK]
    assert f"pid {holder.pid} have 1Gb/s and a delay of 5ms" in four.uroce("status").stdout
    holder.kill()
    holder.wait()
    assert links_within(four, "--rate", "2Gb/s") == [(2 * 10**9, 0)]
    wait_until(lambda: run_links(four.status()) == [], "the flags to end with their run")


def test_a_run_takes_from_the_daemon_what_its_flags_leave_out(network, host):
    daemon = network.daemon(host, *TWO, *SLOW)
    assert links_within(daemon, "--delay", "0") == [(10**9, 0)]
    assert links_within(daemon, "--rate", "none") == [(None, 5_000_000)]
    assert links_within(daemon, *SLOW) == []


def test_a_run_within_a_run_has_its_links_and_cannot_take_them_away(four):
    for flags in ([], ["--rate", "1Gb/s"]):
        assert links_within(four, *SLOW, inner=["run", *flags, "--", UROCE]) == [SLOW_LINK] * 2
    said = programs.run(four, str(UROCE), "run", "--delay", "1ms", "--", "true", flags=SLOW,
                        status=1)
    assert "--rate 1Gb/s --delay 1ms conflicts" in said


def test_a_run_within_another_daemons_run_takes_no_links_from_this_one(network, host, four):
    hold(four, *SLOW)
    other = network.daemon(host, socket=network.folder / "other")
    said = programs.run(other, "env", "-u", "UROCE_SOCKET", UROCE, "run", "--", UROCE, "status",
                        "--json")
    assert run_links(json.loads(said)) == [SLOW_LINK]


def test_a_shell_can_change_the_links_that_env_gave_it(four):
    def after(*calls):
        script = "".join(f'eval "$({UROCE} env {flags})"\n' for flags in calls)
        said = four.host.run("bash", "-c", f"{script}{UROCE} status --json; true").stdout
        return set(run_links(json.loads(said)))
    assert after("--rate 1Gb/s", "", "--rate 2Gb/s --delay 1us") == {(2 * 10**9, 1000)}
    assert after("--rate 1Gb/s", "--rate none") == set()
