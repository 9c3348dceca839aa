"""record.py FOLDER REPORT [ARGUMENT]...: runs rdma-core's run_tests.py, and keeps each outcome.

The text that unittest prints is mixed with the tests' own, so the outcomes go to a JSON file.
"""
import json
import runpy
import sys
import unittest
from pathlib import Path

outcomes = {}


class Recorder(unittest.TextTestResult):
    def addSuccess(self, test):
        super().addSuccess(test)
        outcomes[test.id()] = "passed"

    def stopTestRun(self):
        super().stopTestRun()
        outcomes.update({test.id(): f"skipped: {why}" for test, why in self.skipped})
        outcomes.update({test.id(): f"failed: {why}" for test, why in self.failures + self.errors})


def main(folder, report, *arguments):
    unittest.TextTestRunner.resultclass = Recorder
    sys.path[0] = folder
    sys.argv[1:] = ["--verbose", *arguments]
    try:
        runpy.run_path(f"{folder}/run_tests.py", run_name="__main__")
    except SystemExit:
        Path(report).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
