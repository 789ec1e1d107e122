"""The figures of the task benchmark, and their tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, get_args

from cogloom.bench.benchmark import Figures
from cogloom.bench.estimates import counted, grouped, share
from cogloom.bench.tasks.score import calls_made, right_reply, right_state, wrong_writes
from cogloom.bench.tasks.world import Kind
from cogloom.evals.reports.tables import Section, number
from cogloom.evals.scoring.cases import Case
from cogloom.util.values import digest, shorten
from cogloom.viewer.grids import Cell, Grid

Item = dict[str, Any]


def _item(case: Case) -> Item:
    """A run that stops at a limit has got the task wrong. One whose model could not be reached is not scored."""
    state, reply = (None, None) if case.error else (right_state(case), right_reply(case))
    return {
        "id": case.id,
        "world": case.metadata["world"],
        "kind": case.metadata["kind"],
        "digest": digest(case.input, case.ground_truth),
        "request": case.input if isinstance(case.input, str) else case.input["input"],
        "reply": case.output,
        "right_state": state,
        "right_reply": reply,
        "correct": state and reply,
        "wrong_writes": wrong_writes(case.metadata["world"], calls_made(case), case.metadata["changes"]),
        "is_marked": case.status != "completed" or bool(case.unresolved),
        "tokens": case.usage.get("tokens"),
        "reason": case.error,
        "run_id": case.run_ids[-1] if case.run_ids else None,
    }


def _accuracy(items: Sequence[Item]) -> Figures:
    return share((item["id"], item["correct"]) for item in items if item["correct"] is not None)


def figures_of(cases: Sequence[Case]) -> Figures:
    items = [_item(case) for case in cases]
    scored = [item for item in items if item["correct"] is not None]
    tokens = [item["tokens"] for item in scored if item["tokens"] is not None]
    errors = Counter(item["reason"] for item in items if item["reason"])
    figures = {
        "overall": _accuracy(items),
        "wrong_unmarked": share((item["id"], not item["correct"] and not item["is_marked"]) for item in scored),
        "right_marked": share((item["id"], item["correct"] and item["is_marked"]) for item in scored),
    }
    mean_tokens = fmean(tokens) if tokens else None
    return {
        **figures,
        "by_world": {name: _accuracy(each) for name, each in grouped(items, lambda item: item["world"]).items()},
        "by_kind": {name: _accuracy(each) for name, each in grouped(items, lambda item: item["kind"]).items()},
        "tokens": mean_tokens,
        "wrong_writes": sum(item["wrong_writes"] for item in scored),
        "errors": errors.total(),
        "headline": {
            "accuracy": figures["overall"]["accuracy"],
            "wrong_unmarked": figures["wrong_unmarked"]["accuracy"],
            "tokens": mean_tokens,
        },
        "items": items,
        "warnings": [f"{n} tasks are not scored. {shorten(why, 300)}" for why, n in errors.most_common(5)],
    }


def sections(figures: Figures) -> Iterator[Section]:
    labels = {"overall": "Right", "wrong_unmarked": "Wrong, with no sign of it", "right_marked": "Right, but doubted"}
    rows = [[label, *counted(figures[key])] for key, label in labels.items()]
    writes = ["Wrong writes", number(figures.get("wrong_writes"), "d"), "", ""]
    tokens = ["Tokens a task", number(figures["tokens"], ",.0f"), "", ""]
    yield "Summary", [["", "Figure", "95% interval", "Tasks"], *rows, writes, tokens]
    wrong = [
        [item["id"], "reply" if item["right_state"] else "state", shorten(item["request"], 70), item["run_id"]]
        for item in figures["items"]
        if item["correct"] is False
    ]
    if wrong:
        title = "Wrong" if len(wrong) <= 20 else f"Wrong: the first 20 of {len(wrong)}"
        yield title, [["Task", "What is wrong", "Request", "Run"], *wrong[:20]]


def grids(figures: Figures) -> list[Grid]:
    def cell(world: str, kind: str) -> Cell:
        found = _accuracy([item for item in figures["items"] if (item["world"], item["kind"]) == (world, kind)])
        return Cell(share=found["accuracy"], text=f"{found['correct']}/{found['total']}")

    kinds = [kind for kind in get_args(Kind) if kind in figures["by_kind"]]
    rows = {world: [cell(world, kind) for kind in kinds] for world in figures["by_world"]}
    return [Grid(title="Right, by world and kind", corner="World", columns=kinds, rows=rows)]
