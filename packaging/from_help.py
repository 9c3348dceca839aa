"""from_help.py PROGRAM FOLDER [NAME=PATH]...: writes the man page and the bash completion.

Both are templates, filled from the program's own --help so that they cannot go stale.
"""
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TEXT_COLUMN = 30  # Where CLI11 starts the text of an entry.


@dataclass
class Entry:
    """An option, a positional argument or a subcommand."""
    names: list[str]
    value: str  # What follows the name, such as FILE or auto|busy; empty for a flag.
    required: bool
    text: str


@dataclass
class Command:
    words: list[str]
    summary: str
    usage: str
    positionals: list[Entry]
    options: list[Entry]
    subcommands: list[Entry]
    footer: str


def parse_entry(block: str) -> Entry:
    head, *more = block.split("\n")
    # A head that reaches the text's column has its text on the next line.
    if not more or (len(head) > TEXT_COLUMN and head[TEXT_COLUMN - 1] == " "
                    and head[TEXT_COLUMN - 2] == " "):
        head, more = head[:TEXT_COLUMN], [head[TEXT_COLUMN:], *more]
    names, *marks = head.split()
    value = marks[0] if marks and marks[0] not in ("REQUIRED", "Excludes:", "Needs:") else ""
    if choices := re.search(r"\{(.*)\}", value):
        value = choices[1].replace(",", "|")
    return Entry(names.split(","), value.split(":UINT")[0].split(":INT")[0], "REQUIRED" in marks,
                 " ".join(line.strip() for line in more))


def read_commands(program: str, words: list[str]) -> Iterator[Command]:
    """This command, and all below it."""
    text = subprocess.check_output([program, *words, "--help"], text=True)
    usage = re.search(r"^Usage: \S+ (.*)\n", text, re.MULTILINE)
    if not usage:
        sys.exit(f"from_help: no usage line in the help of {words}:\n{text}")
    section = re.compile(r"^(\w+):\n((?:  .*\n)+)", re.MULTILINE)
    body = text[usage.end():]
    entries = {title.lower(): [parse_entry(block) for block in re.split(r"\n(?=  \S)", lines[:-1])]
               for title, lines in section.findall(body)}
    command = Command(words, text[:usage.start()].strip(), usage[1],
                      entries.get("positionals", []), entries["options"],
                      entries.get("subcommands", []), section.sub("", body).strip())
    yield command
    for entry in command.subcommands:
        yield from read_commands(program, [*words, entry.names[0]])


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"`([^`]*)`", r"\\fB\1\\fR", text)
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def man_entry(entry: Entry, show_value: bool = True) -> str:
    names = ", ".join(rf"\fB{roff(name)}\fR" for name in entry.names)
    value = rf" \fI{roff(entry.value)}\fR" if entry.value and show_value else ""
    return f".TP\n{names}{value}\n{roff(entry.text)}{' (required)' if entry.required else ''}\n"


def man_section(command: Command, common: list[Entry]) -> str:
    return "".join([
        f".SS uroce {roff(command.usage)}\n{roff(command.summary)}\n",
        *(man_entry(entry, show_value=False) for entry in command.positionals),
        *(man_entry(entry) for entry in command.options if entry not in common),
        f".PP\n{roff(command.footer)}\n" if command.footer else ""])


def bash_tables(commands: list[Command]) -> str:
    """Keys are a command's words, and for a value those and the option."""
    words: dict[str, str] = {}
    values: dict[str, str] = {}
    for command in commands:
        path = " ".join(["uroce", *command.words])
        words[path] = " ".join(name for entry in command.subcommands + command.options
                               for name in entry.names)
        values |= {f"{path} {name}": entry.value for entry in command.options if entry.value
                   for name in entry.names}
    return "\n".join(
        f"    local -A {name}=(\n"
        + "".join(f"        ['{key}']='{value}'\n" for key, value in table.items()) + "    )"
        for name, table in (("offered", words), ("takes", values)))


def fill(template: str, folder: Path, fields: dict[str, str]) -> None:
    text = (HERE / f"{template}.in").read_text()
    (folder / template).write_text(re.sub(r"@(\w+)@", lambda field: fields[field[1]], text))


def main(program: str, folder: str, *paths: str) -> None:
    commands = list(read_commands(program, []))
    common = commands[0].options
    fill("uroce.bash", Path(folder), {"tables": bash_tables(commands)})
    fill("uroce.1", Path(folder), {
        **{name: roff(path) for name, _, path in (pair.partition("=") for pair in paths)},
        "version": subprocess.check_output([program, "--version"], text=True).strip(),
        "options": "".join(map(man_entry, common)).rstrip(),
        "commands": "".join(man_section(command, common) for command in commands
                            if not command.subcommands).rstrip()})


if __name__ == "__main__":
    main(*sys.argv[1:])
