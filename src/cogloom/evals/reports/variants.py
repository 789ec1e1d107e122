"""The figures by which variants are set side by side. A case that failed to run must flatter none of them."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from cogloom.evals.reports.comparisons import Directions
from cogloom.evals.scoring.cases import Case


def measure_variants(groups: Sequence[Sequence[Case]], directions: Directions) -> list[dict[str, Any]]:
    """Returns, for each variant's cases, how many have each score, and what one case uses.

    Usage is over the cases that every variant ran, since a case that crashed has used less, and the long ones may be
    those that crash. A variant that ran no case has no usage, and takes no case from the others.
    """
    finished = [{(case.id, case.repeat): case for case in cases if not case.error} for cases in groups]
    keys = [set(cases) for cases in finished if cases]
    shared = set.intersection(*keys) if keys else set()
    measures = []
    for cases, finished_cases in zip(groups, finished, strict=True):
        counted = [case for key, case in finished_cases.items() if key in shared]
        usage = {"cases": len(counted), "tokens": _mean_use(counted, "tokens"), "cost": _mean_use(counted, "cost")}
        measures.append({"evaluators": {name: _count_scored(cases, name) for name in directions}, "mean_usage": usage})
    return measures


def _mean_use(cases: Sequence[Case], key: str) -> float | None:
    amounts: list[Any] = [case.usage.get(key) for case in cases]
    if not amounts or None in amounts:
        return None
    return fmean(amounts)


def _count_scored(cases: Sequence[Case], name: str) -> dict[str, int]:
    results = [result for case in cases for result in case.results if result.name == name and result.applies]
    scored = sum(result.score is not None for result in results)
    return {"scored": scored, "unscored": len(results) - scored}


def mean_at_worst(mean: float, counts: Mapping[str, Any], *, higher_is_better: bool) -> float:
    """Returns what a mean would be if each case that lacks its score had the worst one."""
    worst = 0 if higher_is_better else 1
    return float((mean * counts["scored"] + worst * counts["unscored"]) / (counts["scored"] + counts["unscored"]))
