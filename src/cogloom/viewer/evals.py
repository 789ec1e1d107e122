"""An eval, a benchmark or a tuning as the page reads it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cogloom.evals.reports import wording
from cogloom.evals.reports.comparisons import changed_cases
from cogloom.evals.reports.wording import Figures
from cogloom.evals.scoring.cases import Case
from cogloom.spec.sketch import Sketch
from cogloom.stores.database import Database
from cogloom.stores.evals import TUNING, StoredEval
from cogloom.util.values import digest
from cogloom.viewer import eval_report
from cogloom.viewer.blame_report import blame_report
from cogloom.viewer.blocks import Block
from cogloom.viewer.diagram import diagram_of
from cogloom.viewer.page import picture_for
from cogloom.viewer.paging import paged

MOST_CASES = 2000  # In each list.


@dataclass(frozen=True)
class StoredCases:
    groups: dict[tuple[str | None, str | None], list[Case]]  # By the node that was left out, and the variant.
    unreadable: int

    def group(self, *, without: str | None = None, variant: str | None = None) -> list[Case]:
        """Returns the cases of an ablation or a variant. With neither, returns the main ones."""
        return self.groups.get((without, variant), [])


def summary_in(row: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the summary in an eval's row, or None until the eval has ended."""
    with suppress(ValueError):
        summary = json.loads(row["summary"] or "null")
        if isinstance(summary, dict) and ("scores" in summary or "tuning" in summary):
            return summary
    return None


def _heading(database: Database, row: dict[str, Any], summary: Figures | None) -> dict[str, Any]:
    if StoredEval(database, row["eval_id"]).lease().is_held:
        status = "running"
    elif not summary:
        status = "interrupted"
    elif "tuning" in summary:
        status = "completed"
    elif summary["passed"] is False:
        status = "failed"
    elif summary["gates"]:
        status = "passed"
    else:
        status = "completed"
    return {"eval_id": row["eval_id"], "name": row["name"], "started": row["started"], "status": status}


def evals_for(database: Database, page: int) -> dict[str, Any]:
    """Returns one page of the list of evals, newest first."""
    _, total = StoredEval.newest(database, 0)
    paging = paged(page, total)
    rows, _ = StoredEval.newest(database, paging.size, paging.skip)
    evals = []
    for row in rows:
        summary = summary_in(row)
        evals.append(_heading(database, row, summary) | {"scores": _list_scores(summary)})
    return paging.as_json() | {"evals": evals, "stamp": digest(total, evals)}


def _list_scores(summary: Figures | None) -> Figures:
    if not summary:
        return {}
    if tuning := summary.get("tuning"):
        return {"before": tuning["before"], "after": tuning["after"]}
    return dict(summary["scores"])


def eval_for(database: Database, name: str, known_stamp: str = "") -> dict[str, Any]:
    """Returns all that the page shows of an eval, or only its stamp if the page has that one already."""
    stored = StoredEval.find(database, name)
    row = stored.row()
    summary = summary_in(row)
    heading = _heading(database, row, summary)
    stamp = digest(heading, row["summary"], stored.size(), stored.blame.size())
    if stamp == known_stamp:
        return {"stamp": stamp}
    shown = heading | {"stamp": stamp}
    if stored.eval_id.startswith(TUNING):
        return shown | {"tuning": _tuning(summary["tuning"], stored) if summary else None}

    cases = read_cases(stored)
    shown["unreadable"] = cases.unreadable
    shown["lists"] = _list_groups(cases, summary or {})
    shown["blame"] = blame_report(read_blame(stored))
    if not summary:
        return shown
    if summary.get("sketch"):
        shown["picture"] = picture_for(diagram_of(Sketch.model_validate(summary["sketch"])))
        caption = eval_report.coverage_caption(summary["coverage"])
        shown["coverage"] = {"edges": summary["coverage"]["edges"], "caption": caption}
    if summary.get("benchmark"):
        shown["benchmark"] = summary["benchmark"]
    else:
        shown["report"] = _report(summary, cases, stored)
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
    return sorted((finding for finding in findings if finding["run_ids"] in failing_runs), key=_by_id)


def _by_id(case: dict[str, Any]) -> tuple[Any, ...]:
    """Sorts cases so that "q9" comes before "q10"."""
    return len(case["id"]), case["id"], case["repeat"]


def _report(summary: Figures, cases: StoredCases, stored: StoredEval) -> dict[str, Any]:
    """Returns the sections of a suite's eval. Each comparison has its figures, and the cases that changed."""
    main = cases.group()
    directions = {name: figures["higher_is_better"] for name, figures in summary["evaluators"].items()}

    def compare(title: Block, now: list[Case], before: list[Case], scores: Figures, costs: Figures) -> dict[str, Any]:
        changes = changed_cases(now, before, directions)["changes"]
        errors = eval_report.note_errors(sum(bool(case.error) for case in now), len(now))
        figures = [errors, eval_report.change_table(scores, costs, changes)]
        return {"title": title, "figures": figures, **eval_report.changed_case_list(changes, MOST_CASES)}

    baselines = []
    if summary["baseline"]:
        title = eval_report.baseline_title(summary.get("baseline_name"))
        comparison = compare(title, main, read_cases(stored.baseline).group(), summary["baseline"], {})
        baselines.append(comparison | {"lacks_cases": "baseline_name" not in summary})

    ablations = []
    for ablation in summary["ablations"]:
        title = wording.ablation_title(ablation["without"])
        ablations.append(compare(title, cases.group(without=ablation["without"]), main, ablation["scores"], ablation))

    variants = []
    variant_table: Block = ""
    if summary.get("variants"):
        case_counts = [len(main)]
        for variant in summary["variants"][1:]:
            title = eval_report.variant_title(variant["name"])
            variant_cases = cases.group(variant=variant["name"])
            variants.append(compare(title, variant_cases, main, variant["change"], variant))
            case_counts.append(len(variant_cases))
        variant_table = eval_report.variant_section(summary["variants"], case_counts)

    return {
        "scores": eval_report.score_section(summary),
        "baselines": baselines,
        "ablations": ablations,
        "variant_table": variant_table,
        "variants": variants,
        "closing": eval_report.closing_blocks(summary),
    }


def _list_groups(cases: StoredCases, summary: Figures) -> list[dict[str, Any]]:
    """Returns a list of cases for the whole graph, and one for each ablation and variant."""
    first_variant = summary["variants"][0]["name"] if summary.get("variants") else None
    lists = []
    for (left_out, variant), group in cases.groups.items():
        name = f"without {left_out}" if left_out else variant or first_variant
        lists.append(_list_cases(name, group))
    return lists


def _list_cases(name: str | None, cases: Sequence[Case]) -> dict[str, Any]:
    """Lists cases with the worst first, so that the limit hides only those that passed."""
    rows = sorted(map(_case_row, cases), key=lambda row: (not row["falls_short"], _by_id(row)))
    short = sum(row["falls_short"] for row in rows)
    return {"name": name, "total": len(rows), "short": short, "cases": rows[:MOST_CASES]}


def _case_row(case: Case) -> dict[str, Any]:
    row = case.model_dump(include={"id", "repeat", "status", "error", "run_ids", "input", "output", "ground_truth"})
    row["name"] = wording.name_case(case.id, case.repeat)
    row["falls_short"] = bool(wording.list_faults(case))
    row["results"] = [
        result.model_dump(include={"name", "score", "reason", "error"}) | {"falls_short": not result.passed}
        for result in case.results
        if result.applies
    ]
    return row


def _tuning(tuning: dict[str, Any], stored: StoredEval) -> dict[str, Any]:
    """Returns a tuning's figures and their report. The page is for sending on, so it names no folder."""
    tuning = tuning | {"graph": tuning["graph"].replace("\\", "/").rpartition("/")[2]}
    rows = list(stored.diff.cases().values())
    diff = None
    if rows:
        diff = rows[0]["diff"].split("\n")[2:]  # Its first two lines name the files.
    return tuning | {"report": eval_report.tuning_report(tuning, diff)}
