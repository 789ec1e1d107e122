"""Wakes those who wait on a run or a job. One look at the database serves them all."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from cogloom.stores.database import Database
from cogloom.stores.jobs import Jobs
from cogloom.stores.record import Record
from cogloom.util.errors import StoreError

_SHORTEST_REST = 0.02


@dataclass(frozen=True)
class Progress:
    events: int
    is_open: bool  # Whether it has a job that is still to be done.


@dataclass(frozen=True)
class _Wait:
    id: str
    past: int | None  # With a number, the wait is also over once the run has more events than that.

    def is_over(self, progress: Progress) -> bool:
        return not progress.is_open or (self.past is not None and progress.events > self.past)


class Watcher:
    def __init__(self, database: Database) -> None:
        self._jobs = Jobs(database)
        self._record = Record(database)
        self._waiting: dict[asyncio.Future[Progress], _Wait] = {}
        self._looking: asyncio.Task[None] | None = None

    def let_go(self) -> None:
        """Tells everyone who is waiting that the time has run out."""
        for future in self._waiting:
            if not future.done():
                future.set_exception(TimeoutError())

    def __len__(self) -> int:
        return len(self._waiting)

    async def until(self, id: str, *, past: int | None = None, seconds: float | None = None) -> Progress | None:
        """Waits until a run's job has ended, or it has more events than `past`. Returns None if time ran out first."""
        future = asyncio.Future[Progress]()
        self._waiting[future] = _Wait(id, past)
        if self._looking is None or self._looking.done():
            self._looking = asyncio.create_task(self._look())
        try:
            return await asyncio.wait_for(future, seconds)
        except TimeoutError:
            return None
        finally:
            del self._waiting[future]

    async def _look(self) -> None:
        while self._waiting:
            waits = dict(self._waiting)
            started = time.monotonic()
            with suppress(StoreError):  # It may come back.
                progress = await asyncio.to_thread(self._read_progress, list(waits.values()))
                for future, wait in waits.items():
                    if not future.done() and wait.is_over(progress[wait.id]):
                        future.set_result(progress[wait.id])
            await asyncio.sleep(min(max(_SHORTEST_REST, 5 * (time.monotonic() - started)), 0.5))

    def _read_progress(self, waits: list[_Wait]) -> dict[str, Progress]:
        # The jobs first, so that one which has ended comes with all of its events.
        still_open = self._jobs.open_among({wait.id for wait in waits})
        counted = {wait.id for wait in waits if wait.past is not None}
        lengths = self._record.lengths(counted) if counted else {}
        return {wait.id: Progress(lengths.get(wait.id, 0), wait.id in still_open) for wait in waits}
