"""`uroce run` warns just when the loader leaves the shim out."""
import os
import re
import shutil

import pytest

from harness import UROCE, require_tool
from harness.users import User, public_copy, require_other_users

SOURCE = """#include <unistd.h>
int main(void) { return access("/sys/class/infiniband/rxe0", F_OK) != 0; }"""


@pytest.fixture(scope="module")
def folder(module_network):
    """Holds a program that exits with 0 if it finds the device, linked in each way."""
    made = public_copy(module_network)
    host = module_network.host()
    for way in ("pie", "static", "static-pie"):
        host.run(require_tool("cc"), f"-{way}", "-o", made / way, "-xc", "-", input=SOURCE)
    return made


def warning(place, *command, **options):
    result = place.uroce("run", "--", *command, status=None, **options)
    assert result.returncode == (1 if result.stderr else 0), result.stderr
    return result.stderr


@pytest.mark.parametrize("way", ["static", "static-pie"])
def test_a_static_program_is_named_however_it_is_found(daemon, folder, tmp_path, way):
    path = {"PATH": f"{tmp_path}:{folder}:{os.environ['PATH']}"}
    (tmp_path / way).touch()  # execvp passes over a file that cannot be run.
    for command in (folder / way, way):
        assert f"{folder / way} is linked statically" in warning(daemon, command, env=path)
    script = tmp_path / "script"
    for line in (f"{folder / way}", f" {folder / way} -x", f"/usr/bin/env {way}"):
        script.write_text(f"#!{line}\n")
        script.chmod(0o755)
        assert f"{folder / way}, which interprets {script}, is linked statically" in warning(
            daemon, script, env=path)


def test_a_dynamic_program_a_script_and_the_loader_draw_no_warning(daemon, folder, tmp_path):
    loader = re.search(r"/\S+/ld-\S+", daemon.host.run("ldd", folder / "pie").stdout)[0]
    script = tmp_path / "script"
    script.write_text(f"#!/bin/sh\nexec {folder}/pie\n")
    script.chmod(0o755)
    for command in ([folder / "pie"], [script], [loader, folder / "pie"]):
        assert warning(daemon, *command) == ""


@pytest.mark.parametrize("old, new, words", [
    (b"ELF\x02", b"ELF\x01", "another architecture"), (b"/ld-linux", b"/ld-musl-", "ld-musl-")])
def test_a_program_for_another_loader_is_named(daemon, folder, tmp_path, old, new, words):
    program = tmp_path / "foreign"
    program.write_bytes((folder / "pie").read_bytes().replace(old, new, 1))
    program.chmod(0o755)
    assert words in daemon.uroce("run", "--", program, status=None).stderr


@pytest.mark.parametrize("mode, words", [(0o4755, "set-user-ID"), (0o2755, "set-group-ID")])
def test_a_program_that_changes_identity_is_named(network, host, folder, mode, words):
    require_other_users()
    program = shutil.copy(folder / "pie", folder / words)
    os.chown(program, 60002, 60002)
    os.chmod(program, mode)
    user = User(folder, 60001)
    network.daemon(host, **user.options)
    said = user.uroce(host, "run", "--", program, status=None)
    gains = not os.statvfs(folder).f_flag & os.ST_NOSUID
    assert (said.returncode, f"{program} is {words}" in said.stderr) == (gains, gains)
    unchanged = host.run("setpriv", "--no-new-privs", *user.options["prefix"],
                         folder / UROCE.name, "run", "--", program)
    assert unchanged.stderr == ""
