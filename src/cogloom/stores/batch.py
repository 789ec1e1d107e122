"""Commits the events and cases of an eval together, where a commit for each would cost more than the cases do.

Whatever else uses the database in this process commits them first, so it never sees the difference.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, select

from cogloom.core import events as kinds
from cogloom.core.events import Event, RunStarted
from cogloom.core.state import Values
from cogloom.stores.blobs import Packer
from cogloom.stores.database import Database, insert_or_keep
from cogloom.stores.leases import Lease
from cogloom.stores.record import ADD_EVENT, ADD_RUN, ADD_TAG, UPDATE_RUN, Record, event_rows, run_row, tag_rows
from cogloom.stores.tables import eval_cases, runs
from cogloom.stores.totals import store_totals
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import StoreError

_HOLD_SECONDS = 0.5  # The longest that an event is held back.
_GATHER_SECONDS = 0.01  # How long a case waits for more to end.


@dataclass
class _Run(Lease):
    """A run's uncommitted rows, and the stand-in for its lease.

    Nobody else can see a run until it is committed, so one that has ended by then needs no real lease.
    """

    name: str
    row: dict[str, Any] | None = None
    start: RunStarted | None = None
    events: list[Event] = field(default_factory=list)
    real_lease: Lease | None = None
    is_going_on: bool = True

    def try_to_take(self, seconds: float = 0) -> bool:
        return True

    def release(self) -> None:
        self.is_going_on = False

    @property
    def is_held(self) -> bool:
        return self.is_going_on


class Batch(Record):
    """A record for runs that have no thread."""

    def __init__(self, database: Database, eval_ids: Sequence[str], *, is_large: bool = False) -> None:
        """In a large eval no case waits for its commit, since cases that end together would also begin together."""
        super().__init__(database)
        self._is_large = is_large
        with database.reading() as connection:
            self._earlier = set(connection.scalars(select(runs.c.run_id).where(runs.c.eval_id.in_(eval_ids))))
        self._runs: dict[str, _Run] = {}
        self._cases: list[dict[str, Any]] = []
        self._saving: asyncio.Task[None] | None = None
        self._lock = threading.RLock()
        self._is_committing = False
        self._has_failed = False

    @asynccontextmanager
    async def gathering(self) -> AsyncIterator[None]:
        async def commit_regularly() -> None:
            while True:
                await asyncio.sleep(_HOLD_SECONDS)
                with suppress(StoreError):  # Nothing is lost, and the next case to end meets it again.
                    await run_off_loop(self.commit)

        self.database.before_use.append(self.commit)
        timer = asyncio.create_task(commit_regularly())
        try:
            yield
        finally:
            timer.cancel()
            try:
                await run_off_loop(self.commit)
            finally:
                self.database.before_use.remove(self.commit)
                _release_leases(self._runs.values())

    def has(self, run_id: str) -> bool:
        """Tells whether a run was there before this process took the eval up, which is all that a case asks."""
        return run_id in self._earlier

    def lease(self, run_id: str) -> Lease:
        with self._lock:
            return self._runs.setdefault(run_id, _Run(run_id))

    def create(
        self, opening: Sequence[Event], tool_context: dict[str, Any], for_thread: Values, erasures: int | None = None
    ) -> None:
        start = opening[0]
        assert isinstance(start, RunStarted)
        with self._lock:
            run = self._runs[start.run_id]
            run.row = run_row(opening, tool_context)
            run.start = start
            run.events = list(opening)

    def append(self, start: RunStarted, new: Sequence[tuple[Event, Values]], packer: Packer | None = None) -> None:
        events = [event for event, _ in new]
        if any(map(_must_not_wait, events)):
            super().append(start, new, packer)
            return
        with self._lock:
            self._runs[start.run_id].events += events

    async def save_case(self, row: dict[str, Any]) -> None:
        """Commits a case with its runs, and with the cases that ended at about the same time."""

        async def save() -> None:
            others_may_end = any(run.is_going_on for run in list(self._runs.values()))
            await asyncio.sleep(_GATHER_SECONDS if others_may_end else 0)
            self._saving = None
            await run_off_loop(self.commit, True)

        with self._lock:
            self._cases.append(row)
        if self._is_large and not self._has_failed:
            return
        self._saving = self._saving or asyncio.create_task(save())
        await asyncio.shield(self._saving)

    def commit(self, only_ended: bool = False) -> None:
        with self._lock:
            if self._is_committing:
                return
            ended = [run for run in self._runs.values() if not run.is_going_on]
            candidates = ended if only_ended else self._runs.values()
            due = [run for run in candidates if run.events]
            self._is_committing = True
            self._has_failed = True  # Until the write has succeeded.
            try:
                for run in due:
                    if run.is_going_on and not run.real_lease:
                        run.real_lease = self.database.lease(run.name)
                        run.real_lease.take()
                if due or self._cases:
                    self.database.write(lambda connection, _: self._write(connection, due))
            finally:
                self._is_committing = False
            self._cases = []
            self._has_failed = False
            for run in due:
                run.row = None
                run.events = []
            forgotten = [self._runs.pop(run.name) for run in ended]
            _release_leases(forgotten)

    def _write(self, connection: Connection, due: Sequence[_Run]) -> None:
        ends = []
        tags = []
        event_data = []
        for run in due:
            assert run.start
            event_data += event_rows(connection, run.start, run.events)
            if run.row:
                tags += tag_rows(run.start)
            for event in run.events:
                if isinstance(event, kinds.RunFinished):
                    ends.append({"id": run.start.run_id, "status": event.status, "updated": event.time})
        for statement, rows in (
            (ADD_RUN, [run.row for run in due if run.row]),
            (ADD_TAG, tags),
            (UPDATE_RUN, ends),
            (ADD_EVENT, event_data),
            (insert_or_keep(connection, eval_cases, ("data",)), self._cases),
        ):
            if rows:
                connection.execute(statement, rows)
        store_totals(connection, [str(end["id"]) for end in ends])


def _release_leases(held: Iterable[_Run]) -> None:
    for run in held:
        if run.real_lease:
            run.real_lease.release()


def _must_not_wait(event: Event) -> bool:
    """Tells whether a side effect depends on an event, or it ends a visit or a part of one that more work follows."""
    if isinstance(event, kinds.VisitFinished):
        return event.next != "end" or "/" in event.scope
    return isinstance(event, kinds.ToolStarted | kinds.ToolFinished | kinds.Checkpointed | kinds.ItemFinished)
