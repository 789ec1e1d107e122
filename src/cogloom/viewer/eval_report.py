"""An eval's and a benchmark's figures as the page shows them, in the words of `evals/reports`.

It works from a stored summary. That of an older release may lack `statuses`, `unscored`, `variants` and `agreement`.
"""

import re
from collections.abc import Mapping, Sequence

from cogloom.evals.reports import wording
from cogloom.evals.reports.wording import Figures
from cogloom.viewer import blocks
from cogloom.viewer.blocks import Block, count, styled, write_number
from cogloom.viewer.wording import without_flags


def score_section(summary: Figures) -> Block:
    repeats = wording.count_repeats(summary["evaluators"])
    gates = {gate["name"]: gate for gate in summary["gates"]}
    rows = []
    for name, figures in summary["evaluators"].items():
        label = [styled("bold", name)]
        if not figures["higher_is_better"]:
            label.append(styled("muted", f" {wording.LOWER_IS_BETTER}"))
        value = summary["scores"][name]
        mean, interval, *counts = wording.score_cells(value, figures, repeats, write_number)
        bar = blocks.bar(value, figures["interval"])
        rows.append([label, styled("bold", mean), bar, styled("range", interval), *counts, _gate_cell(gates.get(name))])
    head = _with_bar_column(wording.score_head(repeats))
    head.append("Gate" if gates else "")

    statuses = {**summary.get("statuses", {}), "unscored": summary.get("unscored")}
    tally = " · ".join(f"{cases} {status}" for status, cases in statuses.items() if cases)
    return blocks.section("Scores", styled("aside", tally), blocks.table(head, rows))


def _gate_cell(gate: Figures | None) -> Block:
    if gate is None:
        return ""
    return [styled("pill", "passed" if gate["passed"] else "failed"), " ", gate["reason"] or ""]


def _with_bar_column(head: Sequence[str]) -> list[str]:
    """Adds a column after the name and the value, for the bar that only the page draws."""
    return [*head[:2], "", *head[2:]]


def baseline_title(name: str | None) -> Block:
    """Returns the title for a baseline, whose `name` is an eval's id or a file's name."""
    title = f"{wording.BASELINE_TITLE} "
    if name and re.fullmatch("[0-9a-f]{12}", name):
        return [title, blocks.eval_link(name)]
    return [title, name or ""]


def variant_title(name: str) -> str:
    return f"The variant {name}, against the first"


def note_errors(errors: int, total: int) -> Block:
    if not errors:
        return ""
    failed = f"{errors} of {count(total, 'case')} failed to run."
    return styled("warning", f"{failed} They have no score, so they are in no pair.")


def change_table(scores: Mapping[str, Figures], costs: Figures, changes: Sequence[Figures] = ()) -> Block:
    """Makes a row for the paired change in each score and each cost. `changes` are the scenarios that changed."""
    rows = [_change_row(name, pair, changes, "+.2f", reach=1) for name, pair in scores.items()]
    for label, pair in wording.label_costs(costs).items():
        ends = [1, pair["change"] or 0, *(pair["interval"] or ())]
        rows.append(_change_row(label, pair, (), "+.1f", reach=max(map(abs, ends))))
    return blocks.table(_with_bar_column(wording.CHANGE_HEAD), rows)


def _change_row(name: str, pair: Figures, changes: Sequence[Figures], form: str, reach: float) -> list[Block]:
    change, interval, pairs, verdict = wording.change_cells(pair, changes, form, write_number)
    bar = blocks.bar(pair["change"], pair["interval"], -reach, reach)
    is_bad = "worse" in verdict or "more failed" in verdict
    return [styled("bold", name), change, bar, styled("range", interval), pairs, _flag(verdict, is_bad)]


def _flag(text: str, is_a_problem: bool) -> Block:
    return styled("problem", text) if is_a_problem else text


def list_warnings(summary: Figures) -> list[Block]:
    return [styled("notice", without_flags(warning)) for warning in summary["warnings"]]


def list_notices(status: str, unreadable: int) -> list[Block]:
    notices = []
    if status == "running":
        notices.append("It is still running. Its figures come when it ends.")
    elif status == "interrupted":
        notices.append("It did not end. Its finished cases are kept, and resuming it runs only the others.")
    if unreadable:
        notices.append(f"{count(unreadable, 'case')} could not be read.")
    return [styled("notice", notice) for notice in notices]


def coverage_caption(coverage: Figures) -> Block:
    taken = f"{coverage['covered']} of {count(coverage['total'], 'edge')} taken"
    if coverage["covered"] == coverage["total"]:
        return taken
    return [taken, styled("muted", " · dotted ones never were")]


def report_benchmark(benchmark: Figures) -> list[Block]:
    """Returns a benchmark's tables and grids, which it worded itself when it ended."""
    (first_title, (head, *rows)), *others = benchmark["sections"]
    notices = [styled("notice", without_flags(note)) for note in benchmark["notes"] if not note.startswith("Eval ")]
    measured = blocks.section(f"Measured: {first_title.partition(': ')[2]}", blocks.table(head, rows))
    grids = []
    for grid in benchmark["grids"]:
        lines: Block = {"kind": "lines", **grid} if benchmark["name"] == "drift" else ""
        grids.append(blocks.section(grid["title"], lines, {"kind": "heatmap", **grid}))
    tables = [blocks.section(title, blocks.table(table[0], table[1:])) for title, table in others]
    return [*notices, measured, blocks.abreast(*grids), blocks.abreast(*tables)]
