"""An eval's figures, worked out from its cases."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from cogloom.evals.reports import formats, statistics, wording
from cogloom.evals.reports.comparisons import Directions, changed_cases, cost_changes, score_changes, scores_of
from cogloom.evals.reports.gates import check_gate
from cogloom.evals.reports.results import VERSION as VERSION
from cogloom.evals.reports.results import EvalResults
from cogloom.evals.reports.variants import measure_variants
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.labels import Label, agreement
from cogloom.evals.suites.suite import Suite


class Evaluation(EvalResults):
    """What `evaluate` returns: an eval's results, which print as its report."""

    def __str__(self) -> str:
        return formats.as_text(self)

    __repr__ = __str__  # So that pytest shows it.


def summarise_eval(
    suite: Suite,
    eval_id: str,
    everything: Sequence[Case],
    before: Sequence[Case] | None,
    variants: Sequence[str],
    labels: Sequence[Label] | None,
    warnings: list[str],
) -> Evaluation:
    """Works out an eval's results.

    `everything` has the cases of every variant and ablation, and `before` those of the baseline, if there is one.
    """
    warnings = list(warnings)
    cases = [case for case in everything if case.is_main]
    figures = {result.name: _summarise_score(suite, cases, result.name) for result in cases[0].results}
    directions = {name: score["higher_is_better"] for name, score in figures.items()}

    comparable = []
    baseline = None
    if before is not None:
        comparable = _find_comparable(before, cases, warnings)
        baseline = score_changes(cases, comparable, directions)
    elif any(gate.max_drop is not None for gate in suite.spec.gate.values()):
        warnings.append("No baseline was given, so max_drop was not checked.")

    gates = []
    for name, gate in suite.spec.gate.items():
        against_baseline = baseline[name] if baseline else None
        gates.append(check_gate(name, gate, figures[name], against_baseline, len(scores_of(cases, name))))

    fired = _count_fired_probes(cases)
    simulations = [case.simulation for case in cases if case.simulation]
    warnings += _warn_of_token_counts(cases, everything)
    warnings += [f'The probe "{name}" never fired.' for name in suite.probes if not fired[name]]
    if cut_off := sum(simulation["cut_off"] for simulation in simulations):
        warnings.append(
            f"In {cut_off} of {len(simulations)} cases the simulated user met max_turns before it was done. "
            "Raise `max_turns` under `simulate`, or say in the `goal` when to stop."
        )
    agreed = None if labels is None else agreement(labels, everything, figures, warnings)

    variant_summaries = []
    groups = []
    for position, name in enumerate(variants):
        variant_cases = cases
        if position:
            variant_cases = [case for case in everything if case.without is None and case.variant == name]
            if unscored := sum(case.is_unscored for case in variant_cases):
                warnings.append(f'In the variant "{name}", {unscored} of {len(cases)} cases are unscored.')
        variant_summaries.append(_summarise_variant(name, variant_cases, cases, directions))
        groups.append(variant_cases)
    for summary, measures in zip(variant_summaries, measure_variants(groups, directions), strict=True):
        summary.update(measures)

    passed = _decide_outcome(everything, figures, gates)
    means = {name: score.pop("mean") for name, score in figures.items()}
    return Evaluation(
        eval_id=eval_id,
        name=suite.name,
        passed=passed,
        **_count_statuses(cases),
        scores=means,
        evaluators=figures,
        gates=gates,
        coverage=_measure_coverage(suite, cases),
        probes={name: {"fired": fired[name], "cases": len(cases)} for name in suite.probes},
        baseline=baseline,
        **changed_cases(cases, comparable, directions),
        ablations=list(_summarise_ablations(everything, cases, directions)),
        variants=variant_summaries,
        agreement=agreed,
        usage=_sum_usage([case.usage for case in cases]),
        user_usage=_sum_usage([simulation["usage"] for simulation in simulations]) if simulations else None,
        warnings=warnings,
        scenarios=cases,
    )


def _decide_outcome(
    everything: Sequence[Case], figures: dict[str, dict[str, Any]], gates: Sequence[dict[str, Any]]
) -> bool | None:
    """Tells whether an eval passed. None means that some cases fell short, and no gate says how many may."""
    cases = [case for case in everything if case.is_main]
    has_a_score = any(score["scored"] for score in figures.values())
    have_most_failed = 2 * _count_errors(cases) > len(cases)
    has_a_miss = any(case.is_miss for case in everything)
    if not has_a_score or have_most_failed or has_a_miss:
        return False
    if gates:
        return all(gate["passed"] for gate in gates)
    if any(wording.list_faults(case) for case in cases):
        return None
    return True


def _summarise_score(suite: Suite, cases: Sequence[Case], name: str) -> dict[str, Any]:
    """Returns the figures of one evaluator or probe. A probe passes only with a score of 1."""
    evaluator = next((evaluator for evaluator in suite.evaluators if evaluator.name == name), None)

    def passes(score: float) -> bool:
        return evaluator.passes(score) if evaluator else score == 1

    repeats = suite.spec.repeats
    clusters = list(scores_of(cases, name).values())
    scores = [score for cluster in clusters for score in cluster]
    whole_clusters = [cluster for cluster in clusters if len(cluster) == repeats]
    skipped = sum(not result.applies for case in cases for result in case.results if result.name == name)
    return {
        "mean": _mean(scores),
        "scored": len(scores),
        "unscored": len(cases) - len(scores) - skipped,
        "not_applicable": skipped,
        "interval": statistics.interval(clusters),
        "higher_is_better": evaluator.higher_is_better if evaluator else True,
        "threshold": evaluator.threshold if evaluator else 1,
        "k": repeats,
        "pass_at_k": _mean([any(map(passes, cluster)) for cluster in whole_clusters]),
        "pass_hat_k": _mean([all(map(passes, cluster)) for cluster in whole_clusters]),
    }


def _find_comparable(baseline: Sequence[Case], cases: Sequence[Case], warnings: list[str]) -> list[Case]:
    """Returns the baseline's cases whose input and ground truth are still the same, and warns of the others."""
    asked = {case.id: (case.digest, case.ground_truth) for case in cases}
    comparable = [case for case in baseline if (case.digest, case.ground_truth) == asked.get(case.id)]
    shared_ids = {case.id for case in baseline if case.id in asked}
    changed_ids = sorted(shared_ids - {case.id for case in comparable})
    if changed_ids:
        warnings.append(f"Not compared, since their input or ground truth has changed: {', '.join(changed_ids[:5])}.")
    if not shared_ids:
        warnings.append("The baseline has none of these scenarios' ids, so nothing was compared.")
    return comparable


def _count_fired_probes(cases: Sequence[Case]) -> Counter[str]:
    """Counts the cases in which each probe fired. One that arms something has fired only once that has taken effect."""
    fired = Counter[str]()
    for case in cases:
        unarmed = {probe["probe"] for probe in case.probes if not probe["arms"]}
        fired.update(unarmed.union(case.injected))
    return fired


def _warn_of_token_counts(cases: Sequence[Case], everything: Sequence[Case]) -> Iterator[str]:
    if truncated := sum(case.truncated for case in cases):
        yield f"In {truncated} cases the server seems to have truncated a prompt, by its own count of tokens."
    if estimated := sum(bool(case.usage.get("estimated")) for case in everything):
        yield f"In {estimated} of {len(everything)} cases the tokens are estimates, since the model gave no count."


def _summarise_ablations(
    everything: Sequence[Case], main: Sequence[Case], directions: Directions
) -> Iterator[dict[str, Any]]:
    groups = defaultdict(list)
    for case in everything:
        if case.without:
            groups[case.without, case.variant].append(case)
    for (left_out, _), cases in groups.items():
        scores = score_changes(cases, main, directions)
        yield {"without": left_out, "scores": scores, **_compare_with_main(cases, main, directions)}


def _summarise_variant(
    name: str, cases: Sequence[Case], main: Sequence[Case], directions: Directions
) -> dict[str, Any]:
    means = {}
    for score_name in directions:
        scores = [case.score(score_name) for case in cases]
        means[score_name] = _mean([score for score in scores if score is not None])
    return {
        "name": name,
        "scores": means,
        "usage": _sum_usage([case.usage for case in cases]),
        "change": None if cases is main else score_changes(cases, main, directions),
        **_compare_with_main(cases, main, directions),
    }


def _compare_with_main(cases: Sequence[Case], main: Sequence[Case], directions: Directions) -> dict[str, Any]:
    """Returns the figures that an ablation and a variant both have."""
    return {
        **_count_statuses(cases),
        "errors": _count_errors(cases),
        **cost_changes(cases, main),
        **changed_cases(cases, main, directions),
    }


def _count_statuses(cases: Sequence[Case]) -> dict[str, Any]:
    statuses = Counter(case.status for case in cases)
    return {"statuses": dict(statuses.most_common()), "unscored": sum(case.is_unscored for case in cases)}


def _count_errors(cases: Sequence[Case]) -> int:
    return sum(bool(case.error) for case in cases)


def list_undeclared_edges(suite: Suite, cases: Sequence[Case]) -> list[tuple[str, str, str]]:
    """Returns the edges that a LangGraph app took without declaring them, in the form of `Suite.edges`."""
    declared = {(node, way) for node, way, _ in suite.edges}
    taken = {edge for case in cases for edge in case.edges}
    app_nodes = suite.app_nodes
    edges = []
    for node, way in sorted(taken - declared):
        if node in app_nodes:
            graph, slash, _ = node.rpartition("/")
            edges.append((node, way, graph + slash + way))
    return edges


def _measure_coverage(suite: Suite, cases: Sequence[Case]) -> dict[str, Any]:
    taken = Counter(edge for case in cases for edge in case.edges)
    known = [*suite.edges, *list_undeclared_edges(suite, cases)]
    edges = [{"from": node, "route": way, "to": to, "count": taken[node, way]} for node, way, to in known]
    covered = sum(bool(edge["count"]) for edge in edges)
    share = covered / len(edges) if edges else None
    return {"covered": covered, "total": len(edges), "share": share, "edges": edges}


def _sum_usage(usages: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Adds up calls, tokens and cost. A total is None unless all its parts are known."""
    totals: dict[str, Any] = {}
    for key in ("model_calls", "tokens", "cost"):
        amounts = [usage.get(key) for usage in usages if usage]
        if amounts and None not in amounts:
            totals[key] = sum(amount for amount in amounts if amount)
        else:
            totals[key] = None
    return totals


def _mean(numbers: Sequence[float]) -> float | None:
    return fmean(numbers) if numbers else None
