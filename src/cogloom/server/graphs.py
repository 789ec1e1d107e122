"""The graphs that a server or a worker was started with."""

from collections.abc import Sequence
from pathlib import Path

from cogloom.spec.loader import load_file
from cogloom.spec.program import Program
from cogloom.util.errors import InputError


def load_programs(files: Sequence[Path]) -> dict[str, Program]:
    """Returns each file's graph by its name. Raises InputError if two have the same name."""
    programs: dict[str, Program] = {}
    for file in dict.fromkeys(files):
        program = load_file(file)
        if program.name in programs:
            raise InputError(f'Two graphs are called "{program.name}". Give {file} another `name`.')
        programs[program.name] = program
    return programs
