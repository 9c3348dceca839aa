"""The GitHub action and the example job, under a stand-in for the runner."""
import hashlib
import itertools
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

from harness import ROOT, programs, wait_until
from harness.runner import Job
from harness.users import User, can_change_user, public_copy

STEPS = yaml.safe_load((ROOT / "examples/github-actions.yml").read_text())["jobs"]["test"]["steps"]
NAME = "uroce-0.0.0-linux-any"


@pytest.fixture(scope="module")
def archive(module_network):
    """This build, laid out as an archive. tests/systems gives the action a real one."""
    build = public_copy(module_network).parent
    top = build / NAME
    top.mkdir()
    for name in ("bin", "lib"):
        (build / name).rename(top / name)
    for source, target in (("python/uroce", "lib/python/uroce"), ("configs", "share/uroce/configs"),
                           ("examples", "share/uroce/examples")):
        shutil.copytree(ROOT / source, top / target)
    module_network.host().run("tar", "-I", "gzip -1", "-cf", f"{top}.tar.gz", "-C", build, NAME)
    return Path(f"{top}.tar.gz")


@pytest.fixture
def action(network):
    """A copy of the action that any user can read."""
    folder = public_copy(network).parent / "action"
    (folder / "packaging").mkdir(parents=True)
    shutil.copy(ROOT / "packaging/github-action.sh", folder / "packaging")
    return folder


@pytest.fixture
def new_job(network, host, action, tmp_path):
    """Makes jobs of a plain user, with a space in their folders' names."""
    numbers = itertools.count()
    # Otherwise the suite's own user is a plain one.
    prefix = User(action).options["prefix"] if can_change_user() else []

    def make(**env):
        job = Job(host, action.parent / f"job {next(numbers)}", prefix, action, tmp_path, **env)
        network.callback(end_with_daemon, job)
        return job
    return make


def status_of(job):
    return json.loads(job.run('echo "it=$(uroce status --json | tr -d "\\n")" >"$GITHUB_OUTPUT"',
                              None).get("it") or "null")


def end_with_daemon(job):
    status = status_of(job)
    job.end()
    if status:
        os.kill(status["pid"], signal.SIGTERM)
        wait_until(lambda: programs.has_ended(status["pid"]), "the daemon to end")


def checksum(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def test_the_device_lasts_through_idle_steps_and_goes_with_the_job(new_job, archive):
    job, other = new_job(), new_job()
    for each in (job, other):
        each.use_action(archive=archive)
    assert "Installing" not in job.log
    kept, ended = status_of(job), status_of(other)
    other.end()
    # The first job's daemon has then been idle for longer than this one.
    wait_until(lambda: programs.has_ended(ended["pid"]), "the other job's daemon to end")
    assert not Path(ended["sysfs"]).exists()
    job.run("ibv_devinfo")
    assert "PORT_ACTIVE" in job.log and status_of(job)["pid"] == kept["pid"]


def test_without_the_device_only_uroce_run_has_one(new_job, archive):
    job = new_job(PYTHONPATH="/earlier")
    folder = job.use_action(archive=archive, device="false")["folder"]
    assert "LD_PRELOAD" not in job.env and status_of(job) is None
    assert job.env["PYTHONPATH"] == f"{folder}/lib/python:/earlier"
    job.run("uroce run -- ibv_devinfo")
    assert "PORT_ACTIVE" in job.log


def test_the_example_jobs_steps_pass(new_job, archive):
    """Those that follow the action. The earlier ones install packages."""
    job = new_job()
    [at] = [index for index, step in enumerate(STEPS) if step.get("id") == "uroce"]
    folder = job.use_action(archive=archive)["folder"]
    for step in STEPS[at + 1:]:
        job.run(step["run"], folder=step.get("working-directory", "").replace(
            "${{ steps.uroce.outputs.folder }}", folder))
    assert "PORT_ACTIVE" in job.log and "all intact" in job.log and "3 passed" in job.log


def test_a_url_is_downloaded_and_checked(new_job, host, archive):
    server = host.spawn(sys.executable, "-um", "http.server", "-b", "127.0.0.1", "-d",
                        archive.parent, 8000)
    server.wait_for("Serving")
    url, job = f"http://127.0.0.1:8000/{archive.name}", new_job()
    for inputs, cause in ((dict(archive=url), "give its sha256"),
                          (dict(archive=url, sha256="0" * 64), f"is {checksum(archive)}, and not"),
                          (dict(archive=url + "x", sha256="0" * 64), "Cannot download")):
        job.use_action(fails=True, **inputs)
        assert cause in job.log
        assert not [*job.folder.glob("uroce.*/bin")]
    job.use_action(archive=url, sha256=checksum(archive).upper())
    job.run("ibv_devinfo")


@pytest.mark.parametrize("inputs, cause", [
    (dict(device="yes"), "give true or false"), (dict(sha256="0" * 64), "but no archive"),
    (dict(archive="a", sha256="12"), "64 hexadecimal digits"),
    (dict(archive="/etc/passwd"), "is not a uroce archive"),
    (dict(archive="file:///etc/passwd"), "is not https or http"),
    (dict(archive="it's $HOME\n100%"), "There is no file it's $HOME%0A100%25.")])
def test_a_bad_input_is_named_and_changes_nothing(new_job, inputs, cause):
    job = new_job()
    before = dict(job.env)
    job.use_action(fails=True, **inputs)
    [error] = re.findall("^::error.*", job.log, re.MULTILINE)
    assert cause in error and job.env == before


def test_an_archive_that_does_not_start_is_named(new_job, host, archive, action):
    program = action / "top/bin/uroce"
    program.parent.mkdir(parents=True)
    program.write_bytes(Path("/bin/true").read_bytes().replace(b"GLIBC_2.34", b"GLIBC_9.99"))
    program.chmod(0o755)
    host.run("tar", "-czf", action / "newer.tar.gz", "-C", action, "top")
    job = new_job()
    job.use_action(fails=True, archive=action / "newer.tar.gz")
    assert re.search(r"does not start on this \w+ runner with glibc 2\.\d+.*GLIBC_9.99", job.log)


@pytest.mark.parametrize("builder", ["dev", "docker"])
def test_with_no_archive_one_is_built_once_for_each_source(new_job, action, archive, builder):
    """Mocks stand in for the two builders. Docker is there, but works only in its own case."""
    tools = action.parent / "tools"
    (action / "build").mkdir()
    (action / "build").chmod(0o777)
    tools.mkdir()
    for path, script in (
            (action / "dev", f"""test "$*" = archive; echo built by dev; cd {action}/build
                                 mkdir -p package; cp {archive} package"""),
            (tools / "docker", f"""test {builder} = docker; test "$2" = build || exit 0
                                   test "$3 $4 $5 $7" = "--target archive --output {action}"
                                   echo built by docker; cp {archive} "$6" """)):
        path.write_text(f"#!/bin/sh -e\n{script}\n")
        path.chmod(0o755)

    def builds():
        job = new_job(PATH=f"{tools}:/usr/bin:/bin")
        job.use_action(device="false")
        job.run("uroce --version")
        return re.findall(r"built by (\w+)", job.log)

    assert builds() == [builder] and builds() == []
    (action / "new.cpp").touch()
    assert builds() == [builder]
