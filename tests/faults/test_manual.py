"""docs/faults.md is complete, and its recipes do what it says."""
import re
import shlex

import pytest

from harness import ROOT, programs, wait_until

PAGE = (ROOT / "docs/faults.md").read_text()
RECIPES = re.findall(r"^\| (.*) \| `uroce (run .*)` \| `(.*)` \|$", PAGE, re.MULTILINE)


@pytest.mark.parametrize("command, output", [pytest.param(*rest, id=name)
                                             for name, *rest in RECIPES])
def test_a_recipe_prints_what_the_page_says(daemon, command, output):
    daemon.spawn(*shlex.split(re.search(r"^uroce (run .*) &$", PAGE, re.MULTILINE)[1]))
    wait_until(lambda: programs.listens_on_cm(daemon), "the server")
    daemon.spawn(*shlex.split(command)).wait_for(output)
    assert any(entry["reason"].startswith("fault_") for entry in daemon.why())


def test_the_page_has_every_action_and_field(daemon):
    actions = daemon.uroce("fault", "add", "explode", status=2).stderr.split("one of: ")[1]
    fields = re.findall(r"--(\w+) TEXT", daemon.uroce("fault", "add", "--help").stdout)
    assert "psn" in fields and len(RECIPES) == PAGE.count("| `uroce run --")
    for word in {*actions.strip().split(", "), *fields} - {"socket"}:
        assert f"\n| `{word}` |" in PAGE
