"""Sets two groups of cases side by side, scenario by scenario: a baseline, an ablation or a variant."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from statistics import fmean
from typing import Any

from cogloom.evals.reports import statistics
from cogloom.evals.reports.statistics import TOLERANCE
from cogloom.evals.scoring.cases import Case

Directions = Mapping[str, bool]  # By score, whether higher is better.
COSTS = ("model_calls", "tokens")


@dataclass(frozen=True)
class ChangedScenario:
    """How a scenario changed, with the two tries that show it."""

    change: str  # Such as "regressed" or "improved".
    before: Case
    after: Case


def by_scenario(cases: Sequence[Case], value: Callable[[Case], Any]) -> dict[str, list[Any]]:
    """Groups a value of each case by its scenario's id. A value of None is left out."""
    groups = defaultdict(list)
    for case in cases:
        item = value(case)
        if item is not None:
            groups[case.id].append(item)
    return dict(groups)


def scores_of(cases: Sequence[Case], name: str) -> dict[str, list[float]]:
    return by_scenario(cases, lambda case: case.score(name))


def score_changes(now: Sequence[Case], before: Sequence[Case], directions: Directions) -> dict[str, Any]:
    """Returns the paired change in each score, with a verdict of "better", "worse" or "noise"."""
    changes = {}
    for name, higher_is_better in directions.items():
        pair = statistics.paired(scores_of(now, name), scores_of(before, name))
        is_noise = pair["is_noise"]
        has_risen = (pair["change"] or 0) > 0
        if is_noise:
            verdict = "noise"
        elif has_risen == higher_is_better:
            verdict = "better"
        else:
            verdict = "worse"
        del pair["is_noise"]
        changes[name] = pair | {"verdict": verdict}
    return changes


def cost_changes(now: Sequence[Case], before: Sequence[Case]) -> dict[str, Any]:
    """Returns the paired change in model calls and in tokens, over the cases that ran."""

    def costs_of(cases: Sequence[Case], key: str) -> dict[str, list[float]]:
        return by_scenario(cases, lambda case: None if case.error else case.usage.get(key))

    return {key: statistics.paired(costs_of(now, key), costs_of(before, key), widest=inf) for key in COSTS}


def merit(case: Case, directions: Directions) -> float:
    """Returns a case's scores as one number, from 0 to 1. A case that did not run is below any that did."""
    if case.error:
        return -1
    scores = []
    for name, higher_is_better in directions.items():
        score = case.score(name)
        if score is not None:
            scores.append(score if higher_is_better else 1 - score)
    return fmean(scores or [0])


def changed_cases(now: Sequence[Case], before: Sequence[Case], directions: Directions) -> dict[str, Any]:
    """Returns the scenarios that regressed or improved, as a report's JSON has them."""
    changes = describe_changes(find_changed(now, before, directions))
    regressed = [change["id"] for change in changes if change["change"] == "regressed"]
    improved = [change["id"] for change in changes if change["change"] == "improved"]
    return {"regressed": regressed, "improved": improved, "changes": changes}


def describe_changes(changed: Sequence[ChangedScenario]) -> list[dict[str, Any]]:
    changes = []
    for scenario in changed:
        sides = {"before": describe_side(scenario.before), "after": describe_side(scenario.after)}
        changes.append({"id": scenario.after.id, "change": scenario.change, "input": scenario.after.input, **sides})
    return changes


def find_changed(now: Sequence[Case], before: Sequence[Case], directions: Directions) -> list[ChangedScenario]:
    """Lists the scenarios that regressed or improved, the worst first.

    A scenario has regressed if any score is worse, or if it now fails to run.
    """
    old_tries = by_scenario(before, lambda case: case)
    new_tries = by_scenario([case for case in now if case.id in old_tries], lambda case: case)
    gains = {id: _measure_gain(tries, old_tries[id], directions) for id, tries in new_tries.items()}
    regressed = sorted((id for id in gains if gains[id] < -TOLERANCE), key=lambda id: gains[id])
    improved = sorted((id for id in gains if gains[id] > TOLERANCE), key=lambda id: -gains[id])

    merit_of = partial(merit, directions=directions)
    changes = []
    for id in (*regressed, *improved):
        # Of several tries, those that show the change.
        if gains[id] < 0:
            change = "regressed"
            old = max(old_tries[id], key=merit_of)
            new = min(new_tries[id], key=merit_of)
        else:
            change = "improved"
            old = min(old_tries[id], key=merit_of)
            new = max(new_tries[id], key=merit_of)
        changes.append(ChangedScenario(change, old, new))
    return changes


def _measure_gain(new_tries: Sequence[Case], old_tries: Sequence[Case], directions: Directions) -> float:
    """Returns one scenario's worst loss, as a negative number, or its best gain if it lost nothing."""
    gains = [_share_failed(old_tries) - _share_failed(new_tries)]
    id = new_tries[0].id
    for name, higher_is_better in directions.items():
        new_scores = scores_of(new_tries, name)
        old_scores = scores_of(old_tries, name)
        if new_scores and old_scores:
            rise = fmean(new_scores[id]) - fmean(old_scores[id])
            gains.append(rise if higher_is_better else -rise)
    if min(gains) < -TOLERANCE:
        return min(gains)
    return max(gains)


def _share_failed(cases: Sequence[Case]) -> float:
    return fmean(bool(case.error) for case in cases)


def describe_side(case: Case) -> dict[str, Any]:
    scores = {result.name: result.score for result in case.results if result.applies}
    run_id = case.run_ids[-1] if case.run_ids else None
    return {"output": case.output, "status": case.status, "error": case.error, "scores": scores, "run_id": run_id}
