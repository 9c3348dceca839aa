"""Drives hoard.py."""
import re
import subprocess
import sys
from pathlib import Path

from harness import programs, wait_until

HOARD = Path(__file__).with_name("hoard.py").read_text()


def hoard(daemon, kind, most=5000, **options):
    """The process, how many it got, and the error that stopped it.

    After a failed open, libibverbs tries another path, so a context's error is that one's.
    """
    process = programs.start(daemon, sys.executable, "-c", HOARD, kind, most,
                             stdin=subprocess.PIPE, **options)
    process.wait_for("stopped after", timeout=300)
    count, error = wait_until(lambda: re.findall(r"after (\d+) (\w+)\n", process.output), "it")[0]
    return process, int(count), error


def resumes(process):
    process.stdin.close()
    return "resumed" in process.finish()
