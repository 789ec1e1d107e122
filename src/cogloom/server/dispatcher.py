"""Gets stored jobs done: by this process, or by workers. It also finds those that a crash left behind."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cogloom.engine.options import Options
from cogloom.server.executor import JobExecutor, Unstored
from cogloom.spec.program import Program
from cogloom.stores.database import Database
from cogloom.stores.jobs import Jobs
from cogloom.stores.temporal import Temporal, queue_of, temporal_address
from cogloom.util.concurrency import on_shared_loop
from cogloom.util.errors import StoreError, describe

_SWEEP_SECONDS = 1
_GRACE_SECONDS = 3
_RESEND_SECONDS = 60
_log = logging.getLogger("cogloom")


@dataclass(frozen=True)
class GraphHealth:
    services: list[dict[str, Any]]
    workers: int | None  # None if this process does the jobs itself.


class Dispatcher:
    def __init__(self, database: Database, programs: Mapping[str, Program], options: Options) -> None:
        self._jobs = Jobs(database)
        self._graphs = list(programs)
        self._executor = Temporal() if temporal_address() else JobExecutor(database, programs, options)
        self._in_hand: dict[str, asyncio.Task[None]] = {}  # By ticket.
        self._sweeping: asyncio.Task[None] | None = None
        self.is_local = isinstance(self._executor, JobExecutor)
        self.is_draining = False

    async def open(self) -> None:
        if isinstance(self._executor, JobExecutor):
            await on_shared_loop(self._executor.open())
        else:
            await self._executor.client()
        self._sweeping = asyncio.create_task(self._sweep())

    async def close(self, seconds: float) -> None:
        self.is_draining = True
        if self._sweeping:
            self._sweeping.cancel()
        if isinstance(self._executor, JobExecutor):
            await self._executor.closed(seconds)

    def dispatch(self, id: str, ticket: str, graph: str, unstored: Unstored | None = None) -> None:
        if ticket not in self._in_hand and not self.is_draining:
            task = asyncio.create_task(self._hand_over(id, ticket, graph, unstored))
            self._in_hand[ticket] = task
            task.add_done_callback(lambda _: self._in_hand.pop(ticket))

    async def _hand_over(self, id: str, ticket: str, graph: str, unstored: Unstored | None) -> None:
        """Gives a job to the executor or to Temporal. If that fails, the job is still stored for a later sweep."""
        try:
            if isinstance(self._executor, JobExecutor):
                await on_shared_loop(self._executor.carry_out(id, ticket, unstored))
            else:
                await self._executor.send(queue_of(self._jobs.database.identity, graph), id, ticket)
                await asyncio.sleep(_RESEND_SECONDS)
        except Exception as error:
            _log.warning("The run %s is held up. %s", id, describe(error))

    async def _sweep(self) -> None:
        while True:
            with suppress(StoreError):
                left_behind = await asyncio.to_thread(self._jobs.open_runs, self._graphs, _GRACE_SECONDS)
                for id, ticket, graph in left_behind:
                    self.dispatch(id, ticket, graph)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def health_of(self, graph: str) -> GraphHealth:
        if isinstance(self._executor, JobExecutor):
            services = await on_shared_loop(self._executor.services_of(graph))
            return GraphHealth(services=services, workers=None)
        workers = await self._executor.workers_on(queue_of(self._jobs.database.identity, graph))
        return GraphHealth(services=[], workers=workers)
