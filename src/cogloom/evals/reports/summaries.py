"""An eval's figures, worked out from its cases."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from pydantic import Field

from cogloom.evals.reports import statistics
from cogloom.evals.reports.comparisons import Directions, changed_cases, cost_changes, score_changes, scores_of
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.labels import Label, agreement
from cogloom.evals.suites.suite import Gate, Suite
from cogloom.util.frozen import Frozen

VERSION = 1


class Evaluation(Frozen):
    version: int = VERSION
    eval_id: str
    name: str
    passed: bool
    statuses: dict[str, int]
    unscored: int  # Cases that lack a score which they should have.
    scores: dict[str, float | None]
    evaluators: dict[str, dict[str, Any]]
    gates: list[dict[str, Any]]
    coverage: dict[str, Any]
    probes: dict[str, dict[str, int]]
    baseline: dict[str, dict[str, Any]] | None
    regressed: list[str]  # These three are against the baseline.
    improved: list[str]
    changes: list[dict[str, Any]]
    ablations: list[dict[str, Any]]
    variants: list[dict[str, Any]]
    agreement: dict[str, dict[str, Any]] | None
    usage: dict[str, Any]
    user_usage: dict[str, Any] | None  # The simulated user's.
    warnings: list[str]
    scenarios: list[Case] = Field(repr=False)

    def __str__(self) -> str:
        from cogloom.evals.reports.formats import as_text

        return as_text(self)

    __repr__ = __str__  # So that pytest shows it.


def _figures(suite: Suite, cases: Sequence[Case], name: str) -> dict[str, Any]:
    evaluator, repeats = next((each for each in suite.evaluators if each.name == name), None), suite.spec.repeats
    clusters = list(scores_of(cases, name).values())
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


def _beside(cases: Sequence[Case], first: Sequence[Case], directions: Directions) -> dict[str, Any]:
    """What an ablation and a variant both have."""
    errors = sum(bool(case.error) for case in cases)
    return {**_counts(cases), "errors": errors, **cost_changes(cases, first), **changed_cases(cases, first, directions)}


def _counts(cases: Sequence[Case]) -> dict[str, Any]:
    statuses = Counter(case.status for case in cases)
    return {"statuses": dict(statuses.most_common()), "unscored": sum(case.is_unscored for case in cases)}


def _variant(name: str, cases: Sequence[Case], first: Sequence[Case], directions: Directions) -> dict[str, Any]:
    scores = {each: [score for case in cases if (score := case.score(each)) is not None] for each in directions}
    return {
        "name": name,
        "scores": {each: fmean(numbers) if numbers else None for each, numbers in scores.items()},
        "usage": _total([case.usage for case in cases]),
        "change": None if cases is first else score_changes(cases, first, directions),
        **_beside(cases, first, directions),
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
    suite: Suite,
    eval_id: str,
    everything: Sequence[Case],
    before: Sequence[Case] | None,
    variants: Sequence[str],
    labels: Sequence[Label] | None,
    warnings: list[str],
) -> Evaluation:
    cases = [case for case in everything if case.is_main]
    figures = {result.name: _figures(suite, cases, result.name) for result in cases[0].results}
    asked, warnings = {case.id: (case.digest, case.ground_truth) for case in cases}, list(warnings)
    alike = [case for case in before or () if (case.digest, case.ground_truth) == asked.get(case.id)]
    if changed := {case.id for case in before or () if case.id in asked} - {case.id for case in alike}:
        warnings.append(
            f"Not compared, since their input or ground truth has changed: {', '.join(sorted(changed)[:5])}."
        )
    if before is not None and not alike and not changed:
        warnings.append("The baseline has none of these scenarios' ids, so nothing was compared.")
    directions = {name: each["higher_is_better"] for name, each in figures.items()}
    baseline = None if before is None else score_changes(cases, alike, directions)
    if before is None and any(gate.max_drop is not None for gate in suite.spec.gate.values()):
        warnings.append("No --baseline was given, so max_drop was not checked.")
    gates = [
        _gate(name, gate, figures[name], baseline[name] if baseline else None, len(scores_of(cases, name)))
        for name, gate in suite.spec.gate.items()
    ]
    # One that arms something has fired only once that has taken effect.
    fired = Counter(
        name for case in cases for name in {*case.injected, *(p["probe"] for p in case.probes if not p["arms"])}
    )
    if cut := sum(case.truncated for case in cases):
        warnings.append(f"In {cut} cases the server seems to have truncated a prompt, by its own count of tokens.")
    if guessed := sum(bool(case.usage.get("estimated")) for case in everything):
        warnings.append(
            f"In {guessed} of {len(everything)} cases the tokens are estimates, since the model gave no count."
        )
    warnings += [f'The probe "{name}" never fired.' for name in suite.probes if not fired[name]]
    simulations = [case.simulation for case in cases if case.simulation]
    if cut_off := sum(each["cut_off"] for each in simulations):
        warnings.append(
            f"In {cut_off} of {len(simulations)} cases the simulated user met max_turns before it was done."
        )
    agreed = None if labels is None else agreement(labels, cases, figures, warnings)
    groups = defaultdict(list)
    for case in everything:
        groups[case.without, case.variant].append(case)
    for name in variants[1:]:
        if lacking := sum(case.is_unscored for case in groups[None, name]):
            warnings.append(f'In the variant "{name}", {lacking} of {len(cases)} cases are unscored.')
    has_a_score = any(each["scored"] for each in figures.values()) and 2 * sum(bool(c.error) for c in cases) <= len(
        cases
    )
    return Evaluation(
        eval_id=eval_id,
        name=suite.name,
        passed=has_a_score and all(gate["passed"] for gate in gates) and not any(case.is_miss for case in everything),
        **_counts(cases),
        scores={name: each.pop("mean") for name, each in figures.items()},
        evaluators=figures,
        gates=gates,
        coverage=_coverage(suite, cases),
        probes={name: {"fired": fired[name], "cases": len(cases)} for name in suite.probes},
        baseline=baseline,
        **changed_cases(cases, alike, directions),
        ablations=[
            {"without": what, "scores": score_changes(cut, cases, directions), **_beside(cut, cases, directions)}
            for (what, _), cut in groups.items()
            if what
        ],
        variants=[
            _variant(name, groups[None, name] if at else cases, cases, directions) for at, name in enumerate(variants)
        ],
        agreement=agreed,
        usage=_total([case.usage for case in cases]),
        user_usage=_total([each["usage"] for each in simulations]) if simulations else None,
        warnings=warnings,
        scenarios=cases,
    )


def _total(usages: Sequence[dict[str, Any]]) -> dict[str, Any]:
    numbers = {key: [usage.get(key) for usage in usages if usage] for key in ("model_calls", "tokens", "cost")}
    return {key: None if None in each or not each else sum(filter(None, each)) for key, each in numbers.items()}
