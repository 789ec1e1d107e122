"""What every benchmark is: settings that wrap a subject in probes, and turn the cases into figures."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import Any, ClassVar

from pydantic import ValidationError
from ruamel.yaml import YAML

from cogloom.bench.subjects import Subject
from cogloom.core.limits import Seconds
from cogloom.evals.reports.tables import Section
from cogloom.evals.runner import Watch
from cogloom.evals.scoring.cases import Case
from cogloom.spec.source import Source
from cogloom.util.errors import InputError, suggest
from cogloom.util.frozen import Frozen, summarise
from cogloom.viewer.grids import Grid

VERSION = 1  # Of a saved report.
Figures = dict[str, Any]


@dataclass(frozen=True)
class EvalSetup:
    """What the eval runner is given."""

    graph: Source
    scenarios: list[dict[str, Any]]
    evaluators: list[Any]
    model: Any
    timeout: float
    skipped: list[dict[str, Any]] = field(default_factory=list)
    watch: Watch | None = None


class Benchmark(Frozen, ABC):
    name: ClassVar[str]

    seed: int = 1337
    timeout: Seconds = 900

    def __init__(self, **settings: Any) -> None:
        known = type(self).model_fields
        unknown = settings.keys() - known.keys()
        if unknown:
            key = next(iter(unknown))
            raise InputError(f'{type(self).__name__} has no setting "{key}". {suggest(key, known)}', "unknown-key")
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise InputError(f"The benchmark's settings are wrong: {summarise(error).rstrip('.')}.") from None

    @abstractmethod
    def _trial(self, subject: Subject) -> EvalSetup: ...

    @abstractmethod
    def _figures(self, cases: Sequence[Case], trial: EvalSetup) -> Figures:
        """Works out the report's figures from the finished cases.

        They include `headline`, the figures to compare, and `items`, each with an `id`, a `digest` and `correct`.
        """

    @staticmethod
    @abstractmethod
    def _sections(figures: Figures) -> Iterator[Section]: ...

    @staticmethod
    @abstractmethod
    def _grids(figures: Figures) -> list[Grid]: ...


@cache
def read_bench_file(path: str) -> Any:
    """Reads one of this package's YAML files. The result is shared, so it must not be changed."""
    text = resources.files("cogloom.bench").joinpath(path).read_text(encoding="utf-8")
    return YAML(typ="safe", pure=True).load(text)
