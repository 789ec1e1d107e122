"""An eval's figures, worked out from its cases."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import inf
from statistics import fmean
from typing import Any

from pydantic import Field

from cogloom.evals import statistics
from cogloom.evals.cases import Case
from cogloom.evals.suites import Gate, Suite
from cogloom.util.frozen import Frozen

VERSION = 1


class Evaluation(Frozen):
    version: int = VERSION
    eval_id: str
    name: str
    passed: bool
    scores: dict[str, float | None]
    evaluators: dict[str, dict[str, Any]]
    gates: list[dict[str, Any]]
    coverage: dict[str, Any]
    probes: dict[str, dict[str, int]]
    baseline: dict[str, dict[str, Any]] | None
    ablations: list[dict[str, Any]]
    usage: dict[str, Any]
    warnings: list[str]
    scenarios: list[Case] = Field(repr=False)

    def __str__(self) -> str:
        from cogloom.evals.reports import as_text

        return as_text(self)

    __repr__ = __str__  # So that pytest shows it.


def _by_scenario(cases: Sequence[Case], value: Callable[[Case], float | None]) -> dict[str, list[float]]:
    found = defaultdict(list)
    for case in cases:
        if (number := value(case)) is not None:
            found[case.id].append(number)
    return dict(found)


def _scores(cases: Sequence[Case], name: str) -> dict[str, list[float]]:
    return _by_scenario(cases, lambda case: case.score(name))


def _figures(suite: Suite, cases: Sequence[Case], name: str) -> dict[str, Any]:
    evaluator, repeats = next((each for each in suite.evaluators if each.name == name), None), suite.spec.repeats
    clusters = list(_scores(cases, name).values())
    scores = [score for cluster in clusters for score in cluster]
    passes = [[evaluator.passes(s) if evaluator else s == 1 for s in each] for each in clusters if len(each) == repeats]
    skipped = sum(not result.applies for case in cases for result in case.results if result.name == name)
    return {
        "mean": fmean(scores) if scores else None,
        "scored": len(scores),
        "unscored": len(cases) - len(scores) - skipped,
        "not_applicable": skipped,
        "interval": statistics.interval(clusters),
        "higher_is_better": evaluator.higher_is_better if evaluator else True,
        "threshold": evaluator.threshold if evaluator else 1,
        "k": repeats,
        "pass_at_k": fmean(map(any, passes)) if passes else None,
        "pass_hat_k": fmean(map(all, passes)) if passes else None,
    }


def _compared(now: Sequence[Case], before: Sequence[Case], figures: dict[str, dict[str, Any]]) -> dict[str, Any]:
    found = {}
    for name, each in figures.items():
        pair = statistics.paired(_scores(now, name), _scores(before, name))
        is_better = ((pair["change"] or 0) > 0) == each["higher_is_better"]
        verdict = "noise" if pair.pop("is_noise") else "better" if is_better else "worse"
        found[name] = pair | {"verdict": verdict}
    return found


def _ablation(what: str, full: Sequence[Case], cut: Sequence[Case], figures: dict[str, Any]) -> dict[str, Any]:
    def spent(cases: Sequence[Case], key: str) -> dict[str, list[float]]:
        return _by_scenario(cases, lambda case: None if case.error else case.usage.get(key))

    costs = {key: statistics.paired(spent(cut, key), spent(full, key), widest=inf) for key in ("model_calls", "tokens")}
    return {
        "without": what,
        "scores": _compared(cut, full, figures),
        **costs,
        "errors": sum(bool(c.error) for c in cut),
    }


def _gate(
    name: str, gate: Gate, figures: dict[str, Any], against: dict[str, Any] | None, scenarios: int
) -> dict[str, Any]:
    mean, scored, due = figures["mean"], figures["scored"], figures["scored"] + figures["unscored"]
    faults = [f"only {scored} of {due} scored"] if not scored or scored < gate.min_scored * due - 1e-9 else []
    if mean is not None and gate.min is not None and mean < gate.min - 1e-9:
        faults.append(f"{mean:.3f} is under {gate.min:g}")
    if mean is not None and gate.max is not None and mean > gate.max + 1e-9:
        faults.append(f"{mean:.3f} is over {gate.max:g}")
    if gate.max_drop is not None and against is not None:
        sign = -1 if figures["higher_is_better"] else 1
        worst = max(sign * bound for bound in against["interval"]) if against["interval"] else None
        if worst is None or against["pairs"] < gate.min_scored * scenarios:
            faults.append(f"inconclusive: {against['pairs']} of {scenarios} scenarios pair with the baseline's")
        elif worst > gate.max_drop + 1e-9:
            how = "it dropped" if sign * against["change"] > gate.max_drop else "inconclusive: it dropped"
            faults.append(
                f"{how} by {sign * against['change']:.3f}, and perhaps by {worst:.3f}; {gate.max_drop:g} is allowed"
            )
    return {"name": name, "passed": not faults, "reason": "; ".join(faults) or None}


def _coverage(suite: Suite, cases: Sequence[Case]) -> dict[str, Any]:
    taken = Counter(edge for case in cases for edge in case.edges)
    edges = [{"from": node, "route": way, "to": to, "count": taken[node, way]} for node, way, to in suite.edges]
    covered = sum(bool(edge["count"]) for edge in edges)
    return {"covered": covered, "total": len(edges), "share": covered / len(edges) if edges else None, "edges": edges}


def summarised(
    suite: Suite, eval_id: str, everything: Sequence[Case], before: Sequence[Case] | None, warnings: list[str]
) -> Evaluation:
    cases = [case for case in everything if case.without is None]
    figures = {result.name: _figures(suite, cases, result.name) for result in cases[0].results}
    asked, warnings = {case.id: (case.digest, case.ground_truth) for case in cases}, list(warnings)
    alike = [case for case in before or () if (case.digest, case.ground_truth) == asked.get(case.id)]
    if changed := {case.id for case in before or () if case.id in asked} - {case.id for case in alike}:
        warnings.append(
            f"Not compared, since their input or ground truth has changed: {', '.join(sorted(changed)[:5])}."
        )
    if before is not None and not alike and not changed:
        warnings.append("The baseline has none of these scenarios' ids, so nothing was compared.")
    baseline = None if before is None else _compared(cases, alike, figures)
    if before is None and any(gate.max_drop is not None for gate in suite.spec.gate.values()):
        warnings.append("No --baseline was given, so max_drop was not checked.")
    gates = [
        _gate(name, gate, figures[name], baseline[name] if baseline else None, len(_scores(cases, name)))
        for name, gate in suite.spec.gate.items()
    ]
    # One that arms something has fired only once that has taken effect.
    fired = Counter(
        name for case in cases for name in {*case.injected, *(p["probe"] for p in case.probes if not p["arms"])}
    )
    if cut := sum(case.truncated for case in cases):
        warnings.append(f"In {cut} cases the server seems to have truncated a prompt, by its own count of tokens.")
    if reworded := sum(case.is_reworded for case in everything):
        warnings.append(
            f"{reworded} of {len(everything)} cases were recorded with older built-in prompts. They were replayed, but "
            "a model may answer today's prompts otherwise. Record them again with --record."
        )
    if guessed := sum(bool(case.usage.get("estimated")) for case in everything):
        warnings.append(
            f"In {guessed} of {len(everything)} cases the tokens are estimates, since the model gave no count."
        )
    warnings += [f'The probe "{name}" never fired.' for name in suite.probes if not fired[name]]
    has_a_score = any(each["scored"] for each in figures.values()) and 2 * sum(bool(c.error) for c in cases) <= len(
        cases
    )
    return Evaluation(
        eval_id=eval_id,
        name=suite.name,
        passed=has_a_score and all(gate["passed"] for gate in gates) and not any(case.is_miss for case in everything),
        scores={name: each.pop("mean") for name, each in figures.items()},
        evaluators=figures,
        gates=gates,
        coverage=_coverage(suite, cases),
        probes={name: {"fired": fired[name], "cases": len(cases)} for name in suite.probes},
        baseline=baseline,
        ablations=[
            _ablation(what, cases, [case for case in everything if case.without == what], figures)
            for what in dict.fromkeys(case.without for case in everything if case.without)
        ],
        usage={
            key: _sum([case.usage.get(key) for case in cases if case.usage])
            for key in ("model_calls", "tokens", "cost")
        },
        warnings=warnings,
        scenarios=cases,
    )


def _sum(numbers: list[Any]) -> Any:
    return None if None in numbers or not numbers else sum(numbers)
