"""The two ends of a tap device, with the same methods, so that a test can give each either role."""
import itertools
import re

from harness import built, wait_until
from interop.guest import PATIENCE, Guest, add_tap

VLAN = 5
# A test that fails may leave its server in the guest, so none takes another's port.
ports = itertools.count(20000)


class Rxe(Guest):
    """Linux's driver, in a guest whose eth0 is the host's tap0."""
    addresses = {"ipv4": "10.0.0.2", "ipv6": "fd00::2", "vlan": "10.0.5.2"}
    cm_check = "cm-check"

    def __init__(self, host, folder, number=0, options=()):
        """A further guest has the tap of its `number`, and subnets of its own."""
        tap, ipv4, ipv6 = f"tap{number}", f"10.{number}.0.", f"fd0{number}::"
        self.addresses = {**self.addresses, "ipv4": ipv4 + "2", "ipv6": ipv6 + "2"}
        add_tap(host, tap, ipv4 + "1", ipv6 + "1")
        super().__init__(host, folder, "--tap", tap, "--addr", f"{self.addresses['ipv4']}/24",
                         "--addr", f"{self.addresses['ipv6']}/64", *options,
                         programs=["verbs-check", "cm-check"])
        self.shell(f"ip link add link eth0 name tagged up type vlan id {VLAN} && "
                   f"ip address add {self.addresses['vlan']}/24 dev tagged").finish()

    def wait_for_cm_listener(self, port):
        self.shell(f"until [[ $(rdma resource show cm_id) =~ LISTEN.*:{port} ]]; "
                   "do sleep 0.1; done").finish()

    def wait_for_tcp_listener(self, port):
        self.shell(f"until [[ $(ss -Hltn sport = {port}) ]]; do sleep 0.1; done").finish()


class Uroce:
    """A daemon outside the guest, on a tap."""
    addresses = {"ipv4": "10.0.0.1", "ipv6": "fd00::1", "vlan": "10.0.5.1"}

    def __init__(self, daemon):
        self.daemon = daemon
        self.cm_check = built("cm-check")

    def start(self, *command):
        return self.daemon.spawn("run", "--", *command)

    def wait_for_cm_listener(self, port):
        wait_until(lambda: port in [entry["port"] for entry in self.daemon.status()["listeners"]],
                   f"a listener on port {port}")

    def wait_for_tcp_listener(self, port):
        wait_until(lambda: self.daemon.host.run("ss", "-Hltn", f"sport = {port}").stdout,
                   f"a TCP listener on port {port}")


def assert_rping_validates(server, client, address, port, size):
    options = ["-a", address, "-p", port, "-S", size, "-C", 5, "-V"]
    serving = server.start("rping", "-s", *options)
    server.wait_for_cm_listener(port)
    output = client.start("rping", "-c", "-v", *options).finish(timeout=PATIENCE)
    assert re.findall(r"ping data: rdma-ping-(\d+):", output) == list("01234")
    serving.finish(timeout=PATIENCE)


def assert_mix_verifies(server, client, address, steps, seed):
    """Both ends check every byte of pipelined Writes, Reads, Sends and atomics.

    Returns the client's output.
    """
    options = [address, next(ports), "--mix", steps, "--seed", seed]
    serving = server.start(server.cm_check, "serve", *options)
    serving.wait_for("listening on port")
    output = client.start(client.cm_check, "connect", *options).finish(timeout=PATIENCE)
    assert f"verified {steps} steps" in output
    assert f"verified {steps} steps" in serving.finish(timeout=PATIENCE)
    return output
