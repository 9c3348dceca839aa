"""The YAML under actionlint, and the action and the Dockerfile in a minimal Debian."""
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from harness import ROOT, unavailable
from harness.runner import Job
from harness.users import NOBODY, require_other_users
from package.container import PATH, Container

pytestmark = pytest.mark.systems


def prepared(path):
    found = sorted((ROOT / "build").glob(path))
    return found[-1] if found else unavailable(f"there is no build/{path}: run ./dev test --all")


@pytest.fixture
def new_container(host):
    require_other_users()
    return lambda: Container(host, prepared("hosted-root"))


def test_actionlint_finds_no_fault(host, tmp_path):
    """It reads an action only through a workflow that uses it from the same repository."""
    workflows = shutil.copytree(ROOT / ".github/workflows", tmp_path / ".github/workflows")
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    example = (ROOT / "examples/github-actions.yml").read_text().replace("OWNER/uroce@main", "./")
    (workflows / "example.yml").write_text(example)
    actionlint = prepared("actionlint/bin/actionlint")
    host.run(actionlint, cwd=tmp_path)
    (workflows / "example.yml").write_text(example.replace("outputs.folder", "outputs.other"))
    assert '"other" is not defined' in host.run(actionlint, cwd=tmp_path, status=1).stdout


def job_in(container, user):
    shutil.copy(ROOT / "packaging/github-action.sh", container.files / "tmp")
    shutil.copy(prepared("package/uroce-*.tar.gz"), container.files / "tmp/uroce.tar.gz")
    container.run("mkdir -p /action/packaging; mv github-action.sh /action/packaging", user=0)
    become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
    return Job(container.host, Path("/tmp/job"), action="/action", files=container.files, PATH=PATH,
               prefix=["nsenter", "--target", container.pid, "--mount", "--pid", *become])


@pytest.mark.parametrize("user", [0, NOBODY], ids=["root", "sudo"])
def test_the_action_installs_the_provider_once(new_container, user):
    container = new_container()
    job = job_in(container, user)
    if user:
        job.use_action(fails=True, archive="../uroce.tar.gz")
        assert "cannot use sudo. Add these packages to the image: libibverbs1" in job.log
        container.install("sudo")
        container.run("echo 'nobody ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/runner", user=0)
    for _ in range(2):
        job.use_action(archive="../uroce.tar.gz", device="false")
    assert job.log.count("Installing libibverbs1") == 1
    job.use_action(archive="../uroce.tar.gz")
    container.install("ibverbs-utils")
    job.run("ibv_devinfo")
    assert "PORT_ACTIVE" in job.log


def test_the_action_installs_curl_for_a_url(new_container, host):
    archive = prepared("package/uroce-*.tar.gz")
    host.spawn(sys.executable, "-um", "http.server", "-b", "127.0.0.1", "-d", archive.parent,
               8000).wait_for("Serving")
    job = job_in(new_container(), 0)
    job.use_action(archive=f"http://127.0.0.1:8000/{archive.name}",
                   sha256=host.run("sha256sum", archive).stdout.split()[0])
    assert "Installing curl" in job.log


class Stage:
    """One of the Dockerfile's. The same minimal Debian 12 stands for each base image."""

    def __init__(self, container):
        self.container, self.env, self.entry_point = container, {"PATH": PATH}, []

    def run(self, script, user=0):
        exports = "".join(f"export {name}={value}; " for name, value in self.env.items())
        return self.container.run(f"cd /; {exports}{script}", user=user, timeout=3600)

    def copy(self, source, target):
        target = self.container.files / target.lstrip("/")
        if source.is_file():
            shutil.copy(source, target)
            return
        ignored = (ROOT / ".dockerignore").read_text().split() if source == ROOT else []
        shutil.copytree(source, target, symlinks=True, ignore=lambda folder, _: [
            path.name for pattern in ignored if pattern.startswith("**/") or Path(folder) == ROOT
            for path in Path(folder).glob(pattern.removeprefix("**/"))])


def test_the_dockerfiles_steps_build_the_archive_and_an_image_that_has_the_device(new_container):
    stages = {}
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    for instruction, rest in re.findall(r"^([^#\s]+) (.*)", text, re.MULTILINE):
        if instruction == "FROM":
            assert re.fullmatch(r"(debian:12(-slim)?|scratch)( AS \w+)?", rest)
            stage = stages[rest.partition(" AS ")[2]] = Stage(new_container())
        elif instruction == "RUN":
            stage.run(rest)
        elif instruction == "COPY":
            name, source, target = re.fullmatch(r"(?:--from=(\w+) )?(\S+) (\S+)", rest).groups()
            [found] = stages[name].container.files.glob(source.lstrip("/")) if name else [
                ROOT / source]
            stage.copy(found, target)
        elif instruction == "ENV":
            name, value = rest.split("=")
            stage.env[name] = value.replace("$PATH", stage.env["PATH"])
        elif instruction == "ENTRYPOINT":
            stage.entry_point = json.loads(rest)
        else:
            assert instruction == "CMD"
    assert len([*stages["archive"].container.files.glob("uroce-*-linux-*.tar.gz")]) == 1
    assert "PORT_ACTIVE" in stage.run(shlex.join([*stage.entry_point, "ibv_devinfo"]), NOBODY)
    stage.run('test -f "$PYTHONPATH/uroce/__init__.py"')
    stage.container.check_first_example(stage.env["PATH"])
