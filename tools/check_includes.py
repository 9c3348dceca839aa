"""Holds each source file's includes to the layering in docs/architecture.md."""
import re
import sys
from pathlib import Path

MAY_INCLUDE: dict[str, set[str]] = {
    "common": set(),
    "mr": {"common"},
    "qp": {"common", "mr"},
    "transport": {"common", "mr", "qp"},
    "dpdk": {"common"},
    "verbs": {"common", "mr", "qp", "transport"},
    "verbs/shim": {"common"},
    "emulator": {"common", "mr", "qp", "transport", "dpdk", "verbs"},
}
# transport/ does no I/O: no system call, thread, clock or log.
IO_HEADER = re.compile(r"sys/|unistd|fcntl|thread|mutex|spdlog|iostream|fstream|boost/asio|ctime")
INCLUDE = re.compile(r'^#include ([<"])(.+)[>"]', re.MULTILINE)


def layer_of(path: str) -> str:
    return "verbs/shim" if path.startswith("verbs/shim/") else path.split("/")[0]


def violations(path: str) -> list[str]:
    layer = layer_of(path)
    if layer not in MAY_INCLUDE:
        return []
    found = []
    for bracket, header in INCLUDE.findall(Path(path).read_text()):
        if bracket == '"':
            allowed = layer_of(header) in MAY_INCLUDE[layer] | {layer}
        elif header.startswith("rte_"):
            allowed = layer == "dpdk"
        else:
            allowed = layer != "transport" or not IO_HEADER.match(header)
        if not allowed:
            found.append(f"{path}: {layer}/ may not include {header}")
    return found


if __name__ == "__main__":
    problems = [problem for path in sys.argv[1:] for problem in violations(path)]
    sys.exit("\n".join(problems) or None)
