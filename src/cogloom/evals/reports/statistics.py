"""Intervals and comparisons in which the scenario is the unit, so that repeating one does not feign certainty."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

_Z = 1.959964
_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}
FEWEST = 6  # Five changes, all one way, still come by chance once in sixteen times.
TOLERANCE = 1e-9  # A smaller difference comes only from rounding.


def _students_t(degrees: int) -> float:
    """Returns Student's t for 95%. Past the table, two terms of its series are right to 1%."""
    if degrees in _T:
        return _T[degrees]
    return _Z + (_Z**3 + _Z) / (4 * degrees) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * degrees**2)


def interval(clusters: Sequence[Sequence[float]]) -> tuple[float, float] | None:
    """Returns Wilson's 95% interval for the mean of scores that come in clusters, one for each scenario.

    It takes the sample size that would give the variance which the clusters have (Korn and Graubard, 1998).
    """
    if len(clusters) < 2:
        return None
    cases = sum(map(len, clusters))
    mean = sum(map(sum, clusters)) / cases
    variance = sum((sum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters) / cases**2
    return interval_around(mean, variance, len(clusters))


def interval_around(mean: float, variance: float, clusters: int) -> tuple[float, float]:
    """Returns what `interval` does, given the mean, the variance of that mean, and the number of clusters."""
    size = mean * (1 - mean) / variance if variance > 1e-12 else clusters
    centre = mean + _Z**2 / (2 * size)
    spread = _Z * math.sqrt(mean * (1 - mean) / size + _Z**2 / (4 * size**2))
    scale = 1 + _Z**2 / size
    low = max((centre - spread) / scale, 0)
    high = min((centre + spread) / scale, 1)
    return round(low, 4), round(high, 4)


def paired(
    now: Mapping[str, Sequence[float]], before: Mapping[str, Sequence[float]], *, widest: float = 1
) -> dict[str, Any]:
    """Returns the mean change over the scenarios that both sides have. No value can change by more than `widest`."""
    changes = [fmean(now[id]) - fmean(before[id]) for id in now if id in before]
    pairs = len(changes)
    if pairs < 2:
        only_change = round(changes[0], 4) if changes else None
        return {"change": only_change, "interval": None, "pairs": pairs, "is_noise": True}
    mean = fmean(changes)
    margin = _students_t(pairs - 1) * stdev(changes) / math.sqrt(pairs)
    changed = sum(abs(change) > TOLERANCE for change in changes)
    is_noise = abs(mean) <= margin or changed < FEWEST
    low = max(mean - margin, -widest)
    high = min(mean + margin, widest)
    return {"change": round(mean, 4), "interval": (round(low, 4), round(high, 4)), "pairs": pairs, "is_noise": is_noise}
