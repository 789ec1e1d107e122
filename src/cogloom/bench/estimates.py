"""Figures with their 95% intervals. With no data a figure is None."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from random import Random
from typing import Any, TypeVar

from cogloom.evals.reports import statistics
from cogloom.evals.reports.tables import number, span

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Interval = tuple[float, float] | None
DRAWS = 1000


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def estimate_share(outcomes: Iterable[tuple[Hashable, bool]]) -> dict[str, Any]:
    """Returns the share of outcomes that are true, with its counts and its interval.

    Each outcome comes with a key. Those with one key, such as the probes of one fact, do not count as independent.
    """
    by_key: dict[Hashable, list[float]] = defaultdict(list)
    for key, outcome in outcomes:
        by_key[key].append(float(outcome))
    clusters = list(by_key.values())
    correct = int(sum(map(sum, clusters)))
    total = sum(map(len, clusters))
    accuracy = correct / total if total else None
    return {"accuracy": accuracy, "correct": correct, "total": total, "interval": statistics.interval(clusters)}


def central_interval(draws: Iterable[float | None]) -> Interval:
    """Returns the bounds of the middle 95% of the draws."""
    values = sorted(draw for draw in draws if draw is not None)
    if not values:
        return None
    tail = len(values) // 40
    return round(values[tail], 4), round(values[-1 - tail], 4)


def bootstrap_interval(clusters: Sequence[Sequence[T]], figure: Callable[[list[T]], float | None]) -> Interval:
    """Returns the interval of a figure, by resampling whole clusters."""
    if len(clusters) < 2:
        return None
    rng = Random(0)
    draws = []
    for _ in range(DRAWS):
        sample = [item for cluster in rng.choices(clusters, k=len(clusters)) for item in cluster]
        draws.append(figure(sample))
    return central_interval(draws)


def share_cells(share: dict[str, Any]) -> list[str]:
    """Returns a share as three cells of a table: the percentage, its interval and the counts."""
    return [number(share["accuracy"], ".0%"), span(share["interval"], ".0%"), f"{share['correct']} of {share['total']}"]
