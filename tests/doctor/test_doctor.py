"""Each check on a machine that really has the fault. Those that need a PCI NIC or the kernel's rxe
are in tests/interop."""
import errno
import json
import shutil
import socket
import struct
from pathlib import Path

import pytest

from harness import UROCE, programs, wait_until
from harness.users import NOBODY, User, public_copy, require_other_users

NO_CAPABILITIES = ("setpriv", "--inh-caps=-all", "--bounding-set=-all")
MAY_WARN = ("ptrace", "namespaces", "memlock")
YAMA = "mount -t tmpfs none /proc/sys/kernel; mkdir /proc/sys/kernel/yama; " \
       "echo {} >/proc/sys/kernel/yama/ptrace_scope"


def doctor(host, *arguments, faults=(), warnings=(), prefix=(), uroce=UROCE, **options):
    """The checks by name, once it is clear that just these have a fault or a warning."""
    result = host.run(*prefix, uroce, "doctor", "--json", *arguments, status=1 if faults else 0,
                      **options)
    report = json.loads(result.stdout)
    checks = {check["name"]: check for check in report["checks"]}
    assert report["ok"] == (not faults)
    for name, check in checks.items():
        assert (check["fix"] is None) == (check["status"] == "ok"), check
        if name in faults or name in warnings:
            assert check["status"] == ("fault" if name in faults else "warning"), check
        else:  # The machine itself may deserve a warning for these.
            assert check["status"] in ("ok", name in MAY_WARN and "warning"), check
    assert {*faults, *warnings} <= {*checks}
    return checks


def after(script):
    """A prefix that first runs `script`, with mounts of its own."""
    return ("unshare", "-m", "sh", "-ec", f'{script}; exec "$@"', "-")


def apply(host, check):
    assert check["commands"]
    host.run("sh", "-ec", "\n".join(check["commands"]))


def library(pattern):
    return next(Path("/usr/lib").glob(f"*-linux-gnu/{pattern}")).resolve()


@pytest.fixture
def wired(network):
    return network.pair()[0]


@pytest.fixture
def public(network):
    require_other_users()
    return public_copy(network)


def test_a_sound_machine_passes_every_check_and_is_left_with_no_daemon(wired):
    checks = doctor(wired, "--iface", "eth0")
    assert [*checks] == ["provider", "shim", "ptrace", "seccomp", "namespaces", "socket",
                         "variables", "interface", "mtu", "kernel_rxe", "memlock"]
    assert "1500 gives an RDMA MTU of 1024" in checks["mtu"]["message"]
    assert "no daemon" in wired.uroce("status", status=1).stderr


def test_the_text_has_the_cause_the_fix_and_its_command(wired):
    wired.ip("link set eth0 down")
    lines = [" ".join(line.split())
             for line in wired.uroce("doctor", "--iface", "eth0", status=1).stdout.splitlines()]
    at = lines.index("fault interface eth0 is down, or has no carrier.")
    assert lines[at + 1].startswith("Fix: ") and lines[at + 2] == "ip link set eth0 up"


@pytest.mark.parametrize("command", ["doctor", "serve"])
def test_a_malformed_pci_address_is_bad_usage(host, command):
    assert '--pci: "eth0" is not a PCI address' in host.uroce(command, "--pci", "eth0",
                                                              status=2).stderr


@pytest.mark.parametrize("script, cause", [
    ("mount --bind /dev/null {verbs}", "libibverbs does not load"),
    ("mount -t tmpfs none {provider.parent}", "The rxe provider does not load: it is not in"),
    ("mount --bind /dev/null {provider}", "The rxe provider does not load"),
    ("mount --bind /dev/null /etc/libibverbs.d/rxe.driver", "No file in /etc/libibverbs.d")])
def test_a_broken_provider_is_a_fault_just_when_programs_fail(network, host, script, cause):
    prefix = after(script.format(verbs=library("libibverbs.so.1"),
                                 provider=library("libibverbs/librxe-rdmav*.so")))
    network.daemon(host)
    assert cause in doctor(host, prefix=prefix, faults=["provider"])["provider"]["message"]
    assert "rxe0" not in programs.run(host, "ibv_devinfo", prefix=prefix, status=None)


def test_both_fixes_for_a_provider_that_is_not_enabled_work(network, host):
    hide = "mount -t tmpfs none /etc/libibverbs.d"
    network.daemon(host)
    commands = doctor(host, prefix=after(hide), faults=["provider"])["provider"]["commands"]
    for fixed in (dict(prefix=after("; ".join([hide, *commands]))),
                  dict(prefix=after(hide), env={"RDMAV_DRIVERS": "rxe"})):
        doctor(host, **fixed)
        assert "rxe0" in programs.run(host, "ibv_devinfo", **fixed)


def test_no_librdmacm_is_only_a_warning(host):
    prefix = after(f"mount --bind /dev/null {library('librdmacm.so.1')}")
    assert "librdmacm" in doctor(host, prefix=prefix, warnings=["provider"])["provider"]["message"]


def test_a_shim_that_is_missing_or_cut_short_is_a_fault(host, tmp_path):
    prefix = tmp_path / "with space"
    (prefix / "lib").mkdir(parents=True)
    (prefix / "bin").mkdir()
    uroce = shutil.copy(UROCE, prefix / "bin")
    shim = prefix / "lib/liburoce-shim.so"
    whole = (UROCE.parents[1] / "lib" / shim.name).read_bytes()
    assert "No such file" in doctor(host, uroce=uroce, faults=["shim"])["shim"]["message"]
    shim.write_bytes(whole[:5000])
    assert f"{shim} is damaged" in doctor(host, uroce=uroce, faults=["shim"])["shim"]["message"]
    shim.write_bytes(whole)
    assert doctor(host, uroce=uroce)["shim"]["message"] == f"{shim} loads."


def test_with_a_daemon_it_is_the_daemons_shim_and_folder_that_count(network, host):
    folder = public_copy(network)
    network.daemon(host, uroce=folder / "uroce")
    hidden = doctor(host, prefix=after("mount -t tmpfs none /dev/shm"), faults=["shim"])
    assert "is not visible here" in hidden["shim"]["message"]
    (folder.parent / "lib/liburoce-shim.so").unlink()
    assert "restart the daemon" in doctor(host, faults=["shim"])["shim"]["fix"]


@pytest.mark.parametrize("scope, prefix, status", [
    (1, NO_CAPABILITIES, "ok"), (2, (), "ok"), (2, NO_CAPABILITIES, "warning"), (3, (), "warning")])
def test_a_ptrace_scope_that_bars_the_daemon_is_a_warning(host, scope, prefix, status):
    check = doctor(host, prefix=(*after(YAMA.format(scope)), *prefix))["ptrace"]
    assert check["status"] == status and f"ptrace_scope is {scope}" in check["message"]


def test_with_no_way_to_a_programs_memory_it_is_a_fault(host):
    prefix = after(YAMA.format(3) + "; mount --bind /dev/null /proc/$$/mem")
    assert "out of reach" in doctor(host, prefix=prefix, faults=["ptrace"])["ptrace"]["message"]


def test_memlock_matters_only_to_a_port_with_rings(network, wired):
    def limited(kib):
        return ("prlimit", f"--memlock={kib << 10}", "setpriv", "--bounding-set=-ipc_lock")
    assert doctor(wired, prefix=limited(64))["memlock"]["status"] == "ok"
    check = doctor(wired, "--iface", "eth0", prefix=limited(64), faults=["memlock"])["memlock"]
    assert "is 64 KiB" in check["message"] and "8192" in check["fix"]
    wired.run(*limited(64), UROCE, "serve", "--iface", "eth0", status=1)
    doctor(wired, "--iface", "eth0", prefix=limited(1024), warnings=["memlock"])
    network.daemon(wired, "--iface", "eth0", prefix=limited(1024))


def test_an_interface_must_exist_be_up_and_be_ours_to_open(wired):
    absent = doctor(wired, "--iface", "eth9", faults=["interface"])["interface"]
    assert '"eth9"' in absent["message"] and "eth0" in absent["fix"]
    barred = doctor(wired, "--iface", "eth0", prefix=NO_CAPABILITIES, faults=["interface"])
    assert "CAP_NET_RAW" in barred["interface"]["fix"]
    wired.ip("link set eth0 down")
    down = doctor(wired, "--vdev", "af_packet0,iface=eth0", faults=["interface"])
    apply(wired, down["interface"])
    wait_until(lambda: wired.link()["operstate"] == "UP", "eth0 to come up")
    doctor(wired, "--iface", "eth0")


def test_an_interface_with_no_address_is_a_warning_unless_the_device_has_its_own(wired):
    wired.ip("address flush dev eth0 scope global")
    doctor(wired, "--iface", "eth0", warnings=["interface"])
    doctor(wired, "--iface", "eth0", "--ip", "10.0.0.9/24")


def test_the_mtu_must_carry_the_configs_qps(network, wired, tmp_path):
    config = tmp_path / "uroce.toml"
    config.write_text('[port]\niface = "eth0"\n[[qp]]\nname = "wide"\nmtu = 4096')
    check = doctor(wired, "--config", config, faults=["mtu"])["mtu"]
    assert 'MTU of 1500, and QP "wide" needs 4180' in check["message"]
    apply(wired, check)
    assert "RDMA MTU of 4096" in doctor(wired, "--config", config)["mtu"]["message"]
    config.write_text('[port]\niface = "eth0"\nmtu = 1500\n[[qp]]\nname = "wide"\nmtu = 4096')
    assert "[port] mtu" in doctor(wired, "--config", config, faults=["mtu"])["mtu"]["fix"]
    config.write_text('[port]\niface = "eth0"\nmtu = 9000')
    doctor(wired, "--config", config, warnings=["mtu"])
    wired.ip("link set eth0 mtu 300")
    doctor(wired, "--iface", "eth0", faults=["mtu"])


def test_the_running_daemons_interface_is_checked_with_no_privilege(network, wired):
    daemon = network.daemon(wired, "--iface", "eth0")
    checks = doctor(wired, prefix=NO_CAPABILITIES)
    assert f"pid {daemon.pid}" in checks["socket"]["message"]
    assert checks["interface"]["message"] == "eth0 is up."
    wired.ip("link set eth0 down")
    doctor(wired, faults=["interface"])


def test_a_socket_that_serve_cannot_make_is_a_fault(host, tmp_path):
    (tmp_path / "file").touch()
    for path, cause in (("file", "is not a socket"), ("gone/s", "No such file"),
                        ("s" * 120, "too long")):
        check = doctor(host, "--socket", tmp_path / path, faults=["socket"])["socket"]
        assert cause in check["message"]
        assert host.uroce("serve", "--socket", tmp_path / path, status=None).returncode != 0
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(tmp_path / "stale"))
    assert "was killed" in doctor(host, "--socket", tmp_path / "stale")["socket"]["message"]


def test_another_users_daemon_on_the_socket_is_a_fault(network, host, public):
    network.daemon(host, "--socket", "@theirs", **User(public).options)
    check = doctor(host, "--socket", "@theirs", faults=["socket"])["socket"]
    assert f"belongs to user {NOBODY}" in check["message"]


def test_a_system_daemon_that_does_not_admit_the_user_is_a_warning(network, host, public):
    network.daemon(host, config="[daemon]\ngroup = 4242", uroce=public / "uroce")
    outsider = doctor(host, warnings=["socket"], **User(public).options)["socket"]
    assert "does not admit this user" in outsider["message"]
    member = doctor(host, **User(public, groups=[4242]).options)["socket"]
    assert "answers on @uroce/system" in member["message"]


def test_with_a_daemon_the_device_is_opened_and_the_variables_are_followed(daemon, host):
    outside = doctor(host)
    assert "opens the device" in outside["device"]["message"]
    assert "only under `uroce run`" in outside["variables"]["message"]
    assert "lead to the daemon" in doctor(host, env=daemon.json("env"))["variables"]["message"]


@pytest.mark.parametrize("name, value, cause", [
    ("LD_PRELOAD", None, "LD_PRELOAD does not name the shim"),
    ("LD_PRELOAD", "/gone/liburoce-shim.so", "which is not there"),
    ("UROCE_SOCKET", None, "UROCE_SOCKET is not set"),
    ("UROCE_SOCKET", "@gone", "@gone, where none answers"),
    ("UROCE_SYSFS", None, "UROCE_SYSFS is not set"),
    ("UROCE_SYSFS", "/gone", "but the daemon's folder is")])
def test_a_variable_that_is_lost_or_wrong_is_a_fault(daemon, host, name, value, cause):
    variables = {key: text for key, text in {**daemon.json("env"), name: value}.items() if text}
    assert cause in doctor(host, env=variables, faults=["variables"])["variables"]["message"]
    assert "PORT_ACTIVE" not in host.run("ibv_devinfo", env=variables, status=None).stdout


def test_variables_that_outlast_their_daemon_are_a_fault(daemon, host):
    variables = daemon.json("env")
    daemon.stop()
    assert "none answers" in doctor(host, env=variables,
                                    faults=["variables"])["variables"]["message"]


def test_a_shim_that_is_not_the_daemons_is_a_fault(network, daemon, host):
    other = public_copy(network).parent / "lib/liburoce-shim.so"
    check = doctor(host, env={**daemon.json("env"), "LD_PRELOAD": str(other)}, faults=["variables"])
    assert "but the daemon's shim is" in check["variables"]["message"]


def test_a_device_that_does_not_open_is_a_fault(network, host):
    daemon = network.daemon(host, prefix=["prlimit", "--fsize=4000"])
    assert "cannot open /dev/infiniband/uverbs" in doctor(host,
                                                          faults=["device"])["device"]["message"]
    shutil.rmtree(f"{daemon.status()['sysfs']}/dev")
    assert "has lost the device's nodes" in doctor(host, faults=["device"])["device"]["message"]


def test_why_names_a_shim_of_another_build(network, host, tmp_path):
    open_channel, first_version = 3, 1
    daemon = network.daemon(host, socket=tmp_path / "socket")
    with socket.socket(socket.AF_UNIX) as shim:
        shim.connect(str(tmp_path / "socket"))
        shim.sendall(struct.pack("IIIIQ", open_channel, 16, first_version, 0, 1))
        assert struct.unpack("II", shim.recv(8, socket.MSG_WAITALL)) == (errno.EPROTO, 0)
    assert any("another build" in entry["message"] for entry in daemon.why("open_refused"))
