"""Counts the responder's instructions per packet with callgrind, and holds them to a budget.

The count covers the parser, the ICRC check, the transport and the answer, for 8-byte requests in
bursts of 32: as a train to one QP, and singly, as when each is for another. It leaves out the
port. Unlike a time, it is steady on a busy machine.
"""
import subprocess
import sys
import tempfile
from pathlib import Path

from suite.lab import TOOLS

# For a Release build on x86-64. GCC 14 needs more than GCC 12, and is a few percent below these.
BUDGETS = {"write": 590, "read": 680, "fetch-add": 650,
           "write --singly": 940, "read --singly": 990, "fetch-add --singly": 1020}
PACKETS = 32000


def per_packet(op: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile")
        subprocess.run(["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={profile}",
                        "--toggle-collect=*respond_to_burst*", TOOLS / "uroce-count",
                        "--op", *op.split(), "--count", str(PACKETS)],
                       check=True, stdout=subprocess.DEVNULL)
        total = int(profile.read_text().split("\ntotals:")[1].split()[0])
    if total == 0:
        sys.exit("callgrind did not find respond_to_burst: is uroce-count stripped?")
    return total / PACKETS


def main() -> int:
    counts = {op: per_packet(op) for op in BUDGETS}
    over = [op for op in BUDGETS if counts[op] > BUDGETS[op]]
    for op, budget in BUDGETS.items():
        print(f"{op:<20}{counts[op]:6.0f} instructions per packet, "
              f"{'OVER' if op in over else 'within'} the budget of {budget}")
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main())
