"""`uroce device down`, `up`, `remove` and `add`."""
import sys

from devices.lab import (DEVICE_FATAL, PORT_ACTIVE, PORT_ERR, Watcher, address, devices_seen,
                         listed, only, rping, rping_server)
from harness import UROCE, programs, wait_until


def links(daemon):
    return {port["device"]: port["link"] for port in daemon.status()["ports"]}


def test_only_that_devices_programs_hear_it_go_down_and_up(four):
    hit, spared = Watcher(four, 1), Watcher(four, 2)
    assert four.uroce("device", "down", "rxe1").stdout == "rxe1 is down.\n"
    hit.expect(PORT_ERR)
    assert links(four) == {"rxe0": "up", "rxe1": "down", "rxe2": "up", "rxe3": "up"}
    assert "PORT_DOWN" in programs.run(four, "ibv_devinfo", "-d", "rxe1")
    rping(four, server=2, client=3)
    assert four.json("device", "up", "rxe1") == {"device": "rxe1", "state": "up"}
    hit.expect(PORT_ERR, PORT_ACTIVE)
    rping(four, server=1, client=2)
    assert spared.events() == []


def test_a_transfer_to_a_device_that_is_down_runs_out_of_retries_and_why_says_so(four):
    command = ["ib_write_bw", "-F", "-D", "30", "-u", "12"]
    programs.start_server(four, *command, flags=only(1), prefix=programs.POLITE)
    client = programs.start(four, *command, address(1), flags=only(2), prefix=programs.POLITE)
    wait_until(lambda: four.stats()["totals"]["writes"] > 0, "the transfer to start")
    four.uroce("device", "down", "rxe1")
    assert "status 12" in client.finish(status=None)
    assert {entry["device"] for entry in four.why("device_down")} == {"rxe1"}
    assert {entry["device"] for entry in four.why("retry_exceeded")} == {"rxe2"}


def test_removal_is_fatal_to_that_devices_programs_and_flushes_their_work(four):
    hit, spared = Watcher(four, 1), Watcher(four, 2)
    four.uroce("device", "remove", "rxe1")
    hit.expect(DEVICE_FATAL)
    hit.process.wait_for("completion 1 status 5")
    assert devices_seen(four) == ["rxe0", "rxe2", "rxe3"] == list(links(four))
    rping(four, server=2, client=3)

    four.uroce("device", "add", "rxe1")
    assert devices_seen(four) == ["rxe0", "rxe1", "rxe2", "rxe3"]
    rping(four, server=1, client=2)
    assert (hit.events(), spared.events()) == ([DEVICE_FATAL], [])
    hit.process.terminate()
    hit.process.finish()


def test_a_files_xrc_domain_does_not_outlast_its_device(daemon):
    script = f"""if True:
        import os, subprocess
        from pyverbs import device, enums, xrcd
        file = os.memfd_create("domain")
        fields = enums.IBV_XRCD_INIT_ATTR_FD | enums.IBV_XRCD_INIT_ATTR_OFLAGS
        def new_domain():
            return xrcd.XRCD(device.Context(name="rxe0"),
                             xrcd.XRCDInitAttr(fields, os.O_CREAT | os.O_EXCL, file))
        old = new_domain()
        for change in ("remove", "add"):
            subprocess.run(["{UROCE}", "device", change, "rxe0"], check=True)
        new = new_domain()
        print("made anew")"""
    assert "made anew" in programs.run(daemon, sys.executable, "-c", script)


def test_an_id_on_a_removed_device_gets_device_removal(four):
    server = rping_server(four, "-a", address(1))
    four.uroce("device", "remove", "rxe1")
    server.wait_for("device removal")


def test_a_wildcard_listener_outlasts_one_device_and_takes_on_a_new_one(four):
    server = rping_server(four, "-a", "0.0.0.0", "-C", "3")
    four.uroce("device", "remove", "rxe1")
    assert four.json("device", "add", "spare")["device"] == "spare"
    assert four.status()["listeners"][0]["devices"] == ["rxe0", "rxe2", "rxe3", "spare"]
    programs.run(four, "rping", "-c", "-a", address(63), "-C", "3", "-V", flags=only(2))
    server.finish()


def test_a_running_server_serves_on_a_device_that_has_come_back(four):
    rping_server(four, "-P", "-a", "0.0.0.0", "-C", "3")
    client = ["rping", "-c", "-a", address(1), "-C", "3", "-V"]
    for _ in range(2):
        four.uroce("device", "remove", "rxe1")
        four.uroce("device", "add", "rxe1")
        programs.run(four, *client, flags=only(2))
        wait_until(lambda: not four.status()["connections"], "the connection to end")


def test_a_removed_device_tells_each_of_many_peers(four):
    programs.start_server(four, "ucmatose", "-b", address(2), "-c", "401", "-C", "1", port=7471,
                          cm=True)
    programs.start(four, "ucmatose", "-s", address(2), "-b", address(1), "-c", "400", "-C", "1")

    def established():
        return sum(entry["state"] == "established" for entry in four.status()["connections"])
    wait_until(lambda: established() == 800, "the connections")
    four.uroce("device", "remove", "rxe1")
    wait_until(lambda: established() == 0, "the peers to hear of it")
    assert four.stats()["reasons"]["queue_full"] == 0


def test_add_takes_the_first_free_name_and_a_lone_device_need_not_be_named(daemon):
    daemon.uroce("device", "down")
    assert links(daemon) == {"rxe0": "down"}
    daemon.uroce("device", "remove")
    assert devices_seen(daemon) == [] == list(links(daemon))
    assert daemon.status()["removed"] == ["rxe0"]
    assert "rxe0 was removed" in daemon.uroce("status").stdout
    assert "uroce device add" in daemon.uroce("doctor", status=1).stdout
    assert [daemon.json("device", "add")["device"] for _ in range(2)] == ["rxe0", "rxe1"]
    assert links(daemon) == {"rxe0": "up", "rxe1": "up"}
    rping(daemon, server=0, client=1)


def test_a_wrong_request_names_its_cause_and_changes_nothing(four):
    four.uroce("device", "remove", "rxe3")
    for words, status, cause in [
            (["down"], 2, "name one of the devices: rxe0, rxe1, rxe2"),
            (["up", "rxe9"], 2, 'there is no device "rxe9"'),
            (["add", "rxe1"], 1, "rxe1 already"),
            (["add", "../x"], 2, "letters, digits"),
            (["down", "rxe3"], 1, "`uroce device add rxe3` brings it back")]:
        assert cause in four.uroce("device", *words, status=status).stderr
    assert links(four) == {"rxe0": "up", "rxe1": "up", "rxe2": "up"}


def test_what_a_run_does_to_its_devices_ends_with_it(on_demand):
    script = f"{UROCE} device down rxe0 && {UROCE} device remove rxe1 && ibv_devinfo"
    said = programs.run(on_demand, "sh", "-c", script, flags=["--devices", "2"])
    assert "PORT_DOWN" in said and "rxe1" not in said.partition("removed.")[2]
    said = programs.run(on_demand, "ibv_devinfo", flags=["--devices", "2"])
    assert said.count("PORT_ACTIVE") == 2


def test_a_later_run_does_not_bring_back_what_a_live_run_has_removed(on_demand):
    script = (f"{UROCE} device remove rxe1 && {UROCE} run --devices 3 -- ibv_devices && "
              f"! {UROCE} run --only rxe1 -- true")
    said = programs.run(on_demand, "sh", "-c", script, flags=["--devices", "2"])
    assert listed(said) == ["rxe0", "rxe2"] and "rxe1 was removed" in said


def test_what_is_done_between_runs_lasts_for_the_next_one(on_demand):
    programs.run(on_demand, "true", flags=["--devices", "2"])
    assert on_demand.uroce("device", "down").stdout == "rxe0 is down.\n"
    assert on_demand.uroce("device", "add").stdout == "rxe1 is up.\n"
    said = programs.run(on_demand, "ibv_devinfo")
    assert (said.count("PORT_DOWN"), said.count("PORT_ACTIVE")) == (1, 1)
    said = programs.run(on_demand, "ibv_devinfo")
    assert (said.count("PORT_DOWN"), said.count("PORT_ACTIVE")) == (0, 1)


def test_a_node_need_not_name_its_own_device(four):
    assert "rxe2 is down." in programs.run(four, str(UROCE), "device", "down", flags=only(2))
