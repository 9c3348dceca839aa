"""Several ports in one daemon, from flags and from [[port]]."""
import pytest

from devices.lab import counted, only, rping_server
from harness import programs, roce, veth, wait_until
from harness.peer import Peer
from wire.rig import ADDRESS, DATA, QPN, RKEY, Requests, ack


def fan_out(network):
    """A host with eth1 and eth2, and the host at the far end of each."""
    middle, ends = network.host(), [network.host(), network.host()]
    for number, end in enumerate(ends, 1):
        veth(middle, end, f"eth{number}", addresses=(f"10.0.{number}.1/24", f"10.0.{number}.2/24"))
    return middle, ends


def test_rdma_cm_picks_the_interface_by_address_and_a_wildcard_listens_on_both(network):
    middle, ends = fan_out(network)
    daemon = network.daemon(middle, "--iface", "eth1", "--iface", "eth2")
    peers = [network.daemon(end, "--iface", f"eth{number}") for number, end in enumerate(ends, 1)]
    assert [(port["device"], port["name"]) for port in daemon.status()["ports"]] == [
        ("rxe0", "eth1"), ("rxe1", "eth2")]
    for number, peer in enumerate(peers, 1):
        before = counted(daemon.stats(), "rx_packets")
        for server, client, host in ((daemon, peer, 1), (peer, daemon, 2)):
            serving = rping_server(server, "-a", "0.0.0.0", "-C", "3")
            programs.run(client, "rping", "-c", "-a", f"10.0.{number}.{host}", "-C", "3", "-V")
            serving.finish()
        after = counted(daemon.stats(), "rx_packets")
        assert [name for name in after if after[name] != before[name]] == [f"rxe{number - 1}"]


def test_each_ip_flag_belongs_to_the_port_before_it(network):
    middle, _ = fan_out(network)
    daemon = network.daemon(middle, "--iface", "eth1", "--ip", "10.0.1.7", "--iface", "eth2",
                            "--ip", "10.0.2.7", "--ip", "10.0.2.8", "--devices", "3")
    assert [port["addresses"][:-1] for port in daemon.status()["ports"]] == [
        ["10.0.1.7/24"], ["10.0.2.7/24", "10.0.2.8/24"], ["127.1.0.2/8"]]


def test_a_lone_port_takes_addresses_from_anywhere_on_the_line(network, host):
    daemon = network.daemon(host, "--ip", "[10.0.0.1/8,10.0.0.2/8]", "--vdev", "null")
    assert daemon.status()["ports"][0]["addresses"][:-1] == ["10.0.0.1/8", "10.0.0.2/8"]


def test_the_first_device_leaves_an_interfaces_address_to_its_own_device(network):
    middle, _ = fan_out(network)
    daemon = network.daemon(middle, config='[[port]]\n[[port]]\niface = "eth2"\n')
    first, second = (port["addresses"] for port in daemon.status()["ports"])
    assert "10.0.1.1/24" in first and "10.0.2.1/24" not in first and "10.0.2.1/24" in second


def test_static_targets_of_two_devices_may_have_the_same_numbers(network):
    near, far = network.pair((None, None), macs=(None, "02:00:00:00:00:99"))
    config = "".join(f'''
        [[port]]
        iface = "eth0"
        mac = "02:00:00:00:07:0{number}"
        ip = "10.0.0.{number + 1}"
        [[mr]]
        name = "memory{number}"
        device = "rxe{number}"
        size = 64
        addr = {ADDRESS}
        rkey = {RKEY}
        [[qp]]
        name = "qp{number}"
        device = "rxe{number}"
        qpn = {QPN}
    ''' for number in (0, 1))
    daemon = network.daemon(near, config=config)
    peer = Peer(far, roce.Path("02:00:00:00:00:99", "10.0.0.9", "02:00:00:00:07:01", "10.0.0.2"))
    peer.send(Requests().write(0))
    assert peer.receive().brief == ack(0, 1)
    assert (daemon.read("memory0"), daemon.read("memory1")) == (bytes(8), DATA)
    assert "--device" in daemon.uroce("qp", "reset", QPN, status=2).stderr
    assert daemon.json("qp", "reset", QPN, "--device", "rxe1")["name"] == "qp1"
    assert daemon.json("fault", "add", "drop", "--qp", "qp1")[0]["fields"]["device"] == "rxe1"


def test_a_static_listener_is_on_its_device_and_comes_back_with_it(network, host):
    daemon = network.daemon(host, "--devices", "2", config='''
        [[mr]]
        name = "memory"
        size = 64
        device = "rxe1"
        [[listen]]
        name = "door"
        port = 7174
        device = "rxe1"
    ''')
    daemon.uroce("device", "remove", "rxe1")
    daemon.uroce("device", "add", "rxe1")
    [listener] = daemon.status()["listeners"]
    assert (listener["name"], listener["devices"]) == ("door", ["rxe1"])
    programs.start(daemon, "rping", "-c", "-a", "127.1.0.1", flags=only(0))
    wait_until(lambda: any(qp["name"] == "door" and qp["device"] == "rxe1"
                           for qp in daemon.status()["qps"]), "the listener's QP")


def test_one_daemon_can_have_both_ends_of_a_link(network, host):
    name = f"both-{host.pid}"
    daemon = network.daemon(host, "--link", name, "--link", name)
    wait_until(lambda: [port["link"] for port in daemon.status()["ports"]] == ["up", "up"], "both")
    serving = rping_server(daemon, "-a", "192.0.2.1", "-C", "3")
    programs.run(daemon, "rping", "-c", "-a", "192.0.2.1", "-C", "3", "-V", flags=only(1))
    serving.finish()
    assert all(counted(daemon.stats(), "rx_frames").values())


def test_two_virtual_devices_of_one_driver_have_their_own_guids(network, host):
    daemon = network.daemon(host, config='[[port]]\nvdev = "null"\nmac = "02:00:00:00:00:07"\n' * 2)
    assert len({port["guid"] for port in daemon.status()["ports"]}) == 2


REGION = '[[mr]]\nname = "m"\nsize = 8\n'
MISTAKES = {
    "one name twice": ('[[port]]\ndevice = "rxe1"\n[[port]]', [], ":3: two devices would be named"),
    "one interface twice": ("", ["--iface", "lo", "--iface", "lo"], "a mac and an ip of its own"),
    "an address before the ports": ("", ["--ip", "10.0.0.1", "--link", "a", "--link", "b"],
                                    "put each address after its port"),
    "a list of addresses": ("", ["--link", "a", "--ip", "[10.0.0.1,10.0.0.2]", "--link", "b"],
                            "repeat the flag"),
    "a lone port twice": ("[port]\n[port]", [], ":2: not valid TOML: for several devices"),
    "both forms of port": ("[port]\n[[port]]", [], "write [[port]] before each"),
    "no region on its device": (REGION + '[[listen]]\nname = "l"\nport = 1\ndevice = "rxe1"',
                                ["--devices", "2"], "rxe1, has no region"),
    "one address twice": ('[[port]]\nip = "127.1.0.1"\n[[port]]', [], "one IP address"),
    "one MAC twice": ('[[port]]\nmac = "02:00:00:00:00:02"\n[[port]]', [], "the MAC address"),
    "a bad PCI address": ('[port]\npci_address = "3b:00"', [], ":2: pci_address"),
    "too many ports": ("[[port]]\n" * 65, [], "the limit is 64"),
    "too few devices": ("[[port]]\n" * 3, ["--devices", "2"], "--devices: it counts all"),
    "an unknown device": (REGION + 'device = "rxe1"', [], ':4: there is no device "rxe1"'),
    "a fault's device": ('[[fault]]\naction = "drop"\ndevice = "x"', [], ':3: there is no device'),
    "a fault's peer": ('[[fault]]\naction = "drop"\npeer = "x"', [], ':3: peer must be a device'),
    "another's region": (REGION + '[[qp]]\nname = "q"\nmr = "m"\ndevice = "rxe1"',
                         ["--devices", "2"], '"m" is on rxe0, and this is on rxe1'),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_refused_with_its_place_and_cause(host, tmp_path, name):
    text, flags, cause = MISTAKES[name]
    (tmp_path / "config.toml").write_text(text)
    assert cause in host.uroce("serve", "-c", tmp_path / "config.toml", *flags, status=2).stderr
