"""The figures of the context benchmark, and their tables."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from random import Random
from statistics import fmean
from typing import Any

from cogloom.bench.benchmark import Figures, trouble_in
from cogloom.bench.context.probes import KEY
from cogloom.bench.context.tasks import BANDS
from cogloom.bench.estimates import DRAWS, Interval, counted, grouped, middle_of, resampled, share
from cogloom.evals.reports.tables import Section, number, span
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.observations import TRUNCATED
from cogloom.models.errors import is_overflow
from cogloom.util.values import as_text, digest, shorten
from cogloom.viewer.grids import Cell, Grid

Item = dict[str, Any]


def lost_in_middle(accuracy: Mapping[str, float]) -> float | None:
    if not {"start", "middle", "end"} <= accuracy.keys() or not (edges := (accuracy["start"] + accuracy["end"]) / 2):
        return None
    return max(0.0, (edges - accuracy["middle"]) / edges)


def degradation(accuracy: Mapping[str, float]) -> float | None:
    pairs = pairwise(sorted(accuracy, key=int))
    rates = [(accuracy[short] - accuracy[long]) / math.log2(int(long) / int(short)) for short, long in pairs]
    return fmean(rates) if rates else None


def _derived(figure: Callable[[Mapping[str, float]], float | None], groups: Figures) -> tuple[float | None, Interval]:
    """Each accuracy is drawn from its Jeffreys posterior, since a bootstrap would be sure of 5 out of 5."""
    known, rng = {name: each for name, each in groups.items() if each["total"]}, Random(0)
    if (value := figure({name: each["accuracy"] for name, each in known.items()})) is None:
        return None, None
    shapes = {name: (each["correct"] + 0.5, each["total"] - each["correct"] + 0.5) for name, each in known.items()}
    return value, middle_of(figure({n: rng.betavariate(*shape) for n, shape in shapes.items()}) for _ in range(DRAWS))


def _item(case: Case) -> Item:
    reason = trouble_in(case) or (TRUNCATED if case.truncated else None)
    is_too_long = reason and is_overflow(reason)
    unscored = "skipped" if is_too_long else "truncated" if reason == TRUNCATED else "error"
    return {
        "id": case.id,
        **case.metadata,
        "digest": digest(case.input, case.metadata),
        "question": case.input[KEY]["question"],
        "expected": case.ground_truth,
        "actual": None if case.output is None else shorten(as_text(case.output), 500),
        "correct": None if reason else case.score("correct") == 1,
        "unscored": unscored if reason else None,
        "reason": reason,
        "similarity": None if reason else case.score("similarity"),
        "latency_ms": None if reason else round(case.usage["seconds"] * 1000),
        "tokens": case.usage.get("tokens") or None,
        "run_id": case.run_ids[-1] if case.run_ids else None,
    }


def _accuracy(items: Sequence[Item]) -> Figures:
    found = share((item["id"], item["correct"]) for item in items if item["correct"] is not None)
    return found | {"total_tasks": found["total"]}


def _by(items: Sequence[Item], key: str) -> Figures:
    groups = grouped([item for item in items if item[key] is not None], lambda item: item[key])
    order = [each for each in BANDS if each in groups] if key == "position" else sorted(groups)
    return {str(name): _accuracy(groups[name]) for name in order}


def _mean(items: Sequence[Item], key: str) -> tuple[float | None, Interval]:
    values = [item[key] for item in items if item.get(key) is not None]
    return (fmean(values), resampled([[each] for each in values[:2000]], fmean)) if values else (None, None)


def figures_of(cases: Sequence[Case], skipped: Sequence[Item]) -> Figures:
    items = [*map(_item, cases), *({**each, "digest": "", "correct": None, "unscored": "skipped"} for each in skipped)]
    overall, positions, lengths = _accuracy(items), _by(items, "position"), _by(items, "length")
    estimates = {
        "overall_accuracy": (overall["accuracy"], overall["interval"]),
        "lost_in_middle_score": _derived(lost_in_middle, positions),
        "context_degradation_rate": _derived(degradation, lengths),
        "avg_semantic_similarity": _mean(items, "similarity"),
        "avg_latency_ms": _mean(items, "latency_ms"),
    }
    basic, hops = _by([item for item in items if item["kind"] == "basic"], "length"), _by(items, "hops")
    headline = {name: value for name, (value, _) in list(estimates.items())[:3]}
    return {
        **{name: value for name, (value, _) in estimates.items()},
        "intervals": {name: interval for name, (_, interval) in estimates.items()},
        "total_tasks": overall["total"],
        "passed_tasks": overall["correct"],
        "failed_tasks": overall["total"] - overall["correct"],
        **{f"{why}_tasks": sum(item["unscored"] == why for item in items) for why in ("error", "skipped", "truncated")},
        "position_accuracies": positions,
        "length_accuracies": lengths,
        "kind_accuracies": _by(items, "kind"),
        "multi_hop_accuracies": hops,
        "multi_hop_success_rates": {name: each["accuracy"] for name, each in hops.items()},
        "headline": headline | {f"niah_{_short(length)}": each["accuracy"] for length, each in basic.items()},
        "items": items,
    }


def _short(length: int | str) -> str:
    return f"{int(length) // 1024}k" if int(length) % 1024 == 0 else str(length)


def sections(figures: Figures) -> Iterator[Section]:
    labels = {
        "overall_accuracy": (f"Accuracy ({figures['passed_tasks']} of {figures['total_tasks']})", ".0%"),
        "lost_in_middle_score": ("Lost in the middle", ".2f"),
        "context_degradation_rate": ("Accuracy lost as the length doubles", ".2f"),
        "avg_semantic_similarity": ("Similarity to the right answer", ".2f"),
        "avg_latency_ms": ("Milliseconds a task", ",.0f"),
    }
    rows = [
        [say, number(figures[key], form), span(figures["intervals"][key], form)] for key, (say, form) in labels.items()
    ]
    yield "Summary", [["", "Value", "95% interval"], *rows]
    for title, key in {"Kind": "kind", "Position": "position", "Length": "length", "Hops": "multi_hop"}.items():
        if groups := figures[f"{key}_accuracies"]:
            rows = [[name, *counted(each)] for name, each in groups.items()]
            yield f"By {title.lower()}", [[title, "Accuracy", "95% interval", "Right"], *rows]
    if unscored := Counter((item["unscored"], item["reason"]) for item in figures["items"] if item["unscored"]):
        rows = [[str(count), why, shorten(reason, 300)] for (why, reason), count in unscored.most_common(10)]
        yield "Not scored", [["Tasks", "As", "Why"], *rows]


def grids(figures: Figures) -> list[Grid]:
    def cell(position: str, length: str) -> Cell:
        found = _accuracy([i for i in figures["items"] if (i["position"], str(i["length"])) == (position, length)])
        return Cell(share=found["accuracy"], text=f"{found['correct']} of {found['total']}")

    lengths = list(figures["length_accuracies"])
    rows = {position: [cell(position, each) for each in lengths] for position in figures["position_accuracies"]}
    return [Grid(title="Right answers, by position and length", columns=list(map(_short, lengths)), rows=rows)]
