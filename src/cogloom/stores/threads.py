"""What a thread carries from one run to the next: its messages, and keys with `scope: thread`."""

from __future__ import annotations

from itertools import groupby
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from cogloom.core.events import RunStarted
from cogloom.core.items import Scope
from cogloom.core.state import Update, Values
from cogloom.core.values import digest
from cogloom.stores.packing import pack, unpack
from cogloom.stores.tables import messages, thread_values


def room(user: str, world: str | None, agent: str | None, thread: str | None) -> str:
    """A thread is one user's, unless it is in a world. Each agent has its own."""
    return digest(Scope(user, world).shelf, agent, thread)


def room_of(start: RunStarted) -> str:
    return room(start.user, start.world, start.agent, start.fork_of.thread if start.fork_of else start.thread)


def load(connection: Connection, owner: str, room: str) -> Values:
    said = connection.execute(select(messages).filter_by(room=room).order_by(messages.c.id)).all()
    conversation: list[Any] = []
    for teller, rows in groupby(said, lambda row: row.owner):
        conversation += unpack(connection, teller, [row.data for row in rows])
    kept = connection.execute(select(thread_values).filter_by(owner=owner, room=room)).all()
    values = unpack(connection, owner, [row.data for row in kept])
    return {"messages": conversation, **{row.key: value for row, value in zip(kept, values, strict=True)}}


def save(connection: Connection, owner: str, room: str, run_id: str, update: Update) -> None:
    place = {"owner": owner, "room": room}
    for key, value in update.items():
        if key == "messages":
            for message in value:
                connection.execute(
                    insert(messages), {**place, "run_id": run_id, "data": pack(connection, owner, message)}
                )
        else:
            connection.execute(delete(thread_values).filter_by(**place, key=key))
            connection.execute(insert(thread_values), {**place, "key": key, "data": pack(connection, owner, value)})
