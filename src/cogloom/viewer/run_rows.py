"""Words the rows of the list of runs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from cogloom.core.scores import FEEDBACK, Score
from cogloom.stores.record import DetailedListing, Record, RunFilter
from cogloom.stores.run_pages import Totals, read_totals
from cogloom.stores.run_stats import StoredEvent, read_events
from cogloom.stores.run_words import Passage, read_passages
from cogloom.stores.tables import runs
from cogloom.stores.totals import store_missing_totals
from cogloom.util.values import shorten
from cogloom.viewer.blocks import write_cost, write_number
from cogloom.viewer.wording import describe_seconds, summarise_value, without_flags

_LENGTH = 200  # Of a text in a cell.
_SURELY_SEEN = 50  # The characters at the start of a cell that fit in it.
_BEFORE_MATCH = 30


def describe_runs(record: Record, run_ids: Sequence[str], words: Sequence[str]) -> list[dict[str, Any]]:
    """Returns a row for each of the runs that is still there. `words` are those that were searched for."""
    database = record.database
    store_missing_totals(database, [runs.c.run_id.in_(run_ids)])
    listed = {run.run_id: run for run in record.add_details(record.newest(None, RunFilter(run_ids=run_ids)))}
    totals = read_totals(database, run_ids)
    events = read_events(database, run_ids, {"run_started": '"fork_of":{', "run_finished": ""})
    rows = [_describe_run(listed[id], totals[id], events[id]) for id in run_ids if id in listed and id in totals]
    if words:
        with database.reading() as connection:
            passages = read_passages(connection, run_ids)
        for row in rows:
            row["match"] = _find_unseen_match(row, passages[row["run_id"]], words)
    return rows


def _describe_run(run: DetailedListing, totals: Totals, events: Sequence[StoredEvent]) -> dict[str, Any]:
    last_events = {event.type: event.fields for event in events}
    fork_of = last_events.get("run_started", {}).get("fork_of") or {}
    ending = last_events.get("run_finished", {})
    if ending.get("status") != run.status:  # It has gone on since.
        ending = {}
    feedback = run.scores.get(FEEDBACK)
    return {
        "run_id": run.run_id,
        "graph": run.graph,
        "version": run.graph_version,
        "user": run.user,
        "thread": run.thread,
        "fork_of": fork_of.get("run_id"),
        "tags": [f"{key}={value}" for key, value in run.tags.items()],
        "status": run.status,
        "started": run.started,
        "input": _write_cell(totals.input),
        "answer": _write_cell(ending.get("answer") or ending.get("output")),
        "reason": _explain_stop(ending),
        "scores": [_describe_score(score) for score in run.scores.values() if score is not feedback],
        "feedback": _describe_score(feedback) if feedback else None,
        "cost": write_cost(totals.cost),
        "tokens": "" if totals.tokens is None else f"{totals.tokens:,}",
        "seconds": write_seconds(totals.seconds),
    }


def write_seconds(seconds: float | None) -> str:
    return write_number(None) if seconds is None else describe_seconds(seconds)


def _write_cell(value: Any) -> str:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):  # A row has only the start of a long input.
            value = from_json(value, allow_partial="trailing-strings") or value
    return "" if value is None else summarise_value(value)


def _explain_stop(ending: dict[str, Any]) -> str:
    """Returns why a run did not complete, or what it waits for."""
    if ending.get("status") in (None, "completed"):
        return ""
    waited_for = [
        f"{pending['tool']} waits for a decision." if pending.get("tool") else pending["question"]
        for pending in ending.get("pending", ())
    ]
    return shorten(without_flags(" ".join(waited_for) or ending.get("reason")), _LENGTH)


def _describe_score(score: Score) -> dict[str, Any]:
    return {
        "name": score.name,
        "figure": "not scored" if score.score is None else write_number(score.score),
        "has_failed": score.passed is False,
        "reason": shorten(score.reason, _LENGTH),
    }


def _find_unseen_match(row: dict[str, Any], passages: Sequence[Passage], words: Sequence[str]) -> dict[str, str] | None:
    """Returns where a run has a word of the search that its row does not show."""
    seen = " ".join(row[cell][:_SURELY_SEEN] for cell in ("input", "answer", "reason")).casefold()
    unseen = [word.lower() for word in words if word.casefold() not in seen]
    for word in unseen:
        for kind, text in passages:
            position = text.lower().find(word)
            if position >= 0:
                start = max(position - _BEFORE_MATCH, 0)
                excerpt = shorten(text[start : start + _LENGTH], 100)
                return {"kind": kind, "text": f"...{excerpt}" if start else excerpt}
    return None
