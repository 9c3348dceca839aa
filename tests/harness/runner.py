"""A stand-in for GitHub's runner, as far as action.yml and the example job need one."""
import contextlib
import os
import re
import shutil
import signal
import uuid
from pathlib import Path

import yaml

from .support import ROOT

FILES = ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT")


class Job:
    """Each step is a shell of its own. `cache` is a folder that outlasts the job."""

    def __init__(self, host, folder, prefix=(), action=ROOT, cache=None, files=Path("/"), **env):
        """`prefix` runs a step, in whose view the folder `files` is the root."""
        self.host, self.prefix, self.action, self.cache = host, prefix, action, cache
        self.folder, self._here = folder, files / folder.relative_to("/")
        self._here.mkdir(exist_ok=True)
        self._here.chmod(0o777)
        self.env = {"PATH": "/usr/bin:/bin", "HOME": folder, "RUNNER_TEMP": folder,
                    "RUNNER_TRACKING_ID": uuid.uuid4().hex, **env}
        self.log = ""

    def run(self, script, status=0, folder=None, **env):
        """Returns the step's outputs, once nothing holds its standard output any more."""
        for name in FILES:
            (self._here / name).write_text("")
            (self._here / name).chmod(0o666)
        env = {**self.env, **{name: self.folder / name for name in FILES}, **env}
        result = self.host.run(*self.prefix, "env", "-i", "-C", folder or self.folder,
                               *(f"{name}={value}" for name, value in env.items()), "/bin/bash",
                               "-eo", "pipefail", "-c", script, status=None, timeout=300)
        self.log += result.stdout + result.stderr
        assert status in (None, result.returncode), self.log
        self.failed = result.returncode != 0
        variables, paths, outputs = ((self._here / name).read_text().splitlines() for name in FILES)
        self.env.update(line.split("=", 1) for line in variables)
        self.env["PATH"] = ":".join([*reversed(paths), self.env["PATH"]])
        return dict(line.split("=", 1) for line in outputs)

    def use_action(self, fails=False, **given):
        """Goes through action.yml, and returns its outputs."""
        action = yaml.safe_load((ROOT / "action.yml").read_text())
        assert {*given} <= {*action["inputs"]}
        known = {f"inputs.{name}": str(given.get(name, about["default"]))
                 for name, about in action["inputs"].items()}

        def expand(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: known[match[1]], text)

        def holds(clause):
            name, operator, value = re.fullmatch(r"(\S+) ([=!]=) '(.*)'", clause).groups()
            return (known[name] == value) == (operator == "==")

        for step in action["runs"]["steps"]:
            if "if" in step and not all(map(holds, step["if"].split(" && "))):
                continue
            if "uses" in step:
                outputs = self._cache_step(step["uses"], *(expand(step["with"][name])
                                                           for name in ("path", "key")))
            else:
                assert "${{" not in step["run"], "an input could become shell code"
                outputs = self.run(step["run"], None, GITHUB_ACTION_PATH=self.action,
                                   **{name: expand(value)
                                      for name, value in step.get("env", {}).items()})
                if self.failed:
                    break
            known.update({f"steps.{step.get('id')}.outputs.{name}": value
                          for name, value in outputs.items()})
        assert self.failed == fails, self.log
        return {} if fails else {name: expand(about["value"])
                                 for name, about in action["outputs"].items()}

    def _cache_step(self, uses, path, key):
        entry = self.cache / key
        if uses.startswith("actions/cache/save@"):
            shutil.copytree(path, entry)
        elif entry.exists():
            shutil.copytree(entry, path)
        return {"cache-hit": "true" if entry.exists() else ""}

    def end(self):
        """Kills what the job has left running, which the runner knows by a variable."""
        mark = f"RUNNER_TRACKING_ID={self.env['RUNNER_TRACKING_ID']}".encode()
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (process / "environ").read_bytes().split(b"\0"):
                    os.kill(int(process.name), signal.SIGKILL)
