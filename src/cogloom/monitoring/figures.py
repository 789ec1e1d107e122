"""Sums up a group of runs. The turns of one conversation go together, so they count as one sample of the noise."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from cogloom.evals.reports.statistics import interval
from cogloom.monitoring.results import Group, Interval
from cogloom.stores.run_stats import RunRow, ScoreRow

ScoresByName = Mapping[str, Mapping[str, ScoreRow]]
UNFINISHED = ("running", "waiting")
_RUN_IDS = 5


@dataclass(frozen=True)
class Sample:
    """The values of one figure, with a list for each conversation."""

    clusters: list[list[float]]

    @classmethod
    def of(cls, values: Iterable[tuple[str, float]]) -> "Sample":
        """Makes a sample from pairs of a conversation and a value."""
        by_conversation = defaultdict(list)
        for conversation, value in values:
            by_conversation[conversation].append(value)
        return cls(list(by_conversation.values()))

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.clusters))

    @cached_property
    def mean(self) -> float | None:
        return sum(map(sum, self.clusters)) / self.size if self.size else None

    @cached_property
    def interval(self) -> Interval | None:
        return interval(self.clusters)


def sample_completion(runs: Sequence[RunRow]) -> Sample:
    """Returns 1 for each run that completed, and 0 for each other one that is over."""
    return Sample.of((run.conversation, run.status == "completed") for run in runs if run.status not in UNFINISHED)


def sample_score(runs: Sequence[RunRow], scores: Mapping[str, ScoreRow], stamp: str | None = None) -> Sample:
    """Returns the values of one score. With `stamp`, only those from that form of its evaluator."""
    values = []
    for run in runs:
        found = scores.get(run.run_id)
        if found and found.score is not None and (stamp is None or found.stamp == stamp):
            values.append((run.conversation, found.score))
    return Sample.of(values)


def summarise_group(key: str | None, runs: Sequence[RunRow], scores: ScoresByName) -> Group:
    """Returns the figures of some runs of one graph, which come newest first."""
    completion = sample_completion(runs)
    samples = {name: sample_score(runs, by_run) for name, by_run in scores.items()}
    costs = [run.cost for run in runs if run.cost is not None]
    seconds = sorted(run.seconds for run in runs if run.seconds is not None and run.status not in UNFINISHED)
    return Group(
        graph=runs[0].graph,
        key=key,
        runs=len(runs),
        statuses=dict(Counter(run.status for run in runs).most_common()),
        completed=_round(completion.mean),
        completed_interval=completion.interval,
        scores={name: _round(sample.mean) for name, sample in samples.items()},
        intervals={name: sample.interval for name, sample in samples.items()},
        scored={name: sample.size for name, sample in samples.items()},
        cost=round(sum(costs), 9) if costs else None,
        priced=len(costs),
        seconds=round(median(seconds), 3) if seconds else None,
        seconds_p95=seconds[math.ceil(0.95 * len(seconds)) - 1] if seconds else None,
        first_started=runs[-1].started,
        last_started=runs[0].started,
        run_ids=[run.run_id for run in runs[:_RUN_IDS]],
    )


def _round(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
