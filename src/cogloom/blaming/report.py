"""What `blame` found, and that as text."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from cogloom.evals.reports import tables
from cogloom.evals.reports.tables import Section, number, span
from cogloom.util.frozen import Frozen

_INTERVENTIONS = {"resample": "sampled again", "retry": "failed call made again", "model": "stronger model"}


class Blame(Frozen):
    version: int = 1
    eval_id: str
    cases: list[dict[str, Any]]
    nodes: dict[str, int]
    usage: dict[str, int]
    warnings: list[str]

    def __str__(self) -> str:
        return as_text(self)

    __repr__ = __str__


def as_text(blame: Blame) -> str:
    sections = [_causes_table(blame), _unexplained_table(blame), _regrets_table(blame)]
    filled = [(title, rows) for title, rows in sections if len(rows) > 1]
    notes = [f"It made {blame.usage['model_calls']:,} model calls, of {blame.usage['tokens']:,} tokens."]
    notes += [f"Warning: {warning}" for warning in blame.warnings]
    return "\n".join([*_lead(blame), "", tables.as_text(filled, notes)])


def _lead(blame: Blame) -> list[str]:
    total = len(blame.cases)
    lines = [f"{count} of {total} failures begin in {node}." for node, count in blame.nodes.items()]
    unexplained = sum(not case["cause"] for case in blame.cases)
    if unexplained:
        lines.append(f"{unexplained} of {total} have no known cause.")
    return lines or ["No case failed."]


def _causes_table(blame: Blame) -> Section:
    head = ["Case", "Visit", "Node", "Intervention", "Rescued", "95% interval", "Compare with cogloom view"]
    rows = [_cause_row(case) for case in blame.cases if case["cause"]]
    return "Causes", [head, *rows]


def _unexplained_table(blame: Blame) -> Section:
    rows = [[_name_of(case), case["reason"]] for case in blame.cases if not case["cause"]]
    return "No known cause", [["Case", "Why"], *rows]


def _regrets_table(blame: Blame) -> Section:
    by_choice = defaultdict(list)
    for case in blame.cases:
        for regret in case["regrets"]:
            by_choice[regret["node"], regret["route"]].append(regret)
    rows = [["Node", "Took", "Times", "Regret", "Best other route"]]
    for (node, route), regrets in by_choice.items():
        mean = fmean(regret["regret"] for regret in regrets)
        rows.append([node, route, str(len(regrets)), number(mean), _best_other_route(regrets)])
    return "Regret: how often another route would have scored better", rows


def _name_of(case: dict[str, Any]) -> str:
    return f"{case['id']} #{case['repeat']}" if case["repeat"] > 1 else str(case["id"])


def _cause_row(case: dict[str, Any]) -> list[str]:
    cause = case["cause"]
    visit = str(cause["visit"])
    if len(case["run_ids"]) > 1:
        visit += f" of turn {cause['turn']}"
    intervention = _INTERVENTIONS.get(cause["intervention"]) or f"route {cause['route']}"
    rescued = f"{round(cause['effect'] * cause['tries'])} of {cause['tries']}"
    runs = f"{case['run_ids'][cause['turn'] - 1]} {cause['run_id']}"
    return [_name_of(case), visit, cause["node"], intervention, rescued, span(cause["interval"]), runs]


def _best_other_route(regrets: list[dict[str, Any]]) -> str:
    better = defaultdict[str, float](float)
    for regret in regrets:
        for route, counts in regret["others"].items():
            better[route] += counts["better"] / counts["tries"]
    if not any(better.values()):
        return "-"
    return max(better, key=better.__getitem__)
