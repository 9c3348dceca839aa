"""archive.py BUILD: lays the portable archive out, checks what it asks of a system, and packs it.

Nothing that was built is run, so it may be for another processor.
"""
import configparser
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import notices
import python_module

OLDEST_GLIBC = (2, 34)
GLIBC_FILES = re.compile(r"lib[cm]\.so\.6|ld-linux-[\w-]+\.so\.\d")


def read_elf(readelf: str, file: Path, *options: str) -> str:
    return subprocess.check_output([readelf, "--wide", *options, file], text=True,
                                   errors="replace", env={**os.environ, "LC_ALL": "C"})


def is_too_new(version: str) -> bool:
    """A name without a number, such as GLIBC_ABI_DT_RELR, marks a feature of a later loader."""
    number = re.fullmatch(r"GLIBC_([\d.]+)", version)
    return not number or tuple(map(int, number[1].split("."))) > OLDEST_GLIBC


def unmet_needs(readelf: str, file: Path, bundled: set[str]) -> list[str]:
    """The libraries and symbols that `file` needs, and that the oldest glibc would not give it."""
    text = read_elf(readelf, file, "--dynamic", "--dyn-syms", "--version-info")
    needs = [name for name in re.findall(r"\(NEEDED\).*\[(.*)\]", text)
             if name not in bundled and not GLIBC_FILES.fullmatch(name)]
    for version in filter(is_too_new, re.findall(r"Name: (GLIBC_\S+)  Flags", text)):
        needs += re.findall(rf"\S+@{re.escape(version)}\b", text) or [version]
    return needs


def check(readelf: str, files: list[Path]) -> None:
    for file in files:
        if needs := unmet_needs(readelf, file, {other.name for other in files}):
            sys.exit(f"archive: {file.name} needs {', '.join(needs)}, which a system with only "
                     f"glibc {'.'.join(map(str, OLDEST_GLIBC))} lacks. packaging/portable has the "
                     "list of libraries in CMakeLists.txt, and newer functions in old_libc.cpp")


def ingredients(readelf: str, build: Path) -> set[Path]:
    """The static libraries that gave the program a member, and the headers that gave it code."""
    linked = build / "packaging/portable"
    names = set(re.findall(r"^(/.*?\.a)\(", (linked / "uroce.map").read_text(), re.MULTILINE))
    for file in ("uroce", "liburoce-shim.so"):
        lines = read_elf(readelf, linked / file, "--debug-dump=decodedline")
        sources = re.findall(r"^(?:CU: )?(\S.*/.*):$", lines, re.MULTILINE)
        if not sources:
            sys.exit("archive: the notices are found through line tables, so compile with -g1")
        # A static library's own tables name files of the machine that built it.
        names.update(name for name in sources if "/include/" in name and (build / name).exists())
    return {(build / name).resolve() for name in names if "/liburoce_" not in name}


def lay_out(top: Path, build: Path, settings: configparser.SectionProxy) -> None:
    readelf, lib = settings["readelf"], top / settings["lib"]
    subprocess.run([settings["cmake"], "--install", build, "--prefix", top, "--strip",
                    "--component", "archive"], check=True, stdout=subprocess.DEVNULL,
                   env={**os.environ, "DESTDIR": ""})
    shared = {Path(name).resolve() for name in settings["shared"].split(";")}
    for library in shared:
        [soname] = re.findall(r"\(SONAME\).*\[(.*)\]", read_elf(readelf, library, "--dynamic"))
        shutil.copyfile(library, lib / soname)
    check(readelf, [top / "bin/uroce", *lib.iterdir()])

    python_module.lay_out(top / "lib/python")
    doc = top / "share/doc/uroce"
    notices.write(doc / "notices", ingredients(readelf, build) | shared)
    # The pages link to each other as they lie in the source tree.
    for name in ("configs", "examples"):
        (doc / name).symlink_to(f"../../uroce/{name}")
    (top / "share/uroce/docs").symlink_to("../doc/uroce/docs")


def main(build: Path) -> None:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string((build / "packaging/portable/settings.ini").read_text())
    settings = parser["archive"]
    archive = build / "package" / f"{settings['name']}.tar.gz"
    archive.parent.mkdir(exist_ok=True)
    for stale in archive.parent.glob("uroce-*-linux-*.tar.gz"):
        stale.unlink()
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        lay_out(Path(folder, settings["name"]), build, settings)
        subprocess.run(["tar", "--create", "--gzip", "--file", archive.name, "--sort=name",
                        "--owner=0", "--group=0", "--numeric-owner", "--mode=a+rX,u+w,go-w,a-s",
                        settings["name"]], cwd=folder, check=True)
        Path(folder, archive.name).rename(archive)
    print(archive)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
