"""What a thread carries from one run to the next: its messages, and keys with `scope: thread`."""

from functools import lru_cache
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select

from cogloom.core.events import RunStarted
from cogloom.core.items import Scope
from cogloom.core.state import Update, Values
from cogloom.core.stored_thread import NOTES, WHOLE, StoredThread, ThreadNotes
from cogloom.stores.blobs import Packer, pack, unpack
from cogloom.stores.tables import messages, thread_values
from cogloom.util.values import as_text, digest

_ADD_MESSAGE = insert(messages)
_NO_END = 2**62
_UPTO = select(messages).where(messages.c.room == bindparam("room"), messages.c.id <= bindparam("upto"))
_LAST_COMPACTION = _UPTO.where(messages.c.replaces >= 0).order_by(messages.c.replaces.desc(), messages.c.id.desc())
_LAST_COMPACTION = _LAST_COMPACTION.limit(1)
_LAST_NOTES = _UPTO.where(messages.c.replaces < 0).order_by(messages.c.id.desc()).limit(1)
_VALUES = select(thread_values).filter_by(owner=bindparam("of"), room=bindparam("in"))
_ROWS_AFTER = _UPTO.where(messages.c.id > bindparam("after")).order_by(messages.c.id)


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


def conversation(connection: Connection, room: str, upto: int | None, budget: int | None) -> StoredThread:
    """Returns a thread as it stood at a row, or now: its last notes or its last compaction, and what came after.

    The notes are those for `budget`, or with None those for any.
    """
    within = {"room": room, "upto": _NO_END if upto is None else upto}
    compaction = connection.execute(_LAST_COMPACTION, within).first()
    compaction_id = compaction.id if compaction else 0
    notes = _last_notes(connection, within, budget)
    if notes and notes.compaction != compaction_id:  # They are of messages that a `compact` node has since replaced.
        notes = None
    history: list[Any] = []
    after = 0
    if notes:
        after = notes.upto
    elif compaction:
        after = compaction.replaces
        history = unpack(connection, compaction.owner, [compaction.data])[0]
    rows = connection.execute(_ROWS_AFTER, within | {"after": after}).all()
    later = [row for row in rows if row.replaces is None]
    if compaction:
        # It holds its own run's earlier messages, but another run may have spoken while that one compacted.
        later = [row for row in later if not (row.run_id == compaction.run_id and row.id < compaction.id)]
    ids = [0] * len(history) + [row.id for row in later]
    for owner, group in groupby(later, lambda row: row.owner):
        history += unpack(connection, owner, [row.data for row in group])
    return StoredThread(notes, history, ids, compaction_id, last_row=rows[-1].id if rows else 0)


def _last_notes(connection: Connection, within: dict[str, Any], budget: int | None) -> ThreadNotes | None:
    if budget == WHOLE:
        return None
    if budget is None:
        row = connection.execute(_LAST_NOTES, within).first()
    else:
        row = connection.execute(_LAST_NOTES.where(messages.c.replaces == -budget), within).first()
    return ThreadNotes(**unpack(connection, row.owner, [row.data])[0]) if row else None


def original_messages(connection: Connection, room: str, upto: int) -> dict[str, list[Any]]:
    """Returns what each run said up to a row, as it was before any compaction."""
    query = select(messages).filter_by(room=room, replaces=None).where(messages.c.id <= upto).order_by(messages.c.id)
    by_run: dict[str, list[Any]] = {}
    for (run_id, owner), rows in groupby(connection.execute(query).all(), lambda row: (row.run_id, row.owner)):
        by_run.setdefault(run_id, []).extend(unpack(connection, owner, [row.data for row in rows]))
    return by_run


def values(connection: Connection, owner: str, room: str) -> Values:
    kept = connection.execute(_VALUES, {"of": owner, "in": room}).all()
    return dict(zip([row.key for row in kept], unpack(connection, owner, [row.data for row in kept]), strict=True))


def save(connection: Connection, start: RunStarted, update: Update) -> None:
    place = {"owner": start.user, "room": room_of(start), "place": as_text([start.world, start.agent, start.thread])}

    def add(items: list[Any], replaces: int | None = None) -> None:
        packer = Packer()
        packed = [packer.make_row(item, growing=()) for item in items]
        packer.store_texts(connection, start.user, packed)
        rows = [place | {"run_id": start.run_id, "data": data, "replaces": replaces} for data in packed]
        if rows:
            connection.execute(_ADD_MESSAGE, rows)

    for key, value in update.items():
        if key == "messages":
            add(value)
        elif key == "rewritten":  # The originals stay where they are.
            notices = notices_of(start)
            add([[message for message in value if message not in notices]], start.history)
        elif key == NOTES:
            add([value], -value["budget"])
        else:
            connection.execute(delete(thread_values).filter_by(**place, key=key))
            if value is not None or ":" not in key:  # No state key has a colon.
                data = pack(connection, start.user, value, growing=None)
                connection.execute(insert(thread_values), {**place, "key": key, "data": data})
