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
    each.name: each for each in (ActionsConfig, ContextConfig, DriftConfig, TasksConfig, VerdictsConfig)
}
_FORMATS = (".json", ".md", ".svg", ".png")


class Report(Frozen):
    """Its other attributes are the benchmark's figures, by the names that they have in its JSON."""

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
        """As JSON, Markdown or a picture, by the end of its name."""
        kind = format_of(Path(path))
        if kind == "json":
            content: str | bytes = json.dumps(self.model_dump(mode="json"), indent=1, ensure_ascii=False) + "\n"
        elif kind == "md":
            settings = [[key, as_text(value)] for key, value in self.config.items()]
            sections = [*self._sections(), *([("Settings", [["Setting", "Value"], *settings])] if settings else [])]
            content = tables.as_markdown(sections, self._notes)
        else:
            content = picture_of(self._grids(), self._title, kind)
        write_file(Path(path), content, f"The cases are saved, as the eval {self.eval_id}." * bool(self.eval_id))

    @property
    def _title(self) -> str:
        return f"bench {self.benchmark}: {self.subject}"

    @property
    def _notes(self) -> list[str]:
        sources = dict.fromkeys(f"{each['file']}: {each['source']}" for each in self.comparisons if each["source"])
        return [
            *sources,
            *(f"Warning: {each}" for each in self.warnings),
            *[f"Eval {self.eval_id}"] * bool(self.eval_id),
        ]

    def _grids(self) -> list[Grid]:
        return BENCHMARKS[self.benchmark]._grids(dict(self))

    def _sections(self, *, with_grids: bool = True) -> Iterator[tables.Section]:
        (_, summary), *rest = BENCHMARKS[self.benchmark]._sections(dict(self))
        yield self._title, summary
        yield from ((grid.title, grid.shaded()) for grid in self._grids() if with_grids)
        yield from (*rest, *comparison.sections(self.comparisons))


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"The name {path} does not say which report to write. End it in .json, .md, .svg or .png.")
    return path.suffix.lower()[1:]
