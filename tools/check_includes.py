"""Holds each source file's includes to the layering in docs/architecture.md."""
import graphlib
import re
import sys
from pathlib import Path

CORE = {"common", "mr", "qp", "transport"}
MAY_INCLUDE: dict[str, set[str]] = {
    "common": set(),
    "mr": {"common"},
    "qp": {"common", "mr"},
    "transport": {"common", "mr", "qp"},
    "nic": CORE,
    "dpdk": {"common", "transport", "nic"},
    "verbs": CORE,
    "verbs/shim": {"common"},
    "explain": CORE,
    "conform": CORE | {"nic", "explain"},
    "embed": CORE | {"nic", "explain", "conform"},
    "emulator": CORE | {"nic", "dpdk", "verbs", "explain"},
    "cli": CORE | {"nic", "dpdk", "verbs", "explain", "conform", "emulator"},
}
# These do no I/O, and have no thread, clock, log or source of randomness.
WITHOUT_IO = {"transport", "nic", "conform", "embed"}
IO_HEADER = re.compile(r"sys/|unistd|fcntl|thread|spdlog|iostream|fstream|boost/asio|ctime")
IO_CALL = re.compile(r"random_device|clock::now")
INCLUDE = re.compile(r'^#include ([<"])(.+)[>"]', re.MULTILINE)


def layer_of(path: str) -> str:
    return "verbs/shim" if path.startswith("verbs/shim/") else path.split("/")[0]


def violations(path: str) -> list[str]:
    layer = layer_of(path)
    if layer not in MAY_INCLUDE:
        return []
    text = Path(path).read_text()
    found = [f"{path}: {layer}/ may not use {call}"
             for call in IO_CALL.findall(text) if layer in WITHOUT_IO]
    for bracket, header in INCLUDE.findall(text):
        if bracket == '"':
            allowed = layer_of(header) in MAY_INCLUDE[layer] | {layer}
        elif header.startswith("rte_"):
            allowed = layer == "dpdk"
        elif header == "mutex":
            allowed = layer != "transport"
        else:
            allowed = layer not in WITHOUT_IO or not IO_HEADER.match(header)
        if not allowed:
            found.append(f"{path}: {layer}/ may not include {header}")
    return found


def circles(paths: list[str]) -> list[str]:
    """A circle of includes among the folders of emulator/, if there is one."""
    folders: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for path in map(Path, paths):
        for _, header in INCLUDE.findall(path.read_text()):
            included = Path(header).parent
            if layer_of(str(path)) == layer_of(header) == "emulator" and included != path.parent:
                folders.add(str(included), str(path.parent))
    try:
        folders.prepare()
    except graphlib.CycleError as error:
        return ["these folders include one another: " + " > ".join(error.args[1])]
    return []


if __name__ == "__main__":
    problems = [problem for path in sys.argv[1:] for problem in violations(path)]
    sys.exit("\n".join(problems + circles(sys.argv[1:])) or None)
