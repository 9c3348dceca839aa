"""Running the tester, and reading its JSON."""
import json
import re

from harness import built


class Report:
    def __init__(self, text):
        self.json = json.loads(text)
        self.cases = {case["name"]: case for case in self.json["cases"]}
        self.ended_early = self.json["ended_early"]

    def named(self, result):
        return {name for name, case in self.cases.items() if case["result"] == result}

    def in_group(self, group):
        return {name for name, case in self.cases.items() if group in case["groups"]}

    @property
    def failures(self):
        return {name: self.cases[name]["message"] for name in self.named("fail")}

    def assert_clean(self, skipped=frozenset()):
        assert (self.failures, self.ended_early) == ({}, None)
        assert self.named("skip") == set(skipped)


def simulate(host, *arguments):
    """The tester against the responder of responder.hpp, under a fake clock: see planted.cpp."""
    result = host.run(built("conform-planted"), *arguments)
    report = Report(result.stdout)
    report.totals = json.loads(result.stderr)
    return report


def conform(host, *arguments, status=0, **options):
    return Report(host.uroce("conform", "--json", *arguments, status=status, **options).stdout)


def flags_for_target(output, address, port, way):
    """Those that describe the program of target.cpp, which has printed `output`."""
    numbers = dict(re.findall(r"(\w+) (\d+)", output.partition("ready: ")[2]))
    reset = f"bash -c 'exec 3<>/dev/tcp/{address}/{port} && echo {{psn}} >&3 && cat <&3'"
    way_in = (["--cm-port", port, "--wrap-reach", 0] if way == "cm" else
              ["--qpn", 0x22, "--peer-qpn", numbers["qpn"], "--psn", 100, "--reset", reset])
    return [*way_in, "--addr", numbers["addr"], "--rkey", numbers["rkey"], "--length",
            numbers["length"], "--depth", 4, "--receives", 24, "--receive-size", 3072]


# Where the responder chooses the PSN, these are out of reach but by luck.
AT_THE_WRAP = {"wrap.writes", "wrap.in_write", "wrap.in_read", "wrap.in_gap",
               "wrap.duplicate_atomic"}
