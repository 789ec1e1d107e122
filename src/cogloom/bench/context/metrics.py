"""The figures of the context benchmark."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from random import Random
from statistics import fmean

from cogloom.bench.benchmark import Figures
from cogloom.bench.context.probes import KEY
from cogloom.bench.context.tasks import BANDS
from cogloom.bench.estimates import DRAWS, Interval, bootstrap_interval, central_interval, estimate_share, group_by
from cogloom.bench.items import Item, find_trouble_or_truncation, keep_scored, last_run_id
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.observations import TRUNCATED
from cogloom.models.errors import is_overflow
from cogloom.util.values import as_text, digest, shorten

_HEADLINE = ("overall_accuracy", "lost_in_middle_score", "context_degradation_rate")


@dataclass(frozen=True)
class _Estimate:
    value: float | None = None
    interval: Interval = None


def lost_in_middle(accuracy: Mapping[str, float]) -> float | None:
    """Returns the share of the accuracy at the start and the end that is lost in the middle."""
    if not {"start", "middle", "end"} <= accuracy.keys():
        return None
    edges = (accuracy["start"] + accuracy["end"]) / 2
    if not edges:
        return None
    return max(0.0, (edges - accuracy["middle"]) / edges)


def degradation(accuracy: Mapping[str, float]) -> float | None:
    """Returns the mean accuracy that is lost as the length doubles."""
    pairs = pairwise(sorted(accuracy, key=int))
    rates = [(accuracy[short] - accuracy[long]) / math.log2(int(long) / int(short)) for short, long in pairs]
    return fmean(rates) if rates else None


def _estimate_from_accuracies(figure: Callable[[Mapping[str, float]], float | None], groups: Figures) -> _Estimate:
    """Estimates a figure that is worked out from the accuracies of several groups.

    Each accuracy is drawn from its Jeffreys posterior, since a bootstrap would be sure of 5 out of 5.
    """
    shares = {name: share for name, share in groups.items() if share["total"]}
    value = figure({name: share["accuracy"] for name, share in shares.items()})
    if value is None:
        return _Estimate()
    rng = Random(0)
    draws = []
    for _ in range(DRAWS):
        draws.append(figure({name: _draw_accuracy(share, rng) for name, share in shares.items()}))
    return _Estimate(value, central_interval(draws))


def _draw_accuracy(share: Figures, rng: Random) -> float:
    return rng.betavariate(share["correct"] + 0.5, share["total"] - share["correct"] + 0.5)


def _estimate_mean(items: Sequence[Item], key: str) -> _Estimate:
    values = [item[key] for item in items if item.get(key) is not None]
    if not values:
        return _Estimate()
    return _Estimate(fmean(values), bootstrap_interval([[value] for value in values[:2000]], fmean))


def _make_item(case: Case) -> Item:
    reason = find_trouble_or_truncation(case)
    item = {
        "id": case.id,
        **case.metadata,
        "digest": digest(case.input, case.metadata),
        "question": case.input[KEY]["question"],
        "expected": case.ground_truth,
        "actual": None if case.output is None else shorten(as_text(case.output), 500),
        "correct": None,
        "unscored": None,
        "reason": reason,
        "similarity": None,
        "latency_ms": None,
        "tokens": case.usage.get("tokens") or None,
        "run_id": last_run_id(case),
    }
    if reason:
        item["unscored"] = _classify_reason(reason)
    else:
        item["correct"] = case.score("correct") == 1
        item["similarity"] = case.score("similarity")
        item["latency_ms"] = round(case.usage["seconds"] * 1000)
    return item


def _classify_reason(reason: str) -> str:
    if is_overflow(reason):
        return "skipped"
    if reason == TRUNCATED:
        return "truncated"
    return "error"


def accuracy_of(items: Sequence[Item]) -> Figures:
    share = estimate_share((item["id"], item["correct"]) for item in keep_scored(items))
    return share | {"total_tasks": share["total"]}


def _accuracy_by(items: Sequence[Item], key: str) -> Figures:
    groups = group_by([item for item in items if item[key] is not None], lambda item: item[key])
    order = [position for position in BANDS if position in groups] if key == "position" else sorted(groups)
    return {str(name): accuracy_of(groups[name]) for name in order}


def figures_of(cases: Sequence[Case], skipped: Sequence[Item]) -> Figures:
    items = [_make_item(case) for case in cases]
    items += [{**task, "digest": "", "correct": None, "unscored": "skipped"} for task in skipped]
    overall = accuracy_of(items)
    by_position = _accuracy_by(items, "position")
    by_length = _accuracy_by(items, "length")
    by_hops = _accuracy_by(items, "hops")
    estimates = {
        "overall_accuracy": _Estimate(overall["accuracy"], overall["interval"]),
        "lost_in_middle_score": _estimate_from_accuracies(lost_in_middle, by_position),
        "context_degradation_rate": _estimate_from_accuracies(degradation, by_length),
        "avg_semantic_similarity": _estimate_mean(items, "similarity"),
        "avg_latency_ms": _estimate_mean(items, "latency_ms"),
    }
    headline = {name: estimates[name].value for name in _HEADLINE}
    basic_items = [item for item in items if item["kind"] == "basic"]
    for length, share in _accuracy_by(basic_items, "length").items():
        headline[f"niah_{format_length(length)}"] = share["accuracy"]
    unscored = [item["unscored"] for item in items]
    return {
        **{name: estimate.value for name, estimate in estimates.items()},
        "intervals": {name: estimate.interval for name, estimate in estimates.items()},
        "total_tasks": overall["total"],
        "passed_tasks": overall["correct"],
        "failed_tasks": overall["total"] - overall["correct"],
        "error_tasks": unscored.count("error"),
        "skipped_tasks": unscored.count("skipped"),
        "truncated_tasks": unscored.count("truncated"),
        "position_accuracies": by_position,
        "length_accuracies": by_length,
        "kind_accuracies": _accuracy_by(items, "kind"),
        "multi_hop_accuracies": by_hops,
        "multi_hop_success_rates": {hops: share["accuracy"] for hops, share in by_hops.items()},
        "headline": headline,
        "items": items,
    }


def format_length(length: int | str) -> str:
    """Writes a number of tokens as briefly as is exact, so that 2048 is 2k."""
    return f"{int(length) // 1024}k" if int(length) % 1024 == 0 else str(length)
