"""tools/rxe-guest itself."""
import contextlib
import os
import signal
from pathlib import Path

from harness import wait_until
from harness.programs import has_ended
from interop.guest import start_qemu


def programs_in_session(leader):
    """Each pid, with its program's name."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(folder.name)) == leader and not has_ended(folder.name):
                found[int(folder.name)] = (folder / "comm").read_text().strip()
    return found


def test_qemu_ends_when_the_script_is_killed(host, tmp_path):
    """As it is, by its parent-death signal, when pytest is."""
    script = start_qemu(host, tmp_path, "--timeout", 100, "sleep", 100)
    wait_until(lambda: {"qemu-system-x86", "tail"} <= {*programs_in_session(script.pid).values()},
               lambda: f"QEMU to start. The script said:\n{script.output}")
    os.kill(script.pid, signal.SIGKILL)
    wait_until(lambda: not programs_in_session(script.pid),
               lambda: f"the end of {programs_in_session(script.pid)}")
