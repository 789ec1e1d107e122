"""The graphs that a server or a worker was started with."""

from collections.abc import Sequence
from pathlib import Path

from cogloom.spec.loader import load_file
from cogloom.spec.program import Program
from cogloom.util.errors import InputError


def programs_in(files: Sequence[Path]) -> dict[str, Program]:
    found: dict[str, Program] = {}
    for file in dict.fromkeys(files):
        if (program := load_file(file)).name in found:
            raise InputError(f'Two graphs are called "{program.name}". Give {file} another `name`.')
        found[program.name] = program
    return found
