"""Intervals and comparisons in which the scenario is the unit, so that repeating one does not feign certainty."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

_Z = 1.959964
_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}
FEWEST = 6  # Five changes, all one way, still come by chance once in sixteen times.


def _t(degrees: int) -> float:
    """Student's, for 95%. Past the table, two terms of its series are right to 1%."""
    return _T.get(degrees) or _Z + (_Z**3 + _Z) / (4 * degrees) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * degrees**2)


def interval(clusters: Sequence[Sequence[float]]) -> tuple[float, float] | None:
    """Wilson's, at the sample size that would give the variance which the clusters have (Korn and Graubard, 1998)."""
    if (count := len(clusters)) < 2:
        return None
    cases = sum(map(len, clusters))
    mean = sum(map(sum, clusters)) / cases
    variance = sum((sum(each) - mean * len(each)) ** 2 for each in clusters) / cases**2
    size = mean * (1 - mean) / variance if variance > 1e-12 else count
    spread = _Z * math.sqrt(mean * (1 - mean) / size + _Z**2 / (4 * size**2))
    low, high = ((mean + _Z**2 / (2 * size) + sign * spread) / (1 + _Z**2 / size) for sign in (-1, 1))
    return round(max(low, 0), 4), round(min(high, 1), 4)


def paired(
    now: Mapping[str, Sequence[float]], before: Mapping[str, Sequence[float]], *, widest: float = 1
) -> dict[str, Any]:
    """The mean change over the scenarios that both have. No value can change by more than `widest`."""
    changes = [fmean(now[id]) - fmean(before[id]) for id in now if id in before]
    if len(changes) < 2:
        return {
            "change": round(changes[0], 4) if changes else None,
            "interval": None,
            "pairs": len(changes),
            "is_noise": True,
        }
    change, margin = fmean(changes), _t(len(changes) - 1) * stdev(changes) / math.sqrt(len(changes))
    is_noise = abs(change) <= margin or sum(abs(each) > 1e-9 for each in changes) < FEWEST
    bounds = round(max(change - margin, -widest), 4), round(min(change + margin, widest), 4)
    return {"change": round(change, 4), "interval": bounds, "pairs": len(changes), "is_noise": is_noise}
