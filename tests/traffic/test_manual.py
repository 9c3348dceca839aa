"""The commands of docs/hardware.md, as a plain user types them."""
import re

from harness import ROOT

PAGE = (ROOT / "docs/hardware.md").read_text()
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```$", PAGE, re.M | re.S)


def test_the_page_leads_from_a_first_packet_to_a_clean_report(plain_user):
    commands = "".join(body for kind, body in BLOCKS if kind == "sh")
    said = plain_user.run(f"unshare -Urn bash\n{commands}kill %1; wait")
    [shown] = [body for kind, body in BLOCKS if not kind]
    assert shown in said and "|hello" in said and "3 bytes, imm 0x7" in said
    assert int(re.search(r"^(\d+) passed.*, 0 failed", said, re.M)[1]) > 150
