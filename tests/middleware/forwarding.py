"""Makes a stock program reach the RDMA libraries through dlopen(), as NCCL and UCX do.

A copy of the program names stand-ins for those libraries. Each stand-in loads the real one with
RTLD_LOCAL at its first call, so nothing of libibverbs is in the global scope.
"""
import re
import subprocess
from collections import defaultdict
from pathlib import Path

from harness import require_tool, shared_library

RDMA_LIBRARY = re.compile(r"lib(ibverbs|rdmacm|ibumad|mlx5|efa|hns)\.so\.\d")
# No function of theirs takes a float, or more than eight arguments.
FORWARDER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#define FORWARD(name, version) \\
  long name(long a, long b, long c, long d, long e, long f, long g, long h) { \\
    static long (*real)(long, long, long, long, long, long, long, long); \\
    if (!real) real = dlvsym(dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL), #name, version); \\
    return real(a, b, c, d, e, f, g, h); \\
  }
"""


def _objdump(flag, program):
    return subprocess.check_output([require_tool("objdump"), flag, program], text=True)


def _build_stand_in(path, library, symbols):
    """`symbols` has the names for each version."""
    source, versions = path.with_name("forwarder.c"), path.with_name("versions")
    source.write_text(FORWARDER + "".join(f'FORWARD({name}, "{version}")\n'
                                          for version, names in symbols.items() for name in names))
    versions.write_text("".join(f"{version} {{ {'; '.join(names)}; }};\n"
                                for version, names in symbols.items()) or "NONE {};")
    shared_library(path, source, f'-DLIBRARY="{library}"', f"-Wl,--version-script={versions}")


def through_dlopen(program, folder):
    """The path of the copy, which needs `folder` on LD_LIBRARY_PATH."""
    imported = defaultdict(list)
    for version, name in re.findall(r"\*UND\*.* \((\S+)\) +(\S+)", _objdump("-T", program)):
        imported[version].append(name)
    headers = _objdump("-p", program)
    image = Path(program).read_bytes()
    for library in filter(RDMA_LIBRARY.fullmatch, re.findall(r"NEEDED +(\S+)", headers)):
        needs = "".join(re.findall(rf"required from {library}:\n((?: +0x.*\n)*)", headers))
        stand_in = "via" + library.removeprefix("lib")
        _build_stand_in(folder / stand_in, library,
                        {line.split()[-1]: imported[line.split()[-1]]
                         for line in needs.splitlines()})
        image = image.replace(f"{library}\0".encode(), f"{stand_in}\0".encode())
    assert b"viaibverbs" in image
    copy = folder / Path(program).name
    copy.write_bytes(image)
    copy.chmod(0o755)
    return copy
