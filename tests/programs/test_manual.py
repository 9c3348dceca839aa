"""The recipes in the page on testing in CI work as they are written."""
import os
import re

import pytest

from harness import ROOT, UROCE, programs

RECIPES = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/verbs-in-ci.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("mark, result", [("ibv_rc_pingpong", "1000 iters in"),
                                          ("ip netns add", "BW average")])
def test_a_recipe_works(network, host, tmp_path, mark, result):
    network.callback(programs.stop_lingering_daemon, host)
    [recipe] = [text for text in RECIPES if mark in text]
    script = f"mount -t tmpfs none /run\n{recipe}"
    shell = host.spawn("unshare", "-m", "sh", "-ec", script, cwd=tmp_path,
                       env={"PATH": f"{UROCE.parent}:{os.environ['PATH']}"})
    assert shell.finish(timeout=120).count(result) == 2
