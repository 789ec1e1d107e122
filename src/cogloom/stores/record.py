"""The record: each run's events, in order."""

from __future__ import annotations

from dataclasses import dataclass

from sqlalchemy import Connection, insert, select, update

from cogloom.core.errors import InputError, StoreError, describe, suggest
from cogloom.core.events import Event, RunFinished, RunStarted, parse_event
from cogloom.core.state import Values
from cogloom.core.values import shorten
from cogloom.stores import threads
from cogloom.stores.database import Database
from cogloom.stores.packing import pack, unpack
from cogloom.stores.tables import events, runs

_ADD_EVENT = insert(events)


@dataclass(frozen=True)
class Listed:
    run_id: str
    user: str
    thread: str | None
    graph: str
    input: str
    status: str
    started: float


class Record:
    def __init__(self, database: Database) -> None:
        self._database = database

    def append(self, start: RunStarted, event: Event, for_thread: Values | None = None) -> None:
        """Adds an event to the run that `start` began and, at the same instant, values to its thread."""
        with self._database.writing() as connection:
            if isinstance(event, RunStarted):
                _register(connection, event)
            elif isinstance(event, RunFinished):
                connection.execute(update(runs).where(runs.c.run_id == start.run_id).values(status=event.status))
            data = pack(connection, start.user, event.model_dump(exclude={"seq", "type"}))
            row = {
                "run_id": start.run_id,
                "seq": event.seq,
                "owner": start.user,
                "type": event.type,
                "data": data,
            }
            connection.execute(_ADD_EVENT, row)
            if for_thread and start.thread is not None:
                threads.save(connection, start.user, start.thread, start.run_id, for_thread)

    def thread(self, user: str, thread: str) -> Values:
        with self._database.reading() as connection:
            return threads.load(connection, user, thread)

    def events(self, run_id: str) -> list[Event]:
        with self._database.reading() as connection:
            rows = connection.execute(select(events).where(events.c.run_id == run_id).order_by(events.c.seq)).all()
            try:
                unpacked = unpack(connection, rows[0].owner, [row.data for row in rows])
                return [
                    parse_event({**data, "seq": row.seq, "type": row.type})
                    for row, data in zip(rows, unpacked, strict=True)
                ]
            except (ValueError, LookupError, TypeError) as error:
                raise StoreError(f"The record of run {run_id} is damaged ({shorten(describe(error), 120)}).") from error

    def find(self, name: str) -> str:
        """The id of the run that `name` means: its id, the start of its id, or "last"."""
        with self._database.reading() as connection:
            newest = select(runs.c.run_id).order_by(runs.c.started.desc())
            if connection.scalar(newest.where(runs.c.run_id == name)):
                return name
            matching = (
                newest.limit(1)
                if name == "last"
                else newest.where(runs.c.run_id.startswith(name, autoescape=True)).limit(5)
            )
            found = list(connection.scalars(matching))
            if len(found) == 1 and name:
                return str(found[0])
            if found:
                raise InputError(f'"{name}" could be any of {", ".join(found)}. Give more of the id.')
            fix = suggest(name, connection.scalars(newest.limit(200)), "See `cogloom runs list`.")
        raise InputError(f'There is no run "{name}" in {self._database.path.parent}. {fix}')

    def newest(self, limit: int, user: str | None = None, status: str | None = None) -> list[Listed]:
        query = select(runs).order_by(runs.c.started.desc()).limit(limit)
        for column, wanted in ((runs.c.owner, user), (runs.c.status, status)):
            query = query if wanted is None else query.where(column == wanted)
        with self._database.reading() as connection:
            return [
                Listed(row.run_id, row.owner, row.thread, row.graph, row.input, row.status, row.started)
                for row in connection.execute(query)
            ]


def _register(connection: Connection, start: RunStarted) -> None:
    if connection.scalar(select(runs.c.run_id).where(runs.c.run_id == start.run_id)):
        raise InputError(f'There is already a run "{start.run_id}". Choose another id, or leave it out.')
    connection.execute(
        insert(runs).values(
            run_id=start.run_id,
            owner=start.user,
            thread=start.thread,
            graph=start.graph,
            input=shorten(str(start.values.get("input", ""))[:1000].replace("\0", ""), 100),
            status="running",
            started=start.time,
        )
    )
