"""Sets two groups of cases side by side, scenario by scenario: a baseline, an ablation or a variant."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from statistics import fmean
from typing import Any

from cogloom.evals.reports import statistics
from cogloom.evals.scoring.cases import Case

Directions = Mapping[str, bool]  # By score, whether higher is better.


def by_scenario(cases: Sequence[Case], value: Callable[[Case], Any]) -> dict[str, list[Any]]:
    found = defaultdict(list)
    for case in cases:
        if (each := value(case)) is not None:
            found[case.id].append(each)
    return dict(found)


def scores_of(cases: Sequence[Case], name: str) -> dict[str, list[float]]:
    return by_scenario(cases, lambda case: case.score(name))


def score_changes(now: Sequence[Case], before: Sequence[Case], directions: Directions) -> dict[str, Any]:
    found = {}
    for name, higher_is_better in directions.items():
        pair = statistics.paired(scores_of(now, name), scores_of(before, name))
        is_better = ((pair["change"] or 0) > 0) == higher_is_better
        found[name] = pair | {"verdict": "noise" if pair.pop("is_noise") else "better" if is_better else "worse"}
    return found


def cost_changes(now: Sequence[Case], before: Sequence[Case]) -> dict[str, Any]:
    def spent(cases: Sequence[Case], key: str) -> dict[str, list[float]]:
        return by_scenario(cases, lambda case: None if case.error else case.usage.get(key))

    return {
        key: statistics.paired(spent(now, key), spent(before, key), widest=inf) for key in ("model_calls", "tokens")
    }


def merit(case: Case, directions: Directions) -> float:
    """Its scores as one, from 0 to 1. A case that did not run is below any that did."""
    scores = [
        s if is_higher else 1 - s for name, is_higher in directions.items() if (s := case.score(name)) is not None
    ]
    return -1 if case.error else fmean(scores or [0])


def changed_cases(now: Sequence[Case], before: Sequence[Case], directions: Directions) -> dict[str, Any]:
    """A scenario has regressed if any score is worse, or if it now fails to run. The worst come first."""
    earlier, found, key = by_scenario(before, lambda case: case), [], partial(merit, directions=directions)

    for id, tries in by_scenario(now, lambda case: case if case.id in earlier else None).items():
        gains = [fmean(bool(c.error) for c in earlier[id]) - fmean(bool(c.error) for c in tries)]
        for name, higher_is_better in directions.items():
            if (new := scores_of(tries, name)) and (old := scores_of(earlier[id], name)):
                gains.append((fmean(new[id]) - fmean(old[id])) * (1 if higher_is_better else -1))
        if abs(gain := min(gains) if min(gains) < -1e-9 else max(gains)) > 1e-9:
            was, is_now = (max, min) if gain < 0 else (min, max)  # Of several tries, those that show the change.
            sides = {"before": _side(was(earlier[id], key=key)), "after": _side(is_now(tries, key=key))}
            change = "regressed" if gain < 0 else "improved"
            found.append(((gain > 0, -abs(gain)), {"id": id, "change": change, "input": tries[0].input, **sides}))
    changes = [change for _, change in sorted(found, key=lambda each: each[0])]
    ids = {kind: [each["id"] for each in changes if each["change"] == kind] for kind in ("regressed", "improved")}
    return {**ids, "changes": changes}


def _side(case: Case) -> dict[str, Any]:
    scores = {result.name: result.score for result in case.results if result.applies}
    run_id = case.run_ids[-1] if case.run_ids else None
    return {"output": case.output, "status": case.status, "error": case.error, "scores": scores, "run_id": run_id}
