"""What a thread carries from one run to the next: its messages, and keys with `scope: thread`."""

from functools import lru_cache
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, delete, insert, select, true

from cogloom.core.events import RunStarted
from cogloom.core.items import Scope
from cogloom.core.state import Update, Values
from cogloom.stores.blobs import pack, unpack
from cogloom.stores.tables import messages, thread_values
from cogloom.util.values import as_text, digest

_ADD_MESSAGE = insert(messages)


@lru_cache(maxsize=1024)
def room(user: str, world: str | None, agent: str | None, thread: str | None) -> str:
    """Returns the key under which a thread is stored.

    A thread is one user's, unless it is in a world. Each agent has its own.
    """
    return digest(Scope(user, world).partition, agent, thread)


def room_of(start: RunStarted) -> str:
    thread = start.fork_of.thread if start.fork_of else start.thread
    return room(start.user, start.world, start.agent, thread)


def notices_of(start: RunStarted) -> list[Any]:
    """Returns what a run is told of its conversation's other runs. It is shown while it holds, and never stored."""
    texts = list(start.chat.notices) if start.chat else []
    for pending in start.waiting:
        texts.append(f"This is not done yet. It waits for a person ({pending.id}): {pending.question}")
    return [{"role": "assistant", "content": text} for text in texts]


def conversation(connection: Connection, room: str, upto: int | None = None) -> tuple[list[Any], int]:
    """Returns a thread's messages as they stood at a row, or now, and the number of its last row.

    The messages are its last compaction and what came after.
    """
    within = select(messages).filter_by(room=room).where(true() if upto is None else messages.c.id <= upto)
    compactions = within.where(messages.c.replaces >= 0).order_by(messages.c.replaces.desc(), messages.c.id.desc())
    compaction = connection.execute(compactions.limit(1)).first()
    compacted_upto = compaction.replaces if compaction else 0
    rows = connection.execute(within.where(messages.c.id > compacted_upto).order_by(messages.c.id)).all()
    later = [row for row in rows if row.replaces is None]
    history: list[Any] = []
    if compaction:
        history = unpack(connection, compaction.owner, [compaction.data])[0]
        # It holds its own run's earlier messages, but another run may have spoken while that one compacted.
        later = [row for row in later if not (row.run_id == compaction.run_id and row.id < compaction.id)]
    for owner, group in groupby(later, lambda row: row.owner):
        history += unpack(connection, owner, [row.data for row in group])
    last_id = rows[-1].id if rows else 0
    return history, last_id


def original_messages(connection: Connection, room: str, upto: int) -> dict[str, list[Any]]:
    """Returns what each run said up to a row, as it was before any compaction."""
    query = select(messages).filter_by(room=room, replaces=None).where(messages.c.id <= upto).order_by(messages.c.id)
    by_run: dict[str, list[Any]] = {}
    for (run_id, owner), rows in groupby(connection.execute(query).all(), lambda row: (row.run_id, row.owner)):
        by_run.setdefault(run_id, []).extend(unpack(connection, owner, [row.data for row in rows]))
    return by_run


def values(connection: Connection, owner: str, room: str) -> Values:
    kept = connection.execute(select(thread_values).filter_by(owner=owner, room=room)).all()
    return dict(zip([row.key for row in kept], unpack(connection, owner, [row.data for row in kept]), strict=True))


def save(connection: Connection, start: RunStarted, update: Update) -> None:
    place = {"owner": start.user, "room": room_of(start), "place": as_text([start.world, start.agent, start.thread])}

    def add(data: Any, replaces: int | None = None) -> None:
        row = {"run_id": start.run_id, "data": pack(connection, start.user, data), "replaces": replaces}
        connection.execute(_ADD_MESSAGE, place | row)

    for key, value in update.items():
        if key == "messages":
            for message in value:
                add(message)
        elif key == "rewritten":  # The originals stay where they are.
            notices = notices_of(start)
            add([message for message in value if message not in notices], start.history)
        else:
            connection.execute(delete(thread_values).filter_by(**place, key=key))
            if value is not None or ":" not in key:  # No state key has a colon.
                data = pack(connection, start.user, value, growing=None)
                connection.execute(insert(thread_values), {**place, "key": key, "data": data})
