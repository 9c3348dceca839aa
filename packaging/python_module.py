"""python_module.py PREFIX FOLDER: lays the Python module out in FOLDER, and prints where it goes.

pip is not asked, since it needs a build back end and refuses to touch a distribution's Python.
"""
import shutil
import site
import sys
import sysconfig
import tomllib
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "python"


def site_folder(prefix: Path) -> Path:
    """One that this Python searches, if the prefix has one."""
    for folder in map(Path, [*site.getsitepackages(), site.getusersitepackages()]):
        if folder.is_relative_to(prefix / "lib"):
            return folder
    return Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(prefix)}))


def lay_out(folder: Path) -> None:
    """pytest finds the plugin through the entry point in the dist-info."""
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]
    shutil.copytree(SOURCE / "uroce", folder / "uroce",
                    ignore=shutil.ignore_patterns("__pycache__"))
    info = folder / f"{project['name']}-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n"
        f"Summary: {project['description']}\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, entries in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()),
                  sep="\n", file=file)


if __name__ == "__main__":
    lay_out(Path(sys.argv[2]))
    print(site_folder(Path(sys.argv[1])))
