"""Finds the runs that belong with a request over the chat API, whose client keeps the conversation and names none."""

import time
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, exists, or_, select

from cogloom.core.events import ChatTurn, Event
from cogloom.stores.database import insert_or_keep
from cogloom.stores.record import Record
from cogloom.stores.tables import chat_turns, events, jobs, runs

DAY = 24 * 3600
_MOST_RUNS = 200
_MOST_TURNS = 500
_OF_CALLS = ("tool_started", "tool_finished", "asked", "run_resumed", "run_finished")


@dataclass(frozen=True)
class ChatRun:
    run_id: str
    opening: str | None
    turn: str
    created: float
    events: list[Event]  # Only those about calls, decisions and how it ended.


def add(connection: Connection, run_id: str, owner: str, chat: ChatTurn, request: str) -> None:
    place = {"caller": chat.caller, "opening": chat.opening, "turn": chat.turns[-1], "request": request}
    row = {"run_id": run_id, "owner": owner, "created": time.time(), **place}
    connection.execute(insert_or_keep(connection, chat_turns), row)


def last_run_for(connection: Connection, request: str, since: float) -> str | None:
    query = select(chat_turns.c.run_id).filter_by(request=request).where(chat_turns.c.created > since)
    run_id: str | None = connection.scalar(query.order_by(chat_turns.c.created.desc()).limit(1))
    return run_id


def is_unfinished(connection: Connection, run_id: str) -> bool:
    """Tells whether a run is about to be queued, is queued or running, or waits for a person."""
    job = connection.execute(select(jobs.c.outcome).filter_by(id=run_id)).first()
    if job and job.outcome is None:
        return True
    status = connection.scalar(select(runs.c.status).filter_by(run_id=run_id))
    return status == "waiting" or (status is None and job is None)


def is_unnamed(record: Record, run_id: str) -> bool:
    """Tells whether a run was started over the chat API, by a caller who gave no name."""
    with record.database.reading() as connection:
        owner: str | None = connection.scalar(select(chat_turns.c.owner).filter_by(run_id=run_id))
    return owner == guest_for(run_id)


def guest_for(run_id: str) -> str:
    """Returns the user of a run whose caller gave no name. No other run has that user."""
    return f"guest-{run_id}"


def related_runs(record: Record, chat: ChatTurn, but_for: str = "") -> list[ChatRun]:
    """Returns, oldest first, the runs that called a tool and that may be of the same conversation.

    Those are its earlier turns, other versions of any turn, and all that a named caller has asked in the last day,
    since a first message that was edited looks like a new conversation.
    """
    is_recent = chat_turns.c.created > time.time() - DAY
    alike: list[ColumnElement[bool]] = [chat_turns.c.turn.in_(chat.turns[-_MOST_TURNS:])]
    if chat.opening:
        alike.append(chat_turns.c.opening == chat.opening)
    if chat.caller:
        return _runs(record, or_(*alike, (chat_turns.c.caller == chat.caller) & is_recent), but_for)
    return _runs(record, or_(*alike) & is_recent, but_for)


def unnamed_runs(record: Record, but_for: str) -> list[ChatRun]:
    """Returns, oldest first, the last day's runs that called a tool for any caller who gave no name."""
    return _runs(record, chat_turns.c.caller.is_(None) & (chat_turns.c.created > time.time() - DAY), but_for)


def _runs(record: Record, wanted: ColumnElement[bool], but_for: str) -> list[ChatRun]:
    has_calls = exists().where(events.c.run_id == chat_turns.c.run_id, events.c.type.in_(("tool_started", "asked")))
    query = select(chat_turns).where(wanted, has_calls, chat_turns.c.run_id != but_for)
    with record.database.reading() as connection:
        rows = connection.execute(query.order_by(chat_turns.c.created.desc()).limit(_MOST_RUNS)).all()
    return [
        ChatRun(row.run_id, row.opening, row.turn, row.created, record.events_of_types(row.run_id, _OF_CALLS))
        for row in reversed(rows)
    ]
