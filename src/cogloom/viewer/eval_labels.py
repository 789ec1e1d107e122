"""Where a person's labels and the evaluators differ, with the evaluators' reasons."""

from collections.abc import Mapping, Sequence
from typing import Any

from cogloom.core.scores import LABEL
from cogloom.evals.reports import wording
from cogloom.evals.reports.wording import Figures
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.labels import Label, agreement
from cogloom.stores.database import Database
from cogloom.stores.scores import Scores
from cogloom.viewer import blocks
from cogloom.viewer.blocks import Block, styled, write_number
from cogloom.viewer.case_wording import word_case
from cogloom.viewer.eval_cases import last_run_of

_MOST_LISTED = 500
_HEAD = ["Case", "Output", "You", "Evaluator", "Its reason"]


def read_marks(database: Database) -> dict[str, bool]:
    """Returns, for each run that a person has marked, whether it is right."""
    return {label.run_id: bool(label.passed) for label in Scores(database).named(LABEL)}


def report_labels(summary: Figures, cases: Sequence[Case], marks: Mapping[str, bool]) -> dict[str, Any]:
    """Returns the section on labels, and the runs that it leads to.

    The labels are those that the eval was given, and the marks on its runs. A mark replaces its run's label.
    """
    values_by_run = dict(summary.get("labels", {}))
    for case in cases:
        run_id = last_run_of(case)
        if run_id and run_id in marks:
            values_by_run[run_id] = dict.fromkeys(summary["evaluators"], marks[run_id])
    labels = [Label(run_id, run_id, None, None, values) for run_id, values in values_by_run.items()]
    agreed = agreement(labels, cases, summary["evaluators"], warnings=[]) or summary.get("agreement")
    if not agreed:
        return {"section": "", "run_ids": []}

    title, (head, *rows) = wording.agreement_section(agreed, write_number)
    table = blocks.table(head, [[styled("bold", name), *cells] for name, *cells in rows])
    cases_by_key = {(case.id, case.repeat, case.variant, case.without): case for case in cases}
    differences = []
    for name, figures in agreed.items():
        for found in figures.get("disagreements", ()):
            case = cases_by_key[found["id"], found["repeat"], found["variant"], found["without"]]
            differences.append((case, _make_row(case, name, found)))
    body = [table]
    if differences:
        heading = f"Where you and an evaluator differ: {len(differences):,}"
        if len(differences) > _MOST_LISTED:
            heading += f", of which the first {_MOST_LISTED}"
        body += [styled("heading", heading), blocks.table(_HEAD, [row for _, row in differences[:_MOST_LISTED]])]
    return {"section": blocks.section(title, *body), "run_ids": [last_run_of(case) for case, _ in differences]}


def _make_row(case: Case, evaluator: str, found: Figures) -> list[Block]:
    words = word_case(case)
    name = [blocks.run_link(wording.name_case(case.id, case.repeat), last_run_of(case) or "")]
    if case.without or case.variant:
        name += [" ", styled("tag", f"without {case.without}" if case.without else str(case.variant))]
    verdict = "failed" if found["label"] else "passed"
    return [
        [name, styled("muted", blocks.text(words.input))],
        blocks.text(words.output),
        styled("better", "right") if found["label"] else styled("worse", "wrong"),
        [styled("pill", verdict), styled("aside", f"{evaluator} {write_number(found['score'])}")],
        blocks.text(found["reason"], length=400) if found["reason"] else styled("muted", "It gave none."),
    ]
