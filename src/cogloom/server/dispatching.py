"""Gets stored jobs done: by this process, or by workers. It also finds those that a crash left behind."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cogloom.core.concurrency import on_shared_loop
from cogloom.core.errors import StoreError, describe
from cogloom.graphs.program import Program
from cogloom.graphs.session import Options
from cogloom.server.crew import Crew, Unstored
from cogloom.stores.database import Database
from cogloom.stores.jobs import Jobs
from cogloom.stores.temporal import Temporal, queue_of, temporal_address

_SWEEP_SECONDS, _GRACE_SECONDS, _RESEND_SECONDS = 1, 3, 60
_log = logging.getLogger("cogloom")


class Dispatcher:
    def __init__(self, database: Database, programs: Mapping[str, Program], options: Options) -> None:
        self._jobs, self._graphs = Jobs(database), list(programs)
        self._doer = Temporal() if temporal_address() else Crew(database, programs, options)
        self._in_hand: dict[str, asyncio.Task[None]] = {}  # By ticket.
        self._sweeping: asyncio.Task[None] | None = None
        self.is_local, self.is_draining = isinstance(self._doer, Crew), False

    async def open(self) -> None:
        await (on_shared_loop(self._doer.open()) if isinstance(self._doer, Crew) else self._doer.client())
        self._sweeping = asyncio.create_task(self._sweep())

    async def close(self, seconds: float) -> None:
        self.is_draining = True
        if self._sweeping:
            self._sweeping.cancel()
        if isinstance(self._doer, Crew):
            await self._doer.closed(seconds)

    def dispatch(self, id: str, ticket: str, graph: str, unstored: Unstored | None = None) -> None:
        if ticket not in self._in_hand and not self.is_draining:
            self._in_hand[ticket] = task = asyncio.create_task(self._hand_over(id, ticket, graph, unstored))
            task.add_done_callback(lambda _: self._in_hand.pop(ticket))

    async def _hand_over(self, id: str, ticket: str, graph: str, unstored: Unstored | None) -> None:
        """Whatever goes wrong, the job is still stored, and a later sweep tries again."""
        try:
            if isinstance(self._doer, Crew):
                await on_shared_loop(self._doer.carry_out(id, ticket, unstored))
            else:
                await self._doer.send(queue_of(self._jobs.database.identity, graph), id, ticket)
                await asyncio.sleep(_RESEND_SECONDS)
        except Exception as error:
            _log.warning("The run %s is held up. %s", id, describe(error))

    async def _sweep(self) -> None:
        while True:
            with suppress(StoreError):
                for job in await asyncio.to_thread(self._jobs.open_runs, self._graphs, _GRACE_SECONDS):
                    self.dispatch(*job)
            await asyncio.sleep(_SWEEP_SECONDS)

    async def health_of(self, graph: str) -> dict[str, Any]:
        if isinstance(self._doer, Crew):
            return {"services": await on_shared_loop(self._doer.services_of(graph)), "workers": None}
        return {"services": [], "workers": await self._doer.workers_on(queue_of(self._jobs.database.identity, graph))}
