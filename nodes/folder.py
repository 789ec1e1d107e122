"""File and shell tools that are confined to one folder.

No shell runs. A command is split here, and may use only programs and options that cannot start another program or
name a file. Every other word has to be a path in the folder, or a pattern.
"""

import getopt
import glob
import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cogloom import ToolError

# Each program, with the letters of its options. A colon follows one that takes a value.
READERS = {
    "cat": "n",
    "cut": "d:f:c:",
    "diff": "uq",
    "grep": "cEFhilnorvwA:B:C:m:",
    "head": "n:c:",
    "ls": "1alR",
    "sort": "fnruk:t:",
    "tail": "n:c:",
    "wc": "clw",
}
WRITERS = {"cp": "", "mkdir": "p", "mv": "", "rm": ""}
SECONDS = 20
_WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"|><;&\\])+|\S""")


@dataclass
class Command:
    program: str
    options: list[str]  # With grep's pattern.
    paths: list[str]


def shell(command: str, folder: Path) -> str:
    """Runs a command in the folder: cat, cut, diff, grep, head, ls, sort, tail, wc, cp, mkdir, mv or rm.

    Pipes, * and a final > FILE work. Long options, variables, ; and && do not.
    """
    commands, target = parse(command)
    # All paths are checked before anything runs.
    if target:
        inside(folder, target)
    pipeline = [[each.program, *each.options, "--", *_expanded(folder, each.paths)] for each in commands]
    output = b""
    for arguments in pipeline:
        output = _run(arguments, output, folder)
    if target is None:
        return output.decode(errors="replace")
    return save(folder, target, output)


def look(command: str, folder: Path) -> str:
    """Runs a command that reads the folder: cat, cut, diff, grep, head, ls, sort, tail or wc. Pipes and * work."""
    if not only_reads(command):
        raise ToolError("That command would change something.")
    return shell(command, folder)


def write_file(path: str, text: str, folder: Path) -> str:
    """Writes a text file, in place of any that has that path. It makes any folder that is missing."""
    return save(folder, path, text.encode())


def only_reads(command: str) -> bool:
    try:
        commands, target = parse(command)
    except ToolError:
        return True  # It will be refused, and nothing will run.
    return target is None and all(each.program in READERS for each in commands)


def inside(folder: Path, path: str) -> Path:
    """Returns where a path leads, with links followed. Raises ToolError if that is outside the folder."""
    resolved = (folder / path).resolve()
    if ".." in Path(path).parts or Path(path).is_absolute() or not resolved.is_relative_to(folder.resolve()):
        raise ToolError("A path has to be relative, have no .. in it, and lead to a place in the folder.")
    return resolved


def save(folder: Path, path: str, data: bytes) -> str:
    file = inside(folder, path)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    except (IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError) as error:
        raise ToolError(f"{path} cannot be written: {error.strerror}.") from None
    return f"Wrote {len(data.splitlines())} lines to {path}."


def parse(command: str) -> tuple[list[Command], str | None]:
    """Returns the commands of a pipeline, and the file that its output goes to."""
    words = _WORD.findall(command)
    target = None
    if words[-2:-1] == [">"]:
        target = _unquoted(words[-1])
        words = words[:-2]
    stages: list[list[str]] = [[]]
    for word in words:
        if word == "|":
            stages.append([])
        else:
            stages[-1].append(_unquoted(word))
    commands = list(map(_command_of, stages))
    if len(commands) > 1 and any(each.program in WRITERS for each in commands):
        raise ToolError(f"Run {', '.join(WRITERS)} alone, and not in a pipe.")
    return commands, target


def _unquoted(word: str) -> str:
    if word in "|><;&'\"\\":
        raise ToolError(f"{word} cannot stand there. Give one command, with at most pipes and a final > FILE.")
    return shlex.split(word)[0]


def _command_of(words: list[str]) -> Command:
    letters = (READERS | WRITERS).get(words[0]) if words else None
    if letters is None:
        raise ToolError(f"Each command has to begin with one of {', '.join(READERS | WRITERS)}.")
    program, *arguments = words
    if program in ("head", "tail"):  # As in head -5.
        arguments = [re.sub(r"^-(\d+)$", r"-n\1", word) for word in arguments]
    try:
        options, paths = getopt.gnu_getopt(arguments, letters)
    except getopt.GetoptError as error:
        raise ToolError(
            f"{program}: {error}. Its options here are: {' '.join(letters.replace(':', '')) or 'none'}."
        ) from None
    given = [word for option in options for word in option if word]
    if program == "grep" and paths:
        given += ["-e", paths.pop(0)]
    return Command(program, given, paths)


def _expanded(folder: Path, patterns: list[str]) -> list[str]:
    paths = []
    for pattern in patterns:
        if inside(folder, pattern).exists():
            paths.append(pattern)
        else:
            only_stars = "*".join(map(glob.escape, pattern.split("*")))
            paths += sorted(glob.glob(only_stars, root_dir=folder)) or [pattern]  # noqa: PTH207
    for path in paths:
        resolved = inside(folder, path)
        for entry in resolved.iterdir() if resolved.is_dir() else ():  # diff, cp and mv follow the links in a folder.
            inside(folder, str(entry))
    return paths


def _run(arguments: list[str], given: bytes, folder: Path) -> bytes:
    environment = {"PATH": os.defpath, "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        arguments, input=given, cwd=folder, env=environment, capture_output=True, timeout=SECONDS, check=False
    )
    if done.returncode and arguments[0] in WRITERS:  # A ToolError would say that nothing has changed.
        return b"It failed for some or all of its paths: " + done.stderr
    only_differs = done.returncode == 1 and arguments[0] in ("grep", "diff")
    if done.returncode and not only_differs:
        raise ToolError(done.stderr.decode(errors="replace").strip())
    return done.stdout
