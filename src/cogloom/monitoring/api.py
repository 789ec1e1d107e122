"""Works out the figures of stored runs, for Python, the command and the viewer."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from itertools import takewhile
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from cogloom.core.events import Status
from cogloom.monitoring import wording
from cogloom.monitoring.figures import ScoresByName, select_scores, summarise_group
from cogloom.monitoring.gate import GatedRuns, RunGate, check_gates
from cogloom.monitoring.results import COMPLETED, Comparison, Group, RunFigures
from cogloom.monitoring.versions import compare_versions, list_versions, mark_worse
from cogloom.stores.connect import has_database, open_database
from cogloom.stores.database import Database
from cogloom.stores.record import Record, RunFilter
from cogloom.stores.run_stats import ChosenRuns, RunRow, read_first_starts
from cogloom.util.ages import instant_of
from cogloom.util.errors import InputError

K = TypeVar("K")
FirstStarts = Mapping[tuple[str, str], float]


class RunStats(RunFigures):
    """What `run_stats` returns: figures, which print as the command's report."""

    def __str__(self) -> str:
        return wording.describe_stats(self)

    __repr__ = __str__  # So that pytest shows it.


def run_stats(
    by: str | None = None,
    *,
    graph: str | Sequence[str] = (),
    graph_version: str | None = None,
    status: str | None = None,
    user: str | None = None,
    since: str | datetime | None = None,
    tags: Mapping[str, str] | None = None,
    failing: bool = False,
    gate: Mapping[str, Mapping[str, float]] | None = None,
) -> RunStats:
    """Returns figures over the stored runs, as `cogloom runs stats` does.

    `by` is "day", "version", "tag:KEY" or "failure". `since` is an instant, or an age such as "7d". `gate` gives limits
    by a score's name or "completed", as in `{"feedback": {"min": 0.8}}`. Raises InputError for a bad argument.
    """
    if status is not None and status not in get_args(Status):
        raise InputError(f'status is one of {", ".join(get_args(Status))}, not "{status}".')
    earliest = 0.0
    if isinstance(since, datetime):
        earliest = since.timestamp()
    elif since is not None:
        earliest = instant_of(str(since), "since")
    graphs = [graph] if isinstance(graph, str) else graph
    wanted = RunFilter(
        user, status, graphs, since=earliest, tags=tags or {}, graph_version=graph_version, is_failing=failing
    )
    return summarise_runs(open_database() if has_database() else None, wanted, by, parse_gates(gate or {}))


def parse_gates(given: Mapping[str, Any]) -> dict[str, RunGate]:
    """Checks the limits that were given for each name. Raises InputError for a bad one."""
    gates = {}
    for name, limits in given.items():
        try:
            gates[name] = RunGate.model_validate(limits)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, [name, *fault["loc"]]))
            fix = "A gate takes min, max, max_drop and min_scored, each from 0 to 1, and min_runs."
            raise InputError(f"The gate on {place} is wrong: {fault['msg']}. {fix}") from None
    return gates


def summarise_runs(
    database: Database | None, wanted: RunFilter, by: str | None = None, gates: Mapping[str, RunGate] | None = None
) -> RunStats:
    """Returns the figures of the wanted runs. A database of None stands for a place where nothing was recorded."""
    gates = gates or {}
    tag = _parse_grouping(by)
    if gates and wanted.is_failing:
        raise InputError("A gate on failing runs alone says nothing of the graph. Leave out --failing and --like.")
    if COMPLETED in gates and wanted.status:
        raise InputError(f"A gate on {COMPLETED} needs runs of every status. Leave out --status.")

    warnings: list[str] = []
    groups: list[Group] = []
    comparisons: list[Comparison] = []
    gated: dict[str, GatedRuns] = {}
    if database and by == "failure":
        from cogloom.monitoring.failures.grouping import summarise_failures

        groups = summarise_failures(database, wanted, warnings)
    if database and (by != "failure" or gates):
        chosen = ChosenRuns(database, wanted)
        graphs = dict(sorted(split_runs(chosen.read_runs(), lambda run: run.graph).items()))
        scores = chosen.read_scores()
        first_starts = read_first_starts(database)
        if by != "failure":
            tags = {} if tag is None else chosen.read_tag(tag)
            for runs in graphs.values():
                groups += summarise_graph(runs, scores, by, first_starts, tags)
            comparisons = compare_graphs(graphs.values(), scores, wanted, first_starts)
        warnings += warn_of_scores(scores)
        gated = _gather_for_gates(database, wanted, gates, graphs, scores, first_starts, warnings)
    results = check_gates(gates, gated)
    return RunStats(
        by=by,
        runs=sum(group.runs for group in groups),
        groups=groups,
        comparisons=comparisons,
        gates=results,
        passed=all(result.passed for result in results),
        warnings=warnings,
    )


def find_runs_like(database: Database, run: str, wanted: RunFilter, warnings: list[str]) -> list[str]:
    """Returns the ids of the wanted runs that are in the same group of failures as a run, newest first.

    `run` is an id, the start of one, or "last". Raises InputError if that run is not among the wanted failing runs.
    """
    from cogloom.monitoring.failures.grouping import summarise_failures

    run_id = Record(database).find(run)
    for group in summarise_failures(database, wanted, warnings):
        if run_id in group.run_ids:
            return group.run_ids
    fix = "Name one that `cogloom runs stats --by failure` shows, with the same filters."
    raise InputError(f"The run {run_id} is not among the failing runs that were chosen. {fix}")


def _parse_grouping(by: str | None) -> str | None:
    """Returns the tag's key, if the runs are to be grouped by one. Raises InputError if `by` means nothing."""
    if by in (None, "day", "version", "failure"):
        return None
    kind, _, key = str(by).partition(":")
    if kind != "tag" or not key:
        raise InputError(f'Runs are grouped by day, version, tag:KEY or failure, not by "{by}".')
    return key


def split_runs(runs: Iterable[RunRow], key_of: Callable[[RunRow], K]) -> dict[K, list[RunRow]]:
    parts = defaultdict(list)
    for run in runs:
        parts[key_of(run)].append(run)
    return parts


def summarise_graph(
    runs: list[RunRow], scores: ScoresByName, by: str | None, first_starts: FirstStarts, tags: Mapping[str, str]
) -> list[Group]:
    """Returns one graph's groups: days and versions oldest first, and a tag's values by name."""
    graph = runs[0].graph
    scores = select_scores(runs, scores)
    if by is None:
        return [summarise_group(graph, runs, scores)]
    if by == "day":
        days = split_runs(runs, lambda run: date.fromtimestamp(run.started))
        return [summarise_group(day.isoformat(), days[day], scores) for day in sorted(days)]
    if by == "version":
        parts = split_runs(runs, lambda run: run.version)
        keys = sorted(parts, key=lambda name: 0 if name is None else first_starts.get((graph, name), math.inf))
    else:
        parts = split_runs(runs, lambda run: tags.get(run.run_id))
        keys = sorted(parts, key=lambda value: (value is None, value))
    return [summarise_group(key, parts[key], scores) for key in keys]


def compare_graphs(
    graphs: Iterable[list[RunRow]], scores: ScoresByName, wanted: RunFilter, first_starts: FirstStarts
) -> list[Comparison]:
    """Compares the versions of each graph, in the figures that the filter has not chosen the runs by."""
    if wanted.is_failing:
        return []
    names = [name for name in scores if name != COMPLETED]
    if wanted.status is None:
        names.insert(0, COMPLETED)
    comparisons = []
    for runs in graphs:
        comparisons += compare_versions(list_versions(runs, scores, first_starts), names)
    return mark_worse(comparisons)


def warn_of_scores(scores: ScoresByName) -> list[str]:
    warnings = []
    for name, stored in scores.items():
        stamps = len(stored.higher_is_better)
        if stamps > 1:
            warnings.append(
                f"{name} comes from {stamps} forms of its evaluator. Versions are compared on one at a time."
            )
        if stored.unscored:
            tried = stored.unscored + len(stored.values)
            warnings.append(f"{name} could not score {stored.unscored:,} of {tried:,} runs. Its means leave them out.")
    if COMPLETED in scores:
        warnings.append(f'The score "{COMPLETED}" is neither compared nor gated, since that names a status. Rename it.')
    return warnings


def _gather_for_gates(
    database: Database,
    wanted: RunFilter,
    gates: Mapping[str, RunGate],
    graphs: Mapping[str, list[RunRow]],
    scores: ScoresByName,
    first_starts: FirstStarts,
    warnings: list[str],
) -> dict[str, GatedRuns]:
    """Returns what the gates judge of each graph. The earlier versions' runs may be older than those chosen."""
    if all(gate.max_drop is None for gate in gates.values()):
        return {graph: GatedRuns(runs, scores, None, []) for graph, runs in graphs.items()}
    history: Mapping[str, list[RunRow]] = graphs
    old_scores = scores
    if wanted.since or wanted.graph_version:
        ever = ChosenRuns(database, replace(wanted, since=0, graph_version=None))
        history = split_runs(ever.read_runs(), lambda run: run.graph)
        old_scores = ever.read_scores()
    gated = {}
    for graph, runs in graphs.items():
        versions = list_versions(runs, scores, first_starts)
        if not versions:
            gated[graph] = GatedRuns(runs, scores, None, [])
            continue
        newest = versions[-1]
        all_versions = list_versions(history[graph], old_scores, first_starts)
        earlier = list(takewhile(lambda version: version.name != newest.name, all_versions))  # noqa: B023
        if not earlier:
            warnings.append(f"{graph} has no runs of a version before {newest.name}, so max_drop was not checked.")
        gated[graph] = GatedRuns(runs, scores, newest, earlier)
    return gated
