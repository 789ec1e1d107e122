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


class Watcher:
    def __init__(self, database: Database) -> None:
        self._jobs, self._record = Jobs(database), Record(database)
        self._waiting: dict[asyncio.Future[Progress], tuple[str, int | None]] = {}
        self._looking: asyncio.Task[None] | None = None

    def let_go(self) -> None:
        """Everyone who is waiting is told that the time has run out."""
        for future in (each for each in self._waiting if not each.done()):
            future.set_exception(TimeoutError())

    def __len__(self) -> int:
        return len(self._waiting)

    async def until(self, id: str, *, past: int | None = None, seconds: float | None = None) -> Progress | None:
        """Its job has ended, or it has more events than `past`. None if the time ran out first."""
        self._waiting[future := asyncio.Future[Progress]()] = id, past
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
            asked, started = dict(self._waiting), time.monotonic()
            with suppress(StoreError):  # It may come back.
                found = await asyncio.to_thread(self._progress, list(asked.values()))
                for future, (id, past) in asked.items():
                    if not future.done() and (not found[id].is_open or (past is not None and found[id].events > past)):
                        future.set_result(found[id])
            await asyncio.sleep(min(max(_SHORTEST_REST, 5 * (time.monotonic() - started)), 0.5))

    def _progress(self, asked: list[tuple[str, int | None]]) -> dict[str, Progress]:
        # The jobs first, so that one which has ended comes with all of its events.
        still_open = self._jobs.open_among({id for id, _ in asked})
        counted = {id for id, past in asked if past is not None}
        lengths = self._record.lengths(counted) if counted else {}
        return {id: Progress(lengths.get(id, 0), id in still_open) for id, _ in asked}
