"""The figures of the drift benchmark, which come from its logs alone."""

from collections import Counter
from collections.abc import Sequence

from cogloom.bench.benchmark import Figures
from cogloom.bench.drift.logs import Line, of_kind
from cogloom.bench.estimates import estimate_share, group_by
from cogloom.bench.items import Item
from cogloom.evals.reports.statistics import paired
from cogloom.util.values import digest, shorten


def _share_of(probes: Sequence[Line], key: str = "correct") -> Figures:
    return estimate_share((probe["factId"], probe[key]) for probe in probes if probe.get(key) is not None)


def _accuracy_by(probes: Sequence[Line], key: str) -> Figures:
    groups = group_by(probes, lambda probe: probe.get(key))
    return {str(name): _share_of(group) for name, group in groups.items() if name is not None}


def _successful_compactions(lines: Sequence[Line]) -> list[Line]:
    return [line for line in of_kind(lines, "compact") if not line.get("unavailable")]


def _tokens_saved(compactions: Sequence[Line]) -> int:
    return sum(line["originalTokens"] - line["compactedTokens"] for line in compactions)


def summary_line(lines: Sequence[Line]) -> Line:
    start = lines[0]
    probes = of_kind(lines, "probe")
    overall = _share_of(probes)
    compactions = _successful_compactions(lines)
    by_kind = {}
    for kind, share in _accuracy_by(probes, "kind").items():
        by_kind[kind] = {key: share[key] for key in ("correct", "total", "accuracy")}
    return {
        "event": "summary",
        "strategy": start["strategy"],
        "overallAccuracy": overall["accuracy"],
        "totalCompactions": len(compactions),
        "totalTokensSaved": _tokens_saved(compactions),
        "totalProbes": overall["total"],
        "totalCorrect": overall["correct"],
        **{key: start[key] for key in ("seed", "turns", "compactEvery", "plantFacts", "dryRun")},
        "perKindAccuracy": by_kind,
    }


def _measure_conversation(lines: Sequence[Line]) -> Figures:
    """Returns one conversation's figures, which a report holds under `runs`."""
    probes = of_kind(lines, "probe")
    before = of_kind(lines, "pre_probe")
    after = [probe for probe in probes if probe["phase"] == "post-compact"]
    final = [probe for probe in probes if probe["phase"] == "final"]
    attempts = of_kind(lines, "compact")
    compactions = _successful_compactions(lines)
    overall = _share_of(probes)
    accuracy_after = _share_of(after)["accuracy"]
    drift = None
    if compactions and accuracy_after is not None:
        drift = (1 - accuracy_after) / len(compactions)
    return {
        "strategy": next((line["strategy"] for line in lines if "strategy" in line), "unnamed"),
        "is_complete": bool(of_kind(lines, "summary")),
        "is_dry_run": any(line.get("dryRun") for line in lines),
        "overall_accuracy": overall["accuracy"],
        "answers": overall,
        "in_prompt": _share_of(probes, "inPrompt"),
        "pre_compact_accuracy": _share_of(before)["accuracy"],
        "post_compact_accuracy": accuracy_after,
        "final_accuracy": _share_of(final)["accuracy"],
        "drift_per_compaction": drift,
        "change_at_compaction": paired(_matched_outcomes(after, before), _matched_outcomes(before, after)),
        "total_compactions": len(compactions),
        "failed_compactions": len(attempts) - len(compactions),
        "total_tokens_saved": _tokens_saved(compactions),
        "most_tokens_after": max((line["compactedTokens"] for line in attempts), default=None),
        "errors": dict(Counter(line["error"] for line in of_kind(lines, "probe_error"))),
        "losses": dict(Counter(probe["lost"] for probe in probes if probe.get("lost"))),
        "first_losses": _find_first_losses([*before, *probes]),
        "fact_survival": {fact: share["accuracy"] for fact, share in _accuracy_by(probes, "factId").items()},
        "per_kind_accuracy": _accuracy_by(probes, "kind"),
        "per_turn_accuracy": _accuracy_by(probes, "atTurn"),
    }


def _matched_outcomes(probes: Sequence[Line], others: Sequence[Line]) -> dict[str, list[float]]:
    """Returns, by fact, the outcomes of the probes for which `others` has one of the same fact at the same turn."""
    asked = {(other["atTurn"], other["factId"]) for other in others}
    outcomes: dict[str, list[float]] = {}
    for probe in probes:
        if (probe["atTurn"], probe["factId"]) in asked:
            outcomes.setdefault(probe["factId"], []).append(probe["correct"])
    return outcomes


def _find_first_losses(probes: Sequence[Line]) -> Figures:
    """Returns, for each fact that was ever answered wrongly, when that first happened."""
    losses = {}
    for probe in sorted(probes, key=_moment_of, reverse=True):  # So an earlier loss overwrites a later one.
        if not probe["correct"]:
            losses[probe["factId"]] = {"turn": probe["atTurn"], "phase": probe["phase"], "lost": probe.get("lost")}
    return dict(reversed(losses.items()))


def _moment_of(probe: Line) -> tuple[int, bool]:
    return probe["atTurn"], probe["phase"] != "pre-compact"


def _make_item(probe: Line, run_name: str) -> Item:
    return {
        "id": f"{run_name} {probe['factId']} at {probe['atTurn']}",
        "digest": digest(probe["factId"], probe["expected"], run_name),
        "correct": probe["correct"],
        "run_id": probe.get("runId"),
    }


def _list_warnings(run: Figures, lines: Sequence[Line]) -> list[str]:
    warnings = []
    stop_error = next((line.get("error") for line in of_kind(lines, "stopped")), None)
    if stop_error or not run["is_complete"]:
        warning = f"{run['name']} did not reach its end, so its figures are of a part."
        if stop_error and isinstance(stop_error, str):
            warning += f" {stop_error}"
        warnings.append(warning)
    for reason, count in run["errors"].items():
        warnings.append(f"{run['name']}: {count} probes are not scored. {shorten(reason, 200)}")
    failed = [line for line in of_kind(lines, "compact") if line.get("unavailable")]
    if failed:
        reason = shorten(str(failed[0].get("unavailableReason", "")), 200)
        warnings.append(f"{run['name']}: {len(failed)} compactions failed and left the history whole. {reason}")
    return warnings


def _name_runs(runs: Sequence[Figures]) -> None:
    """Names each run after its strategy, with a number from the second run of that strategy on."""
    counts: Counter[str] = Counter()
    for run in runs:
        strategy = run["strategy"]
        counts[strategy] += 1
        run["name"] = strategy
        if counts[strategy] > 1:
            run["name"] += f" ({counts[strategy]})"


def figures_of(conversations: Sequence[Sequence[Line]]) -> Figures:
    runs = [_measure_conversation(lines) for lines in conversations]
    _name_runs(runs)
    headline = {}
    items = []
    warnings = []
    for run, lines in zip(runs, conversations, strict=True):
        headline[f"{run['name']} overall_accuracy"] = run["overall_accuracy"]
        headline[f"{run['name']} in_prompt"] = run["in_prompt"]["accuracy"]
        items += [_make_item(probe, run["name"]) for probe in of_kind(lines, "probe")]
        warnings += _list_warnings(run, lines)
    if any(run["is_dry_run"] for run in runs):
        warnings.append("This is a DRY RUN. A stand-in answered and summarised, so it says nothing of any model.")
    return {"runs": runs, "headline": headline, "items": items, "warnings": warnings}
