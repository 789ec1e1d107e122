"""The page for production: one graph's figures over time and by version."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from cogloom.evals.reports.tables import span
from cogloom.monitoring import wording
from cogloom.monitoring.overview import Overview, Part, Period, summarise_overview
from cogloom.monitoring.results import COMPLETED, Group, Interval
from cogloom.stores.database import Database
from cogloom.stores.record import RunFilter
from cogloom.util.errors import InputError
from cogloom.viewer.blocks import Block, count, styled, write_cost, write_number
from cogloom.viewer.run_filters import Scope
from cogloom.viewer.run_rows import write_seconds
from cogloom.viewer.trends import Column, Point, round_up, trend


def production_for(database: Database, scope: Scope) -> dict[str, Any]:
    if not scope.graph:
        raise InputError("Choose a graph, since each has figures of its own.")
    wanted = scope.as_filter()
    overview = summarise_overview(database, wanted)
    if overview is None:
        return {"runs": 0}
    notes = wording.list_notes(overview.versions)
    worse = [wording.describe_worse(each) for each in overview.versions.comparisons if each.is_worse]
    return {
        "runs": overview.whole.figures.runs,
        "tiles": _list_tiles(overview.whole),
        "worse": worse,
        "time_title": f"By {overview.unit}",
        "charts": _list_charts(overview, _list_columns(overview, scope, wanted)),
        "versions": _tabulate_versions(overview),
        "notes": [note for note in notes if note not in worse],
    }


def _list_tiles(whole: Part) -> list[dict[str, str]]:
    figures = whole.figures
    tiles = [
        ("Runs", f"{figures.runs:,}", f"{_write_share(figures.completed)} completed"),
        ("Failing", _write_share(whole.failing_share), count(whole.failing, "run")),
    ]
    for name, mean in figures.scores.items():
        tiles.append((name, write_number(mean), f"mean of {count(figures.scored[name], 'run')}"))
    tiles.append(("Cost a run", write_cost(_cost_of_a_run(figures)), _describe_total_cost(figures)))
    tiles.append(("Median time", write_seconds(figures.seconds), f"95% within {write_seconds(figures.seconds_p95)}"))
    return [{"name": name, "figure": figure, "note": note} for name, figure, note in tiles]


def _cost_of_a_run(figures: Group) -> float | None:
    return None if figures.cost is None else figures.cost / figures.priced


def _describe_total_cost(figures: Group) -> str:
    if figures.cost is None:
        return "no run has a price"
    if figures.priced < figures.runs:
        return f"{write_cost(figures.cost)} for the {figures.priced:,} with a price"
    return f"{write_cost(figures.cost)} in all"


def _write_share(share: float | None) -> str:
    return write_number(share, ".1%")


def _list_columns(overview: Overview, scope: Scope, wanted: RunFilter) -> list[Column]:
    """Returns a column for each period, which leads to its runs, and names the last version that began in it."""
    later_versions = [part.figures for part in overview.by_version[1:]]
    columns = []
    for period in overview.by_time:
        begun = [version.key or "" for version in later_versions if period.start <= version.first_started < period.end]
        query = scope.model_dump(mode="json", exclude_defaults=True) | {"without_forks": "true"}
        query["since"] = _write_instant(max(period.start, wanted.since))
        query["until"] = _write_instant(min(period.end, wanted.until or period.end))
        columns.append(Column(period.start, ["runs"], query, begun[-1][:8] if begun else ""))
    return columns


def _write_instant(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _list_charts(overview: Overview, columns: Sequence[Column]) -> list[Block]:
    periods = overview.by_time
    runs = _trace(periods, lambda part: _make_point(part.figures.runs, _write_count))
    failing = _trace(periods, lambda part: _make_point(part.failing_share, _write_share, part.failing_interval))
    highest = max(((point.interval or [point.value])[-1] for point in failing if point), default=0)
    charts = [
        trend("Runs", columns, {"runs": runs}, write=_write_count),
        trend("Failing", columns, {"failing": failing}, top=min(round_up(highest), 1), write=_write_percent),
    ]
    charts += [_chart_score(name, periods, columns) for name in overview.whole.figures.scores]
    if overview.whole.figures.cost is not None:
        costs = _trace(periods, lambda part: _make_point(_cost_of_a_run(part.figures), write_cost))
        charts.append(trend("Cost a run", columns, {"cost": costs}, write=write_cost))
    times = {
        "median": _trace(periods, lambda part: _make_point(part.figures.seconds, write_seconds)),
        "95% within": _trace(periods, lambda part: _make_point(part.figures.seconds_p95, write_seconds)),
    }
    return [*charts, trend("Time", columns, times, write=write_seconds)]


def _chart_score(name: str, periods: Sequence[Period], columns: Sequence[Column]) -> Block:
    def make_point(part: Part) -> Point | None:
        runs = count(part.figures.scored[name], "run")
        mean = part.figures.scores[name]
        return _make_point(mean, lambda value: f"{write_number(value)}, of {runs}", part.figures.intervals[name])

    return trend(name, columns, {name: _trace(periods, make_point)}, top=1)


def _trace(periods: Sequence[Period], make_point: Callable[[Part], Point | None]) -> list[Point | None]:
    return [make_point(period.part) if period.part else None for period in periods]


def _make_point(value: float | None, write: Callable[[float], str], interval: Interval | None = None) -> Point | None:
    return None if value is None else Point(value, write(value), interval)


def _write_percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _write_count(runs: float) -> str:
    return f"{runs:,.0f}"


def _tabulate_versions(overview: Overview) -> dict[str, Any]:
    """Returns a row for each version, the newest first. A figure that is worse than the version before is marked."""
    worse = {(each.version, each.name) for each in overview.versions.comparisons if each.is_worse}
    names = list(overview.whole.figures.scores)
    rows = []
    for part in reversed(overview.by_version):
        group = part.figures
        means = [_describe_mean(group.completed, group.completed_interval, "", (group.key, COMPLETED) in worse)]
        for name in names:
            of_some = f"of {group.scored[name]:,}" if 0 < group.scored[name] < group.runs else ""
            means.append(_describe_mean(group.scores[name], group.intervals[name], of_some, (group.key, name) in worse))
        usage = [write_cost(_cost_of_a_run(group)), write_seconds(group.seconds), write_seconds(group.seconds_p95)]
        row = {"version": group.key, "started": group.first_started, "cells": [*means, *usage]}
        rows.append(row | {"runs": f"{group.runs:,}", "failing": f"{part.failing:,}"})
    head = ["Version", "Runs", "Failing", "Completed", *names, "Cost a run", "Median time", "95% within"]
    return {"head": head, "rows": rows}


def _describe_mean(mean: float | None, bounds: Interval | None, of_some: str, is_worse: bool) -> Block:
    figure = styled("problem", styled("bold", write_number(mean), " (worse)")) if is_worse else write_number(mean)
    interval = span(bounds, ".2f", write_number) if bounds else ""
    return [figure, styled("aside", ", ".join(filter(None, [interval, of_some])))]
