"""A chart of figures over time, or over any other ordered columns. `web/trend.js` draws it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from cogloom.viewer.blocks import Block, write_number


@dataclass(frozen=True)
class Column:
    label: str | float  # A number is an instant in seconds, which the page writes in the reader's own zone.
    place: Sequence[str] = ()  # Where a click leads, as the parts of an address.
    query: Mapping[str, str] = field(default_factory=dict)
    event: str = ""  # What changed here, such as the version. It is marked with an upright line.


@dataclass(frozen=True)
class Point:
    value: float
    text: str  # The value in words, for a pointer that rests on it and for a screen reader.
    interval: Sequence[float] | None = None
    is_partial: bool = False  # Some of its data are missing. It is drawn hollow.


def trend(
    title: str,
    columns: Sequence[Column],
    series: Mapping[str, Sequence[Point | None]],
    *,
    top: float | None = None,
    write: Callable[[float], str] = write_number,
) -> Block:
    """Draws a line for each series, which has a point for each column, or None where it has no data.

    The axis runs from 0 to `top`, or else to a round number past the largest value. `write` words its ticks.
    """
    values = [point.value for points in series.values() for point in points if point]
    lines = [
        {"name": name, "points": [asdict(point) if point else None for point in points]}
        for name, points in series.items()
    ]
    return {
        "kind": "trend",
        "title": title,
        "columns": [asdict(column) for column in columns],
        "axis": make_axis(top or round_up(max(values, default=0)), write),
        "series": lines,
    }


def make_axis(end: float, write: Callable[[float], str]) -> dict[str, Any]:
    """Returns an axis from 0 to `end`, with the words of its three ticks."""
    return {"end": end, "ticks": [write(0), write(end / 2), write(end)]}


def round_up(largest: float) -> float:
    """Returns a number past `largest` that is round, and whose half is round too."""
    if largest <= 0:
        return 2
    unit = 10.0 ** math.floor(math.log10(largest))
    return next(unit * multiple for multiple in (2, 4, 6, 8, 10, 12) if unit * multiple >= 1.04 * largest)
