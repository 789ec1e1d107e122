"""The groups of failures as the page shows them. A group is named by one of its runs, as with `--like`."""

import threading
from collections import Counter
from dataclasses import dataclass
from typing import Any

from cogloom.monitoring.api import summarise_runs
from cogloom.monitoring.results import Group
from cogloom.stores.database import Database
from cogloom.stores.record import Record
from cogloom.stores.run_stats import ChosenRuns
from cogloom.util.errors import InputError
from cogloom.util.values import shorten
from cogloom.viewer.blocks import count
from cogloom.viewer.run_filters import Scope
from cogloom.viewer.wording import without_flags

_SHOWN = 30
_SCOPES_KEPT = 8
_VERSIONS_NAMED = 3


@dataclass(frozen=True)
class FoundGroup:
    graph: str
    title: str
    run_ids: list[str]  # Newest first.


@dataclass(frozen=True)
class _Grouping:
    groups: list[Group]
    warnings: list[str]
    erasures: int  # The store's count. Once a user is erased, a title may no longer be shown.


class FailureGroups:
    """Keeps the groups that the page last showed, so that each leads to the very runs that it counted."""

    def __init__(self) -> None:
        self._by_scope: dict[str, _Grouping] = {}
        self._working = threading.Lock()

    def describe(self, database: Database, scope: Scope) -> dict[str, Any]:
        """Groups the failing runs of a scope anew, and returns the largest groups."""
        with self._working:
            grouping = self._group(database, scope)
        total = sum(group.runs for group in grouping.groups)
        shown = grouping.groups[:_SHOWN]
        rest = grouping.groups[_SHOWN:]
        notes = list(grouping.warnings)
        if rest:
            left_out = count(sum(group.runs for group in rest), "run")
            notes.insert(0, f"Not shown: {left_out} in groups of {rest[0].runs:,} or fewer.")
        failing = ChosenRuns(database, scope.as_filter()).read_failing_versions()
        return {
            "summary": f"{count(total, 'failing run')} in {count(len(grouping.groups), 'group')}",
            "among": scope.as_query(),
            "groups": [_describe_group(group, total, failing) for group in shown],
            "notes": notes,
        }

    def find(self, database: Database, run_id: str, scope: Scope) -> FoundGroup:
        """Returns the group that a run is in. Raises InputError if it is in none."""
        with self._working:
            grouping = self._by_scope.get(scope.as_query())
            if grouping is None or grouping.erasures != Record(database).erasures():
                grouping = self._group(database, scope)
        for group in grouping.groups:
            if run_id in group.run_ids:
                return FoundGroup(group.graph, _write_title(group), group.run_ids)
        raise InputError(f"The run {run_id} is no longer in a group of failures. Choose one under Production.")

    def _group(self, database: Database, scope: Scope) -> _Grouping:
        erasures = Record(database).erasures()
        stats = summarise_runs(database, scope.as_filter(), "failure")
        grouping = _Grouping(stats.groups, stats.warnings, erasures)
        self._by_scope.pop(scope.as_query(), None)
        self._by_scope[scope.as_query()] = grouping
        if len(self._by_scope) > _SCOPES_KEPT:
            del self._by_scope[next(iter(self._by_scope))]
        return grouping


def _write_title(group: Group) -> str:
    return shorten(without_flags(group.key), 200)


def _describe_group(group: Group, total: int, version_of_run: dict[str, str | None]) -> dict[str, Any]:
    assert group.failure
    examples = [{"run_id": each.run_id, "text": without_flags(each.text)} for each in group.failure.examples]
    return {
        "like": group.run_ids[0],
        "title": _write_title(group),
        "runs": count(group.runs, "run"),
        "share": group.runs / total,
        "percent": f"{group.runs / total:.0%}",
        "versions": _name_versions(Counter(filter(None, map(version_of_run.get, group.run_ids)))),
        "first_started": group.first_started,
        "last_started": group.last_started,
        "examples": examples,
    }


def _name_versions(counts: Counter[str]) -> str:
    named = [f"{runs:,} in {version}" for version, runs in counts.most_common(_VERSIONS_NAMED)]
    if len(counts) > _VERSIONS_NAMED:
        named.append(f"the rest in {count(len(counts) - _VERSIONS_NAMED, 'other version')}")
    return ", ".join(named)
