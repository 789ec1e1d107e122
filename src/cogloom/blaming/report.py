"""What `blame` found, as text."""

from __future__ import annotations

from collections import defaultdict
from statistics import fmean
from typing import TYPE_CHECKING, Any

from cogloom.evals.reports import tables
from cogloom.evals.reports.tables import number, span

if TYPE_CHECKING:
    from cogloom.blaming.api import Blame

_DONE = {"resample": "sampled again", "retry": "failed call made again", "model": "stronger model"}


def as_text(made: Blame) -> str:
    total, found = len(made.cases), [case for case in made.cases if case["cause"]]
    lead = [f"{count} of {total} failures begin in {node}." for node, count in made.nodes.items()]
    lead += [f"{total - len(found)} of {total} have no known cause."] * (total > len(found))
    head = ["Case", "Visit", "Node", "Intervention", "Rescued", "95% interval", "Compare with cogloom view"]
    regrets = defaultdict(list)
    for each in (each for case in made.cases for each in case["regrets"]):
        regrets[each["node"], each["route"]].append(each)
    sections = [
        ("Causes", [head, *map(_row, found)]),
        ("No known cause", [["Case", "Why"], *([_name(c), c["reason"]] for c in made.cases if not c["cause"])]),
        (
            "Regret: how often another route would have scored better",
            [["Node", "Took", "Times", "Regret", "Best other route"]]
            + [
                [*key, str(len(its)), number(fmean(e["regret"] for e in its)), _best(its)]
                for key, its in regrets.items()
            ],
        ),
    ]
    notes = [f"It made {made.usage['model_calls']:,} model calls, of {made.usage['tokens']:,} tokens."]
    notes += [f"Warning: {warning}" for warning in made.warnings]
    shown = tables.as_text([section for section in sections if section[1][1:]], notes)
    return "\n".join([*(lead or ["No case failed."]), "", shown])


def _name(case: dict[str, Any]) -> str:
    return f"{case['id']} #{case['repeat']}" if case["repeat"] > 1 else str(case["id"])


def _row(case: dict[str, Any]) -> list[str]:
    cause = case["cause"]
    visit = f"{cause['visit']} of turn {cause['turn']}" if len(case["run_ids"]) > 1 else str(cause["visit"])
    how = _DONE.get(cause["intervention"]) or f"route {cause['route']}"
    rescued = f"{round(cause['effect'] * cause['tries'])} of {cause['tries']}"
    runs = f"{case['run_ids'][cause['turn'] - 1]} {cause['run_id']}"
    return [_name(case), visit, cause["node"], how, rescued, span(cause["interval"]), runs]


def _best(regrets: list[dict[str, Any]]) -> str:
    better = defaultdict[str, float](float)
    for route, counts in (pair for each in regrets for pair in each["others"].items()):
        better[route] += counts["better"] / counts["tries"]
    return max(better, key=better.__getitem__) if any(better.values()) else "-"
