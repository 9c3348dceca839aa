"""The process between a test and its daemon.

A process with threads cannot enter a user namespace, so this one does it instead. It makes the
link, hands the test a packet socket on the far end, and runs the daemon. When the test lets go or
dies, it stops the daemon and removes the folder. It exits with the daemon's status.
"""
import os
import select
import shutil
import signal
import socket
import subprocess
import sys

from . import _linux, _netlink

DAEMON_END, TEST_END = "veth0", "veth1"
NO_NAMESPACE = "cannot make a network namespace"
GRACE = 10  # Seconds for the daemon to stop by itself.


def make_link() -> socket.socket:
    try:
        _linux.unshare_network()
    except OSError as error:
        sys.exit(f"{NO_NAMESPACE}: {error.strerror}")
    try:
        _netlink.add_veth(DAEMON_END, TEST_END, mtu=4200)  # It has room for the largest RDMA MTU.
    except OSError as error:
        sys.exit(f"cannot make a veth pair: {error.strerror}. If the kernel lacks it, run "
                 "`modprobe veth` as root")
    # With a link-local address, the kernel would send solicitations among the daemon's replies.
    if os.path.exists("/proc/sys/net/ipv6"):
        for end in (DAEMON_END, TEST_END):
            _netlink.forgo_link_local_address(end)
    _netlink.add_address(DAEMON_END, "192.0.2.1/24")  # For a config that gives none.
    for name in ("lo", DAEMON_END, TEST_END):
        _netlink.set_up(name)
    return _linux.packet_socket(TEST_END)


def serve(command: list[str], lifeline: socket.socket, test_pid: int) -> int:
    daemon = subprocess.Popen(
        command, stdin=subprocess.DEVNULL,
        preexec_fn=lambda: _linux.signal_at_parents_death(signal.SIGTERM))
    # The test's forks hold the lifeline open too, so its death is seen by the change of parent.
    # A signal at its death would come as soon as the thread that started us ends.
    while daemon.poll() is None and os.getppid() == test_pid:
        if select.select([lifeline], [], [], 0.05)[0]:
            break
    daemon.terminate()
    try:
        status = daemon.wait(GRACE)
    except subprocess.TimeoutExpired:
        print(f"the daemon did not stop in {GRACE} seconds, and was killed", file=sys.stderr)
        daemon.kill()
        status = daemon.wait()
    return status if status >= 0 else 128 - status


def main() -> None:
    """Takes the test's pid, the folder and the daemon's command. The lifeline is standard input."""
    test_pid, folder, *command = sys.argv[1:]
    lifeline = socket.socket(fileno=0)
    try:
        with make_link() as raw:
            socket.send_fds(lifeline, [b"!"], [raw.fileno()])
        sys.exit(serve([*command, "--iface", DAEMON_END], lifeline, int(test_pid)))
    except OSError as error:
        sys.exit(str(error))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
