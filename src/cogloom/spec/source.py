"""A graph's declaration as plain data, with the line of each key and the problems found in it so far."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cogloom.util.errors import Problem

At = tuple[str | int, ...]  # The keys that lead to a value.


@dataclass
class Source:
    data: Any
    file: Path | None = None
    lines: dict[At, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    base: Path | None = None  # Where its paths start from, if it has no file.
    elsewhere: dict[str, tuple[Source, At]] = field(default_factory=dict)  # Where each probe was declared.
    variables: dict[str, str] = field(default_factory=dict)  # A suite's, which stand in for the environment's.
    _faulty: list[At] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        if self.file:
            return self.file.parent.absolute()
        return (self.base or Path()).absolute()

    def problem(self, at: At, code: str, message: str) -> Problem:
        """Returns a problem with its file and line, without reporting it. A probe's problem is placed in its suite."""
        if len(at) > 1 and at[0] == "nodes" and at[1] in self.elsewhere:
            suite, place = self.elsewhere[str(at[1])]
            return suite.problem(place + at[2:], code, message)
        if self.file is not None:
            return Problem(code, message, str(self.file), self._find_line(at))
        if at:
            message = f"{'.'.join(map(str, at))}: {message}"
        return Problem(code, message)

    def _find_line(self, at: At) -> int:
        """Returns the line of a key, or else that of the nearest key around it."""
        for size in range(len(at), 0, -1):
            if at[:size] in self.lines:
                return self.lines[at[:size]]
        return 1

    def report(self, at: At, code: str, message: str) -> None:
        self.problems.append(self.problem(at, code, message))
        self._faulty.append(at)

    def is_faulty(self, *at: str | int) -> bool:
        """Tells whether a problem was reported here or below, so that its echoes need not be."""
        return any(faulty[: len(at)] == at for faulty in self._faulty)
