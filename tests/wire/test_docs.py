"""The demo works, and the reference pages match the program."""
import re
import sys

from harness import ROOT, UROCE


def test_the_demo_shows_the_replies_the_memory_the_reason_and_a_pingpong(host):
    output = host.run(sys.executable, ROOT / "tools/demo.py", env={"UROCE": str(UROCE)},
                      timeout=120).stdout
    assert re.findall(r"^psn \d .*->  (.*)", output, re.MULTILINE) == [
        "ACK", "Read response b'hello over RoCE!'", "Atomic ACK, the word was 0",
        "NAK 0x61, invalid request"]
    assert "|hello over RoCE!|\n00000010  2a 00" in output
    assert "[atomic_misaligned]" in output and "Fix: use an aligned address" in output
    assert "1000 iters in" in output.splitlines()[-1]
    assert "veth0" not in host.ip("link")


def test_the_page_of_reasons_is_current(host):
    current = host.run(sys.executable, ROOT / "tools/reasons_doc.py", UROCE).stdout
    assert (ROOT / "docs/reasons.md").read_text() == current, (
        "run: /usr/bin/python3 tools/reasons_doc.py build/bin/uroce > docs/reasons.md")


def test_the_config_page_has_every_key(host, tmp_path):
    page = (ROOT / "docs/config.md").read_text()
    for table in ("[daemon]", "[port]", "[switch]", "[[neighbour]]", "[[mr]]", "[[qp]]",
                  "[[listen]]"):
        (tmp_path / "config.toml").write_text(f"{table}\nqqqqqqqqqq = 1")
        message = host.uroce("serve", "-c", tmp_path / "config.toml", status=2).stderr
        section = page.split(f"## `{table}`")[1].split("\n## ")[0]
        keys = message.split("The keys are: ")[1].strip().split(", ")
        assert [key for key in keys if f"`{key}`" not in section] == [], table


def test_the_config_pages_example_starts(network, host):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs/config.md").read_text(), re.DOTALL)[1]
    assert network.daemon(host, "--vdev", "null", config=example).qp("fpga")["qpn"] == 0x11
