"""What stops a --udp port is named: by `serve`, by `doctor` and by `why`."""
import sys

import pytest

from doctor.test_doctor import doctor
from harness import ROOT, programs, shared_library
from harness.users import User, public_copy
from udp.lab import SMALL_BUFFERS, rping, udp_daemons


@pytest.mark.parametrize("keys, cause", [
    ('udp = "eth0"\nmac = "02:00:00:00:00:09"', "mac has no effect"),
    ('udp = "eth0"\ngateway = "10.0.0.254"', "gateway has no effect"),
    ('udp = "eth0"\nvlan = 5', "name the VLAN's interface"),
    ('udp = "eth0"\nip = "10.0.0.9/24"', "eth0 does not have 10.0.0.9"),
    ('udp = "eth0"\nsocket_buffer = 1000', "at least 128KiB"),
    ('udp = "eth0"\niface = "eth0"', "give only one of"),
    ('udp = "eth7"', 'there is no interface "eth7"'),
    ('iface = "eth0"\nsocket_buffer = "1MiB"', "only for a udp port"),
    ('udp = "eth0"\n[[port]]\niface = "eth0"', "UDP port 4791 on eth0")])
def test_a_config_that_cannot_work_is_refused(network, tmp_path, keys, cause):
    config = tmp_path / "port.toml"
    config.write_text(f"[[port]]\n{keys}\n")
    assert cause in network.pair()[0].uroce("serve", "--config", config, status=2).stderr


def test_doctor_passes_a_plain_user_and_finds_the_port_taken(network, tmp_path):
    host = network.pair()[0]
    nobody = User(public_copy(network))
    (config := nobody.folder / "small.toml").write_text(SMALL_BUFFERS)
    flags = ["--udp", "eth0", "--config", config]
    checks = doctor(host, *flags, **nobody.options)
    assert "208 KiB, for a window of 46 packets" in checks["socket_buffer"]["message"]
    assert "is free" in checks["udp_port"]["message"]

    network.daemon(host, "--iface", "eth0", socket=tmp_path / "other")
    checks = doctor(host, *flags, faults=["udp_port"], **nobody.options)
    assert checks["udp_port"]["message"] in nobody.uroce(host, "serve", *flags, status=1).stderr


def test_doctor_warns_of_a_buffer_that_the_kernel_holds_down(network, tmp_path):
    """The limit is the machine's, so the kernel's answer comes from a stand-in."""
    library = shared_library(tmp_path / "limit.so", """
        #include <sys/socket.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int getsockopt(int fd, int level, int name, void* value, socklen_t* size) {
          const long result = syscall(SYS_getsockopt, fd, level, name, value, size);
          if (level == SOL_SOCKET && name == SO_RCVBUF) *(int*)value = 2 * 212992;
          return (int)result;
        }""")
    checks = doctor(network.pair(mtu=4200)[0], "--udp", "eth0", warnings=["socket_buffer"],
                    env={"LD_PRELOAD": str(library)})
    assert "416 KiB, for a window of 25 packets" in checks["socket_buffer"]["message"]
    assert "net.core.rmem_max=4194304" in checks["socket_buffer"]["commands"][0]


def test_doctor_checks_the_running_daemons_port(network):
    [daemon] = udp_daemons(network, network.pair()[0])
    checks = {check["name"]: check for check in daemon.json("doctor")["checks"]}
    assert "The running daemon has" in checks["udp_port"]["message"]


@pytest.mark.parametrize("address", ["10.0.0.1", "fd00::1"])
def test_a_peer_with_no_daemon_is_named_and_holds_up_nothing(network, address):
    hosts = network.dual_pair()
    [client] = udp_daemons(network, hosts[1])
    hopeless = programs.start(client, "rping", "-c", "-a", address, "-p", 7175)
    entry = client.wait_for_reason("peer_unreachable")
    assert entry["explanation"] == f"An ICMP error came from {address}: Connection refused."
    hopeless.kill()
    rping(*udp_daemons(network, hosts[0]), client, address)


@pytest.mark.parametrize("address", ["10.0.0.1", "fd00::1"])
def test_a_narrower_link_on_the_way_is_named_and_its_fix_works(network, address):
    *hosts, _ = network.routed_pair(mtus=(1500, 4200))
    hosts[0].ip("link set eth0 mtu 4200")  # Only the router's end stays narrow.
    server, client = udp_daemons(network, *hosts)
    options = ["-a", address, "-S", 5000, "-C", 1]
    stuck = [programs.start_server(server, "rping", "-s", *options, cm=True, port=7174),
             programs.start(client, "rping", "-c", *options)]
    assert "[port] mtu = 1500" in client.wait_for_reason("exceeds_path_mtu")["fix"]
    for process in stuck:
        process.kill()
    for daemon in (server, client):
        daemon.stop()
    rping(*udp_daemons(network, *hosts, config="port.mtu = 1500"), address)


def test_a_group_beyond_the_kernels_limits_is_refused(network):
    [daemon] = udp_daemons(network, network.pair()[0])
    script = (ROOT / "tests/wire/member_script.py").read_text()
    groups = [f"239.2.{n // 250}.{n % 250}" for n in range(16 * 20 + 1)]
    command = [sys.executable, "-c", script, "cm", "10.0.0.1"]
    assert "joined" in programs.run(daemon, *command, *groups[:-1])
    programs.run(daemon, *command, *groups, status=1)
    assert daemon.why("group_not_joined")
