"""What doctor and the errors say of a confined user, an old glibc and a ConnectX."""
import re
import shutil
import sys

import pytest

from doctor.test_doctor import NO_CAPABILITIES, after, doctor
from harness import ROOT, UROCE, programs, require_tool
from harness.default_container import default_container
from harness.users import public_copy

FILTER = """
import os, seccomp, sys
rules = seccomp.SyscallFilter(seccomp.ALLOW)
rules.add_rule({action}, "{call}")
rules.load()
os.execvp(sys.argv[1], sys.argv[1:])
"""
# The limit is that of the user namespace made here. Root may map itself only with CAP_SETFCAP.
PLAIN = ("setpriv", "--inh-caps=-all", "--bounding-set=-all,+setfcap")
LIMITED = ("unshare", "-Ur", "sh", "-ec", 'echo 0 >/proc/sys/user/$0; exec "$@"')


def filtered(call, action="seccomp.ERRNO(1)"):
    return (sys.executable, "-c", FILTER.format(call=call, action=action))


def with_setting(name, value):
    """A kernel that has this setting, and makes a user namespace but refuses to map a user in it,
    as Ubuntu's does."""
    return (*after(f"mount -t tmpfs none /proc/sys/kernel; echo {value} >/proc/sys/kernel/{name}"),
            *NO_CAPABILITIES)


REFUSALS = {
    "user.max_user_namespaces is 0": (*LIMITED, "max_user_namespaces", *PLAIN),
    "user.max_net_namespaces is 0": (*LIMITED, "max_net_namespaces", *PLAIN),
    "kernel.unprivileged_userns_clone is 0": with_setting("unprivileged_userns_clone", 0),
    "kernel.apparmor_restrict_unprivileged_userns is 1":
        with_setting("apparmor_restrict_unprivileged_userns", 1),
    "a seccomp filter refuses unshare": default_container()}


@pytest.mark.parametrize("cause", REFUSALS)
def test_doctor_and_the_python_module_name_what_refuses_a_namespace(host, cause):
    prefix = REFUSALS[cause]
    host.run(*prefix, "unshare", "-Urn", "true", status=1)
    check = doctor(host, prefix=prefix, warnings=["namespaces"])["namespaces"]
    assert cause in check["message"]
    said = host.run(*prefix, "env", f"PYTHONPATH={ROOT}/python", f"UROCE={UROCE}", sys.executable,
                    "-Bc", "import uroce; uroce.Daemon()", status=1).stderr
    assert "uroce.NamespaceError" in said
    assert all(text in said for text in (check["message"], check["fix"], *check["commands"]))


def test_the_fix_for_a_limit_of_no_namespaces_works(host):
    limited = (*LIMITED, "max_user_namespaces")
    [command] = doctor(host, prefix=(*limited, *PLAIN))["namespaces"]["commands"]
    fixed = (*limited, "sh", "-ec", f'{command} >&2; exec "$@"', "-", *PLAIN)
    assert "`unshare -Urn` gives" in doctor(host, prefix=fixed)["namespaces"]["message"]
    host.run(*fixed, "unshare", "-Urn", "true")


def test_no_fix_offers_a_namespace_where_that_is_refused(network):
    wired = network.pair()[0]
    for prefix, is_offered in ((PLAIN, True), ((*filtered("unshare"), *PLAIN), False)):
        checks = doctor(wired, "--iface", "eth0", prefix=prefix, faults=["interface"])
        assert ("unshare" in checks["interface"]["fix"]) == is_offered


def test_without_namespaces_the_demo_shows_a_verbs_program_and_says_what_to_do(host):
    said = host.run(*default_container(), "env", f"UROCE={UROCE}", sys.executable, "-B",
                    ROOT / "tools/demo.py", timeout=120).stdout
    assert "ping data: rdma-ping-2" in said and "[fault_injected]" in said
    assert "--cap-add SYS_ADMIN" in said.splitlines()[-1]


def test_the_example_that_needs_namespaces_says_so(host):
    said = host.run(*default_container(), "sh", ROOT / "examples/two-hosts.sh", status=1).stderr
    assert "cannot make namespaces here. `uroce doctor` says why" in said


@pytest.mark.parametrize("call, action", [
    *((call, "seccomp.ERRNO(1)")
      for call in ("clone3", "sched_setaffinity", "memfd_create", "eventfd2", "timerfd_create")),
    ("process_vm_readv", "seccomp.KILL_PROCESS")])
def test_a_filter_that_the_daemon_cannot_work_under_is_named(host, call, action):
    prefix = filtered(call, action)
    check = doctor(host, prefix=prefix, faults=["seccomp"])["seccomp"]
    assert f"{call}, so uroce cannot work" in check["message"] and f"allow {call}" in check["fix"]
    for command in (["serve"], ["run", "--", "ibv_devinfo"]):
        assert check["message"] in host.run(*prefix, UROCE, *command, status=1).stderr


@pytest.mark.parametrize("call", ["process_vm_readv", "process_vm_writev", "pidfd_open"])
def test_a_filter_that_programs_still_work_under_is_a_warning(network, host, call):
    prefix = filtered(call)
    assert call in doctor(host, prefix=prefix, warnings=["seccomp"])["seccomp"]["message"]
    daemon = network.daemon(host, prefix=prefix)
    programs.run_pair(daemon, daemon, ["ibv_rc_pingpong", "-g", 1, "-c", "-e", "-n", 10],
                      prefix=prefix)


def test_a_glibc_that_is_too_old_for_the_daemons_shim_is_named(network, host):
    folder = public_copy(network)
    shim = folder.parent / "lib/liburoce-shim.so"
    shim.write_bytes(shim.read_bytes().replace(b"GLIBC_2.34\0", b"GLIBC_9.99\0"))
    network.daemon(host, uroce=folder / "uroce")
    assert "GLIBC_9.99" in host.run("true", env={"LD_PRELOAD": str(shim)}, status=1).stderr
    message = doctor(host, faults=["shim"])["shim"]["message"]
    assert re.fullmatch(rf"The shim {shim} needs glibc 9.99, and /\S+/libc.so.6 is older.", message)
    for command in (["run", "--", "ibv_devinfo"], ["env"]):
        result = host.uroce(*command, status=1)
        assert message in result.stderr and result.stdout == ""


def test_so_is_an_old_glibc_that_one_program_brings_along(daemon, tmp_path):
    host = daemon.host
    libc = re.search(r"/\S+/libc.so.6", host.run("ldd", UROCE).stdout)[0]
    with open(shutil.copy(libc, tmp_path), "r+b") as older:
        older.seek(older.read().index(b"GLIBC_2.34\0"))
        older.write(b"GLIBC_1.34")
    host.run(require_tool("cc"), "-nostartfiles", f"-Wl,-rpath,{tmp_path}", "-o", tmp_path / "old",
             "-xc", "-", input="#include <unistd.h>\nvoid _start(void) { _exit(0); }")
    host.run(tmp_path / "old")
    assert f"needs glibc 2.34, and {tmp_path}/libc.so.6 is older" in daemon.uroce(
        "run", "--", tmp_path / "old", status=1).stderr


class MockCard:
    """The files that Linux has for a ConnectX, behind `eth0`."""

    def __init__(self, host, folder, driver="mlx5_core", below=False):
        self.host = host
        card = folder / "devices/0000:03:00.0"
        self.gid = card / "infiniband/mlx5_0/ports/1/gids/0"
        self.gid.parent.mkdir(parents=True)
        self.gid.touch()
        (card / "driver").symlink_to(f"../../bus/pci/drivers/{driver}")
        (card / "subsystem").symlink_to("../../bus/pci")
        interface = folder / "net/eth0"
        physical = folder / "net/eth1" if below else interface
        for each in {interface, physical}:
            each.mkdir(parents=True)
        (physical / "device").symlink_to(card)
        if below:
            (interface / "lower_eth1").symlink_to(physical)
        self.address = interface / "address"
        self.address.write_text(host.link()["address"] + "\n")
        self.prefix = after(f"mount --bind {folder}/net /sys/class/net")

    def doctor(self, **expected):
        return doctor(self.host, "--iface", "eth0", "--ip", "10.0.0.9/24", prefix=self.prefix,
                      **expected)


@pytest.mark.parametrize("below", [False, True], ids=["its own", "a VLAN's or a bond's"])
def test_a_connectx_with_roce_enabled_is_named_by_doctor_and_by_serve(network, tmp_path, below):
    card = MockCard(network.pair()[0], tmp_path, below=below)
    check = card.doctor(faults=["connectx"])["connectx"]
    assert "keeps UDP port 4791" in check["message"] and check["commands"] == [
        "devlink dev param set pci/0000:03:00.0 name enable_roce value false cmode driverinit",
        "devlink dev reload pci/0000:03:00.0"]
    log = network.daemon(card.host, "--iface", "eth0", prefix=card.prefix).log
    assert all(text in log for text in (check["message"], *check["commands"]))


@pytest.mark.parametrize("how", ["RoCE is disabled", "another driver", "another namespace's /sys"])
def test_no_other_card_is(network, tmp_path, how):
    card = MockCard(network.pair()[0], tmp_path, "ice" if how == "another driver" else "mlx5_core")
    if how == "RoCE is disabled":
        card.gid.unlink()
    elif how == "another namespace's /sys":
        card.address.write_text("02:00:00:00:00:99\n")
    assert "connectx" not in card.doctor()
    assert "4791" not in network.daemon(card.host, "--iface", "eth0", prefix=card.prefix).log
