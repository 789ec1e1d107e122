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
from cogloom.engine.finish import finish
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.in_langgraph.exchange import input_of, outcome_of, values_of
from cogloom.engine.options import Options
from cogloom.engine.resume import resume
from cogloom.engine.run import begin, first_frame
from cogloom.engine.session import Session
from cogloom.engine.state_graph import Walk
from cogloom.engine.threads import ThreadLock, changed_since
from cogloom.engine.visit import run_visit
from cogloom.spec.bind_state import RUN_KEY
from cogloom.spec.program import Program
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from cogloom.stores.threads import room_of
from cogloom.util.concurrency import unblocked
from cogloom.util.errors import CogloomError, Halt

WAIT = "cogloom_wait"
_CHECKPOINTER = "__pregel_checkpointer"  # Where LangGraph hands the outermost graph's checkpointer to each task.


@dataclass
class _Hosted:
    walk: Walk
    due: list[Visit]  # Those of this step that no task has taken.
    at_work: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Driver:
    def __init__(self, program: Program, interrupts: bool | None) -> None:
        self._program, self._interrupts = program, interrupts
        self._runs: dict[str, _Hosted] = {}
        self._opening: set[str] = set()

    async def visit(self, name: str, run_id: str, state: Values, options: Options) -> Command[Any]:
        """Makes the visits to that node that are due. The first task of a run here also begins or resumes it."""
        if run_id in self._opening:
            return Command()
        if run_id not in self._runs:
            self._opening.add(run_id)
            try:
                await self._end_abandoned()
                opened = await self._opened(run_id, state, options)
            finally:
                self._opening.discard(run_id)
            return await self.go_on(opened, state, options, name)
        return await self._make(self._runs[run_id], name, state)

    async def go_on(self, opened: Frame | Run, state: Values, options: Options, name: str = "") -> Command[Any]:
        if isinstance(opened, Run):
            return self._stopped(opened, await self._as_recorded(opened, options), state)
        with opened.session.at_work():
            walk = Walk(opened, run_visit)
            hosted = self._runs[opened.session.start.run_id] = _Hosted(walk, walk.step())
        if [visit.name for visit in hosted.due] == [name]:
            return await self._make(hosted, name, state, has_turn=True)
        return await self._after_step(hosted, state)

    async def resumed(self, ended: Mapping[str, Any], said: ResumeInput, limits: Any, options: Options) -> Frame | Run:
        """A run that has moved on since it stopped, as by `cogloom resume`, is taken as it now is."""
        run = await _recorded(ended["run_id"])
        if run is None or len(run.events) == ended["events"]:
            return await resume(ended["run_id"], self._program, said, limits, options)
        return run if run.status in ENDED else await resume(run.run_id, self._program, ResumeInput(), {}, options)

    async def _opened(self, run_id: str, state: Values, options: Options) -> Frame | Run:
        if (run := await _recorded(run_id)) is None:
            given, options = input_of(state, self._program, options)
            return await begin(self._program, given, replace(options, run_id=run_id))
        return run if run.status in ENDED else await resume(run_id, self._program, ResumeInput(), {}, options)

    async def _make(self, hosted: _Hosted, name: str, state: Values, has_turn: bool = False) -> Command[Any]:
        frame, visits = hosted.walk.frame, [visit for visit in hosted.due if visit.name == name]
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

    async def _after_step(self, hosted: _Hosted, state: Values) -> Command[Any]:
        frame, error = hosted.walk.frame, hosted.walk.stopped_by
        if hosted.due:
            await frame.session.thread.release()  # The host may never come back.
            update = values_of(frame, state) | {RUN_KEY: {"run_id": frame.session.start.run_id}}
            return Command(update=update, goto=list(dict.fromkeys(visit.name for visit in hosted.due)))
        del self._runs[frame.session.start.run_id]
        with frame.session.at_work():
            await finish(frame, error)
        if error and not isinstance(error, Halt):
            raise error
        return self._stopped(Run.of(frame.session.events), frame, state)

    def _stopped(self, run: Run, frame: Frame, state: Values) -> Command[Any]:
        is_paused = run.status in ("waiting", "limit")
        goes_on = is_paused and self._can_interrupt()
        if self._interrupts is not False and not goes_on and run.status not in ("completed", "escalated"):
            raise CogloomError(_why_the_host_stops(run))
        return Command(update=outcome_of(run, frame, state, goes_on=goes_on), goto=[WAIT] if goes_on else [])

    def _can_interrupt(self) -> bool:
        if self._interrupts is not None:
            return self._interrupts
        return bool(ensure_config()["configurable"].get(_CHECKPOINTER))

    async def _as_recorded(self, run: Run, options: Options) -> Frame:
        """For its state alone."""
        record, start = Record(await unblocked(open_database)), run.events[0]
        assert isinstance(start, RunStarted)
        lease, lock = record.lease(run.run_id), ThreadLock(record.database, None)
        session = Session(self._program, record, lease, start, options, lock)
        session.take_up(run.events, {})
        return first_frame(session, [])

    async def _end_abandoned(self) -> None:
        """A host that stops between two nodes does not say so."""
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


async def _recorded(run_id: str) -> Run | None:
    record = Record(await unblocked(open_database))
    return await unblocked(lambda: Run.of(record.events(run_id)) if record.has(run_id) else None)


async def _take_turn(frame: Frame) -> None:
    session = frame.session
    if session.start.thread is None:
        return
    await session.thread.acquire()
    stored = await unblocked(session.record.thread_values, session.start.user, room_of(session.start))
    if changed := changed_since(frame.program, session.events, stored):
        session.emit(moved := RunResumed(update=changed))
        frame.branches.apply(moved)
        session.unread |= changed.keys()
