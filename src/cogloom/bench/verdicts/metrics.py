"""The figures of the verdict benchmark, for the model's proposal and for the final verdict."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

from cogloom.bench.benchmark import Figures
from cogloom.bench.estimates import bootstrap_interval, estimate_share, group_by
from cogloom.bench.items import Item, count_errors, find_trouble_or_truncation, last_run_id, warn_of_errors
from cogloom.bench.verdicts.probes import KEY
from cogloom.core.verdict import ROUTES
from cogloom.evals.scoring.cases import Case
from cogloom.util.values import digest

VERDICTS = [route.upper() for route in ROUTES]
BINS = 5  # Of confidence, for calibration.


def _final_verdict(case: Case) -> str | None:
    for _, route in reversed(case.edges):
        if route.upper() in VERDICTS:
            return route.upper()
    return None


def right(case: Case) -> bool:
    return bool(_final_verdict(case) == case.ground_truth)


def _make_item(case: Case) -> Item:
    reason = find_trouble_or_truncation(case)
    verdict = {} if reason else case.probes[-1]["value"]
    if "unreadable" in verdict.get("rules", ()):
        reason = "The model gave no readable proposal."
        verdict = {}
    proposed_confidence = None
    if verdict.get("proposed_delta") is not None:
        unbounded = case.input[KEY]["confidence"] + verdict["proposed_delta"]
        proposed_confidence = round(min(max(unbounded, 0), 1), 6)
    return {
        "id": case.id,
        **case.metadata,
        "digest": digest(case.input),
        "right": case.ground_truth,
        "proposed": verdict.get("proposed"),
        "final": None if reason else _final_verdict(case),
        "correct": None if reason else right(case),
        "rules": verdict.get("rules", []),
        "proposed_confidence": proposed_confidence,
        "final_confidence": verdict.get("confidence"),
        "assessment": verdict.get("progress_assessment"),
        "reason": reason,
        "run_id": last_run_id(case),
    }


def _f1(items: Sequence[Item], stage: str, verdict: str) -> float | None:
    given = sum(item[stage] == verdict for item in items)
    expected = sum(item["right"] == verdict for item in items)
    if not given and not expected:
        return None
    both = sum(item[stage] == item["right"] == verdict for item in items)
    return 2 * both / (given + expected)


def _macro_f1(items: Sequence[Item], stage: str) -> float | None:
    scores = [_f1(items, stage, verdict) for verdict in VERDICTS]
    known = [score for score in scores if score is not None]
    return fmean(known) if known else None


def _list_forecasts(items: Sequence[Item], stage: str) -> list[tuple[float, bool]]:
    """Returns each item's confidence, with whether its run is on course: it should go on, or may end.

    Confidence is read as the chance of that.
    """
    key = f"{stage}_confidence"
    return [(item[key], item["right"] in ("CONTINUE", "TERMINATE")) for item in items if item[key] is not None]


def _brier_score(items: Sequence[Item], stage: str) -> float | None:
    forecasts = _list_forecasts(items, stage)
    if not forecasts:
        return None
    return fmean((confidence - is_on_course) ** 2 for confidence, is_on_course in forecasts)


def _bin_of(forecast: tuple[float, bool]) -> int:
    confidence, _ = forecast
    return min(int(confidence * BINS + 1e-9), BINS - 1)


def _calibration_bins(items: Sequence[Item], stage: str) -> list[Figures]:
    bins = group_by(_list_forecasts(items, stage), _bin_of)
    return [
        {
            "from": index / BINS,
            "count": len(forecasts),
            "confidence": fmean(confidence for confidence, _ in forecasts),
            "on_course": fmean(is_on_course for _, is_on_course in forecasts),
        }
        for index, forecasts in sorted(bins.items())
    ]


def _calibration_error(items: Sequence[Item], stage: str) -> float | None:
    bins = _calibration_bins(items, stage)
    if not bins:
        return None
    gaps = [abs(group["confidence"] - group["on_course"]) for group in bins]
    return fmean(gaps, weights=[group["count"] for group in bins])


_MEASURES: dict[str, Callable[..., float | None]] = {
    "macro_f1": _macro_f1,
    "brier_score": _brier_score,
    "calibration_error": _calibration_error,
}


def _measure_stage(all_items: Sequence[Item], stage: str) -> Figures:
    """Returns the figures of one stage, which is "proposed" or "final"."""
    items = [item for item in all_items if item[stage]]
    correct = estimate_share((item["question"], item[stage] == item["right"]) for item in items)
    unfinished = [item for item in items if item["right"] != "TERMINATE"]
    terminated = estimate_share((item["question"], item[stage] == "TERMINATE") for item in unfinished)
    counts = Counter((item["right"], item[stage]) for item in items)
    by_question = list(group_by(items, lambda item: item["question"]).values())
    intervals = {}
    for name, measure in _MEASURES.items():
        intervals[name] = bootstrap_interval(by_question, partial(measure, stage=stage))
    intervals["accuracy"] = correct["interval"]
    intervals["false_termination_rate"] = terminated["interval"]
    return {
        **{name: measure(items, stage) for name, measure in _MEASURES.items()},
        "accuracy": correct["accuracy"],
        "scored": len(items),
        "false_termination_rate": terminated["accuracy"],
        "false_terminations": terminated["correct"],
        "should_not_terminate": terminated["total"],
        "intervals": intervals,
        "f1": {verdict: _f1(items, stage, verdict) for verdict in VERDICTS},
        "confusion": {expected: {given: counts[expected, given] for given in VERDICTS} for expected in VERDICTS},
        "calibration": _calibration_bins(items, stage),
    }


def figures_of(cases: Sequence[Case]) -> Figures:
    items = [_make_item(case) for case in cases]
    proposed = _measure_stage(items, "proposed")
    final = _measure_stage(items, "final")
    errors = count_errors(items)
    return {
        "proposed": proposed,
        "final": final,
        "errors": errors.total(),
        "headline": {key: final[key] for key in ("macro_f1", "false_termination_rate", "brier_score")},
        "items": items,
        "warnings": warn_of_errors(errors, "situations"),
    }
