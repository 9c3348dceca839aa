"""Which devices a run sees, and what tells them apart."""
import json
import re
from pathlib import Path

import pytest

from devices.lab import devices_seen, listed, only
from harness import UROCE, programs

FOUR = ["rxe0", "rxe1", "rxe2", "rxe3"]


def test_a_run_sees_only_what_it_asked_for_and_the_daemon_adds_what_it_lacks(on_demand):
    holder = programs.start(on_demand, "sh", "-c", "echo held; exec sleep 600",
                            flags=["--devices", "2"])
    holder.wait_for("held")
    assert devices_seen(on_demand, "--devices", "4") == FOUR
    assert devices_seen(on_demand) == ["rxe0"]
    assert devices_seen(on_demand, "--devices", "3") == FOUR[:3]
    assert devices_seen(on_demand, *only(7, 2)) == ["rxe2", "rxe7"]


def test_sixty_four_devices_are_listed_in_order_and_one_more_is_refused(on_demand):
    assert devices_seen(on_demand, "--devices", "64") == [f"rxe{number}" for number in range(64)]
    assert "64" in on_demand.uroce("run", "--devices", "65", "--", "true", status=2).stderr
    assert "limit" in on_demand.uroce("device", "add", "spare", status=1).stderr


def test_a_served_daemon_shows_all_its_devices_and_adds_none_for_a_run(four):
    assert devices_seen(four) == FOUR
    assert devices_seen(four, "--devices", "2") == FOUR[:2]
    assert "has 4" in four.uroce("run", "--devices", "5", "--", "true", status=1).stderr
    refusal = four.uroce("run", "--only", "rxe4", "--", "true", status=2).stderr
    assert 'no device "rxe4"' in refusal and "rxe0, rxe1, rxe2, rxe3" in refusal


def test_a_run_within_a_run_keeps_its_devices_unless_it_names_others(four):
    def within(*inner):
        return listed(programs.run(four, str(UROCE), "run", *inner, "--", "ibv_devices",
                                   flags=only(1, 3)))
    assert within() == ["rxe1", "rxe3"]
    assert within(*only(2)) == ["rxe2"]


def test_env_takes_the_same_flags(four):
    script = f'eval "$({UROCE} env --only rxe2)" && ibv_devices'
    assert listed(four.host.run("sh", "-c", script).stdout) == ["rxe2"]


def test_a_node_cannot_open_another_device(four):
    said = programs.run(four, "ibv_devinfo", "-d", "rxe0", flags=only(1), status=None)
    assert "wasn't found" in said


def test_each_device_has_its_own_guid_addresses_and_pci_address(four):
    ports = four.status()["ports"]
    for field in ("guid", "mac", "pci_address"):
        assert len({port[field] for port in ports}) == 4
    assert [port["addresses"][0] for port in ports] == [
        "127.0.0.1/8", "127.1.0.1/8", "127.1.0.2/8", "127.1.0.3/8"]
    guids = re.findall(r"[0-9a-f]{16}", programs.run(four, "ibv_devices"))
    assert guids == [port["guid"] for port in ports]


def test_sysfs_shows_the_configs_pci_address_and_numa_node(network, host):
    daemon = network.daemon(host, config='[[port]]\n[[port]]\ndevice = "mlx5_1"\n'
                                         'pci_address = "3B:00.1"\nnuma_node = 1\n')
    folder = "/sys/class/infiniband/mlx5_1/device"
    said = programs.run(daemon, "/usr/bin/python3", "-c",
                        f"import os; print(os.readlink('{folder}'), "
                        f"open('{folder}/numa_node').read())").split()
    assert [Path(said[0]).name, said[1]] == ["0000:3b:00.1", "1"]


@pytest.mark.parametrize("flags, names", [([], FOUR), (only(1, 2), ["rxe1", "rxe2"])])
def test_iproute2_lists_the_visible_devices(four, flags, names):
    for kind in ("dev", "link"):
        shown = json.loads(programs.run(four, "rdma", "-j", kind, flags=flags))
        assert [entry["ifname"] for entry in shown] == names
