"""A tuning as the page shows it: its gain, and what it changed."""

from cogloom.evals.reports import tune_wording
from cogloom.evals.reports.tables import span
from cogloom.evals.reports.wording import Figures
from cogloom.stores.evals import StoredEval
from cogloom.viewer import blocks
from cogloom.viewer.blocks import Block, count, styled, write_number
from cogloom.viewer.eval_report import change_table
from cogloom.viewer.word_diff import mark_differences


def report_tuning(tuning: Figures, stored: StoredEval) -> list[Block]:
    scores = styled("bold", f"{write_number(tuning['before'])} → {write_number(tuning['after'])}")
    verdict = tune_wording.VERDICTS[tuning["verdict"]]
    lead = styled("lead", scores, ", or ", _change_with_interval(tuning), f". {verdict}")
    title = f"On {count(len(tuning['held_out']), 'scenario')} that the search never saw"
    report = [blocks.section(title, lead, change_table(tuning["scores"], tuning))]
    for ablation in tuning["removable"]:
        start = f"The node {ablation['node']} can go. Without it the score changes by "
        end = f", and tokens by {write_number(ablation['tokens'], '+.0f')} a case."
        report.append(styled("notice", start, _change_with_interval(ablation), end))
    report += [styled("notice", warning) for warning in tuning["warnings"]]
    file = tuning["graph"].replace("\\", "/").rpartition("/")[2]  # The page is for sending on, so it names no folder.
    return report + _report_changes(file, stored.diff.cases().get("diff"))


def _change_with_interval(pair: Figures) -> Block:
    interval = styled("range", span(pair["interval"], "+.2f", write_number))
    return [write_number(pair["change"], "+.2f"), " (", interval, ")"]


def _report_changes(file: str, changes: Figures | None) -> list[Block]:
    """Shows a graph's changes as a diff of its file, and an app's as each text before and after."""
    title = f"The changes, in {file}"
    if changes is None:
        return [
            blocks.section(title, styled("paragraph", "They were erased with the user whose scenarios they quoted."))
        ]
    if changes.get("texts"):
        advice = f"The app's own files are as they were. Put each new text in its place: {file} has them too."
        opening = blocks.section(f"{count(len(changes['texts']), 'text')} to change", styled("paragraph", advice))
        return [opening, *map(_compare_text, changes["texts"])]
    lines = changes["diff"].split("\n")[2:]  # Its first two lines name the files.
    return [blocks.section(title, blocks.diff(lines) if lines else styled("paragraph", tune_wording.NO_CHANGE))]


def _compare_text(text: Figures) -> Block:
    before, after = mark_differences(text["before"], text["after"], is_folded=False)
    where = text["where"][:1].upper() + text["where"][1:]
    sides = [
        [styled("heading", "Before"), styled("quoted", before)],
        [styled("heading", "After"), styled("quoted", after), blocks.copy_button("Copy the new text", text["after"])],
    ]
    return blocks.section(where, blocks.abreast(*sides))
