"""`cmake --install`, and the man page and the completion that it makes."""
import json
import re
import shutil

import pytest

from harness import ROOT, UROCE, require_tool
from package.container import PATH

BUILD = UROCE.parents[1]


def install(host, prefix, build=BUILD, **options):
    host.run("cmake", "--install", build, "--prefix", prefix, timeout=120, **options)


@pytest.fixture(scope="module")
def home(module_network):
    return module_network.host()


@pytest.fixture(scope="module")
def prefix(module_network, home):
    install(home, "a prefix", cwd=module_network.folder)
    return module_network.folder / "a prefix"


@pytest.mark.systems
def test_a_clone_installed_to_a_prefix_runs_once_the_clone_is_gone(host, debian, tmp_path):
    clone = tmp_path / "clone"
    host.run("git", "clone", ROOT.as_uri(), clone)
    host.run(clone / "dev", "build", timeout=1800)  # Seconds, from ccache, if all is committed.
    install(host, "/opt/my tools", clone / "build", env={"DESTDIR": str(debian.files)})
    shutil.rmtree(clone)
    debian.run("dpkg --purge uroce", user=0)  # Its libraries stay.

    debian.check_first_example(f"/opt/my tools/bin:{PATH}")
    debian.run("mv '/opt/my tools' /opt/moved", user=0)
    variables = json.loads(debian.run("/opt/moved/bin/uroce env --json --socket @moved"))
    assert variables["LD_PRELOAD"] == "/opt/moved/lib/uroce/liburoce-shim.so"


def test_the_unit_names_the_prefix_that_was_given_last(prefix):
    assert (f'ExecStart="{prefix}/bin/uroce" serve --config "{prefix}/etc/uroce/uroce.toml"\n'
            in (prefix / "lib/systemd/system/uroce.service").read_text())


def test_a_second_install_keeps_an_edited_config(home, prefix):
    config = prefix / "etc/uroce/uroce.toml"
    assert 'group = "uroce"' in config.read_text()
    config.write_text("# mine")
    install(home, prefix)
    assert config.read_text() == "# mine"


@pytest.fixture
def project(tmp_path):
    """The manual's C program and its CMakeLists.txt."""
    page = (ROOT / "docs/embedding.md").read_text()
    for language, name in ("c", "bench.c"), ("cmake", "CMakeLists.txt"):
        (tmp_path / name).write_text(re.search(rf"^```{language}\n(.*?)^```", page, re.M | re.S)[1])
    return tmp_path


def test_a_c_program_builds_by_pkg_config(home, prefix, project):
    said = home.run("sh", "-ec", """
        eval cc -std=c99 -Wall -Wextra -pedantic -Werror bench.c $(pkg-config --cflags --libs uroce)
        ./a.out""", cwd=project, env={"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
                                      "LD_LIBRARY_PATH": str(prefix / "lib")}).stdout
    assert said == "success after 1048576 ns: hello\n"


def test_a_c_program_builds_by_find_package(home, prefix, project):
    with (project / "CMakeLists.txt").open("a") as file:
        file.write("file(COPY ${uroce_HDL_DIR}/uroce_nic.sv DESTINATION .)\n")
    home.run("cmake", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=project,
             timeout=120)
    home.run("cmake", "--build", "out", cwd=project, timeout=120)
    assert home.run(project / "out/bench").stdout == "success after 1048576 ns: hello\n"
    assert (project / "out/uroce_nic.sv").exists()


def test_the_python_class_finds_the_library_of_its_prefix(home, prefix):
    [module] = prefix.glob("lib/python3*/*-packages")
    said = home.run("/usr/bin/python3", "-Bc", "from uroce.embedded import Nic; Nic(ip='10.0.0.1');"
                    "print(open('/proc/self/maps').read())", cwd=prefix,
                    env={"PYTHONPATH": str(module), "UROCE_LIBRARY": ""}).stdout
    assert f"{prefix}/lib/liburoce.so." in said


@pytest.mark.systems
def test_the_default_prefix_has_the_module_where_python_looks(debian):
    debian.run("dpkg --purge uroce", user=0)
    install(debian.host, "/usr/local", env={"DESTDIR": str(debian.files)})
    assert debian.run("python3 -c 'import uroce; print(uroce.__file__)'").startswith("/usr/local/")


def helps(host, *words):
    """The help of each command."""
    text = host.uroce(*words, "--help").stdout
    below = re.findall(r"^  (\S+)", text.partition("Subcommands:")[2], re.MULTILINE)
    return ({command: help for name in below for command, help in helps(host, *words, name).items()}
            or {" ".join(words): text})


def test_the_man_page_has_every_command_with_its_options(home, prefix):
    result = home.run(require_tool("man"), "--warnings", "-l", prefix / "share/man/man1/uroce.1",
                      env={"MANWIDTH": "500", "LC_ALL": "C.UTF-8"})
    assert result.stderr == ""
    common, *sections = re.split(r"^   uroce (?=\w)", result.stdout, flags=re.MULTILINE)
    commands = helps(home)
    assert len(sections) == len(commands) > 10
    for section, (command, text) in zip(sections, commands.items()):
        assert section.startswith(command)
        for option in re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE):
            assert re.search(rf"^ +(-\w, )?{option}\s", common + section, re.MULTILINE)
    assert re.search(r"--poll auto\|busy\s+auto sleeps when idle", result.stdout)
    assert re.search(r"--iface NAME\s+A kernel interface", result.stdout)


@pytest.mark.parametrize("line, offered", [
    ("st", ["status", "stats"]),
    ("--socket serve ser", ["serve"]),
    ("mr w", ["write"]),
    ("fault add drop --pr", ["--probability"]),
    ("serve --poll ", ["auto", "busy"]),
    ("serve --iface l", ["lo"]),
    ("serve --metrics 127.0.0.1 : 9479 --po", ["--poll"]),
    ("serve --config ", []),  # So bash offers files.
    ("serve -- --po", []),
    ("run --loss 2% -- ibv_devin", ["ibv_devinfo"]),
    ("run -- rping --lo", []),
])
def test_bash_completes(home, prefix, line, offered):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _uroce
                printf '%s\\n' "${COMPREPLY[@]}" """
    result = home.run("bash", "-c", script, prefix / "share/bash-completion/completions/uroce",
                      "uroce", *line.split(" "), env={"PATH": "/usr/bin"})
    assert (result.stdout.split(), result.stderr) == (offered, "")
