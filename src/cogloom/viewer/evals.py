"""An eval, a benchmark or a tuning as the page reads it."""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cogloom.evals.reports import wording
from cogloom.evals.reports.comparisons import describe_changes, find_changed
from cogloom.evals.reports.wording import Figures
from cogloom.evals.scoring.cases import Case
from cogloom.spec.sketch import Sketch
from cogloom.stores.database import Database
from cogloom.stores.evals import TUNING, StoredEval
from cogloom.util.frozen import Frozen
from cogloom.util.values import digest
from cogloom.viewer import eval_report
from cogloom.viewer.blame_report import blame_report
from cogloom.viewer.blocks import Block
from cogloom.viewer.diagram import diagram_of
from cogloom.viewer.eval_cases import list_cases, order_of
from cogloom.viewer.eval_changes import list_changes
from cogloom.viewer.eval_heading import make_heading, summary_in
from cogloom.viewer.eval_labels import read_marks, report_labels
from cogloom.viewer.eval_variants import variant_section
from cogloom.viewer.page import picture_for
from cogloom.viewer.tuning_report import report_tuning

MOST_CASES = 2000  # In each list, until the reader searches or sorts it.


class Asked(Frozen):
    stamp: str = ""  # That of the answer which the page has already.
    all_cases: bool = False


@dataclass(frozen=True)
class StoredCases:
    groups: dict[tuple[str | None, str | None], list[Case]]  # By the node that was left out, and the variant.
    unreadable: int

    def group(self, *, without: str | None = None, variant: str | None = None) -> list[Case]:
        """Returns the cases of an ablation or a variant. With neither, returns the main ones."""
        return self.groups.get((without, variant), [])


def eval_for(database: Database, name: str, asked: Asked | None = None) -> dict[str, Any]:
    """Returns all that the page shows of an eval, or only its stamp if the page has that one already."""
    asked = asked or Asked()
    stored = StoredEval.find(database, name)
    row = stored.row()
    summary = summary_in(row)
    heading = make_heading(database, row, summary)
    marks = read_marks(database)
    stamp = digest(heading, row["summary"], stored.size(), stored.blame.size(), marks, asked.all_cases)
    if stamp == asked.stamp:
        return {"stamp": stamp}
    shown = heading | {"stamp": stamp}
    if stored.eval_id.startswith(TUNING):
        shown["notices"] = eval_report.list_notices(heading["status"], unreadable=0)
        return shown | {"figures": report_tuning(summary["tuning"], stored) if summary else None}

    cases = read_cases(stored)
    shown["notices"] = eval_report.list_notices(heading["status"], cases.unreadable)
    shown["previous"] = stored.find_previous()
    shown["lists"] = _list_groups(cases, summary or {}, None if asked.all_cases else MOST_CASES)
    shown["blame"] = blame_report(read_blame(stored))
    if not summary:
        return shown
    if summary.get("sketch") and (summary["coverage"]["total"] or shown["blame"]):  # A function has no edges.
        shown["picture"] = picture_for(diagram_of(Sketch.model_validate(summary["sketch"])))
        caption = eval_report.coverage_caption(summary["coverage"])
        shown["coverage"] = {"edges": summary["coverage"]["edges"], "caption": caption}
    if summary.get("benchmark"):
        shown["figures"] = eval_report.report_benchmark(summary["benchmark"])
    else:
        shown["report"] = _report(summary, cases, stored, marks)
    return shown


def read_cases(stored: StoredEval, run_id: str | None = None) -> StoredCases:
    """Reads an eval's cases. Given a run, reads only those that mention it."""
    groups: dict[tuple[str | None, str | None], list[Case]] = defaultdict(list, {(None, None): []})
    unreadable = 0
    for text in stored.case_texts(run_id).values():
        try:
            case = Case.model_validate_json(text)
            groups[case.without, case.variant].append(case)
        except ValueError:
            unreadable += 1
    return StoredCases(groups, unreadable)


def read_blame(stored: StoredEval, run_id: str | None = None) -> list[dict[str, Any]]:
    """Reads what `blame` found about the cases that still fail in the same runs, or only about one run's case."""
    findings = []
    for text in stored.blame.case_texts(run_id).values():
        with suppress(ValueError, LookupError):
            findings.append(json.loads(text)["found"])
    if not findings:
        return []
    failing_runs = [case.run_ids for case in read_cases(stored, run_id).group() if wording.list_faults(case)]
    current = [finding for finding in findings if finding["run_ids"] in failing_runs]
    return sorted(current, key=lambda finding: order_of(finding["id"], finding["repeat"]))


def _report(summary: Figures, cases: StoredCases, stored: StoredEval, marks: Mapping[str, bool]) -> dict[str, Any]:
    """Returns the sections of a suite's eval. Each comparison has its figures, and the cases that changed."""
    main = cases.group()
    directions = {name: figures["higher_is_better"] for name, figures in summary["evaluators"].items()}

    def compare(title: Block, now: list[Case], before: list[Case], scores: Figures, others: Figures) -> dict[str, Any]:
        changed = find_changed(now, before, directions)
        errors = eval_report.note_errors(sum(bool(case.error) for case in now), len(now))
        figures = [errors, eval_report.change_table(scores, others, describe_changes(changed))]
        return {"title": title, "figures": figures, **list_changes(changed, others, scores, MOST_CASES)}

    baselines = []
    if summary["baseline"]:
        title = eval_report.baseline_title(summary.get("baseline_name"))
        comparison = compare(title, main, read_cases(stored.baseline).group(), summary["baseline"], summary)
        if "baseline_name" not in summary:
            comparison["heading"] = "This eval did not keep its baseline's cases. Run it again to see which changed."
        baselines.append(comparison)

    ablations = []
    for ablation in summary["ablations"]:
        title = wording.ablation_title(ablation["without"])
        ablations.append(compare(title, cases.group(without=ablation["without"]), main, ablation["scores"], ablation))

    variants = []
    variant_table: Block = ""
    if summary.get("variants"):
        groups = [main]
        for variant in summary["variants"][1:]:
            groups.append(cases.group(variant=variant["name"]))
            title = eval_report.variant_title(variant["name"])
            variants.append(compare(title, groups[-1], main, variant["change"], variant))
        variant_table = variant_section(summary, groups, directions)

    return {
        "scores": eval_report.score_section(summary),
        "baselines": baselines,
        "ablations": ablations,
        "variant_table": variant_table,
        "variants": variants,
        "labels": report_labels(summary, [case for group in cases.groups.values() for case in group], marks),
        "warnings": eval_report.list_warnings(summary),
    }


def _list_groups(cases: StoredCases, summary: Figures, most: int | None) -> list[dict[str, Any]]:
    """Returns a list of cases for the whole graph, and one for each ablation and variant."""
    first_variant = summary["variants"][0]["name"] if summary.get("variants") else None
    lists = []
    for (left_out, variant), group in cases.groups.items():
        name = f"without {left_out}" if left_out else variant or first_variant
        lists.append(list_cases(name, group, most))
    return lists
