"""The one stream of a run's events, as a caller may see them. `/events`, Chat Completions and AG-UI all read it."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cogloom.core.events import Event, PlanChanged, TextArrived
from cogloom.core.plan_list import PlanList
from cogloom.server.auth import Caller
from cogloom.server.job_service import JobService
from cogloom.server.redaction import DRAFTS, Withholder
from cogloom.server.schemas import RunView
from cogloom.spec.program import Program
from cogloom.stores.notifier import Watcher
from cogloom.util.errors import StoreError

_NOT_FOR_ANYONE = {"origin", "sketch", "began_with"}  # A graph's files, and the values in them.
_NOT_FOR_USERS = _NOT_FOR_ANYONE | {"request", "error", "errors", "reason", "text", "native"}
_REST_SECONDS = 0.2


@dataclass(frozen=True)
class Shown:
    """An event, with only the fields that the caller may see."""

    type: str
    seq: int
    data: dict[str, Any]


class LiveEvents:
    """The events of a job that this process carries out. Only these have the pieces of an answer."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._queue = asyncio.Queue[Event | None]()
        self._is_read = True

    def add(self, event: Event) -> None:
        """Takes an event from the run, on any thread."""
        if self._is_read and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._queue.put_nowait, event)

    async def read_until(self, end: asyncio.Future[Any]) -> AsyncIterator[Event]:
        end.add_done_callback(lambda _: self._queue.put_nowait(None))
        try:
            while event := await self._queue.get():
                yield event
        finally:
            self._is_read = False  # The run goes on if its client has gone.
            end.cancel()


class RunStream:
    """Follows one run for one caller, whose right to see the run has been checked."""

    def __init__(self, jobs: JobService, watcher: Watcher, caller: Caller, program: Program, run_id: str) -> None:
        self._jobs = jobs
        self._watcher = watcher
        self._caller = caller
        self._run_id = run_id
        self._withheld = _withheld_from(caller, program)
        self._withholder = Withholder([])
        self._plans = PlanList()
        self._seq = 0  # Of the last recorded event that has been read.

    async def follow(
        self, live: LiveEvents | None = None, *, after: int = 0, types: Collection[str] | None = None
    ) -> AsyncIterator[Shown | RunView]:
        """Yields the events past `after` that have one of `types`, and last the run as it stands once it has stopped.

        It ends without the run if the server is stopping.
        """
        async for item in self._read(live):
            if isinstance(item, RunView):
                yield item
                continue
            for event in self._with_plan(item):
                if event.seq > after and (types is None or event.type in types):
                    yield self._show(event)

    async def _read(self, live: LiveEvents | None) -> AsyncIterator[Event | RunView]:
        if live:
            job_end = asyncio.ensure_future(self._watcher.until(self._run_id))
            async for event in live.read_until(job_end):
                for each in await self._put_in_order(event):
                    yield each
            if job_end.result() is None:
                return
        while progress := await self._watcher.until(self._run_id, past=self._seq):
            with suppress(StoreError):  # The stream waits for the store, as the run does.
                view = None
                if not progress.is_open:
                    view = await asyncio.to_thread(self._jobs.view, self._caller, self._run_id)
                if progress.events:
                    for event in await self._read_record():
                        yield event
                if view and view.status not in ("queued", "running"):
                    yield view
                    return
                if progress.is_open:
                    continue
            await asyncio.sleep(_REST_SECONDS)

    async def _read_record(self) -> list[Event]:
        return await asyncio.to_thread(self._jobs.record.events, self._run_id, self._seq)

    async def _put_in_order(self, event: Event) -> list[Event]:
        """Returns a live event after any recorded ones that come before it, as those of a resumed run do."""
        if isinstance(event, PlanChanged) or event.seq <= self._seq:
            return []
        if event.seq == self._seq + 1:
            return [event]
        try:
            recorded = await self._read_record()
        except StoreError:
            return []  # The record is read again later, and the reply is sent whole.
        return [*(earlier for earlier in recorded if earlier.seq < event.seq), event]

    def _with_plan(self, event: Event) -> Iterator[Event]:
        """Yields an event unless it is held back, and then the plan if the event has changed it."""
        if isinstance(event, TextArrived):
            # An error's text cannot be cut out of pieces, so a user then gets the reply whole.
            if not (self._caller.user and self._withholder.knows_an_error):
                yield event
            return
        self._seq = event.seq
        self._withholder.learn(event)
        yield event
        if plan := self._plans.follow(event):
            yield plan

    def _show(self, event: Event) -> Shown:
        withheld = set() if isinstance(event, TextArrived) else self._withheld
        data = event.model_dump(mode="json", exclude=withheld)
        if self._caller.user:
            data = self._withholder.applied_to(data)
        return Shown(event.type, event.seq, data)


def _withheld_from(caller: Caller, program: Program) -> set[str]:
    """Returns the fields of events that a caller may not see. Prompts, errors and drafts are not a user's."""
    if not caller.user:
        return _NOT_FOR_ANYONE
    if program.reviews_its_answer:
        return _NOT_FOR_USERS | DRAFTS
    return _NOT_FOR_USERS
