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

from . import _linux

DAEMON_END, TEST_END = "veth0", "veth1"
NO_NAMESPACE = "cannot make a network namespace"
GRACE = 10  # Seconds for the daemon to stop by itself.

# With a link-local address, the kernel would send solicitations among the daemon's replies.
QUIET = "addrgenmode none" if os.path.exists("/proc/sys/net/ipv6") else ""
# 4200 has room for the largest RDMA MTU. The address serves a config that gives none.
LINK = f"""
link set lo up
link add {DAEMON_END} mtu 4200 type veth peer name {TEST_END} mtu 4200
link set {DAEMON_END} {QUIET}
link set {TEST_END} {QUIET}
address add 192.0.2.1/24 dev {DAEMON_END}
link set {DAEMON_END} up
link set {TEST_END} up
"""


def make_link() -> socket.socket:
    try:
        _linux.unshare_network()
    except OSError as error:
        sys.exit(f"{NO_NAMESPACE}: {error.strerror}")
    ip = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")
    if ip is None:
        sys.exit("cannot find `ip`: install iproute2")
    if subprocess.run([ip, "-batch", "-"], input=LINK, text=True).returncode != 0:
        sys.exit("cannot make a veth pair. If the kernel lacks it, run `modprobe veth` as root")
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
