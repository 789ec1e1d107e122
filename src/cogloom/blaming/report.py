"""What `blame` found, and that as text."""

from typing import Any

from cogloom.evals.reports import blame_wording, tables
from cogloom.evals.reports.tables import Section, span
from cogloom.evals.reports.wording import name_case
from cogloom.util.frozen import Frozen
from cogloom.util.values import counted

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
    notes = [f"It made {counted(blame.usage['model_calls'], 'model call')}, of {blame.usage['tokens']:,} tokens."]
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
    head = ["Case", "Began at", "Node", "Intervention", "Rescued", "95% interval", "Compare with cogloom view"]
    rows = [_cause_row(case) for case in blame.cases if case["cause"]]
    return "Causes", [head, *rows]


def _unexplained_table(blame: Blame) -> Section:
    rows = [[name_case(case["id"], case["repeat"]), case["reason"]] for case in blame.cases if not case["cause"]]
    return "No known cause", [["Case", "Why"], *rows]


def _regrets_table(blame: Blame) -> Section:
    rows = [[*blame_wording.REGRET_HEAD, "Best other route"]]
    for regret in blame_wording.sum_regrets(blame.cases):
        rows.append([*regret.cells(), regret.best_other_route or "-"])
    return blame_wording.REGRET_TITLE, rows


def _cause_row(case: dict[str, Any]) -> list[str]:
    cause = case["cause"]
    return [
        name_case(case["id"], case["repeat"]),
        blame_wording.name_blamed_visit(case),
        cause["node"],
        _INTERVENTIONS.get(cause["intervention"]) or f"route {cause['route']}",
        blame_wording.count_rescues(cause),
        span(cause["interval"]),
        f"{blame_wording.find_blamed_run(case)} {cause['run_id']}",
    ]
