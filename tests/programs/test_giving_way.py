"""Both ways of polling an empty CQ reach the kernel's yield. The unit tests have the policy."""
import subprocess
from pathlib import Path

import pytest

from harness import programs, require_tool

POLLS = 20000


@pytest.fixture(scope="module")
def count_yields(module_network, tmp_path_factory):
    daemon = module_network.daemon(module_network.host())
    folder = tmp_path_factory.mktemp("polls")
    program, log = folder / "empty_polls", folder / "log"
    subprocess.run([require_tool("cc"), "-O2", "-Wall", "-Wextra", "-Werror", "-o", program,
                    Path(__file__).with_name("empty_polls.c"), "-libverbs"], check=True)

    def count(verb, microseconds):
        programs.run(daemon, require_tool("strace"), "-o", log, "-e", "trace=sched_yield",
                     program, verb, POLLS, microseconds)
        return log.read_text().count("sched_yield(")
    return count


@pytest.mark.parametrize("verb", ["plain", "extended"])
def test_a_thread_that_only_polls_yields(count_yields, verb):
    assert 0 < count_yields(verb, microseconds=0) <= POLLS // 16


@pytest.mark.parametrize("verb", ["plain", "extended"])
def test_a_thread_that_computes_between_polls_does_not(count_yields, verb):
    assert count_yields(verb, microseconds=5) == 0
