"""Sums up a group of runs. The turns of one conversation go together, so they count as one sample of the noise."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from cogloom.evals.reports.statistics import interval_around
from cogloom.monitoring.results import Group, Interval
from cogloom.stores.run_stats import RunRow, StoredScores

ScoresByName = Mapping[str, StoredScores]
UNFINISHED = ("running", "waiting")
_COMPLETION = {"completed": 1.0} | dict.fromkeys(UNFINISHED)
_RUN_IDS = 5


@dataclass(frozen=True)
class Sample:
    """The values of one figure."""

    alone: list[float]  # Of runs that have no thread.
    threads: list[list[float]]

    @classmethod
    def of(cls, runs: Sequence[RunRow], values: Iterable[float | None]) -> "Sample":
        """Makes a sample from each run's value, leaving out those that have none."""
        by_conversation = defaultdict(list)
        for run, value in zip(runs, values, strict=True):
            if value is not None:
                by_conversation[run.conversation].append(value)
        alone = by_conversation.pop(None, [])
        return cls(alone, list(by_conversation.values()))

    @property
    def conversations(self) -> int:
        return len(self.alone) + len(self.threads)

    @property
    def conversation_means(self) -> list[float]:
        return self.alone + [sum(values) / len(values) for values in self.threads]

    @cached_property
    def size(self) -> int:
        return len(self.alone) + sum(map(len, self.threads))

    @cached_property
    def mean(self) -> float | None:
        return (sum(self.alone) + sum(map(sum, self.threads))) / self.size if self.size else None

    @cached_property
    def interval(self) -> Interval | None:
        mean = self.mean
        if mean is None or self.conversations < 2:
            return None
        squares = math.dist(self.alone, [mean] * len(self.alone)) ** 2
        squares += sum((sum(values) - mean * len(values)) ** 2 for values in self.threads)
        return interval_around(mean, squares / self.size**2, self.conversations)


def sample_completion(runs: Sequence[RunRow]) -> Sample:
    """Returns 1 for each run that completed, and 0 for each other one that is over."""
    return Sample.of(runs, [_COMPLETION.get(run.status, 0.0) for run in runs])


def sample_score(runs: Sequence[RunRow], scores: StoredScores, stamp: str | None = None) -> Sample:
    """Returns the values of one score. With `stamp`, only those from that form of its evaluator."""
    if stamp is not None and scores.higher_is_better.keys() != {stamp}:
        runs = [run for run in runs if scores.stamps.get(run.run_id) == stamp]
    return Sample.of(runs, map(scores.values.get, [run.run_id for run in runs]))


def select_scores(runs: Sequence[RunRow], scores: ScoresByName) -> ScoresByName:
    """Returns the scores that any of these runs has."""
    return {name: stored for name, stored in scores.items() if any(run.run_id in stored.values for run in runs)}


def summarise_group(key: str | None, runs: Sequence[RunRow], scores: ScoresByName) -> Group:
    """Returns the figures of some runs of one graph, which come newest first."""
    completion = sample_completion(runs)
    samples = {name: sample_score(runs, stored) for name, stored in scores.items()}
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
