"""A daemon of root's that a group shares."""
import pytest

from harness import programs
from harness.puppet import SUCCESS, Puppet
from harness.users import User, public_copy, require_other_users

GROUP = 4791


@pytest.fixture(scope="module")
def folder(module_network):
    require_other_users()
    return public_copy(module_network, "verbs-check", "verbs-puppet")


@pytest.fixture
def daemon(network, host, folder):
    return network.daemon(host, config=f"daemon.group = {GROUP}", uroce=folder / "uroce",
                          umask=0o077)


@pytest.fixture
def members(folder):
    return User(folder, 60001, [GROUP]), User(folder, 60002, [GROUP])


def test_members_talk_to_each_other_through_their_own_memory_files(daemon, folder, members):
    a, b = (Puppet(daemon, folder / "verbs-puppet", **member.options) for member in members)
    assert [client["uid"] for client in daemon.status()["clients"]] == [60001, 60002]
    assert {f"/proc/{pid}/task/{pid}/mem" for pid in (a.pid, b.pid)} <= set(
        programs.open_files(daemon.pid).values())
    a.join(b)
    a.do("write", 1, b.address, b.key, a.key)
    assert a.completions(1) == [(1, SUCCESS)]
    assert b.word() == a.qpn


def test_every_operation_works_for_a_member(daemon, folder, members):
    programs.run(daemon, folder / "verbs-check", "rc_bytes", "uc_bytes", "ud_bytes", "post_",
                 "error_unmapped", "refuse_read_only", "context_", timeout=300,
                 **members[0].options)
    assert daemon.stats()["totals"]["atomics"] > 0


def test_a_member_sees_only_its_own_clients_and_refusals(daemon, host, folder, members):
    owner, other = members
    puppet = Puppet(daemon, folder / "verbs-puppet", **owner.options)
    programs.run(daemon, folder / "verbs-check", "refuse_no_grh", "error_bad_rkey", **owner.options)
    assert {"grh_required", "rkey_unknown"} <= {e["reason"] for e in owner.json(host, "why")}
    assert [client["pid"] for client in owner.json(host, "status")["clients"]] == [puppet.pid]

    assert other.json(host, "why") == []
    status = other.json(host, "status")
    assert status["clients"] == status["qps"] == other.json(host, "stats")["qps"] == []
    assert "only the daemon's user" in other.uroce(host, "why", "--clear", status=1).stderr
    assert daemon.why("grh_required")


def test_a_user_outside_the_group_is_refused(daemon, host, folder):
    outsider = User(folder, 60003)
    for command in (["status"], ["why"], ["run", "--", "true"]):
        result = outsider.uroce(host, command[0], "--socket", "@uroce/0", *command[1:], status=1)
        assert "does not admit this user" in result.stderr
    # Nor does the shim get in with the variables that an admitted user would have.
    variables = [f"{name}={value}" for name, value in daemon.json("env").items()]
    result = host.run(*outsider.options["prefix"], *variables, "ibv_devinfo", status=None)
    assert "Failed to open device" in result.stderr
    refusal = daemon.why("open_refused")[-1]
    assert refusal["actual"] == 60003 and "[daemon] group" in refusal["message"]
    assert daemon.status()["clients"] == []


def test_a_user_outside_the_group_gets_a_daemon_of_their_own(network, daemon, host, folder):
    outsider = User(folder, 60003)
    network.callback(programs.stop_lingering_daemon, host, **outsider.options)
    puppet = Puppet(host, folder / "verbs-puppet", **outsider.options)
    assert [client["pid"] for client in outsider.json(host, "status")["clients"]] == [puppet.pid]
    assert daemon.status()["clients"] == []


def test_an_entry_point_may_start_the_daemon_and_then_become_a_member(host, folder, members,
                                                                      tmp_path):
    (tmp_path / "c.toml").write_text(f"daemon.group = {GROUP}")
    script = f"""{folder}/uroce serve --config c.toml >log 2>&1 &
        until grep -qs ready log; do sleep 0.05; done; exec "$@" """
    result = host.run("unshare", "-pf", "--mount-proc", "--kill-child", "sh", "-c", script, "sh",
                      *members[0].options["prefix"], folder / "uroce", "run", "--", "ibv_devices",
                      cwd=tmp_path)
    assert "rxe0" in result.stdout
