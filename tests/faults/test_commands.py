"""Setting faults: the commands, their mistakes, and whose traffic a fault reaches."""
import re

import pytest

from faults.script import add, applied, listed
from harness import built, programs, wait_until
from harness.puppet import FLUSHED, RETRY_EXCEEDED, SUCCESS, Puppet
from harness.users import User, public_copy, require_other_users

MISTAKES = {
    "explode": "must be one of: drop, duplicate",
    "drop colour=red": 'no field "colour"',
    "drop direction=up": "one of: tx, rx, both",
    "drop qp=nobody": "the name of a static QP",
    "drop opcode=write,wibble": "numbers or names",
    "drop opcode=write,": "numbers or names",
    "drop psn=16777216": "from 0 to 16777215",
    "drop try=0": "from 1 to",
    "drop count=-1": "a whole number",
    "drop probability=2": "a percentage such as 2%",
    "drop probability=nan": "a percentage such as 2%",
    "drop seed=soon": "a whole number",
    "drop delay=1ms": "delay does not apply to the action drop",
    "delay delay=10": "a time with its unit",
    "nak nak=rude": "one of: sequence",
    "rnr direction=tx": "the receiver of a request",
    "port-down qp=5": "qp does not apply",
    "fail-alloc object=pony": "one of: pd, mr",
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_bad_usage_wherever_it_is_made(rig, tmp_path, words):
    daemon = rig.daemon
    action, *fields = words.split()
    lines = [f'{key} = "{value}"' for key, value in [("action", action),
                                                     *(field.split("=") for field in fields)]]
    (tmp_path / "config.toml").write_text("\n".join(["[[fault]]", *lines]))
    for command in (["fault", "add", action, *fields], ["run", "--fault", words, "--", "true"]):
        assert MISTAKES[words] in daemon.uroce(*command, status=2).stderr
    complaint = daemon.uroce("serve", "-c", tmp_path / "config.toml", status=2).stderr
    assert f"config.toml:{len(lines) + 1}" in complaint
    assert ("colour" if "colour" in words else MISTAKES[words]) in complaint
    assert listed(daemon) == []


@pytest.mark.parametrize("command, complaint", [
    ("fault add drop delay", "one action"),
    ("fault add drop psn=1 --psn 2", "psn is given twice"),
    ("run --loss lots -- true", "a percentage"),
    ("run --loss 1% --seed x -- true", "seed is")])
def test_a_bad_command_line_is_explained(rig, command, complaint):
    assert complaint in rig.daemon.uroce(*command.split(), status=2).stderr


def test_faults_are_listed_and_cleared_one_or_all(daemon):
    first, second, _ = (add(daemon, words)["id"] for words in ("ecn", "drop --psn +3", "rnr"))
    assert re.search(rf"{second} +drop +psn=\+3 +all +0 +0", daemon.uroce("fault", "list").stdout)
    daemon.uroce("fault", "clear", "--", first)
    assert [fault["action"] for fault in listed(daemon)] == ["drop", "rnr"]
    assert f"no fault {first}" in daemon.uroce("fault", "clear", first, status=1).stderr
    assert daemon.json("fault", "clear") == {"removed": 2}
    assert "No faults" in daemon.uroce("fault", "list").stdout


def test_a_user_has_64_faults_until_one_is_cleared(daemon):
    programs.start(daemon, "sleep", 600, flags=["--fault", "ecn"] * 64)
    faults = wait_until(lambda: listed(daemon), "the run's faults")
    one_more = ["run", "--fault", "ecn", "--", "true"]
    assert "may have 64 faults" in daemon.uroce(*one_more, status=1).stderr
    daemon.uroce("fault", "clear", faults[0]["id"])
    daemon.uroce(*one_more)


def joined(daemon, *program, timeout=17, **options):
    a, b = Puppet(daemon, *program, **options), Puppet(daemon, *program, **options)
    a.join(b, timeout)
    return a, b


def write(a, b, number=1):
    """The status of a's Write to b, which is a's work request with that number."""
    a.do("write", number, b.address, b.key, a.key)
    return dict(a.completions(number))[number]


def test_a_runs_faults_touch_only_its_command_and_end_with_it(daemon):
    unlucky, target = Puppet(daemon, flags=["--loss", "100%"]), Puppet(daemon)
    unlucky.join(target, timeout=12)
    assert write(*joined(daemon)) == SUCCESS
    assert applied(daemon) == [0]
    assert write(unlucky, target) == RETRY_EXCEEDED
    assert applied(daemon) == [8]
    unlucky.process.kill()
    wait_until(lambda: listed(daemon) == [], "the fault to end with its command")


def test_a_runs_faults_reach_its_children(daemon):
    output = programs.run(daemon, "sh", "-c", "ibv_rc_pingpong -g 1; echo $?",
                          flags=["--fault", "fail-alloc object=pd"])
    assert "Couldn't allocate PD\n1" in output


def test_a_run_cannot_take_the_port_down(daemon):
    result = daemon.uroce("run", "--fault", "port-down", "--", "true", status=1)
    assert "everyone's traffic" in result.stderr


def test_pid_matches_one_process(daemon):
    unlucky, target = joined(daemon, timeout=12)
    add(daemon, f"drop pid={unlucky.pid}")
    assert write(*joined(daemon)) == SUCCESS
    assert write(unlucky, target) == RETRY_EXCEEDED


def test_a_program_whose_qp_is_failed_gets_an_event_and_its_flushes(daemon):
    qp_fatal = 1
    a, _ = joined(daemon)
    a.do("receive", 7, 8)
    add(daemon, f"fail-qp qp={a.qpn}")
    assert a.completions(1) == [(7, FLUSHED)]
    assert a.events(1) == [qp_fatal]


def test_a_program_hears_of_the_port_going_down_and_up(daemon):
    port_active, port_error = 9, 10
    a, b = joined(daemon)
    add(daemon, "port-down for=100ms")
    assert a.events(2) == [port_error, port_active]
    assert write(a, b) == SUCCESS


@pytest.mark.parametrize("kind, case", [
    *((kind, "rc_bytes_fetch_add") for kind in ("pd", "mr", "cq", "qp")), ("ah", "ud_grh"),
    ("srq", "srq_shared"), ("mw", "window_type1_range"), ("channel", "channel_arming")])
def test_fail_alloc_fails_one_kind_of_object_with_enomem(daemon, kind, case):
    add(daemon, f"fail-alloc object={kind} count=1")
    output = programs.run(daemon, built("verbs-check"), case, status=1)
    [failure] = re.findall("FAIL.*", output)
    assert re.search(rf"ibv_\w*{kind}.*errno 12", failure), output


def test_a_runs_seed_repeats_its_choices(daemon):
    def marks(*flags):
        a = Puppet(daemon, flags=["--fault", "ecn direction=tx probability=50%", *flags])
        b = Puppet(daemon)
        a.join(b)
        counts = []
        for number in range(1, 13):
            assert write(a, b, number) == SUCCESS
            counts += applied(daemon)
        output = a.process.output
        a.finish()
        b.finish()
        wait_until(lambda: listed(daemon) == [], "the run to end")
        return counts, output

    first, output = marks()
    assert marks("--seed", re.search(r"--seed (\d+) repeats", output)[1])[0] == first
    assert marks("--seed", "1")[0] != marks("--seed", "2")[0]


def test_an_admitted_user_reaches_only_their_own_traffic_and_faults(network, host):
    require_other_users()
    folder = public_copy(network, "verbs-puppet")
    daemon = network.daemon(host, config="daemon.group = 4791", uroce=folder / "uroce")
    victim, meddler = User(folder, 60001, [4791]), User(folder, 60002, [4791])
    a, b = joined(daemon, folder / "verbs-puppet", **victim.options)
    others = [victim.json(host, "fault", "add", "ecn")[0]["id"], add(daemon, "rnr")["id"]]

    for words in (f"fail-qp qp={a.qpn}", f"drop pid={a.pid}", "drop", "fail-alloc object=mw"):
        meddler.uroce(host, "fault", "add", *words.split())
    assert "everyone's" in meddler.uroce(host, "fault", "add", "port-down", status=1).stderr
    assert write(a, b) == SUCCESS
    assert [(fault["uid"], fault["matched"]) for fault in meddler.json(host, "fault", "list")] == [
        (60002, 0)] * 4
    assert meddler.json(host, "why") == [] != victim.json(host, "why")
    assert write(*joined(daemon, folder / "verbs-puppet", timeout=12,
                         **meddler.options)) == RETRY_EXCEEDED

    for number in others:
        meddler.uroce(host, "fault", "clear", number, status=1)
    assert meddler.json(host, "fault", "clear") == {"removed": 4}
    assert [fault["id"] for fault in listed(daemon)] == others
