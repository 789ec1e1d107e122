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


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def share(outcomes: Iterable[tuple[Hashable, bool]]) -> dict[str, Any]:
    """Outcomes that have one key, such as the probes of one fact, do not count as independent."""
    clusters = [[float(outcome) for _, outcome in each] for each in grouped(outcomes, lambda pair: pair[0]).values()]
    correct, total = int(sum(map(sum, clusters))), sum(map(len, clusters))
    accuracy = correct / total if total else None
    return {"accuracy": accuracy, "correct": correct, "total": total, "interval": statistics.interval(clusters)}


def middle_of(draws: Iterable[float | None]) -> Interval:
    found = sorted(draw for draw in draws if draw is not None)
    return (round(found[len(found) // 40], 4), round(found[-1 - len(found) // 40], 4)) if found else None


def resampled(clusters: Sequence[Sequence[T]], figure: Callable[[list[T]], float | None]) -> Interval:
    """The bootstrap, over whole clusters."""
    rng = Random(0)
    samples = ([item for each in rng.choices(clusters, k=len(clusters)) for item in each] for _ in range(DRAWS))
    return middle_of(map(figure, samples)) if len(clusters) > 1 else None


def counted(figure: dict[str, Any]) -> list[str]:
    """Three cells of a table."""
    return [
        number(figure["accuracy"], ".0%"),
        span(figure["interval"], ".0%"),
        f"{figure['correct']} of {figure['total']}",
    ]
