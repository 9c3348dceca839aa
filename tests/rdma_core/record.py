"""record.py FOLDER REPORT [ARGUMENT]...: runs rdma-core's run_tests.py, and keeps each outcome.

The text that unittest prints is mixed with the tests' own, so the outcomes go to a JSON file.
Each class runs in a process of its own: after a skipped test, pyverbs 56 can close a CQ whose
context it has already freed, and crash whichever test is running then.
"""
import itertools
import json
import multiprocessing
import runpy
import sys
import tempfile
import unittest
from pathlib import Path


class Recorder(unittest.TextTestResult):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.passed = []

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passed.append(test)

    def outcomes(self):
        return {**{test.id(): "passed" for test in self.passed},
                **{test.id(): f"skipped: {why}" for test, why in self.skipped},
                **{test.id(): f"failed: {why}" for test, why in self.failures + self.errors}}


def cases(suite):
    for item in suite:
        yield from cases(item) if isinstance(item, unittest.TestSuite) else [item]


def run_apart(tests):
    """The outcomes of these tests. If their process dies, they have all failed."""
    with tempfile.NamedTemporaryFile() as file:
        def run():
            runner = unittest.TextTestRunner(resultclass=Recorder, verbosity=2)
            Path(file.name).write_text(json.dumps(runner.run(unittest.TestSuite(tests)).outcomes()))

        child = multiprocessing.get_context("fork").Process(target=run)
        child.start()
        child.join()
        if child.exitcode:
            return {test.id(): f"failed: its process ended with {child.exitcode}" for test in tests}
        return json.load(file)


def main(folder, report, *arguments):
    outcomes = {}

    def run_classes(module):
        for _, tests in itertools.groupby(cases(unittest.TestLoader().loadTestsFromModule(module)),
                                          type):
            outcomes.update(run_apart(list(tests)))

    unittest.main = run_classes
    sys.path[0] = folder
    sys.argv[1:] = arguments
    runpy.run_path(f"{folder}/run_tests.py", run_name="__main__")
    Path(report).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
