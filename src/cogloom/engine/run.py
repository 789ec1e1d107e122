"""Starts a run, and carries it on to its end or its next stop."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from cogloom.core.approvals import Pending
from cogloom.core.events import RunResumed, RunStarted
from cogloom.core.items import DEFAULT_USER
from cogloom.core.run import Run
from cogloom.core.state import Values
from cogloom.engine import inputs
from cogloom.engine.finish import finish
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options, check_options
from cogloom.engine.session import Session
from cogloom.engine.state_graph import walk
from cogloom.engine.threads import ThreadLock
from cogloom.engine.visit import run_visit
from cogloom.models.factory import override_name
from cogloom.spec.program import Program
from cogloom.stores import threads
from cogloom.stores.connect import open_database
from cogloom.stores.leases import Lease
from cogloom.stores.record import Erased, Record
from cogloom.util.concurrency import unblocked
from cogloom.util.errors import CogloomError, Halt, LimitReached, StoreError

STOPS = (CogloomError, Halt, asyncio.CancelledError)


def new_run_id() -> str:
    return secrets.token_hex(6)


async def begin(program: Program, given: str | Mapping[str, Any], options: Options) -> Frame:
    """Raises InputError if the run cannot start. Once it has, its outcome is a value."""
    values = inputs.accepted(program, inputs.with_attachments(given, options.attachments))
    check_options(options)
    batch = options.case.batch if options.thread is None else None
    record = batch or Record(await unblocked(open_database, options.host.folder))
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
    if options.has_own_history:
        carried, history, last_row = {key: value for key, value in carried.items() if key != "compacted"}, [], 0
    start = RunStarted(
        run_id=options.run_id or new_run_id(),
        graph=program.name,
        user=user,
        thread=thread,
        world=options.world,
        agent=agent,
        eval_id=options.case.eval_id,
        values=inputs.carried_in(program, carried, options) | values,
        earlier=list(options.earlier),
        history=last_row,
        waiting=options.chat.waiting if options.chat else waiting,
        origin=program.origin,
        shape=program.shape,
        sketch=program.sketch_text,
        model=override_name(options.model),
        unattended=options.unattended,
        holds_actions=any(hook.holds_actions for hook in options.hooks),
        chat=options.chat,
        has_own_memory=options.has_own_memory,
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


def first_frame(session: Session, history: list[Any], at: str | None = None) -> Frame:
    start = session.start
    given = dict(start.values)
    for event in session.events:
        if (
            isinstance(event, RunResumed) and not event.scope and "input" in event.update
        ):  # A fork that asks something else.
            given["input"] = event.update["input"]
    messages = [*history, *start.earlier, *threads.notices_of(start), *_said(given, start)]
    values = session.secrets.scrub(start.values | {"messages": messages})
    return Frame(session, session.program, values, said=session.secrets.scrub(_said(given, start)), start=at)


def _said(given: Values, start: RunStarted) -> list[Any]:
    text, name = given.get("input"), {"name": start.user} if start.world else {}
    return [*given.get("messages", []), *([{"role": "user", **name, "content": text}] if text else [])]


async def carry_on(frame: Frame) -> Run:
    with frame.session.at_work():
        try:
            await walk(frame, run_visit)
        except STOPS as error:
            await finish(frame, error)
            is_outer_limit = isinstance(error, LimitReached) and frame.budget.draws_on(error.budget)
            if is_outer_limit or isinstance(error, asyncio.CancelledError | StoreError):
                raise
        else:
            await finish(frame, None)
        finally:
            await frame.session.close()
    return Run.of(frame.session.events)
