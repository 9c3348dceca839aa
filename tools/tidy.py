"""Runs clang-tidy on every core, and skips files whose input has already passed.

Usage: tidy.py BUILD_FOLDER FILE...
"""
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path.cwd()
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "uroce-tidy"
SETTINGS = subprocess.check_output(["clang-tidy", "--version"]) + Path(".clang-tidy").read_bytes()


def fingerprint(entry: dict[str, str]) -> str:
    """A hash of the command and of the preprocessed source, comments included."""
    words = shlex.split(entry["command"])
    words = words[:words.index("-o")] + ["-E", "-C", "-P", entry["file"]]
    text = subprocess.check_output(words, cwd=entry["directory"]) + " ".join(words).encode()
    return hashlib.sha256(SETTINGS + text.replace(bytes(ROOT), b"")).hexdigest()


def passes(build: str, entry: dict[str, str]) -> bool:
    mark = PASSED / fingerprint(entry)
    if mark.exists():
        return True
    result = subprocess.run(
        ["clang-tidy", "-p", build, "--quiet", "--extra-arg=-w", entry["file"]],
        capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    mark.touch()
    return True


def main(build: str, *files: str) -> str | None:
    PASSED.mkdir(parents=True, exist_ok=True)
    commands = json.loads(Path(build, "compile_commands.json").read_text())
    entries = {Path(entry["file"]): entry for entry in commands}
    if unbuilt := [file for file in files if ROOT / file not in entries]:
        return f"no target builds {', '.join(unbuilt)}"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda file: passes(build, entries[ROOT / file]), files))
    return None if all(results) else "clang-tidy found problems"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
