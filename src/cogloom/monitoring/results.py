"""The figures that `runs stats` gives. None stands for a figure that is missing."""

from typing import Literal

from cogloom.util.frozen import Frozen

COMPLETED = "completed"  # The name under which the share of runs that complete is compared and gated, as a score is.
Interval = tuple[float, float]
FailureKind = Literal["error", "limit", "stopped", "tool", "refusal", "verdict", "complaint", "score"]


class Example(Frozen):
    run_id: str
    text: str  # Its own error, reason or comment.


class Failure(Frozen):
    """What the runs of a group of failures have in common."""

    kind: FailureKind
    where: str  # A node, a tool or the names of scores. It may be empty.
    why: str
    examples: list[Example]


class Group(Frozen):
    graph: str
    key: str | None  # None for the runs that lack the tag or the version.
    runs: int
    statuses: dict[str, int]
    completed: float | None  # The share of the runs that are neither running nor waiting.
    completed_interval: Interval | None
    scores: dict[str, float | None]  # Each name's mean, over the runs that have it.
    intervals: dict[str, Interval | None]
    scored: dict[str, int]
    cost: float | None  # The sum over the `priced` runs.
    priced: int
    seconds: float | None  # The median.
    seconds_p95: float | None
    first_started: float
    last_started: float
    run_ids: list[str]  # The newest few. A group of failures has them all.
    failure: Failure | None = None


class Comparison(Frozen):
    """One figure of a version, beside that of an earlier version."""

    graph: str
    name: str
    higher_is_better: bool
    version: str
    mean: float
    runs: int
    earlier_version: str
    earlier_mean: float
    earlier_runs: int
    change: float
    interval: Interval
    p_value: float  # How often chance alone would make it look this much worse.
    is_worse: bool = False  # Beyond noise, given how many comparisons were made.


class GateResult(Frozen):
    graph: str | None  # None if there were no runs at all.
    name: str
    passed: bool
    reason: str | None


class RunFigures(Frozen):
    by: str | None
    runs: int
    groups: list[Group]
    comparisons: list[Comparison]
    gates: list[GateResult]
    passed: bool  # No gate failed.
    warnings: list[str]
