"""What a thread carries from one run to the next: its messages, and keys with `scope: thread`."""

from __future__ import annotations

from sqlalchemy import Connection, delete, insert, select

from cogloom.core.state import Update, Values
from cogloom.stores.packing import pack, unpack
from cogloom.stores.tables import messages, thread_values


def load(connection: Connection, owner: str, thread: str) -> Values:
    said = select(messages.c.data).where(messages.c.owner == owner, messages.c.thread == thread)
    kept = connection.execute(select(thread_values).filter_by(owner=owner, thread=thread)).all()
    values = unpack(connection, owner, [row.data for row in kept])
    return {
        "messages": unpack(connection, owner, connection.scalars(said.order_by(messages.c.id)).all()),
        **{row.key: value for row, value in zip(kept, values, strict=True)},
    }


def save(connection: Connection, owner: str, thread: str, run_id: str, update: Update) -> None:
    place = {"owner": owner, "thread": thread}
    for key, value in update.items():
        if key == "messages":
            for message in value:
                connection.execute(
                    insert(messages), {**place, "run_id": run_id, "data": pack(connection, owner, message)}
                )
        else:
            connection.execute(delete(thread_values).filter_by(**place, key=key))
            connection.execute(insert(thread_values), {**place, "key": key, "data": pack(connection, owner, value)})
