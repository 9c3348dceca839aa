"""Prints docs/reasons.md from the reason table of a built uroce.

    tools/reasons_doc.py build/bin/uroce > docs/reasons.md
"""
import json
import re
import subprocess
import sys

INTRODUCTION = """\
# Reasons

Every dropped frame, NAK, error completion and refused verb has a reason with a stable id.
`uroce stats` counts each, [`uroce why`](observing.md#why) shows the latest with their values, and
`uroce reasons` lists them.

- A request to a QP in ERR gets `qp_in_error`, which quotes the refusal that put the QP there.
- UC and UD have no NAKs: there, a request that RC would NAK is dropped.

The table comes from `common/reasons/`. To renew it:
`/usr/bin/python3 tools/reasons_doc.py build/bin/uroce > docs/reasons.md`.
Words in italics stand for values. Reasons marked † are counted, but are not in `why`.

| Reason | Answer | Message | Fix |
|---|---|---|---|
"""


def cell(template: str) -> str:
    plain = template.replace("|", "\\|")
    return re.sub(r"\{(\w+)[^}]*\}", lambda match: f"*{match[1].replace('_', ' ')}*", plain)


def document(uroce: str) -> str:
    reasons = json.loads(subprocess.check_output([uroce, "reasons", "--json"]))
    return INTRODUCTION + "".join(
        f"| `{reason['reason']}`{'' if reason['in_why'] else ' †'} | {reason['answer']} "
        f"| {cell(reason['message'])} | {cell(reason['fix'])} |\n" for reason in reasons)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.stdout.buffer.write(document(sys.argv[1]).encode())
