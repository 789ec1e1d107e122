"""Carries jobs out, in a server or on a worker. Any of them can be done again after a crash, and repeats nothing."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cogloom.core.approvals import ResumeInput, is_recorded_as
from cogloom.core.events import ENDED, ChatTurn, Event, RunFinished, RunStarted
from cogloom.core.run import Run
from cogloom.engine.frame import Frame
from cogloom.engine.models import prepare_models
from cogloom.engine.options import Options
from cogloom.engine.resources import RunResources
from cogloom.engine.resume import resume
from cogloom.engine.run import run_until_stop, start_run
from cogloom.evals.playing.program_subject import discard_memory
from cogloom.evals.playing.remote import play_job, version_of
from cogloom.hooks.agents import running, start_agents
from cogloom.models.factory import override
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import Program
from cogloom.stores.database import CASES, RUN_PATIENCE, Database, patience
from cogloom.stores.jobs import Job, Jobs
from cogloom.stores.leases import LeaseLost, fences
from cogloom.stores.record import Record
from cogloom.util.concurrency import invoke, on_shared_loop, set_during
from cogloom.util.errors import InputError, StoreError, Unavailable
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text

MOST_TAKEOVERS = 10
_LOOK_SECONDS = 0.25  # Between looks for jobs that were cancelled.
_TIDYING_SECONDS = 10


@dataclass(frozen=True)
class Unstored:
    """What only the process that accepted a job has."""

    tool_context: Mapping[str, Any] | None = None
    listener: Callable[[Event], None] | None = None


class JobExecutor:
    """Carries out the jobs of some graphs. Use it on the shared loop."""

    def __init__(self, database: Database, programs: Mapping[str, Program], options: Options) -> None:
        self._programs = programs
        self._options = options
        self._jobs = Jobs(database)
        self._record = Record(database)
        self._keeper = RunResources()
        self._at_work: dict[str, asyncio.Task[Any]] = {}
        self._cancelled: set[str] = set()
        self._looking: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Loads the models, and starts agents' services and tasks, before any work is taken."""
        for program in self._programs.values():
            version_of(program)  # Kept as it is now, whatever becomes of its files.
            await prepare_models(program, self._options)
            roles = Roles(override(self._options.model)).within(program)
            await start_agents(self._keeper, program, roles, self._jobs.database.folder)
        self._looking = asyncio.create_task(self._look_for_cancellations())

    async def services_of(self, graph: str) -> list[dict[str, Any]]:
        runtime = running(self._keeper, self._programs[graph])
        return await runtime.services.health() if runtime else []

    async def closed(self, seconds: float) -> None:
        """Gives the jobs in hand some seconds to end, and closes the executor.

        Call it from another loop, which keeps the deadline even if a store that is away is holding this one up.
        """
        with suppress(TimeoutError):
            await asyncio.wait_for(on_shared_loop(self._close(seconds)), seconds + _TIDYING_SECONDS)

    async def _close(self, seconds: float) -> None:
        """Interrupts what has not ended within `seconds`. Its job stays for the next process."""
        if self._at_work:
            await asyncio.wait(self._at_work.values(), timeout=seconds)
        unfinished = list(self._at_work.values())
        for task in unfinished:
            task.cancel()
        if unfinished:
            await asyncio.wait(unfinished)
        if self._looking:
            self._looking.cancel()
        await self._keeper.close()

    async def _look_for_cancellations(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if not self._at_work:
                continue
            with suppress(StoreError):
                for id in await invoke(self._jobs.cancelled_among, list(self._at_work)):
                    if id in self._at_work and id not in self._cancelled:
                        self._cancelled.add(id)
                        self._at_work[id].cancel()

    async def carry_out(self, id: str, ticket: str, unstored: Unstored | None = None) -> bool:
        """Does a job. Returns False if another process has it, so that it should be tried again later."""
        lease = self._jobs.lease(id)
        task = asyncio.current_task()
        assert task
        with set_during(patience, RUN_PATIENCE), set_during(fences, (lease,)):
            if id in self._at_work or not lease.try_to_take():
                return False
            self._at_work[id] = task
            try:
                job = self._jobs.get(id)
                if job is None or job.ticket != ticket or job.outcome:
                    return True
                return await self._attempt(job, unstored or Unstored())
            finally:
                del self._at_work[id]
                self._cancelled.discard(id)
                lease.release()

    async def _attempt(self, job: Job, unstored: Unstored) -> bool:
        try:
            if job.takeovers >= MOST_TAKEOVERS:
                raise InputError(f"It was cut short {MOST_TAKEOVERS} times. Find the cause, and resume it.", "gave-up")
            if not job.is_cancelled:
                await self._do_work(job, unstored)
        except asyncio.CancelledError:
            if job.id not in self._cancelled:
                raise
            self._at_work[job.id].uncancel()
        except InputError as error:
            if error.code == "busy":
                return False
            self._jobs.change(job, outcome={"refusal": str(error), "code": error.code})
            return True
        except Exception as error:
            if not isinstance(error, Unavailable | LeaseLost):
                self._count_takeover(job)
            raise
        is_cancelled = job.is_cancelled or job.id in self._cancelled
        if job.kind != "case" and is_cancelled:
            end_as_cancelled(self._record, job)
        elif job.kind != "case" or is_cancelled:  # A case's outcome stays until its eval has saved it.
            self._jobs.remove(job)
        return True

    async def _do_work(self, job: Job, unstored: Unstored) -> None:
        if job.kind == "case":
            await self._play_case(job)
        else:
            await self._carry_run_on(job, unstored)

    async def _play_case(self, job: Job) -> None:
        if self._record.has(f"{job.ticket}-1"):
            self._count_takeover(job)
        outcome = await play_job(job, self._programs[job.graph], self._options.model)
        folder = self._jobs.database.folder / CASES / job.ticket
        if folder.exists():
            await invoke(discard_memory, folder)
        self._jobs.change(job, outcome=outcome.as_json())

    async def _carry_run_on(self, job: Job, unstored: Unstored) -> None:
        resources = RunResources(self._keeper)
        options = self._options.with_host(
            resources=resources, listener=unstored.listener, streams=bool(unstored.listener)
        )
        try:
            frame = await self._open_run(job, options, unstored.tool_context)
            if frame:
                await run_until_stop(frame)
        finally:
            await resources.close()

    def _count_takeover(self, job: Job) -> None:
        self._jobs.change(job, takeovers=job.takeovers + 1)

    async def _open_run(self, job: Job, options: Options, tool_context: Mapping[str, Any] | None) -> Frame | None:
        """Begins or resumes a job's run. Returns None if the run has nothing left to do."""
        request = job.request
        length = self._record.lengths([job.id]).get(job.id, 0)
        # Whether an earlier attempt at this job has stored any event. Another process may have resumed the run too.
        has_begun = length > request.get("after", 0) and self._has_recorded_decisions(job)
        if tool_context is None and not has_begun:
            tool_context = request["tool_context"]
            if MASK in as_text(tool_context):
                raise InputError("The server stopped before it began, and its tool context had a secret. Ask again.")
        options = replace(options, tool_context=tool_context, unattended=request["unattended"])
        if not length:
            return await self._begin_run(job, options)
        if not has_begun:
            return await self._resume_run(job, ResumeInput(**request["said"]), request["limits"], options)

        last_event = self._record.events(job.id, length - 1)[-1]
        if getattr(last_event, "status", "interrupted") != "interrupted":
            return None
        if not self._record.lease(job.id).is_held:
            self._count_takeover(job)
        return await self._resume_run(job, ResumeInput(), {}, options)

    def _has_recorded_decisions(self, job: Job) -> bool:
        recorded = self._record.decisions(job.id)
        return all(is_recorded_as(decision, recorded.get(id)) for id, decision in job.decisions.items())

    async def _begin_run(self, job: Job, options: Options) -> Frame:
        request = job.request
        chat = ChatTurn.model_validate(request["chat"]) if request.get("chat") else None
        options = replace(
            options,
            run_id=job.id,
            user=job.owner,
            thread=request["thread"],
            world=request["world"],
            tags=request.get("tags"),
            earlier=request["earlier"],
            has_own_memory=request.get("has_own_memory", False),
            chat=chat,
        )
        return await start_run(self._programs[job.graph], request["input"], options)

    async def _resume_run(
        self, job: Job, decisions: ResumeInput, limits: Mapping[str, Any], options: Options
    ) -> Frame | None:
        options = replace(options, user=job.request.get("as_user"))
        opened = await resume(job.id, self._programs[job.graph], decisions, limits, options)
        return opened if isinstance(opened, Frame) else None


def end_as_cancelled(record: Record, job: Job) -> None:
    """Ends a cancelled job's run, or gives the job a refusal if it has no run yet."""
    if record.has(job.id):
        cancel_in_record(record, job.id)
        Jobs(record.database).remove(job)
    else:
        Jobs(record.database).change(job, outcome={"refusal": "It was cancelled before it began.", "code": "cancelled"})


def cancel_in_record(record: Record, run_id: str) -> None:
    """Ends for good a run that nobody is running."""
    lease = record.lease(run_id)
    lease.take()
    try:
        run = Run.of(record.events(run_id))
        start = run.events[0]
        if isinstance(start, RunStarted) and run.status not in ENDED:
            results = run.model_dump(include={"answer", "output", "sources", "confidence", "unresolved"})
            place = {"seq": len(run.events) + 1, "time": time.time(), "seconds": run.usage.seconds}
            end = RunFinished(status="cancelled", reason="It was cancelled.", **results, **place)
            record.append(start, [(end, {})])
    finally:
        lease.release()
