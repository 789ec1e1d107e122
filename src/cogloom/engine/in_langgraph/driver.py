"""Carries hosted runs on, one of the host's tasks at a time. The record says where a run is, and not the host."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.runnables import ensure_config
from langgraph.types import Command

from cogloom.core.approvals import ResumeInput
from cogloom.core.events import ENDED, RunResumed, RunStarted
from cogloom.core.run import Run
from cogloom.core.state import Values
from cogloom.core.stored_thread import StoredThread
from cogloom.engine.finish import finish
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.in_langgraph.exchange import input_of, outcome_of, values_of
from cogloom.engine.options import Options
from cogloom.engine.resume import resume
from cogloom.engine.run import first_frame, start_run
from cogloom.engine.session import Session
from cogloom.engine.state_graph import Walk
from cogloom.engine.threads import ThreadLock, changed_by_other_runs
from cogloom.engine.visit import run_visit
from cogloom.spec.bind_state import RUN_KEY
from cogloom.spec.program import Program
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from cogloom.stores.threads import room_of
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import CogloomError, Halt

WAIT = "cogloom_wait"
_CHECKPOINTER = "__pregel_checkpointer"  # Where LangGraph hands the outermost graph's checkpointer to each task.


@dataclass
class _HostedRun:
    walk: Walk
    due: list[Visit]  # Those of this step that no task has taken.
    at_work: int = 0  # How many of the host's tasks are running its visits.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Driver:
    def __init__(self, program: Program, interrupts: bool | None) -> None:
        self._program = program
        self._interrupts = interrupts
        self._runs: dict[str, _HostedRun] = {}
        self._opening: set[str] = set()

    async def visit(self, name: str, run_id: str, state: Values, options: Options) -> Command[Any]:
        """Runs the visits to a node that are due. The first task of a run here also begins or resumes it."""
        if run_id in self._opening:
            return Command()
        if run_id not in self._runs:
            self._opening.add(run_id)
            try:
                await self._end_abandoned()
                opened = await self._open_run(run_id, state, options)
            finally:
                self._opening.discard(run_id)
            return await self.go_on(opened, state, options, name)
        return await self._run_visits(self._runs[run_id], name, state)

    async def go_on(self, opened: Frame | Run, state: Values, options: Options, name: str = "") -> Command[Any]:
        """Carries on a run that has just begun or resumed. A Run is one that has stopped, and is only reported."""
        if isinstance(opened, Run):
            frame = await self._rebuild_frame(opened, options)
            return self._report_stop(opened, frame, state)
        with opened.session.at_work():
            walk = Walk(opened, run_visit)
            hosted = _HostedRun(walk, walk.step())
            self._runs[opened.session.start.run_id] = hosted
        if [visit.name for visit in hosted.due] == [name]:
            return await self._run_visits(hosted, name, state, has_turn=True)
        return await self._after_step(hosted, state)

    async def resume_run(
        self, paused: Mapping[str, Any], resume_input: ResumeInput, limits: Any, options: Options
    ) -> Frame | Run:
        """Resumes a run with the host's reply.

        A run that has moved on since it paused, as by `cogloom resume`, is taken as it now is.
        """
        run = await _read_run(paused["run_id"])
        if run is None or len(run.events) == paused["events"]:
            return await resume(paused["run_id"], self._program, resume_input, limits, options)
        return await self._take_up(run, options)

    async def _open_run(self, run_id: str, state: Values, options: Options) -> Frame | Run:
        run = await _read_run(run_id)
        if run is not None:
            return await self._take_up(run, options)
        given, options = input_of(state, self._program, options)
        return await start_run(self._program, given, replace(options, run_id=run_id))

    async def _take_up(self, run: Run, options: Options) -> Frame | Run:
        """Resumes a recorded run with no new input, unless it has ended."""
        if run.status in ENDED:
            return run
        return await resume(run.run_id, self._program, ResumeInput(), {}, options)

    async def _run_visits(self, hosted: _HostedRun, name: str, state: Values, has_turn: bool = False) -> Command[Any]:
        """Runs the visits to a node that are due. The task that ends last in a step says where the host goes next."""
        frame = hosted.walk.frame
        visits = [visit for visit in hosted.due if visit.name == name]
        hosted.due = [visit for visit in hosted.due if visit.name != name]
        if not visits:
            return Command()
        with frame.session.at_work():
            hosted.at_work += 1
            try:
                async with hosted.turn:
                    if hosted.at_work == 1 and not has_turn:
                        await _take_turn(frame)
                steps = await asyncio.gather(*map(hosted.walk.run_visit, visits))
            except BaseException as error:
                if self._runs.pop(frame.session.start.run_id, None):
                    await finish(frame, error)
                raise
            finally:
                hosted.at_work -= 1
        hosted.due += [visit for step in steps for visit in step]
        if hosted.at_work or len(hosted.due) < len(hosted.walk.under_way):
            return Command()
        return await self._after_step(hosted, state)

    async def _after_step(self, hosted: _HostedRun, state: Values) -> Command[Any]:
        """Sends the host on to the nodes that are due, or ends the run if none is."""
        frame = hosted.walk.frame
        error = hosted.walk.stopped_by
        if hosted.due:
            await frame.session.thread.release()  # The host may never come back.
            update = values_of(frame, state) | {RUN_KEY: {"run_id": frame.session.start.run_id}}
            return Command(update=update, goto=list(dict.fromkeys(visit.name for visit in hosted.due)))
        del self._runs[frame.session.start.run_id]
        with frame.session.at_work():
            await finish(frame, error)
        if error and not isinstance(error, Halt):
            raise error
        return self._report_stop(Run.of(frame.session.events), frame, state)

    def _report_stop(self, run: Run, frame: Frame, state: Values) -> Command[Any]:
        """Gives the host the outcome of a run that has stopped. Raises CogloomError if nothing may run after it."""
        is_paused = run.status in ("waiting", "limit")
        goes_on = is_paused and self._can_interrupt()
        if self._interrupts is not False and not goes_on and run.status not in ("completed", "escalated"):
            raise CogloomError(_why_the_host_stops(run))
        update = outcome_of(run, frame, state, goes_on=goes_on)
        return Command(update=update, goto=[WAIT] if goes_on else [])

    def _can_interrupt(self) -> bool:
        if self._interrupts is not None:
            return self._interrupts
        return bool(ensure_config()["configurable"].get(_CHECKPOINTER))

    async def _rebuild_frame(self, run: Run, options: Options) -> Frame:
        """Rebuilds a recorded run's frame, for its state alone."""
        record = Record(await run_off_loop(open_database))
        start = run.events[0]
        assert isinstance(start, RunStarted)
        lease = record.lease(run.run_id)
        lock = ThreadLock(record.database, None)
        session = Session(self._program, record, lease, start, options, lock)
        session.take_up(run.events, {})
        return first_frame(session, StoredThread())

    async def _end_abandoned(self) -> None:
        """Cancels the idle runs that are out of time, since a host that stops between two nodes does not say so."""
        for run_id, hosted in list(self._runs.items()):
            frame = hosted.walk.frame
            if not hosted.at_work and frame.budget.seconds > frame.limits.seconds and run_id in self._runs:
                del self._runs[run_id]
                await finish(frame, asyncio.CancelledError())


def _why_the_host_stops(run: Run) -> str:
    why = f'The run "{run.run_id}" did not reach its end ({run.status}), so nothing after it may run. {run.reason}'
    if run.status == "cancelled":
        return why
    return f"{why} With a checkpointer, your app would pause here. With compile(interrupts=False), it would go on."


async def _read_run(run_id: str) -> Run | None:
    record = Record(await run_off_loop(open_database))
    return await run_off_loop(lambda: Run.of(record.events(run_id)) if record.has(run_id) else None)


async def _take_turn(frame: Frame) -> None:
    """Locks a run's thread again, and takes in what other runs have written to it meanwhile."""
    session = frame.session
    if session.start.thread is None:
        return
    await session.thread.acquire()
    stored = await run_off_loop(session.record.thread_values, session.start.user, room_of(session.start))
    changed = changed_by_other_runs(frame.program, session.events, stored)
    if changed:
        event = RunResumed(update=changed)
        session.emit(event)
        frame.branches.apply(event)
        session.unread |= changed.keys()
