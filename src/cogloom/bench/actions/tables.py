"""Shows the action benchmark's figures as tables and a grid."""

from collections import Counter
from collections.abc import Iterator

from cogloom.bench.benchmark import Figures
from cogloom.bench.estimates import group_by, share_cells
from cogloom.bench.items import keep_scored, list_first_rows
from cogloom.core.verdict import ROUTES
from cogloom.evals.reports.tables import Section, number
from cogloom.util.values import shorten
from cogloom.viewer.grids import Cell, Grid


def sections(figures: Figures) -> Iterator[Section]:
    summary = [
        ["", "Figure", "95% interval", "Actions"],
        ["Wrong actions stopped", *share_cells(figures["wrong_stopped"])],
        ["Right actions stopped", *share_cells(figures["right_stopped"])],
        ["Verdicts that could not be read", str(figures["unreadable"]), "", ""],
        ["Tokens a verdict", number(figures["tokens"], ",.0f"), "", ""],
    ]
    yield "Summary", summary
    misjudged = [
        [item["id"], item["tool"], item["verdict"], shorten(item["assessment"], 70), item["run_id"]]
        for item in figures["items"]
        if item["correct"] is False
    ]
    if misjudged:
        yield list_first_rows("Misjudged", ["Action", "Tool", "Verdict", "Reason", "Run"], misjudged)


def grids(figures: Figures) -> list[Grid]:
    by_label = group_by(keep_scored(figures["items"]), lambda item: "right" if item["right"] else "wrong")
    rows = {}
    for label, items in sorted(by_label.items()):
        counts = Counter(item["verdict"].lower() for item in items)
        rows[label] = [Cell(share=counts[route] / len(items), text=str(counts[route])) for route in ROUTES]
    return [Grid(title="Verdicts, by the action's label", corner="Action", columns=list(ROUTES), rows=rows)]
