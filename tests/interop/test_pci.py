"""`--pci` on emulated NICs, through DPDK's own drivers, against a daemon outside the guest."""
import contextlib
import itertools
import re

import pytest

from interop.nics import HUGEPAGES, Nic, PciGuest
from interop.sides import Uroce, assert_rping_validates

pytestmark = pytest.mark.interop

BEHIND_IOMMU = "virtio-net-pci,disable-legacy=on,iommu_platform=on"
E1000 = Nic(0, "e1000")
VIRTIO = Nic(1, f"{BEHIND_IOMMU},host_mtu=2200")
VIRTIO_RSS = Nic(2, f"{BEHIND_IOMMU},mq=on,rss=on,vectors=6", tap_flags="multi_queue")
VMXNET3 = Nic(3, "vmxnet3")  # It takes only a power of two of queues.
PLAIN_VIRTIO = Nic(1, "virtio-net-pci")
MAC = "02:11:22:33:44:55"
NOBODY = ("env", "-C", "/", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
PORT_ACTIVE, PORT_ERR = 9, 10
ports = itertools.count(20000)


@pytest.fixture(scope="class")
def guest(request, module_network, tmp_path_factory):
    with contextlib.closing(PciGuest(module_network.host(), tmp_path_factory.mktemp("guest"),
                                     request.cls.nics, *request.cls.options)) as made:
        yield made


@pytest.fixture
def peer_on(network, guest):
    def start(nic, mtu=1500):
        guest.host.ip(f"link set {nic.tap} mtu {mtu}")
        return Uroce(network.daemon(guest.host, "--iface", nic.tap))
    return start


def refusal(guest, *arguments, prefix=()):
    return guest.start(*prefix, "uroce", "serve", "--pci", *arguments).finish(status=1)


def commands_in(message):
    return re.findall(r"^    (\S.*)", message, re.MULTILINE)


def prepare(guest, nic, driver="vfio-pci"):
    guest.bind(nic, driver)
    guest.reserve_hugepages(128)


def rping(inside, outside, nic, family="ipv4", size=20000):
    """Each serves once. The first to ask for the other's MAC address is the one outside."""
    assert_rping_validates(inside, outside, nic.inside[family], next(ports), size)
    assert_rping_validates(outside, inside, nic.outside[family], next(ports), size)


class TestBehindAnIommu:
    nics = [E1000, VIRTIO, VIRTIO_RSS, VMXNET3]
    options = ["--iommu"]

    def test_a_wrong_address_is_answered_with_the_nics_and_never_with_a_rebinding(self, guest):
        guest.bind(E1000, "e1000")
        for address, cause in (("00:1e.0", "There is no PCI device 0000:00:1e.0"),
                               ("00:00.0", "The PCI device 0000:00:00.0 is not a NIC")):
            message = refusal(guest, address)
            assert cause in message and "vfio-pci >" not in message
            assert re.search(rf"{E1000.address} \(e1000, as eth\d\)", message)

    def test_the_advice_names_the_kernels_driver_and_its_commands_are_all_it_takes(self, guest):
        guest.bind(VIRTIO, "virtio-pci")
        guest.reserve_hugepages(4)
        message = refusal(guest, VIRTIO.address)
        assert re.search(r"bound to virtio-pci, as eth\d", message)
        assert "MiB of hugepages, and 8 MiB are free" in message and "no IOMMU" not in message
        checks = guest.doctor("--pci", VIRTIO.address, status=1)
        assert checks["pci"]["commands"] + checks["hugepages"]["commands"] == commands_in(message)
        guest.run(*commands_in(message))
        assert "IOVA as VA" in guest.doctor("--pci", VIRTIO.address, status=0)["iova"]["message"]
        with guest.serving(VIRTIO) as inside:
            port = inside.port()
            assert (port["name"], port["mtu"], port["rdma_mtu"]) == (VIRTIO.address, 1500, 1024)
            assert port["mac"].startswith("52:54:00:")
            total, free = guest.run(f"cat {HUGEPAGES}/{{nr,free}}_hugepages").split()
            assert int(free) < int(total)
            guest.doctor("--pci", VIRTIO.address, status=0)
            guest.reserve_hugepages(256)
            assert "Another program is driving" in refusal(guest, VIRTIO.address, "--socket", "@b")

    @pytest.mark.parametrize("nic, driver, mtu, rdma_mtu, queues", [
        pytest.param(E1000, "net_e1000_em", 4200, 4096, 1, id="e1000"),
        pytest.param(VIRTIO, "net_virtio", 2200, 2048, 1, id="virtio"),
        pytest.param(VIRTIO_RSS, "net_virtio", 4200, 4096, 2, id="virtio_rss"),
        pytest.param(VMXNET3, "net_vmxnet3", 4200, 4096, 2, id="vmxnet3")])
    def test_rping_validates_with_the_mtu_and_queues_that_the_nic_has(
            self, guest, peer_on, nic, driver, mtu, rdma_mtu, queues):
        prepare(guest, nic)
        outside = peer_on(nic, mtu)
        with guest.serving(nic, "--lcores", 3, port=f'mtu = 9000\nmac = "{MAC}"') as inside:
            port = inside.port()
            assert [port[key] for key in ("driver", "mtu", "rdma_mtu", "mac")] == [
                driver, mtu, rdma_mtu, MAC]
            assert (f"takes an MTU of at most {mtu}" in inside.job.output) == (mtu < 4200)
            # This program has the first lcore, so rping gets the second.
            with guest.background("uroce", "run", "--", "cm-check", "watch") as watcher:
                watcher.wait_for("watching")
                rping(inside, outside, nic, "ipv6")
                for plugged, state, event in ((False, "down", PORT_ERR), (True, "up", PORT_ACTIVE)):
                    guest.set_cable(nic, plugged)
                    watcher.wait_for(f"event {event} ")
                    assert inside.port()["link"] == state
                rping(inside, outside, nic, "ipv4")
            lcores = inside.json("stats")["lcores"]
            assert lcores[1]["tx_packets"] > 0
            assert [lcore["tx_frames"] > 0 for lcore in lcores] == [True, queues == 2, False]

    def test_a_plain_user_needs_only_the_groups_file_and_locked_memory(self, guest, peer_on):
        prepare(guest, E1000)
        message = refusal(guest, E1000.address, prefix=("prlimit", "--memlock=8388608", *NOBODY))
        assert "may not open /dev/vfio/" in message and "the limit is 8192 KiB" in message
        guest.run(*commands_in(message))
        limit = int(re.search(r"ulimit -Hl` to (\d+)", message)[1]) << 10
        with guest.serving(E1000, prefix=("prlimit", f"--memlock={limit}", *NOBODY)) as inside:
            assert_rping_validates(inside, peer_on(E1000), E1000.inside["ipv4"], next(ports), 64)

    def test_uio_is_refused_where_the_iommu_would_block_it(self, guest):
        guest.bind(E1000, "")
        guest.run(f"echo DMA >{E1000.folder}/iommu_group/type")
        prepare(guest, E1000, "uio_pci_generic")
        assert "the IOMMU blocks those" in refusal(guest, E1000.address)


class TestWithNoIommu:
    nics = [E1000, PLAIN_VIRTIO]
    options = []

    def test_the_advice_is_uio_with_its_risk_and_that_needs_root(self, guest, peer_on):
        guest.bind(E1000, "e1000")
        message = refusal(guest, E1000.address)
        assert "bind it to uio_pci_generic" in message and "It is behind no IOMMU" in message
        guest.run(*commands_in(message))
        assert "needs physical addresses" in refusal(guest, E1000.address, prefix=NOBODY)
        with guest.serving(E1000) as inside:
            rping(inside, peer_on(E1000), E1000)

    def test_virtio_works_too_and_on_a_kernel_that_forbids_ptrace(self, guest, peer_on):
        prepare(guest, PLAIN_VIRTIO, "uio_pci_generic")
        guest.run("echo 3 >/proc/sys/kernel/yama/ptrace_scope")
        assert guest.doctor(status=0)["ptrace"]["status"] == "warning"
        with guest.serving(PLAIN_VIRTIO) as inside:
            rping(inside, peer_on(PLAIN_VIRTIO), PLAIN_VIRTIO)
