"""A daemon lasts as long as it is wanted, and leaves nothing behind."""
import os
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import uroce

from harness import ROOT, wait_until
from harness.programs import has_ended, open_files

# The fork outlives its parent, and holds every descriptor.
ABANDONING = """
import os, time, uroce
daemon = uroce.Daemon()
status = daemon.status()
if (fork := os.fork()) != 0:
    print(fork, status["pid"], status["sysfs"], "started", flush=True)
time.sleep(60)
"""


@pytest.fixture
def temporary(monkeypatch):
    """The folder in which daemons make theirs."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield Path(folder)


def test_nothing_is_left_by_a_close_or_by_a_start_that_fails(temporary):
    files = open_files(os.getpid())
    with uroce.Daemon() as daemon:
        pid = daemon.status()["pid"]
        assert any(temporary.iterdir())
    with pytest.raises(uroce.Error, match="did not start"):
        uroce.Daemon("nonsense")
    assert has_ended(pid) and not any(temporary.iterdir())
    assert open_files(os.getpid()).items() <= files.items()
    daemon.close()
    with pytest.raises(uroce.Error, match="has been closed"):
        daemon.why()


def test_nothing_is_left_by_a_test_that_is_killed(host, temporary):
    test = host.spawn(sys.executable, "-c", ABANDONING,
                      env={"PYTHONPATH": str(ROOT / "python"), "TMPDIR": str(temporary)})
    test.wait_for("started")
    fork, pid, sysfs, _ = test.output.split()
    try:
        assert any(temporary.iterdir())
        test.kill()
        wait_until(lambda: has_ended(pid) and not any(temporary.iterdir()), "the daemon to go")
        assert not Path(sysfs).exists()
    finally:
        os.kill(int(fork), signal.SIGKILL)


def test_a_daemon_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor() as pool:
        starts = [pool.submit(uroce.Daemon) for _ in range(2)]
    for start in starts:
        with start.result() as daemon, pytest.raises(TimeoutError, match="refused nothing"):
            daemon.receive(0.2)


def test_a_daemons_death_is_told_by_the_next_call_and_by_close():
    daemon = uroce.Daemon()
    status = daemon.status()
    os.kill(status["pid"], signal.SIGKILL)
    shutil.rmtree(status["sysfs"])
    for call in (daemon.why, daemon.receive, daemon.close):
        with pytest.raises(uroce.Error, match="has ended with status 137"):
            call()


def test_a_long_tmpdir_still_leaves_room_for_the_socket(tmp_path, monkeypatch):
    (folder := tmp_path / ("x" * 100)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with uroce.Daemon() as daemon:
        assert daemon.why() == []


def test_where_namespaces_are_forbidden_the_error_says_what_to_do(plain_user):
    # The limit is that of the user namespace made here, and the inner shell has no capability.
    said = plain_user.run("""unshare -Ur bash
        echo 0 > /proc/sys/user/max_user_namespaces
        setpriv --bounding-set=-all python3 -c 'import uroce; uroce.Daemon()'
        """, status=1, PYTHONPATH="python")
    assert "uroce.NamespaceError: the daemon did not start:\ncannot make a network" in said
    assert "sysctl user.max_user_namespaces=" in said
