"""Running the tester, and reading its JSON."""
import json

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


# Where the responder chooses the PSN, these are out of reach but by luck.
AT_THE_WRAP = {"wrap.writes", "wrap.in_write", "wrap.in_read", "wrap.in_gap",
               "wrap.duplicate_atomic"}
