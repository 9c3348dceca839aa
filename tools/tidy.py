"""Runs clang-tidy on every core, and skips sources whose input has already passed.

A target's sources in one folder are checked as one, as most of the time goes to their headers.

Usage: tidy.py BUILD_FOLDER FILE...
"""
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd()
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "uroce-tidy"
SETTINGS = subprocess.check_output(["clang-tidy", "--version"]) + Path(".clang-tidy").read_bytes()


@dataclass
class Unit:
    compiler: str
    flags: list[str]
    sources: list[Path]

    def text(self) -> str:
        """Joined, not included, since some checks pass over included files."""
        return "".join(source.read_text() for source in self.sources)

    def place(self, line: int) -> str:
        """The source and the line in it, for a line of text()."""
        for source in self.sources:
            lines = source.read_text().count("\n")
            if line <= lines:
                break
            line -= lines
        return f"{source}:{line}"

    def fingerprint(self) -> str:
        """A hash of the command and of the preprocessed text, comments included."""
        command = [self.compiler, *self.flags, "-E", "-C", "-P", "-xc++", "-"]
        text = subprocess.check_output(command, input=self.text(), text=True) + " ".join(command)
        return hashlib.sha256(SETTINGS + text.replace(str(ROOT), "").encode()).hexdigest()


def units_of(commands: list[dict[str, str]]) -> Iterable[Unit]:
    units: dict[tuple[str, Path], Unit] = {}
    for entry in commands:
        compiler, *flags, _, output, _, file = shlex.split(entry["command"])
        target = output.partition(".dir/")[0]
        is_unity = Path(file).parent.name == "Unity"
        names = re.findall(r'#include "(.*)"', Path(file).read_text()) if is_unity else [file]
        for source in map(Path, names):
            unit = units.setdefault((target, source.parent), Unit(compiler, flags, []))
            unit.sources.append(source)
    return units.values()


def passes(unit: Unit) -> bool:
    mark = PASSED / unit.fingerprint()
    if mark.exists():
        return True
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        print(unit.text(), end="", file=joined, flush=True)
        result = subprocess.run(
            ["clang-tidy", "--quiet", "--config-file=.clang-tidy", joined.name, "--", *unit.flags,
             "-w"], capture_output=True, text=True)
    if result.returncode != 0:
        print(re.sub(rf"{re.escape(joined.name)}:(\d+)", lambda line: unit.place(int(line[1])),
                     result.stdout or result.stderr), flush=True)
        return False
    mark.touch()
    return True


def main(build: str, *files: str) -> str | None:
    PASSED.mkdir(parents=True, exist_ok=True)
    commands = json.loads(Path(build, "compile_commands.json").read_text())
    # A source that several targets compile is checked once, in the largest of its units.
    units = sorted(units_of(commands), key=lambda unit: -len(unit.sources))
    unchecked = {ROOT / file for file in files}
    for unit in units:
        unit.sources = [source for source in unit.sources if source in unchecked]
        unchecked.difference_update(unit.sources)
    if unchecked:
        return f"no target builds {', '.join(map(str, sorted(unchecked)))}"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(passes, [unit for unit in units if unit.sources]))
    return None if all(results) else "clang-tidy found problems"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
