"""verbs-check's cases, and what the daemon tells of its clients."""
import re
import time

import pytest

from harness import built, programs, unavailable
from harness.puppet import Puppet
from harness.users import User, can_change_user, public_copy

HEAVY = ("gib_", "limits_")
# They need glibc's allocator, or a process with no sanitizer's thread and shadow in it.
UNSANITIZED = ("glibc_", "habit_")
NEEDS_A_SMALL_MTU = "refuse_path_mtu"


def passes(place, program, choose, *flags, **options):
    names = [name for name in programs.run(place, program, "--list", **options).split()
             if choose(name) and name != NEEDS_A_SMALL_MTU]
    assert names
    output = programs.run(place, program, *flags, *names, timeout=900, **options)
    assert output.splitlines() == [f"ok {name}" for name in names]


def is_light(name):
    return not name.startswith((*HEAVY, "user_"))  # Those leave root, and so its daemon.


def test_every_case_passes_for_nobody_with_no_daemon_started(network, host):
    folder = public_copy(network, "verbs-check")
    nobody = User(folder)
    network.callback(programs.stop_lingering_daemon, host, **nobody.options)
    passes(host, folder / "verbs-check",
           lambda name: can_change_user() or not name.startswith("user_"), **nobody.options)


def test_the_cases_pass_on_two_lcores_over_ipv6_at_a_small_mtu(network):
    daemon = network.daemon(network.pair()[0], "--iface", "eth0", "--lcores", 2)
    assert programs.run(daemon, built("verbs-check"), NEEDS_A_SMALL_MTU).startswith("ok")
    passes(daemon, built("verbs-check"), is_light, "--gid", 0)
    assert all(lcore["rx_packets"] for lcore in daemon.stats()["lcores"])


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_the_cases_pass_in_a_sanitized_program(network, host, sanitizer):
    program = built(f"verbs-check-{sanitizer}")
    # Older runtimes cannot start where the kernel randomises many address bits.
    fixed_layout = ["setarch", "-R"]
    if host.run(*fixed_layout, "true", status=None).returncode != 0:
        fixed_layout = []
    if host.run(*fixed_layout, program, "--list", status=None).returncode != 0:
        unavailable(f"{sanitizer} does not start on this machine")
    passes(network.daemon(host), program,
           lambda name: name.startswith("habit_exec")
           or is_light(name) and not name.startswith(UNSANITIZED), prefix=fixed_layout)


def test_why_names_the_field_and_the_value_of_a_refused_verb(network, host):
    daemon = network.daemon(host)
    programs.run(daemon, built("verbs-check"), "refuse_")
    told = "\n".join(entry["explanation"] for entry in daemon.why())
    for sentence in ("ibv_create_qp: cap.max_inline_data is 1048576, and the limit is 512",
                     "ibv_create_qp: cap.max_send_sge is 33, and the limit is 32",
                     "ibv_create_cq: cqe is 0",
                     "the step from INIT to RTR needs IBV_QP_DEST_QPN",
                     "a QP cannot go from RESET to RTS",
                     "ibv_destroy_cq: the CQ is still used",
                     "cannot be registered: they are not all mapped and writable"):
        assert sentence in told


def test_256_inline_bytes_work_and_probing_for_more_leaves_the_log_quiet(network, host):
    daemon = network.daemon(host)
    programs.run_pair(daemon, daemon, ["ib_send_lat", "-F", "-n", 5, "-I", 256, "-s", 256])
    started = time.monotonic()
    programs.run(daemon, built("verbs-check"), *["refuse_inline_size"] * 100)
    assert daemon.reasons()["verb_above_limit"] >= 100
    minutes = 1 + (time.monotonic() - started) // 60
    assert daemon.log.count("max_inline_data") <= 3 * minutes


def test_status_lists_each_client_with_its_command_qps_and_regions(network, host):
    daemon = network.daemon(host)
    puppets = [Puppet(daemon), Puppet(daemon)]
    status = daemon.status()
    text = daemon.uroce("status").stdout
    for puppet, client in zip(puppets, status["clients"], strict=True):
        assert (client["pid"], client["command"]) == (puppet.pid, str(built("verbs-puppet")))
        assert client["qps"] == [puppet.qpn]
        assert [(mr["addr"], mr["size"], mr["rkey"]) for mr in client["mrs"]] == [
            (puppet.address, 65536, puppet.key)]
        assert re.search(rf"pid {puppet.pid} .*verbs-puppet", text)
    assert {(qp["qpn"], qp["pid"]) for qp in status["qps"]} == {(p.qpn, p.pid) for p in puppets}
