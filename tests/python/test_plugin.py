"""The pytest plugin as it is installed, and docs/python.md."""
import dataclasses
import re
import tomllib

import uroce

from harness import ROOT

PAGE = (ROOT / "docs/python.md").read_text()
PROJECT = tomllib.loads((ROOT / "python/pyproject.toml").read_text())["project"]

FAILING = """
import os, shutil, signal

def test_fails_after_a_refusal(start_uroce):
    daemon = start_uroce()
    daemon.send(bytes.fromhex(daemon.mac.replace(":", "") + "020000000002 8915") + bytes(60))
    assert False

def test_kills_its_daemon(start_uroce):
    status = start_uroce().status()
    os.kill(status["pid"], signal.SIGKILL)
    shutil.rmtree(status["sysfs"])
"""


def run_pytest(user, source, *flags, **options):
    """With the metadata that an installer writes."""
    (info := user.folder / "python/uroce-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: uroce\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[pytest11]\n" + "".join(
        f"{name} = {value}\n" for name, value in PROJECT["entry-points"]["pytest11"].items()))
    (user.folder / "test_it.py").write_text(source)
    return user.run(f"python3 -m pytest -W error::ResourceWarning {' '.join(flags)} test_it.py",
                    PYTHONPATH="python", **options)


def test_the_pages_snippets_pass_for_a_plain_user(plain_user):
    source = "\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL))
    assert f"= {source.count('def test_')} passed in" in run_pytest(plain_user, source)


def test_a_report_has_the_refusals_and_a_daemons_death(plain_user):
    said = run_pytest(plain_user, FAILING, "-p uroce.pytest_plugin", status=1)
    assert re.search(r"-+ uroce why -+\n\[roce_v1\]", said)
    assert "ERROR test_it.py::test_kills_its_daemon" in said and "ended with status 137" in said


def test_the_page_has_every_public_name():
    classes = ("Daemon", "Error", "NamespaceError")
    assert all(re.search(rf"[`.]{name}\b", PAGE) for name in classes)
    records = [getattr(uroce, name) for name in uroce.__all__ if name not in classes]
    for record in records:
        fields = ", ".join(f"`{field.name}`" for field in dataclasses.fields(record))
        assert f"`{record.__name__}`: {fields} |" in PAGE
    methods = {name for name in vars(uroce.Daemon) if not name.startswith("_")}
    assert set(re.findall(r"^\| `(\w+)\(", PAGE, re.MULTILINE)) == methods


def test_the_version_is_the_programs(host):
    assert host.uroce("--version").stdout == f"uroce {PROJECT['version']}\n"
