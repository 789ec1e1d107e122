"""What the caller of an eval gives besides its suite: how to run it, and whom to tell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cogloom.evals.runner import Progress, Watch
from cogloom.hooks.rehearsal import Rehearsal
from cogloom.models.spec import ModelSpec
from cogloom.stores.record import RunFilter


@dataclass(frozen=True)
class Request:
    """How to run a suite. Each field but the last is an option of `cogloom eval`."""

    model: Any = None  # One, or a list to compare.
    concurrency: int | None = None
    resume: str | None = None
    baseline: Any = None
    without: str | Sequence[str] = ()
    record: bool = False
    replay: str | None = None
    labels: Any = None
    live_tools: Sequence[str] = ()
    runs: bool = False  # Whether to score the graph's stored runs, and run nothing.
    wanted: RunFilter = field(default_factory=RunFilter)  # Which of them.
    sample: float | None = None  # The share of those to score.
    budget: int | None = None  # When following runs, the most model calls in an hour.
    rehearsal: Rehearsal | None = None  # Keeps the one case of a suite from acting.

    @property
    def only_checks_labels(self) -> bool:
        """Whether it holds an earlier eval's cases against labels, and so plays none."""
        return bool(self.resume) and self.labels is not None and not self.runs


@dataclass(frozen=True)
class Listeners:
    """Who is told how an eval is going."""

    on_start: Callable[[str], None] | None = None  # Of the eval's id, before any case runs.
    announce: Callable[[ModelSpec], None] | None = None  # Of each model, before it is loaded.
    watch: Watch | None = None  # Of each event of a case.
    progress: Progress | None = None  # Of each case that has ended.
    tell: Callable[[str], None] | None = None  # Of what cannot wait for the report's warnings.
