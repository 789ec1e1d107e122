"""Shows the drift benchmark's figures as tables and a grid."""

from collections.abc import Iterator, Sequence

from cogloom.bench.benchmark import Figures
from cogloom.bench.estimates import share_cells
from cogloom.evals.reports.tables import Section, number, span
from cogloom.viewer.grids import Cell, Grid

_LOSSES = {
    "compacted_away": "Compacted away",
    "never_stored": "Never stored",
    "not_recalled": "Not recalled",
    "not_used": "In the prompt, not used",
}


def sections(figures: Figures) -> Iterator[Section]:
    runs = figures["runs"]
    yield _summary_table(runs)
    yield _compactions_table(runs)
    if any(run["losses"] for run in runs):
        yield _losses_table(runs)
    if any(run["per_kind_accuracy"] for run in runs):
        yield _kinds_table(runs)


def _summary_table(runs: Sequence[Figures]) -> Section:
    head = ["Strategy", "Right", "95% interval", "Probes", "In the prompt", "95% interval", "Probes"]
    rows = [[run["name"], *share_cells(run["answers"]), *share_cells(run["in_prompt"])] for run in runs]
    return "Summary", [head, *rows]


def _compactions_table(runs: Sequence[Figures]) -> Section:
    head = [
        "Strategy",
        "Times",
        "Right before",
        "After",
        "Change",
        "95% interval",
        "Drift each",
        "Tokens saved",
        "Most left",
    ]
    rows = [
        [
            run["name"],
            str(run["total_compactions"]),
            number(run["pre_compact_accuracy"], ".0%"),
            number(run["post_compact_accuracy"], ".0%"),
            number(run["change_at_compaction"]["change"], "+.0%"),
            span(run["change_at_compaction"]["interval"], "+.0%"),
            number(run["drift_per_compaction"]),
            number(run["total_tokens_saved"], ","),
            number(run["most_tokens_after"], ","),
        ]
        for run in runs
    ]
    return "At the compactions", [head, *rows]


def _losses_table(runs: Sequence[Figures]) -> Section:
    rows = [["Strategy", *_LOSSES.values()]]
    for run in runs:
        counts = [str(run["losses"].get(loss, 0)) for loss in _LOSSES]
        rows.append([run["name"], *counts])
    return "Where the facts of wrong answers were lost", rows


def _kinds_table(runs: Sequence[Figures]) -> Section:
    rows = [["Kind", *(run["name"] for run in runs)]]
    for kind in sorted({kind for run in runs for kind in run["per_kind_accuracy"]}):
        counts = [_make_cell(run["per_kind_accuracy"].get(kind)).text for run in runs]
        rows.append([kind, *counts])
    return "By kind", rows


def _make_cell(share: Figures | None) -> Cell:
    if not share:
        return Cell(share=None, text="-")
    return Cell(share=share["accuracy"], text=f"{share['correct']} of {share['total']}")


def grids(figures: Figures) -> list[Grid]:
    runs = figures["runs"]
    turns = sorted({turn for run in runs for turn in run["per_turn_accuracy"]}, key=int)
    rows = {run["name"]: [_make_cell(run["per_turn_accuracy"].get(turn)) for turn in turns] for run in runs}
    return [Grid(title="Facts that survive, by turn", corner="Turn", columns=turns, rows=rows)]
