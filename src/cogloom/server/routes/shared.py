"""What the routes share: the job service, the dispatcher, and waiting for runs."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from cogloom.engine.options import Options
from cogloom.server.auth import Caller
from cogloom.server.chats import ChatService
from cogloom.server.dispatcher import Dispatcher
from cogloom.server.executor import Unstored
from cogloom.server.job_service import Accepted, JobService
from cogloom.server.schemas import Refusal, Resume, RunView, Start
from cogloom.spec.program import Program
from cogloom.stores.database import Database
from cogloom.stores.jobs import Job
from cogloom.stores.notifier import Watcher
from cogloom.util.errors import InputError

_WATCHERS_A_RUN = 4
SETTLING_SECONDS = 10


class Service:
    def __init__(self, database: Database, programs: Mapping[str, Program], options: Options, most_runs: int) -> None:
        self.dispatcher = Dispatcher(database, programs, options)
        self.watcher = Watcher(database)
        self.jobs = JobService(database, programs, most_runs, self.dispatcher.is_local)
        self.chats = ChatService(self.jobs)
        self.options = options

    def require_room(self, *, for_work: bool) -> None:
        if for_work and self.dispatcher.is_draining:
            raise Refusal(503, "draining", "The server is stopping. Try again soon, or at another.")
        if len(self.watcher) >= max(_WATCHERS_A_RUN * self.jobs.most_runs, 64):
            raise Refusal(429, "overloaded", "Too many requests are waiting on runs. Try again soon.")

    def dispatch(self, job: Job, unstored: Unstored) -> None:
        self.dispatcher.dispatch(job.id, job.ticket, job.graph, unstored)

    async def start(self, caller: Caller, body: Start) -> Accepted:
        self.require_room(for_work=True)
        accepted = await asyncio.to_thread(self.jobs.start, caller, body)
        if accepted.job:
            self.dispatch(accepted.job, Unstored(body.tool_context))
        return accepted

    async def resume(self, caller: Caller, run_id: str, body: Resume, unstored: Unstored) -> Job | None:
        """Resumes a run, and returns its job, or None if nothing was new. Raises InputError if the run refuses."""
        self.require_room(for_work=True)
        job = await asyncio.to_thread(self.jobs.resume, caller, run_id, body)
        if job is None:
            return None
        self.dispatch(job, unstored)
        await self.watcher.until(run_id, past=job.request["after"], seconds=SETTLING_SECONDS)
        # Only whoever has the tools can tell whether an edit fits.
        stored = await asyncio.to_thread(self.jobs.jobs.get, run_id)
        if stored and stored.ticket == job.ticket and stored.outcome:
            await asyncio.to_thread(self.jobs.jobs.remove, job)
            raise InputError(stored.outcome["refusal"], stored.outcome["code"])
        await asyncio.to_thread(self.jobs.require_not_overtaken, job)
        return job

    async def wait_for_decisions(self, run_id: str) -> None:
        """Waits a while for the record to have any decisions that are so far only in the run's job."""
        job = await asyncio.to_thread(self.jobs.jobs.get, run_id)
        if job and job.kind == "resume":
            await self.watcher.until(run_id, past=job.request["after"], seconds=SETTLING_SECONDS)

    async def view(self, caller: Caller, run_id: str, wait: float | None = 0) -> RunView:
        """Returns a run once it has stopped, or else after `wait` seconds. None waits for as long as it takes."""
        if wait != 0:
            await self.watcher.until(run_id, seconds=wait)
        return await asyncio.to_thread(self.jobs.view, caller, run_id)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caller(request: Request, _: Annotated[Any, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    caller: Caller = request.state.caller
    return caller


Served = Annotated[Service, Depends(_service)]
Calling = Annotated[Caller, Depends(_caller)]
