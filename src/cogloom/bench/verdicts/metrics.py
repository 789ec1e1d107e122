"""The figures of the verdict benchmark, for the model's proposal and for the final verdict, and their tables."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from cogloom.bench.benchmark import Figures, trouble_in
from cogloom.bench.estimates import grouped, resampled, share
from cogloom.bench.verdicts.probes import KEY
from cogloom.core.verdict import ROUTES
from cogloom.evals.reports.tables import Section, number, span
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.observations import TRUNCATED
from cogloom.util.values import digest, shorten
from cogloom.viewer.grids import Cell, Grid

Item = dict[str, Any]
VERDICTS = [route.upper() for route in ROUTES]
_STAGES = {"proposed": "The model's proposal", "final": "The final verdict"}
_BINS = 5


def _route(case: Case) -> str | None:
    return next((route.upper() for _, route in reversed(case.edges) if route.upper() in VERDICTS), None)


def right(case: Case) -> bool:
    return bool(_route(case) == case.ground_truth)


def _item(case: Case) -> Item:
    reason, before = trouble_in(case) or (TRUNCATED if case.truncated else None), case.input[KEY]["confidence"]
    verdict = {} if reason else case.probes[-1]["value"]
    if "unreadable" in verdict.get("rules", ()):
        reason, verdict = "The model gave no readable proposal.", {}
    delta = verdict.get("proposed_delta")
    return {
        "id": case.id,
        **case.metadata,
        "digest": digest(case.input),
        "right": case.ground_truth,
        "proposed": verdict.get("proposed"),
        "final": None if reason else _route(case),
        "correct": None if reason else right(case),
        "rules": verdict.get("rules", []),
        "proposed_confidence": None if delta is None else round(min(max(before + delta, 0), 1), 6),
        "final_confidence": verdict.get("confidence"),
        "assessment": verdict.get("progress_assessment"),
        "reason": reason,
        "run_id": case.run_ids[-1] if case.run_ids else None,
    }


def _f1(items: Sequence[Item], stage: str, verdict: str) -> float | None:
    said, meant = sum(item[stage] == verdict for item in items), sum(item["right"] == verdict for item in items)
    return 2 * sum(item[stage] == item["right"] == verdict for item in items) / (said + meant) if said + meant else None


def _macro_f1(items: Sequence[Item], stage: str) -> float | None:
    scores = [score for verdict in VERDICTS if (score := _f1(items, stage, verdict)) is not None]
    return fmean(scores) if scores else None


def _forecasts(items: Sequence[Item], stage: str) -> list[tuple[float, bool]]:
    """Confidence is read as the chance that the run is on course: that it should go on, or may end."""
    stated = [(item[f"{stage}_confidence"], item["right"] in ("CONTINUE", "TERMINATE")) for item in items]
    return [pair for pair in stated if pair[0] is not None]


def _brier(items: Sequence[Item], stage: str) -> float | None:
    return fmean((p - is_so) ** 2 for p, is_so in pairs) if (pairs := _forecasts(items, stage)) else None


def _bins(items: Sequence[Item], stage: str) -> list[Figures]:
    bins = grouped(_forecasts(items, stage), lambda pair: min(int(pair[0] * _BINS + 1e-9), _BINS - 1))
    return [
        {
            "from": at / _BINS,
            "count": len(each),
            "confidence": fmean(p for p, _ in each),
            "on_course": fmean(y for _, y in each),
        }
        for at, each in sorted(bins.items())
    ]


def _calibration_error(items: Sequence[Item], stage: str) -> float | None:
    bins = _bins(items, stage)
    return fmean([abs(b["confidence"] - b["on_course"]) for b in bins], [b["count"] for b in bins]) if bins else None


def _stage(everything: Sequence[Item], stage: str) -> Figures:
    items = [item for item in everything if item[stage]]
    clusters = list(grouped(items, lambda item: item["question"]).values())
    measures: dict[str, Callable[..., float | None]] = {
        "macro_f1": _macro_f1,
        "brier_score": _brier,
        "calibration_error": _calibration_error,
    }
    correct = share((item["question"], item[stage] == item["right"]) for item in items)
    ended = share((item["question"], item[stage] == "TERMINATE") for item in items if item["right"] != "TERMINATE")
    counts = Counter((item["right"], item[stage]) for item in items)
    return {
        **{name: measure(items, stage) for name, measure in measures.items()},
        "accuracy": correct["accuracy"],
        "scored": len(items),
        "false_termination_rate": ended["accuracy"],
        "false_terminations": ended["correct"],
        "should_not_terminate": ended["total"],
        "intervals": {name: resampled(clusters, partial(measure, stage=stage)) for name, measure in measures.items()}
        | {"accuracy": correct["interval"], "false_termination_rate": ended["interval"]},
        "f1": {verdict: _f1(items, stage, verdict) for verdict in VERDICTS},
        "confusion": {meant: {said: counts[meant, said] for said in VERDICTS} for meant in VERDICTS},
        "calibration": _bins(items, stage),
    }


def figures_of(cases: Sequence[Case]) -> Figures:
    items = [_item(case) for case in cases]
    stages = {stage: _stage(items, stage) for stage in _STAGES}
    errors = Counter(item["reason"] for item in items if item["reason"])
    return {
        **stages,
        "errors": errors.total(),
        "headline": {key: stages["final"][key] for key in ("macro_f1", "false_termination_rate", "brier_score")},
        "items": items,
        "warnings": [f"{n} situations are not scored. {shorten(why, 300)}" for why, n in errors.most_common(5)],
    }


def sections(figures: Figures) -> Iterator[Section]:
    def cells(stage: Figures, key: str, form: str) -> list[str]:
        count = f" ({stage['false_terminations']} of {stage['should_not_terminate']})" * key.startswith("false")
        return [number(stage[key], form) + count, span(stage["intervals"][key], form)]

    labels = {
        "macro_f1": ("Macro-F1", ".2f"),
        "accuracy": ("Accuracy", ".0%"),
        "false_termination_rate": ("False terminations", ".0%"),
        "brier_score": ("Brier score of confidence", ".2f"),
        "calibration_error": ("Calibration error", ".2f"),
    }
    head = [f"{figures['final']['scored']} situations", "Proposal", "95% interval", "Final verdict", "95% interval"]
    rows = [
        [say, *(cell for stage in _STAGES for cell in cells(figures[stage], key, form))]
        for key, (say, form) in labels.items()
    ]
    yield "Summary", [head, *rows]
    kinds = grouped(
        [item for item in figures["items"] if item["final"]], lambda i: (VERDICTS.index(i["right"]), i["kind"])
    )
    rows = [
        [
            kind,
            VERDICTS[at],
            *(
                f"{sum(i[stage] == i['right'] for i in each)} of {sum(bool(i[stage]) for i in each)}"
                for stage in _STAGES
            ),
        ]
        for (at, kind), each in sorted(kinds.items())
    ]
    yield "By situation", [["Situation", "Right verdict", "Proposal", "Final verdict"], *rows]
    rules = grouped([(rule, item) for item in figures["items"] for rule in item["rules"]], lambda pair: pair[0])
    rows = [
        [
            rule,
            str(len(each)),
            *(
                str(sum(i[good] == i["right"] != i[bad] for _, i in each))
                for good, bad in (("final", "proposed"), ("proposed", "final"))
            ),
        ]
        for rule, each in rules.items()
    ]
    yield from [("Rules", [["Rule", "Fired", "Proposal put right", "Made wrong"], *rows])] if rows else []
    rows = [
        [
            label,
            f"{b['from']:.1f} to {b['from'] + 1 / _BINS:.1f}",
            str(b["count"]),
            number(b["confidence"]),
            number(b["on_course"]),
        ]
        for stage, label in _STAGES.items()
        for b in figures[stage]["calibration"]
    ]
    yield "Calibration", [["", "Confidence", "Situations", "Mean", "Share on course"], *rows]


def grids(figures: Figures) -> list[Grid]:
    def row(counts: dict[str, int]) -> list[Cell]:
        return [
            Cell(share=n / total if (total := sum(counts.values())) else None, text=str(n)) for n in counts.values()
        ]

    return [
        Grid(
            title=title,
            corner="Right verdict",
            columns=VERDICTS,
            rows={meant: row(counts) for meant, counts in figures[stage]["confusion"].items()},
        )
        for stage, title in _STAGES.items()
        if figures[stage]["scored"]
    ]
