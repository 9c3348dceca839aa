"""Runs stock perftest on uroce, and reads its report."""
import re
from dataclasses import dataclass

from .lab import Daemon, Failure, Figures, Lab, Process, Spoiled

PORT = 18515
# perftest measures the CPU's clock by a regression. Preempted meanwhile, it prints this, and then
# figures of inf, nan or 0.00.
UNCALIBRATED = "Correlation coefficient r^2"


@dataclass(frozen=True)
class Test:
    program: str
    size: int

    def __str__(self) -> str:
        return f"{self.program} {'64 KiB' if self.size == 65536 else f'{self.size} B'}"

    def command(self, iterations: int, port: int = PORT) -> list[str]:
        words = [self.program, "-F", "-x", "1", "-p", str(port), "-n", str(iterations)]
        if "atomic" not in self.program:
            words += ["-s", str(self.size)]
        if self.program.endswith("_bw"):
            words.append("--noPeak")  # Finding the peak takes quadratic time.
        if self.program == "ib_send_bw":
            words.append("-e")  # Both sides would spin, and leave the daemon no core.
        return words

    def figures(self, output: str) -> Figures:
        if UNCALIBRATED in output:
            raise Spoiled(f"{self.program} could not measure the clock: {output.strip()[-400:]}")
        found = re.search(rf"(?m)^ *{self.size}((?:[ \t]+[\d.]+){{4,}})\s*$", output)
        if not found:
            raise Failure(f"{self.program} gave no result: {output.strip()[-400:]}")
        columns = [float(word) for word in found[1].split()]
        if self.program.endswith("_bw"):
            return {"M/s": columns[3], "Gb/s": columns[3] * self.size * 8e-3}
        return {"median": columns[3], "mean": columns[4], "p99": columns[6]}


BULK = [Test(f"ib_{verb}_bw", 65536) for verb in ("write", "read", "send")]


def between(lab: Lab, test: Test, server: Daemon, client: Daemon, *client_flags: str,
            usual_rate: int = 20_000, address: str = "127.0.0.1") -> Figures:
    is_small_bw = test.program.endswith("_bw") and test.size == 8
    command = test.command(lab.iterations(500_000 if is_small_bw else usual_rate))
    with Process(server.program(command)) as listener:
        listener.wait_for_tcp(PORT)
        output = lab.run(client.program([*command, address], client_flags))
        listener.finish(10)
    return test.figures(output)


def loopback(lab: Lab, test: Test, poll: str) -> Figures:
    with lab.daemon("--poll", poll) as daemon:
        return between(lab, test, daemon, daemon)


def two_daemons(lab: Lab, test: Test, cable: str, own_mac: bool = False) -> Figures:
    """The kernel has neither address, so every RoCE frame crosses the cable."""
    configs = [f'port.mac = "06:06:06:06:06:0{end}"' if own_mac else "" for end in (1, 2)]
    with lab.cable(cable) as (near, far):
        if cable == "memif":
            near = far = ["--link", lab.folder.name]
        with (lab.daemon(*near, "--ip", "192.0.2.1/24", config=configs[0]) as server,
              lab.daemon(*far, "--ip", "192.0.2.2/24", config=configs[1]) as client):
            return between(lab, test, server, client)
