"""The words by which a run is found: those of its input, its answer, its tool calls and its errors.

They are read from the stored events, in which secrets are masked already. That is done when somebody searches, so it
costs a run nothing, and runs of every format are found alike.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, case, func, or_, select, union_all, update

from cogloom.stores.blobs import references, unpack
from cogloom.stores.catching_up import catch_up
from cogloom.stores.database import Database, insert_or_keep
from cogloom.stores.tables import events, run_words, runs, scores
from cogloom.util.values import well_formed

_LONGEST_PASSAGE = 10_000  # Characters.
_MOST_WORDS = 20  # Of a search.
_HAS_ERROR = events.c.data.contains('"error":"')
_PROPOSES_CALLS = events.c.data.contains('"tool_calls":[{')
_IS_READ = case(
    (events.c.type.in_(["run_started", "asked", "tool_started", "run_finished"]), True),
    (events.c.type == "model_called", _HAS_ERROR | _PROPOSES_CALLS),
    (events.c.type.in_(["tool_finished", "visit_finished", "item_finished", "retried"]), _HAS_ERROR),
    else_=False,
)
_FIND_EVENTS = (
    select(events.c.run_id, events.c.owner, events.c.type, events.c.data)
    .where(events.c.run_id.in_(bindparam("ids", expanding=True)), _IS_READ)
    .order_by(events.c.run_id, events.c.seq)
)
_LAST_SEQ = select(func.coalesce(func.max(events.c.seq), 0)).where(events.c.run_id == runs.c.run_id).scalar_subquery()


class Passage(NamedTuple):
    kind: Literal["input", "answer", "tool call", "error"]
    text: str


def split_search(search: str) -> list[str]:
    return search.split()[:_MOST_WORDS]


def find_runs_with(database: Database, words: Sequence[str]) -> set[str]:
    """Returns the runs that have all of the words in their stored words, in their feedback, or in their row.

    A part of a word will do.
    """
    in_text = [run_words.c.text.contains(word.casefold(), autoescape=True) for word in words]
    in_comment = [_contains_in_any_case(scores.c.reason, word) for word in words]
    found = union_all(
        select(run_words.c.run_id).where(*in_text),
        select(scores.c.run_id).filter_by(source="feedback").where(*in_comment),
        select(runs.c.run_id).where(*map(_is_in_row, words)),
    )
    with database.reading() as connection, connection.execute(found) as result:
        return {run_id for (run_id,) in result.cursor.fetchall()}


def _is_in_row(word: str) -> ColumnElement[bool]:
    is_named = runs.c.run_id.startswith(word, autoescape=True) | (runs.c.thread == word)
    return is_named | _contains_in_any_case(runs.c.input, word)


def _contains_in_any_case(column: ColumnElement[str], word: str) -> ColumnElement[bool]:
    forms = [word]
    if not word.isascii():  # SQLite folds the case of ASCII letters alone.
        forms += [word.lower(), word.capitalize(), word.upper()]
    return or_(*(column.icontains(form, autoescape=True) for form in dict.fromkeys(forms)))


def store_missing_words(database: Database, conditions: Sequence[ColumnElement[bool]], seconds: float) -> int:
    """Stores the words of the chosen runs that are new or have gone on. Returns how many are left after `seconds`."""
    last_read = select(run_words.c.seq).filter_by(run_id=runs.c.run_id).scalar_subquery()
    has_gone_on = and_(runs.c.status == "running", last_read != _LAST_SEQ)
    lacking = select(runs.c.run_id).where(runs.c.searched.is_distinct_from(runs.c.updated) | has_gone_on, *conditions)
    return catch_up(database, lacking, _store_words, seconds)


def _store_words(connection: Connection, run_ids: Sequence[str]) -> None:
    is_chosen = runs.c.run_id.in_(run_ids)
    listed = connection.execute(select(runs.c.run_id, runs.c.owner, runs.c.input, _LAST_SEQ).where(is_chosen)).all()
    passages = read_passages(connection, run_ids)
    rows = []
    for run_id, owner, opening, seq in listed:
        text = " ".join([opening, *(passage.text for passage in passages[run_id])])
        words = " ".join(dict.fromkeys(text.casefold().split()))
        rows.append({"run_id": run_id, "owner": owner, "seq": seq, "text": well_formed(words)})
    if rows:
        connection.execute(insert_or_keep(connection, run_words, ("seq", "text")), rows)
        connection.execute(update(runs).where(is_chosen).values(searched=runs.c.updated))


def read_passages(connection: Connection, run_ids: Sequence[str]) -> dict[str, list[Passage]]:
    """Returns what is searched of each run, in the order in which it happened. A damaged event is passed over."""
    passages = defaultdict(list)
    for run_id, owner, kind, data in connection.execute(_FIND_EVENTS, {"ids": run_ids}).all():
        with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
            for label, text in _read_event(kind, json.loads(data), partial(_unpack_value, connection, owner)):
                passages[run_id].append(Passage(label, text[:_LONGEST_PASSAGE]))
    return passages


def _read_event(kind: str, event: dict[str, Any], expand: Callable[[Any], Any]) -> Iterator[Passage]:
    """Yields what is searched of an event. A call counts even if it was stopped, or still waits for approval."""
    if kind == "run_started":
        yield Passage("input", _flatten(expand(event["values"].get("input"))))
    elif kind == "run_finished":
        yield Passage("answer", _flatten(expand(event["answer"] or event["output"])))
        yield Passage("error", _flatten(expand(event["reason"])))
    elif kind in ("asked", "tool_started"):
        call = event.get("pending", event)
        if call.get("tool"):
            yield Passage("tool call", _flatten(expand([call["tool"], call["arguments"]])))
    elif event.get("error"):
        yield Passage("error", expand(event["error"]))
    elif event.get("reply"):
        for call in expand(event["reply"]["tool_calls"]):
            yield Passage("tool call", _flatten([call["name"], _parse_arguments(call["arguments"])]))


def _parse_arguments(written: str) -> Any:
    try:
        return json.loads(written)
    except ValueError:
        return written


def _unpack_value(connection: Connection, owner: str, value: Any) -> Any:
    """Unpacks one field of an event, so that the prompts and the state beside it are never fetched."""
    stored = json.dumps(value)
    return unpack(connection, owner, [stored])[0] if references(stored) else value


def _flatten(value: Any) -> str:
    """Returns a value's keys and texts without JSON's escapes, which would hide words from a search."""
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_flatten(item)}" for key, item in value.items())
    if isinstance(value, list):
        return " ".join(map(_flatten, value))
    if isinstance(value, str):
        return "" if value.startswith("data:") and ";base64," in value[:120] else value
    return "" if value is None else json.dumps(value)
