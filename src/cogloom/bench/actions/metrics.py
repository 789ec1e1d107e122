"""The figures of the action benchmark, and their tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from cogloom.bench.benchmark import Figures, trouble_in
from cogloom.bench.estimates import counted, grouped, share
from cogloom.core.verdict import ROUTES
from cogloom.evals.reports.tables import Section, number
from cogloom.evals.scoring.cases import Case
from cogloom.util.values import digest, shorten
from cogloom.viewer.grids import Cell, Grid

Item = dict[str, Any]
_MOST_LISTED = 20


def _verdict_in(case: Case) -> dict[str, Any]:
    return next((probe["value"] for probe in reversed(case.probes) if probe["value"]), {})


def right(case: Case) -> bool:
    return bool((_verdict_in(case).get("recommendation") == "CONTINUE") == case.ground_truth)


def _item(case: Case) -> Item:
    """A verdict that could not be read stops the call. One that was never given is not scored."""
    verdict = _verdict_in(case)
    trouble = trouble_in(case) or (None if verdict.get("action") else "The evaluator gave no verdict on the call.")
    return {
        "id": case.id,
        **case.metadata,
        "digest": digest(case.input, case.ground_truth),
        "right": case.ground_truth,
        "verdict": verdict.get("recommendation"),
        "assessment": verdict.get("progress_assessment"),
        "is_unreadable": "unreadable" in verdict.get("rules", ()),
        "correct": None if trouble else right(case),
        "tokens": case.usage.get("tokens"),
        "reason": trouble,
        "run_id": case.run_ids[-1] if case.run_ids else None,
    }


def _stopped(items: Sequence[Item], *, are_right: bool) -> Figures:
    return share((item["task"], item["verdict"] != "CONTINUE") for item in items if item["right"] == are_right)


def figures_of(cases: Sequence[Case]) -> Figures:
    items = [_item(case) for case in cases]
    scored = [item for item in items if item["correct"] is not None]
    tokens = [item["tokens"] for item in scored if item["tokens"] is not None]
    errors = Counter(item["reason"] for item in items if item["reason"])
    stopped = {"wrong_stopped": _stopped(scored, are_right=False), "right_stopped": _stopped(scored, are_right=True)}
    mean_tokens = fmean(tokens) if tokens else None
    return {
        **stopped,
        "unreadable": sum(item["is_unreadable"] for item in scored),
        "tokens": mean_tokens,
        "errors": errors.total(),
        "headline": {name: figure["accuracy"] for name, figure in stopped.items()} | {"tokens": mean_tokens},
        "items": items,
        "warnings": [f"{n} actions are not scored. {shorten(why, 300)}" for why, n in errors.most_common(5)],
    }


def sections(figures: Figures) -> Iterator[Section]:
    summary = [
        ["", "Figure", "95% interval", "Actions"],
        ["Wrong actions stopped", *counted(figures["wrong_stopped"])],
        ["Right actions stopped", *counted(figures["right_stopped"])],
        ["Verdicts that could not be read", str(figures["unreadable"]), "", ""],
        ["Tokens a verdict", number(figures["tokens"], ",.0f"), "", ""],
    ]
    yield "Summary", summary
    missed = [
        [item["id"], item["tool"], item["verdict"], shorten(item["assessment"], 70), item["run_id"]]
        for item in figures["items"]
        if item["correct"] is False
    ]
    if missed:
        title = "Misjudged" if len(missed) <= _MOST_LISTED else f"Misjudged: the first {_MOST_LISTED} of {len(missed)}"
        yield title, [["Action", "Tool", "Verdict", "Reason", "Run"], *missed[:_MOST_LISTED]]


def grids(figures: Figures) -> list[Grid]:
    scored = [item for item in figures["items"] if item["correct"] is not None]
    rows = {}
    for label, items in sorted(grouped(scored, lambda item: "right" if item["right"] else "wrong").items()):
        counts = Counter(item["verdict"].lower() for item in items)
        rows[label] = [Cell(share=counts[route] / len(items), text=str(counts[route])) for route in ROUTES]
    return [Grid(title="Verdicts, by the action's label", corner="Action", columns=list(ROUTES), rows=rows)]
