"""All the figures of one graph's runs that the viewer shows together, from one reading of the runs."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from cogloom.monitoring.api import compare_graphs, split_runs, summarise_graph, warn_of_scores
from cogloom.monitoring.figures import UNFINISHED, Sample, ScoresByName, select_scores, summarise_group
from cogloom.monitoring.results import Group, Interval, RunFigures
from cogloom.stores.database import Database
from cogloom.stores.record import RunFilter
from cogloom.stores.run_stats import ChosenRuns, RunRow, read_first_starts

Unit = Literal["hour", "day", "week", "month"]
_MOST_DAYS: dict[Unit, int] = {"hour": 2, "day": 90, "week": 730}  # That are cut into each unit.


@dataclass(frozen=True)
class Part:
    """Some runs' figures, with how many of them `--failing` chooses."""

    figures: Group
    failing: int
    failing_share: float | None  # Of those that are over or have failed a score.
    failing_interval: Interval | None


@dataclass(frozen=True)
class Period:
    start: float
    end: float
    part: Part | None  # None if no run began in it.


@dataclass(frozen=True)
class Overview:
    whole: Part
    unit: Unit
    by_time: list[Period]  # Oldest first.
    by_version: list[Part]
    versions: RunFigures  # As `runs stats --by version` gives them.


def summarise_overview(database: Database, wanted: RunFilter) -> Overview | None:
    """Returns the figures of the wanted runs, which must be of one graph, or None if there is no such run."""
    chosen = ChosenRuns(database, wanted)
    runs = chosen.read_runs()
    if not runs:
        return None
    all_scores = chosen.read_scores()
    scores = select_scores(runs, all_scores)
    failing = set(chosen.read_failing_versions())
    first_starts = read_first_starts(database)

    days = (runs[0].started - runs[-1].started) / 86400
    unit: Unit = next((unit for unit, most in _MOST_DAYS.items() if days <= most), "month")
    groups = summarise_graph(runs, scores, "version", first_starts, {})
    of_version = split_runs(runs, lambda run: run.version)
    versions = RunFigures(
        by="version",
        runs=len(runs),
        groups=groups,
        comparisons=compare_graphs([runs], all_scores, wanted, first_starts),
        gates=[],
        passed=True,
        warnings=warn_of_scores(all_scores),
    )
    return Overview(
        whole=_summarise_part(runs, scores, failing),
        unit=unit,
        by_time=_summarise_periods(runs, unit, scores, failing),
        by_version=[_add_failing(group, of_version[group.key], failing) for group in groups],
        versions=versions,
    )


def _summarise_periods(runs: Sequence[RunRow], unit: Unit, scores: ScoresByName, failing: set[str]) -> list[Period]:
    """Returns each period from that of the oldest run to that of the newest. The runs come newest first."""
    oldest_first = runs[::-1]
    periods = []
    start = _find_start(runs[-1].started, unit)
    first = 0
    while first < len(runs):
        end = _find_end(start, unit)
        last = bisect_left(oldest_first, end, lo=first, key=lambda run: run.started)
        within = oldest_first[first:last][::-1]
        periods.append(Period(start, end, _summarise_part(within, scores, failing) if within else None))
        start = end
        first = last
    return periods


def _find_start(instant: float, unit: Unit) -> float:
    """Returns when the period that has an instant begins, in this machine's time zone."""
    start = datetime.fromtimestamp(instant).replace(minute=0, second=0, microsecond=0)
    if unit != "hour":
        start = start.replace(hour=0)
    if unit == "week":
        start -= timedelta(days=start.weekday())
    if unit == "month":
        start = start.replace(day=1)
    return start.timestamp()


def _find_end(start: float, unit: Unit) -> float:
    if unit == "hour":
        return start + 3600
    days = {"day": 1.5, "week": 8, "month": 32}[unit]  # Well into the next, even if the clocks change.
    return _find_start(start + days * 86400, unit)


def _summarise_part(runs: Sequence[RunRow], scores: ScoresByName, failing: set[str]) -> Part:
    return _add_failing(summarise_group(None, runs, scores), runs, failing)


def _add_failing(figures: Group, runs: Sequence[RunRow], failing: set[str]) -> Part:
    known = [run for run in runs if run.status not in UNFINISHED or run.run_id in failing]
    outcomes = [float(run.run_id in failing) for run in known]
    sample = Sample.of(known, outcomes)
    return Part(figures, round(sum(outcomes)), sample.mean, sample.interval)
