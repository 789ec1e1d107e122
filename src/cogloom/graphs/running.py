"""A run from its arguments to its last event."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from cogloom.core.concurrency import unblocked
from cogloom.core.decisions import Pending
from cogloom.core.errors import (
    CogloomError,
    Halt,
    InputError,
    LimitReached,
    StoreError,
    Unavailable,
    Waiting,
    blamed_call,
)
from cogloom.core.escalation import escalation_in
from cogloom.core.events import Assessed, RunFinished, RunResumed, RunStarted, Status
from cogloom.core.items import DEFAULT_USER
from cogloom.core.run import Run, findings_in
from cogloom.core.state import Values
from cogloom.graphs import inputs, turns
from cogloom.graphs.attending import announce_processed
from cogloom.graphs.compiling import walk
from cogloom.graphs.frame import Frame
from cogloom.graphs.program import Program
from cogloom.graphs.remembering import assessing_part, is_excused, keep_what_was_said
from cogloom.graphs.session import Options, Session
from cogloom.graphs.threads import Conflict, ThreadLock
from cogloom.graphs.visiting import visit
from cogloom.models.opening import override_name
from cogloom.stores import threads
from cogloom.stores.database import open_database
from cogloom.stores.leases import Lease
from cogloom.stores.record import Erased, Record

STOPS = (CogloomError, Halt, asyncio.CancelledError)


def new_run_id() -> str:
    return secrets.token_hex(6)


async def begin(program: Program, given: str | Mapping[str, Any], options: Options) -> Frame:
    """Raises InputError if the run cannot start. Once it has, its outcome is a value."""
    values = inputs.accepted(program, inputs.with_attachments(given, options.attachments))
    inputs.check_options(options)
    record = Record(await unblocked(open_database, options.folder))
    agent = program.character.name if program.character else None
    room = (
        None
        if options.thread is None
        else threads.room(options.user or DEFAULT_USER, options.world, agent, options.thread)
    )
    while True:
        lock = ThreadLock(record.database, room)
        await lock.acquire()
        try:
            return await _begun(program, values, options, record, room, lock)
        except BaseException as error:
            await lock.release()
            if not isinstance(error, Erased):
                raise


async def _begun(
    program: Program, values: Values, options: Options, record: Record, room: str | None, lock: ThreadLock
) -> Frame:
    user, thread = options.user or DEFAULT_USER, options.thread
    agent = program.character.name if program.character else None

    def read(room: str) -> tuple[int | None, Values, tuple[list[Any], int], list[Pending]]:
        return (
            record.erasures(),
            record.thread_values(user, room),
            record.conversation(room),
            record.waiting_in(user, room),
        )

    erasures, carried, (history, last_row), waiting = await unblocked(read, room) if room else (None, {}, ([], 0), [])
    start = RunStarted(
        run_id=options.run_id or new_run_id(),
        graph=program.name,
        user=user,
        thread=thread,
        world=options.world,
        agent=agent,
        eval_id=options.eval_id,
        values=inputs.carried_in(program, carried, options) | values,
        earlier=list(options.earlier),
        history=last_row,
        waiting=waiting,
        origin=program.origin,
        shape=program.shape,
        sketch=program.sketch_text,
        model=override_name(options.model),
        unattended=options.unattended,
    )
    inputs.require_inputs(program, start.values)
    async with opening(program, record, record.lease(start.run_id), start, options, lock) as session:
        kept = {key: value for key, value in values.items() if program.keys[key].scope == "thread"}
        await session.create([start], kept | {"messages": _said(start.values, start)}, carried, erasures)
        return first_frame(session, history)


@asynccontextmanager
async def opening(
    program: Program, record: Record, lease: Lease, start: RunStarted, options: Options, lock: ThreadLock | None = None
) -> AsyncIterator[Session]:
    """A prepared session that holds the lease. It is closed only if the run does not get under way."""
    session = Session(program, record, lease, start, options, lock or ThreadLock(record.database, None))
    try:
        await unblocked(lease.take)
        await session.prepare()
        yield session
    except BaseException:
        await session.close()
        raise


def first_frame(session: Session, history: list[Any]) -> Frame:
    start = session.start
    given = dict(start.values)
    for event in session.events:
        if isinstance(event, RunResumed) and "input" in event.update:  # A fork that asks something else.
            given["input"] = event.update["input"]
    messages = [*history, *start.earlier, *threads.notices_of(start), *_said(given, start)]
    values = session.secrets.scrub(start.values | {"messages": messages})
    return Frame(session, session.program, values, said=session.secrets.scrub(_said(given, start)))


def _said(given: Values, start: RunStarted) -> list[Any]:
    text, name = given.get("input"), {"name": start.user} if start.world else {}
    return [*given.get("messages", []), *([{"role": "user", **name, "content": text}] if text else [])]


async def carry_on(frame: Frame) -> Run:
    with frame.session.at_work():
        try:
            await walk(frame, visit)
        except STOPS as error:
            await finish(frame, error)
            if isinstance(error, asyncio.CancelledError | StoreError):
                raise
        else:
            await finish(frame, None)
        finally:
            await frame.session.close()
    return Run.of(frame.session.events)


async def catch_up(program: Program, options: Options) -> list[Run]:
    """Assesses what the gates have held back in a thread, a stretch at a time."""
    if options.thread is None:
        raise InputError("Name the thread to catch up on. A run with no thread catches up by itself.")
    part, runs = assessing_part(program), list[Run]()
    options = replace(options, is_catching_up=True, run_id=None)
    while part and (not runs or any(isinstance(event, Assessed) and event.is_behind for event in runs[-1].events)):
        runs.append(await carry_on(await begin(part, "", options)))
    return runs


async def finish(frame: Frame, stopped_by: BaseException | None) -> None:
    session, values = frame.session, frame.values
    if isinstance(stopped_by, LimitReached | asyncio.CancelledError) and is_excused(frame, stopped_by):
        stopped_by = None
    if stopped_by is None:
        await unblocked(keep_what_was_said, frame)
    status, reason = _ending(values, stopped_by)
    answer, sources = values.get("answer"), values["sources"]
    if stopped_by and not sources:
        sources = list(dict.fromkeys(source for found in findings_in(session.events) for source in found.sources))
    unmade = [
        f"The approved call of {pending.tool} was never made, because the model did not ask for it again."
        for pending in (() if stopped_by else session.past.approved_and_unmade)
    ]
    unsettled = [] if status == "waiting" else session.unsettled.unresolved
    reply = {"role": "assistant", "content": answer}
    is_said = not answer or stopped_by or reply in frame.said
    finished = RunFinished(
        status=status,
        reason=reason,
        bad_input=isinstance(stopped_by, InputError),
        conflict=isinstance(stopped_by, Conflict),
        failed_call=blamed_call(stopped_by) if status == "failed" else None,
        answer=answer,
        output=values.get(frame.program.output),
        sources=sources,
        confidence=frame.written.get("confidence"),  # The starting value says nothing about this run.
        unresolved=[*values["unresolved"], *unmade, *unsettled, *([] if stopped_by else turns.unseen(session.events))],
        pending=list(session.pending.values()) if status == "waiting" else [],
        seconds=frame.budget.seconds,
    )
    session.error = stopped_by
    try:
        said = [*turns.tool_messages(session), *([] if is_said else [reply])]
        session.emit(finished, for_thread={"messages": said} if said else {})
        # One that is cancelled does not wait long for a store that is away.
        with suppress(TimeoutError):
            await asyncio.wait_for(
                session.writer.saved(), 3 if isinstance(stopped_by, asyncio.CancelledError) else None
            )
        if not isinstance(stopped_by, asyncio.CancelledError | Waiting):
            await announce_processed(frame, status)
    finally:
        await session.close()


def _ending(values: Values, stopped_by: BaseException | None) -> tuple[Status, str | None]:
    if stopped_by is None:
        reason = escalation_in(values)
        return "escalated" if reason else "completed", reason
    if isinstance(stopped_by, Waiting):
        return "waiting", "The run is waiting for a person."
    if isinstance(stopped_by, asyncio.CancelledError):
        return "interrupted", "The run was interrupted."
    if isinstance(stopped_by, Unavailable):
        return "interrupted", str(stopped_by)
    return "limit" if isinstance(stopped_by, Halt) else "failed", str(stopped_by)
