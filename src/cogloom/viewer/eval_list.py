"""The list of evals, and a suite's scores over time."""

from collections.abc import Sequence
from typing import Any

from cogloom.evals.reports import wording
from cogloom.evals.reports.tables import span
from cogloom.evals.reports.variants import mean_at_worst
from cogloom.evals.reports.wording import Figures
from cogloom.stores.connect import has_database, open_database
from cogloom.stores.database import Database
from cogloom.stores.evals import TUNING, StoredEval
from cogloom.util.frozen import Frozen
from cogloom.util.values import digest
from cogloom.viewer.blocks import Block, styled, write_number
from cogloom.viewer.eval_heading import describe_use, make_heading, summary_in, word_scores
from cogloom.viewer.paging import paged
from cogloom.viewer.trends import Column, Point, trend

_MOST_PLOTTED = 60  # A suite's latest evals.


class Search(Frozen):
    suite: str | None = None
    page: int = 1
    stamp: str = ""


def evals_for(asked: Search) -> dict[str, Any]:
    """Returns one page of the list of evals, newest first, or only its stamp if the page has that one already.

    It comes with the history of the suite that is asked for, or of the only one.
    """
    if not has_database():
        return {"evals": [], "suites": [], "history": None, "stamp": "none"}
    database = open_database()
    _, total = StoredEval.newest(database, 0, suite=asked.suite)
    paging = paged(asked.page, total)
    rows, _ = StoredEval.newest(database, paging.size, paging.skip, asked.suite)
    shown = paging.as_json()
    shown["evals"] = [_make_row(database, row) for row in rows]
    shown["suites"] = StoredEval.list_names(database)
    shown["history"] = None
    if rows and (asked.suite or len(shown["suites"]) == 1):
        shown["history"] = _chart_history(database, rows[0]["name"])
    stamp = digest(shown)
    if stamp == asked.stamp:
        return {"stamp": stamp}
    return shown | {"stamp": stamp}


def _make_row(database: Database, row: dict[str, Any]) -> dict[str, Any]:
    summary = summary_in(row)
    scores: dict[str, Block] = {}
    if summary and "tuning" in summary:
        scores = {name: styled("bold", write_number(summary["tuning"][name])) for name in ("before", "after")}
    elif summary:
        scores = word_scores(summary)
    can_be_compared = not row["eval_id"].startswith(TUNING)
    return make_heading(database, row, summary) | {"scores": list(scores.items()), "can_be_compared": can_be_compared}


def _chart_history(database: Database, suite: str) -> dict[str, Any] | None:
    """Returns a chart for each of a suite's scores, or None if fewer than two of its evals have ended."""
    rows, _ = StoredEval.newest(database, _MOST_PLOTTED, suite=suite)
    columns = []
    summaries: list[Figures] = []
    for row in reversed(rows):
        summary = summary_in(row)
        if summary and "scores" in summary:
            event = _describe_change(summaries[-1], summary) if summaries else ""
            columns.append(Column(row["started"], ["eval", row["eval_id"]], event=event))
            summaries.append(summary)
    if len(summaries) < 2:
        return None

    charts = []
    evaluators = {name: figures for summary in summaries for name, figures in summary["evaluators"].items()}
    for name, figures in evaluators.items():
        title = name if figures["higher_is_better"] else f"{name} ({wording.LOWER_IS_BETTER})"
        charts.append(trend(title, columns, {name: [_make_point(summary, name) for summary in summaries]}, top=1))
    return {"title": f"{suite}, over its last {len(summaries)} evals", "charts": charts, "note": _explain(summaries)}


def _describe_change(earlier: Figures, later: Figures) -> str:
    old_facts = describe_use(earlier)
    changed = [name for name, text in describe_use(later).items() if old_facts.get(name, text) != text]
    return f"new {', '.join(changed).lower()}" if changed else ""


def _make_point(summary: Figures, name: str) -> Point | None:
    mean = summary["scores"].get(name)
    if mean is None:
        return None
    figures = summary["evaluators"][name]
    higher_is_better = figures["higher_is_better"]
    if figures["unscored"]:
        text = write_number(mean) + wording.qualify_mean(mean, figures, write_number, higher_is_better=higher_is_better)
        return Point(mean_at_worst(mean, figures, higher_is_better=higher_is_better), text, is_partial=True)
    text = write_number(mean)
    if figures["interval"]:
        text += f" ({span(figures['interval'], '.2f', write_number)})"
    return Point(mean, text, figures["interval"])


def _explain(summaries: Sequence[Figures]) -> str:
    note = "A bar is the 95% interval."
    if any(figures["unscored"] for summary in summaries for figures in summary["evaluators"].values()):
        note += " A hollow mark is an eval with unscored cases, which count here at their worst."
    return note
