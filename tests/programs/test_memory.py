"""Memory that is not ready: pages that come slowly, and bytes that Valgrind takes as undefined."""
import pytest

from harness import built, needs_root, programs, require_tool

FLAGGED = 99


@pytest.fixture(scope="module")
def daemon(module_network):
    return module_network.daemon(module_network.host())


def test_a_slow_page_holds_up_only_its_own_qp(daemon):
    output = programs.run(daemon, built("verbs-check"), "slow_page")
    if output.startswith("skip"):
        needs_root(output)
    assert output == "ok slow_page\n"


def memcheck(daemon, *command, status=0):
    return programs.run(daemon, require_tool("valgrind"), "-q", f"--error-exitcode={FLAGGED}",
                        *command, status=status, timeout=300)


@pytest.mark.parametrize("case", ["fresh_received", "fresh_many_writes"])
def test_a_program_that_receives_into_fresh_memory_is_clean_under_memcheck(daemon, case):
    assert memcheck(daemon, built("verbs-check"), case) == f"ok {case}\n"


def test_memcheck_still_finds_a_read_past_what_was_received(daemon):
    assert "uninitialised value" in memcheck(daemon, built("verbs-check"), "fresh_past_the_message",
                                             status=FLAGGED)
