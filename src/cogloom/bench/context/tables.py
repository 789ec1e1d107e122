"""Shows the context benchmark's figures as tables and a grid."""

from collections import Counter
from collections.abc import Iterator

from cogloom.bench.benchmark import Figures
from cogloom.bench.context.metrics import accuracy_of, format_length
from cogloom.bench.estimates import share_cells
from cogloom.evals.reports.tables import Section, number, span
from cogloom.util.values import shorten
from cogloom.viewer.grids import Cell, Grid

_BREAKDOWNS = {
    "Kind": "kind_accuracies",
    "Position": "position_accuracies",
    "Length": "length_accuracies",
    "Hops": "multi_hop_accuracies",
}


def sections(figures: Figures) -> Iterator[Section]:
    yield _summary_table(figures)
    for title, key in _BREAKDOWNS.items():
        if figures[key]:
            rows = [[name, *share_cells(share)] for name, share in figures[key].items()]
            yield f"By {title.lower()}", [[title, "Accuracy", "95% interval", "Right"], *rows]
    unscored = Counter((item["unscored"], item["reason"]) for item in figures["items"] if item["unscored"])
    if unscored:
        rows = [[str(count), kind, shorten(reason, 300)] for (kind, reason), count in unscored.most_common(10)]
        yield "Not scored", [["Tasks", "As", "Why"], *rows]


def _summary_table(figures: Figures) -> Section:
    def make_row(label: str, key: str, form: str) -> list[str]:
        return [label, number(figures[key], form), span(figures["intervals"][key], form)]

    return "Summary", [
        ["", "Value", "95% interval"],
        make_row(f"Accuracy ({figures['passed_tasks']} of {figures['total_tasks']})", "overall_accuracy", ".0%"),
        make_row("Lost in the middle", "lost_in_middle_score", ".2f"),
        make_row("Accuracy lost as the length doubles", "context_degradation_rate", ".2f"),
        make_row("Similarity to the right answer", "avg_semantic_similarity", ".2f"),
        make_row("Milliseconds a task", "avg_latency_ms", ",.0f"),
    ]


def grids(figures: Figures) -> list[Grid]:
    def make_cell(position: str, length: str) -> Cell:
        items = [item for item in figures["items"] if (item["position"], str(item["length"])) == (position, length)]
        share = accuracy_of(items)
        return Cell(share=share["accuracy"], text=f"{share['correct']} of {share['total']}")

    lengths = list(figures["length_accuracies"])
    columns = [format_length(length) for length in lengths]
    rows = {}
    for position in figures["position_accuracies"]:
        rows[position] = [make_cell(position, length) for length in lengths]
    return [Grid(title="Right answers, by position and length", columns=columns, rows=rows)]
