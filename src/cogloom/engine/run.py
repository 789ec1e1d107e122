"""Starts a run, and carries it on to its end or its next stop."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from cogloom.core.approvals import Pending
from cogloom.core.events import RunStarted
from cogloom.core.items import DEFAULT_USER
from cogloom.core.run import Run
from cogloom.core.state import Values
from cogloom.core.stored_thread import RecentMessages, StoredThread
from cogloom.engine import inputs
from cogloom.engine.finish import finish
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options, check_options
from cogloom.engine.past_run import thread_of
from cogloom.engine.session import Session
from cogloom.engine.state_graph import walk
from cogloom.engine.threads import ThreadLock
from cogloom.engine.visit import run_visit
from cogloom.spec.app_graph import find_input_key
from cogloom.spec.program import Program
from cogloom.stores import threads
from cogloom.stores.connect import open_database
from cogloom.stores.leases import Lease
from cogloom.stores.record import Erased, Record
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import CogloomError, Halt, LimitReached, StoreError

STOPS = (CogloomError, Halt, asyncio.CancelledError)


def new_run_id() -> str:
    return secrets.token_hex(6)


async def start_run(program: Program, given: str | Mapping[str, Any], options: Options) -> Frame:
    """Checks the input, waits for other runs of the thread, records the run's start, and returns its frame.

    No node runs until the frame is passed to `run_until_stop`. Raises InputError if the run cannot start.
    """
    values = inputs.accepted(program, inputs.with_attachments(given, options.attachments))
    check_options(options)
    record = await _open_record(options)
    thread_key = None
    if options.thread is not None:
        thread_key = threads.room(options.user or DEFAULT_USER, options.world, _agent_of(program), options.thread)
    while True:
        lock = ThreadLock(record.database, thread_key)
        await lock.acquire()  # Once the run has started, its session releases the lock.
        try:
            return await _record_start(program, values, options, record, thread_key, lock)
        except Erased:  # A user was erased after the thread was read, so read it again.
            await lock.release()
        except BaseException:
            await lock.release()
            raise


async def _open_record(options: Options) -> Record:
    """Returns where to record the run. An eval's runs that have no thread share a batch, and so their commits."""
    if options.case.batch and options.thread is None:
        return options.case.batch
    return Record(await run_off_loop(open_database, options.host.folder))


def _input_key_of_app(program: Program) -> str | None:
    for node in program.nodes.values():
        if node.foreign and node.foreign.stands_alone:
            return find_input_key(node.foreign) or ""
    return None


def _agent_of(program: Program) -> str | None:
    return program.character.name if program.character else None


@dataclass(frozen=True)
class _Thread:
    """What a run's thread holds when the run begins."""

    erasures: int | None = None  # How many users had been erased when it was read.
    values: Values = field(default_factory=dict)
    history: StoredThread = field(default_factory=StoredThread)
    waiting: list[Pending] = field(default_factory=list)  # What its earlier runs still ask of a person.


def _read_thread(record: Record, thread_key: str, options: Options) -> _Thread:
    user = options.user or DEFAULT_USER
    erasures = record.erasures()
    values = record.thread_values(user, thread_key)
    waiting = record.waiting_in(user, thread_key)
    if options.has_own_history:  # The caller brings the conversation, so the stored one and its compaction are unused.
        values.pop("compacted", None)
        return _Thread(erasures, values, waiting=waiting)
    return _Thread(erasures, values, record.conversation(thread_key), waiting)


async def _record_start(
    program: Program, values: Values, options: Options, record: Record, thread_key: str | None, lock: ThreadLock
) -> Frame:
    """Reads the run's thread, opens its session, stores its first event, and returns its frame."""
    thread = _Thread()
    if thread_key:
        thread = await run_off_loop(_read_thread, record, thread_key, options)
    start = RunStarted(
        run_id=options.run_id or new_run_id(),
        graph=program.name,
        graph_version=program.version,
        tags=dict(options.tags or {}),
        user=options.user or DEFAULT_USER,
        thread=options.thread,
        world=options.world,
        agent=_agent_of(program),
        eval_id=options.case.eval_id,
        values=inputs.values_from_thread(program, thread.values, options) | values,
        earlier=list(options.earlier),
        history=thread.history.last_row,  # So that a resume can read the same messages.
        waiting=options.chat.waiting if options.chat else thread.waiting,
        origin=program.origin,
        shape=program.shape,
        sketch=program.sketch_text,
        model=options.name_model(program),
        unattended=options.unattended,
        holds_actions=any(hook.holds_actions for hook in options.hooks),
        chat=options.chat,
        has_own_memory=options.has_own_memory,
        app_input_key=_input_key_of_app(program),
    )
    inputs.require_inputs(program, start.values)
    async with open_session(program, record, record.lease(start.run_id), start, options, lock) as session:
        for_thread = {key: value for key, value in values.items() if program.keys[key].scope == "thread"}
        for_thread["messages"] = inputs.messages_given(start.values, start)
        await session.create([start], for_thread, thread.values, thread.erasures)
        return first_frame(session, thread.history)


@asynccontextmanager
async def open_session(
    program: Program, record: Record, lease: Lease, start: RunStarted, options: Options, lock: ThreadLock | None = None
) -> AsyncIterator[Session]:
    """Takes the run's lease, prepares its session, and yields the session for the run's first events to be recorded.

    If the block fails, the session is closed. Otherwise it stays open, for `run_until_stop` to close.
    """
    options = options.for_program(program)
    session = Session(program, record, lease, start, options, lock or ThreadLock(record.database, None))
    try:
        if not await record.database.do_briefly(lease.try_to_take):
            await run_off_loop(lease.take)  # This waits a moment for whoever holds it.
        await session.prepare()
        yield session
    except BaseException:
        await session.close()
        raise


def first_frame(session: Session, history: StoredThread, at: str | None = None) -> Frame:
    """Returns the frame of the run's own graph, whose state is the run's input and the conversation so far.

    `history` is the thread from before the run. `at` is a node to begin at, in place of the graph's start.
    """
    values, new_messages = inputs.first_values(session.start, session.events, history.at_hand)
    values = session.secrets.scrub(values)
    if history.last_row:
        values["messages"] = RecentMessages(values["messages"], history, cache(partial(_read_history, session)))
    return Frame(session, session.program, values, said=session.secrets.scrub(new_messages), start=at)


def _read_history(session: Session, budget: int) -> StoredThread:
    """Returns the thread from before the run with other notes than those that it began with, or with none."""
    stored = thread_of(session.record, session.start, budget)
    return replace(stored, messages=session.secrets.scrub(stored.messages))


async def run_until_stop(frame: Frame) -> Run:
    """Takes a run to its end or its next stop, and returns it.

    A failure of the run is a status. Only a cancellation, a StoreError and an outer run's limit are raised.
    """
    with frame.session.at_work():
        try:
            await walk(frame, run_visit)
        except STOPS as error:
            await finish(frame, error)
            # A limit of the run whose code started this one has to stop that run too.
            is_outer_limit = isinstance(error, LimitReached) and frame.budget.draws_on(error.budget)
            if is_outer_limit or isinstance(error, asyncio.CancelledError | StoreError):
                raise
        else:
            await finish(frame, None)
        finally:
            await frame.session.close()
    return Run.of(frame.session.events)
