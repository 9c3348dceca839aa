"""The copyright files of the Debian packages that some files came from."""
import functools
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

DATABASE = "var/lib/dpkg"
LICENCES = "usr/share/common-licenses"
HEADING = """uroce's archive has code from the source package {source}, version {version}.
`apt-get source {source}={version}` fetches that source. The licences that the text below seeks
in /{licences} are in the folder common-licenses, beside this file.

"""


@functools.cache
def owners(root: Path) -> dict[str, str]:
    """Each file's package. A package may know a file of /usr/lib by its name in /lib."""
    return {name.removeprefix("/usr"): listing.stem
            for listing in (root / DATABASE / "info").glob("*.list")
            for name in listing.read_text(errors="replace").splitlines()}


def package_of(file: Path) -> tuple[Path, str]:
    """The root that `file` is installed in, which may be a cross build's, and its package."""
    for root in file.parents:
        if package := owners(root).get(f"/{file.relative_to(root)}".removeprefix("/usr")):
            return root, package
    sys.exit(f"archive: {file} is from no Debian package, so its notice is not known")


def write(folder: Path, files: Iterable[Path]) -> None:
    """Makes SOURCE.txt for each source package."""
    (folder / "common-licenses").mkdir(parents=True)
    for root, package in sorted(set(map(package_of, files))):
        source, version = subprocess.check_output(
            ["dpkg-query", f"--admindir={root / DATABASE}", "--show",
             "--showformat=${source:Package} ${source:Version}", package], text=True).split()
        notice = root / "usr/share/doc" / package.partition(":")[0] / "copyright"
        if not notice.exists():
            sys.exit(f"archive: {notice} is missing: install {package} again, with its documents")
        text = notice.read_text(errors="replace")
        (folder / f"{source}.txt").write_text(
            HEADING.format(source=source, version=version, licences=LICENCES) + text)
        for name in re.findall(rf"/{LICENCES}/([\w.-]*\w)", text):
            if (licence := Path("/", LICENCES, name)).exists():
                shutil.copyfile(licence, folder / "common-licenses" / name)
