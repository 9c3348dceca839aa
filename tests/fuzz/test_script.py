"""tools/fuzz.sh, with scripts in place of the fuzzers."""
import pytest

from harness import ROOT


@pytest.mark.parametrize("ending, words", [
    ("kill -PIPE $$", ["killed by SIGPIPE", "kept no input"]),
    ("kill -KILL $$", ["killed by SIGKILL", "kept no input"]),
    ("echo 'Test unit written to ./crash-1'; exit 77", ["exit status 77", "fuzz_x ./crash-1"])])
def test_the_script_says_how_a_fuzzer_died(host, tmp_path, ending, words):
    fuzzer = tmp_path / "bin/fuzz_x"
    fuzzer.parent.mkdir()
    fuzzer.write_text(f"#!/bin/sh\n{ending}\n")
    fuzzer.chmod(0o755)
    result = host.run(ROOT / "tools/fuzz.sh", tmp_path, 1, status=None)
    assert result.returncode != 0
    assert all(word in result.stdout for word in words), result.stdout
