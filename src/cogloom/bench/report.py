"""A benchmark's result, and the files that it can be saved as."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict

from cogloom.bench import comparison
from cogloom.bench.actions.config import ActionsConfig
from cogloom.bench.benchmark import VERSION, Benchmark
from cogloom.bench.context.config import ContextConfig
from cogloom.bench.drift.config import DriftConfig
from cogloom.bench.tasks.config import TasksConfig
from cogloom.bench.verdicts.config import VerdictsConfig
from cogloom.evals.reports import tables
from cogloom.util.errors import InputError
from cogloom.util.files import write_file
from cogloom.util.frozen import Frozen
from cogloom.util.values import as_text
from cogloom.viewer.grids import Grid, picture_of

BENCHMARKS: dict[str, type[Benchmark]] = {
    config.name: config for config in (ActionsConfig, ContextConfig, DriftConfig, TasksConfig, VerdictsConfig)
}
_FORMATS = (".json", ".md", ".svg", ".png")


class Report(Frozen):
    """A benchmark's result. Each figure is an attribute, by the name that it has in the report's JSON."""

    model_config = ConfigDict(extra="allow")

    version: int = VERSION
    benchmark: str
    subject: str
    eval_id: str | None = None
    config: dict[str, Any] = {}
    warnings: list[str] = []
    comparisons: list[dict[str, Any]] = []

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __str__(self) -> str:
        return tables.as_text(self._sections(), self._notes)

    __repr__ = __str__

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves the report as JSON, Markdown or a picture, by the end of the file's name."""
        kind = format_of(Path(path))
        if kind == "json":
            content: str | bytes = json.dumps(self.model_dump(mode="json"), indent=1, ensure_ascii=False) + "\n"
        elif kind == "md":
            content = self._as_markdown()
        else:
            content = picture_of(self._grids(), self._title, kind)
        advice = f"The cases are saved, as the eval {self.eval_id}." if self.eval_id else ""
        write_file(Path(path), content, advice)

    def _as_markdown(self) -> str:
        sections = list(self._sections())
        if self.config:
            settings = [[key, as_text(value)] for key, value in self.config.items()]
            sections.append(("Settings", [["Setting", "Value"], *settings]))
        return tables.as_markdown(sections, self._notes)

    @property
    def _title(self) -> str:
        return f"bench {self.benchmark}: {self.subject}"

    @property
    def _notes(self) -> list[str]:
        sources = [f"{baseline['file']}: {baseline['source']}" for baseline in self.comparisons if baseline["source"]]
        notes = list(dict.fromkeys(sources))
        notes += [f"Warning: {warning}" for warning in self.warnings]
        if self.eval_id:
            notes.append(f"Eval {self.eval_id}")
        return notes

    def _grids(self) -> list[Grid]:
        return BENCHMARKS[self.benchmark]._grids(dict(self))

    def _sections(self, *, with_grids: bool = True) -> Iterator[tables.Section]:
        (_, summary), *rest = BENCHMARKS[self.benchmark]._sections(dict(self))
        yield self._title, summary
        if with_grids:
            for grid in self._grids():
                yield grid.title, grid.shaded()
        yield from rest
        yield from comparison.sections(self.comparisons)


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"The name {path} does not say which report to write. End it in .json, .md, .svg or .png.")
    return path.suffix.lower()[1:]
