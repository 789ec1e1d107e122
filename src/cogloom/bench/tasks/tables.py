"""Shows the task benchmark's figures as tables and a grid."""

from collections.abc import Iterator
from typing import get_args

from cogloom.bench.benchmark import Figures
from cogloom.bench.estimates import share_cells
from cogloom.bench.items import list_first_rows
from cogloom.bench.tasks.metrics import accuracy_of
from cogloom.bench.tasks.world import Kind
from cogloom.evals.reports.tables import Section, number
from cogloom.util.values import shorten
from cogloom.viewer.grids import Cell, Grid


def sections(figures: Figures) -> Iterator[Section]:
    summary = [
        ["", "Figure", "95% interval", "Tasks"],
        ["Right", *share_cells(figures["overall"])],
        ["Wrong, with no sign of it", *share_cells(figures["wrong_unmarked"])],
        ["Right, but doubted", *share_cells(figures["right_marked"])],
        ["Wrong writes", number(figures.get("wrong_writes"), "d"), "", ""],
        ["Tokens a task", number(figures["tokens"], ",.0f"), "", ""],
    ]
    yield "Summary", summary
    wrong = []
    for item in figures["items"]:
        if item["correct"] is False:
            fault = "reply" if item["right_state"] else "state"
            wrong.append([item["id"], fault, shorten(item["request"], 70), item["run_id"]])
    if wrong:
        yield list_first_rows("Wrong", ["Task", "What is wrong", "Request", "Run"], wrong)


def grids(figures: Figures) -> list[Grid]:
    def make_cell(world: str, kind: str) -> Cell:
        share = accuracy_of([item for item in figures["items"] if (item["world"], item["kind"]) == (world, kind)])
        return Cell(share=share["accuracy"], text=f"{share['correct']}/{share['total']}")

    kinds = [kind for kind in get_args(Kind) if kind in figures["by_kind"]]
    rows = {world: [make_cell(world, kind) for kind in kinds] for world in figures["by_world"]}
    return [Grid(title="Right, by world and kind", corner="World", columns=kinds, rows=rows)]
