"""Puts the figures of `runs stats` into tables and sentences."""

import time
from collections.abc import Sequence
from itertools import groupby

from cogloom.evals.reports.tables import Section, as_text, number, span
from cogloom.monitoring.results import Comparison, GateResult, Group, Interval, RunFigures
from cogloom.monitoring.versions import FEWEST
from cogloom.util.values import shorten

_FAILURES_SHOWN = 10
_WIDTH = 110


def describe_stats(stats: RunFigures) -> str:
    """Returns the whole report, as text for a terminal."""
    parts = []
    for graph, of_graph in groupby(stats.groups, lambda group: group.graph):
        groups = list(of_graph)
        if stats.by == "failure":
            parts.append(_describe_failures(graph, groups))
        else:
            parts.append(as_text([tabulate_groups(graph, groups, stats.by)], []))
    if not parts:
        parts.append("No failing runs were found." if stats.by == "failure" else "No runs were found.")
    parts.append("\n".join(list_notes(stats)))
    return "\n\n".join(parts).rstrip()


def tabulate_groups(graph: str, groups: Sequence[Group], by: str | None) -> Section:
    """Returns a table with a row for each group of one graph."""
    names = list(groups[0].scores)
    heading = (by or "graph").removeprefix("tag:")
    rows = [[heading, "runs", "completed", *names, "cost a run", "seconds", "p95", "not completed"]]
    for group in groups:
        key = "(none)" if group.key is None else shorten(group.key, 40)
        if by == "version":
            key += time.strftime(" (%Y-%m-%d %H:%M)", time.localtime(group.first_started))
        others = [f"{count:,} {status}" for status, count in group.statuses.items() if status != "completed"]
        rows.append(
            [
                key,
                f"{group.runs:,}",
                _describe_mean(group.completed, group.completed_interval),
                *(_describe_score(group, name) for name in names),
                _describe_cost(group),
                number(group.seconds),
                number(group.seconds_p95),
                ", ".join(others),
            ]
        )
    return f"{graph}: {_count_runs(sum(group.runs for group in groups))}", rows


def list_notes(stats: RunFigures) -> list[str]:
    """Returns the sentences that follow the tables: on versions, warnings and gates."""
    notes = [describe_worse(comparison) for comparison in stats.comparisons if comparison.is_worse]
    if stats.by == "version" and stats.comparisons and not notes:
        notes.append("No version that could be compared is worse than the one before it, beyond noise.")
    if stats.by == "version":
        notes += _list_uncompared(stats)
    if stats.by == "failure" and stats.groups:
        notes.append("To choose one group's runs in another command, give it --like RUN, with any run of the group.")
    notes += [f"Warning: {warning}" for warning in stats.warnings]
    return notes + [describe_gate(gate) for gate in stats.gates]


def describe_worse(comparison: Comparison) -> str:
    verb = "fell" if comparison.change < 0 else "rose"
    return (
        f"Worse: in version {comparison.version} of {comparison.graph}, {comparison.name} {verb} to "
        f"{comparison.mean:.2f} from {comparison.earlier_mean:.2f} in {comparison.earlier_version} "
        f"(a change of {span(comparison.interval, '+.2f')}, "
        f"on {comparison.runs:,} and {comparison.earlier_runs:,} runs)."
    )


def describe_gate(gate: GateResult) -> str:
    subject = f"The gate on {gate.name}" if gate.graph is None else f"The gate on {gate.name} of {gate.graph}"
    return f"{subject} passed." if gate.passed else f"{subject} failed: {gate.reason}."


def _list_uncompared(stats: RunFigures) -> list[str]:
    """Says of each graph's newest version which of its figures could not be compared."""
    notes = []
    for graph, of_graph in groupby(stats.groups, lambda group: group.graph):
        versions = [group for group in of_graph if group.key is not None]
        if len(versions) < 2:
            continue
        newest = versions[-1]
        compared = {each.name for each in stats.comparisons if (each.graph, each.version) == (graph, newest.key)}
        missing = [name for name in ["completed", *newest.scores] if name not in compared]
        if missing:
            rule = f"That takes {FEWEST} conversations in each of two versions, not chosen by their outcome."
            notes.append(f"Version {newest.key} of {graph} was not compared in {', '.join(missing)}. {rule}")
    return notes


def _describe_failures(graph: str, groups: Sequence[Group]) -> str:
    total = sum(group.runs for group in groups)
    lines = [f"{graph}: {total:,} failing"]
    for group in groups[:_FAILURES_SHOWN]:
        assert group.failure
        lines += ["", f"{group.runs:>7,}  {group.runs / total:>4.0%}  {shorten(group.key or '', _WIDTH)}"]
        for example in group.failure.examples:
            lines.append(f"{'':15}{example.run_id}  {shorten(example.text, _WIDTH - 14)}".rstrip())
    rest = groups[_FAILURES_SHOWN:]
    if rest:
        runs = _count_runs(sum(group.runs for group in rest))
        lines += ["", f"Not shown: {runs} in groups of {rest[0].runs:,} or fewer. --json has them all."]
    return "\n".join(lines)


def _describe_mean(mean: float | None, bounds: Interval | None) -> str:
    return f"{number(mean)} ({span(bounds)})" if bounds else number(mean)


def _describe_score(group: Group, name: str) -> str:
    text = _describe_mean(group.scores[name], group.intervals[name])
    return f"{text} of {group.scored[name]:,}" if 0 < group.scored[name] < group.runs else text


def _describe_cost(group: Group) -> str:
    if group.cost is None:
        return number(None)
    text = number(group.cost / group.priced, ".4f")
    return f"{text} of {group.priced:,}" if group.priced < group.runs else text


def _count_runs(count: int) -> str:
    return "1 run" if count == 1 else f"{count:,} runs"
