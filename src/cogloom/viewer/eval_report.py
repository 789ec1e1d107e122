"""An eval's and a tuning's figures as the page shows them, in the words of `evals/reports`.

It works from a stored summary. That of an older release may lack `statuses`, `unscored`, `variants` and `agreement`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from cogloom.evals.reports import tune_wording, wording
from cogloom.evals.reports.tables import span
from cogloom.evals.reports.wording import Figures
from cogloom.viewer import blocks
from cogloom.viewer.blocks import Block, count, styled, write_number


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


def changed_case_list(changes: Sequence[Figures], most: int) -> dict[str, Any]:
    """Returns the first of the scenarios that changed, with their heading. The page shows a few rows at a time."""
    shown = []
    for change in changes[:most]:
        before = _with_tags(change["before"], change["after"])
        after = _with_tags(change["after"], change["before"])
        shown.append({**change, "before": before, "after": after})
    regressed = sum(change["change"] == "regressed" for change in changes)
    return {
        "heading": wording.count_changes(changes) if changes else "No case changed",
        "head": ["", "Case", *wording.CHANGED_CASE_HEAD, ""],
        "regressed": regressed,
        "improved": len(changes) - regressed,
        "changes": shown,
    }


def _with_tags(side: Figures, other: Figures) -> dict[str, Any]:
    differing = [] if side["error"] else wording.list_differing_scores(side, other, write_number)
    return {**side, "tags": [styled("tag", score) for score in differing]}


def variant_section(variants: Sequence[Figures], case_counts: Sequence[int]) -> Block:
    """Lists the variants, and plots each score against tokens. `case_counts` has each variant's number of cases."""
    names = list(variants[0]["scores"])
    rows = []
    points: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    for variant, cases in zip(variants, case_counts, strict=True):
        usage = variant["usage"]
        tokens = None
        if usage["tokens"] is not None and cases:
            tokens = usage["tokens"] / cases
        cost = write_number(usage["cost"], ".4f")
        if usage["cost"] is not None:
            cost = f"${cost}"
        means = [write_number(variant["scores"][name]) for name in names]
        errors = _flag(f"{variant['errors']} of {cases}", variant["errors"] > 0)
        rows.append([styled("bold", variant["name"]), *means, write_number(tokens, ",.0f"), cost, errors])
        for name in names:
            points[name].append({"name": variant["name"], "x": tokens, "y": variant["scores"][name]})
    head = ["Variant", *names, "Tokens a case", "Cost", "Failed to run"]
    plots = blocks.scatter_plots({f"{name} against tokens a case": points[name] for name in names})
    return blocks.section("Variants", blocks.table(head, rows), plots)


def closing_blocks(summary: Figures) -> list[Block]:
    """Returns the evaluators' agreement with a person's labels, and the warnings."""
    closing = []
    if summary.get("agreement"):
        title, (head, *rows) = wording.agreement_section(summary["agreement"], write_number)
        named_rows = [[styled("bold", name), *cells] for name, *cells in rows]
        closing.append(blocks.section(title, blocks.table(head, named_rows)))
    return closing + [styled("notice", warning) for warning in summary["warnings"]]


def coverage_caption(coverage: Figures) -> Block:
    taken = f"{coverage['covered']} of {count(coverage['total'], 'edge')} taken"
    return [taken, styled("muted", " · dotted ones never were")]


def tuning_report(tuning: Figures, diff: list[str] | None) -> list[Block]:
    """Returns the sections on a tuning's gain and its diff. `diff` is None if it was erased."""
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
    report.append(blocks.section(f"The changes, in {tuning['graph']}", _diff_block(diff)))
    return report


def _diff_block(lines: list[str] | None) -> Block:
    if lines is None:
        return styled("paragraph", "The diff was erased with the user whose scenarios it quoted.")
    if not lines:
        return styled("paragraph", tune_wording.NO_CHANGE)
    return blocks.diff(lines)


def _change_with_interval(pair: Figures) -> Block:
    interval = styled("range", span(pair["interval"], "+.2f", write_number))
    return [write_number(pair["change"], "+.2f"), " (", interval, ")"]
