"""A graph's file as it is now: its picture, and what `check` finds in it."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cogloom.spec.loader import load_file, source_at
from cogloom.util import modules
from cogloom.util.errors import GraphError, InputError, Problem
from cogloom.util.files import noting_reads
from cogloom.util.origin import Origin
from cogloom.util.values import digest
from cogloom.viewer.diagram import diagram_of
from cogloom.viewer.file_sketch import sketch_of_source
from cogloom.viewer.page import picture_for


class WatchedFile:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._lock = threading.Lock()
        self._parts = {self.path}  # All that was ever read for it.
        self._shown: dict[str, Any] = {"stamp": None, "picture": None}

    def _stamp(self) -> str:
        times = []
        folders = {part.parent for part in self._parts}  # A missing file may come.
        for path in sorted(self._parts | folders):
            with suppress(OSError):
                times.append((str(path), path.stat().st_mtime_ns, path.stat().st_size))
        return digest(times)

    def now(self) -> dict[str, Any]:
        """Returns what the page shows of the file, which is read again if any of its parts has changed."""
        with self._lock:
            stamp = self._stamp()
            if stamp != self._shown["stamp"]:
                self._shown = self._read(stamp)
            return self._shown

    def _read(self, stamp: str) -> dict[str, Any]:
        """Checks and draws the file. While it cannot be read at all, its last picture stays."""
        origin = Origin(file=str(self.path), folder=str(Path.cwd()))
        modules.forget_if_edited()
        problems: Sequence[Problem] = []
        warnings: Sequence[Problem] = []
        try:
            with noting_reads(self._parts):
                warnings = load_file(self.path, origin).warnings
        except GraphError as error:
            problems = error.problems
        except InputError as error:
            problems = [Problem(error.code, str(error))]
        picture = None
        with suppress(InputError):
            sketch = sketch_of_source(source_at(self.path), is_lenient=True)
            picture = picture_for(diagram_of(sketch))
        self._parts |= modules.loaded_files()
        return {
            "stamp": stamp,
            "file": self.path.name,
            "picture": picture or self._shown["picture"],
            "is_stale": picture is None,
            "problems": [_without_folder(problem) for problem in problems],
            "warnings": [_without_folder(warning) for warning in warnings],
        }


def _without_folder(problem: Problem) -> dict[str, Any]:
    file_name = Path(problem.file).name if problem.file else None
    return asdict(problem) | {"file": file_name}
