"""Compares each version of a graph with the one before it, and tells a real drop from noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cogloom.monitoring.figures import Sample, ScoresByName, sample_completion, sample_score
from cogloom.monitoring.results import COMPLETED, Comparison, Interval
from cogloom.monitoring.significance import chance_of_drop
from cogloom.stores.run_stats import RunRow, StoredScores

FEWEST = 10  # The conversations with a figure that a version needs, for that figure to be compared.
FALSE_ALARMS = 0.05  # The most that a whole report may risk.


@dataclass(frozen=True)
class Measure:
    """One figure of one version."""

    sample: Sample
    stamp: str | None = None  # Of the evaluator, since scores from two forms of it cannot be compared.
    higher_is_better: bool = True


@dataclass
class Version:
    graph: str
    name: str
    runs: Sequence[RunRow]  # Newest first.
    scores: ScoresByName
    _samples: dict[tuple[str, str | None], Sample] = field(default_factory=dict)

    def sample(self, name: str, stamp: str | None) -> Sample:
        if (name, stamp) not in self._samples:
            if name == COMPLETED:
                self._samples[name, stamp] = sample_completion(self.runs)
            else:
                self._samples[name, stamp] = sample_score(self.runs, self.scores.get(name, StoredScores()), stamp)
        return self._samples[name, stamp]

    def measure(self, name: str) -> Measure:
        """Returns a figure, as the evaluator of the newest run that has it scored it."""
        if name != COMPLETED and name in self.scores:
            stored = self.scores[name]
            for run in self.runs:
                stamp = stored.stamps.get(run.run_id)
                if stamp is not None:
                    return Measure(self.sample(name, stamp), stamp, stored.higher_is_better[stamp])
        return Measure(self.sample(name, None))


def list_versions(
    runs: Sequence[RunRow], scores: ScoresByName, first_starts: Mapping[tuple[str, str], float]
) -> list[Version]:
    """Returns the versions among one graph's runs, in the order in which they first ran."""
    by_name: dict[str, list[RunRow]] = {}
    for run in runs:
        if run.version is not None:
            by_name.setdefault(run.version, []).append(run)
    versions = [Version(rows[0].graph, name, rows, scores) for name, rows in by_name.items()]
    return sorted(versions, key=lambda version: first_starts.get((version.graph, version.name), math.inf))


def compare_versions(versions: Sequence[Version], names: Sequence[str]) -> list[Comparison]:
    """Compares each figure of each version of a graph with an earlier version's. See `mark_worse` for the verdicts."""
    comparisons = []
    for at, version in enumerate(versions[1:], 1):
        for name in names:
            comparison = compare_with_earlier(version, versions[:at], name)
            if comparison:
                comparisons.append(comparison)
    return comparisons


def compare_with_earlier(version: Version, earlier: Sequence[Version], name: str) -> Comparison | None:
    """Compares a figure with that of the last earlier version that has enough of it. Returns None if none has."""
    measure = version.measure(name)
    if measure.sample.conversations < FEWEST:
        return None
    for baseline in reversed(earlier):
        before = baseline.sample(name, measure.stamp)
        if before.conversations >= FEWEST:
            return _compare(name, version, measure, baseline, before)
    return None


def mark_worse(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Marks the drops that are beyond noise. The comparisons share one risk of a false alarm (Bonferroni)."""
    marked = []
    for comparison in comparisons:
        has_dropped = comparison.change < 0 if comparison.higher_is_better else comparison.change > 0
        is_worse = has_dropped and comparison.p_value <= FALSE_ALARMS / len(comparisons)
        marked.append(comparison.model_copy(update={"is_worse": is_worse}))
    return marked


def _compare(name: str, version: Version, measure: Measure, baseline: Version, before: Sample) -> Comparison:
    after = measure.sample
    assert before.mean is not None
    assert after.mean is not None
    if measure.higher_is_better:
        p_value = chance_of_drop(before.conversation_means, after.conversation_means)
    else:
        p_value = chance_of_drop(after.conversation_means, before.conversation_means)
    return Comparison(
        graph=version.graph,
        name=name,
        higher_is_better=measure.higher_is_better,
        version=version.name,
        mean=round(after.mean, 4),
        runs=after.size,
        earlier_version=baseline.name,
        earlier_mean=round(before.mean, 4),
        earlier_runs=before.size,
        change=round(after.mean - before.mean, 4),
        interval=_interval_of_change(before, after),
        p_value=p_value,
    )


def _interval_of_change(before: Sample, after: Sample) -> Interval:
    """Returns the 95% interval for the change in the mean, from the two means' own intervals (Newcombe, 1998)."""
    assert before.mean is not None
    assert after.mean is not None
    low_before, high_before = before.interval or (0, 1)
    low_after, high_after = after.interval or (0, 1)
    change = after.mean - before.mean
    low = change - math.hypot(after.mean - low_after, high_before - before.mean)
    high = change + math.hypot(high_after - after.mean, before.mean - low_before)
    return round(low, 4), round(high, 4)
