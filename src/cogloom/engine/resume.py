"""Takes a run up again: after a pause, a limit, a failure or a crash."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from cogloom.core.approvals import Decision, Pending, ResumeInput, Who, decisions_in, require_no_conflict
from cogloom.core.events import ENDED, Event, Noted, RunResumed, RunStarted
from cogloom.core.limits import Limits
from cogloom.core.replay import ReplayIndex
from cogloom.core.run import Run
from cogloom.core.state import Values
from cogloom.core.workspace import Step
from cogloom.engine import past_run
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.resources import find_tool
from cogloom.engine.run import first_frame, open_session
from cogloom.engine.session import Session
from cogloom.engine.stranding import require_fit
from cogloom.engine.threads import ThreadLock, changed_by_other_runs, unread_keys
from cogloom.loop.plans import require_no_lost_reference, require_runnable
from cogloom.models.factory import override
from cogloom.spec.program import Program
from cogloom.stores.connect import existing_database
from cogloom.stores.jobs import Jobs
from cogloom.stores.record import Record
from cogloom.stores.threads import room_of
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import InputError, ToolError, suggest
from cogloom.util.frozen import summarise


async def resume(
    name: str, offered: Program | None, said: ResumeInput, limits: Mapping[str, Any], options: Options
) -> Frame | Run:
    """Reopens a stopped run, and returns its frame. If it waits and nothing was decided, returns the run unchanged.

    `name` is the run's id or "last", `offered` is the caller's graph if it has one, `said` is what a person decided,
    and `limits` are those to raise. Raises InputError, and leaves the run as it was, if any of them is wrong.
    """
    record = Record(await run_off_loop(existing_database, name))
    run_id = await run_off_loop(record.find, name)
    lease = record.lease(run_id)
    lock = ThreadLock(record.database, None)  # It holds nothing, until the run is known to have a thread.
    try:
        await run_off_loop(lease.take)
        events = await run_off_loop(record.events, run_id)
        start = events[0]
        run = Run.of(events)
        past = ReplayIndex(events)
        assert isinstance(start, RunStarted)
        past_run.refuse_if_wrapped(start)
        if run.status in ENDED:
            raise InputError(f'The run "{run_id}" has ended ({run.status}). To go another way, use `cogloom fork`.')
        options = await run_off_loop(past_run.options_of, record, start, past, options)
        resumed = _make_resumed_event(run, past, said, limits, options)
        accepted = await run_off_loop(Jobs(record.database).accepted_decisions, run_id)
        require_no_conflict(resumed.decisions, accepted)
        has_news = resumed.decisions or limits or options.unattended
        if run.status == "waiting" and not has_news:  # It would only stop at the same question.
            if options.model is not None:
                override(options.model)  # A wrong model is refused all the same.
            await run_off_loop(lease.release)
            return run

        program = past_run.program_of(start, offered)
        require_fit(program, events, past, _approved_as_they_are(past, resumed))
        resumed = resumed.model_copy(update={"model": options.name_model(program)})
        thread_values: Values = {}
        if start.thread is not None:  # Other runs of the thread may have changed its values in the meantime.
            lock = ThreadLock(record.database, room_of(start))
            await lock.acquire()
            thread_values = await run_off_loop(record.thread_values, start.user, room_of(start))
            resumed = resumed.model_copy(update={"update": changed_by_other_runs(program, events, thread_values)})

        async with open_session(program, record, lease, start, options, lock) as session:
            await _check_resumption(session, past, resumed)
            await _record_resumption(session, events, resumed, thread_values)
            if past.attempts:  # It has called tools, whose servers may have held state for it.
                _note_new_connections(session)
            history = await run_off_loop(past_run.thread_of, record, start)
            return first_frame(session, history)
    except BaseException:
        await lock.release()
        await run_off_loop(lease.release)
        raise


def _make_resumed_event(
    run: Run, past: ReplayIndex, said: ResumeInput, limits: Mapping[str, Any], options: Options
) -> RunResumed:
    """Returns the event that holds a person's decisions and the new limits. Raises InputError if they are wrong."""
    # After a crash there is no list of what it waits for, but what it had asked still stands.
    waiting = run.pending or past.undecided
    who: Who = "user" if options.user else "operator"
    return RunResumed(
        decisions=decisions_in(said, waiting, past.decided, past.asked, who),
        limits=parse_raised_limits(limits),
        unattended=options.unattended,
    )


def _approved_as_they_are(past: ReplayIndex, resumed: RunResumed) -> list[Pending]:
    """Returns what a person has now approved without an edit. An edit has a check of its own."""
    return [past.asked[each.id] for each in resumed.decisions if each.choice == "approve" and not each.arguments]


async def _check_resumption(session: Session, past: ReplayIndex, resumed: RunResumed) -> None:
    """Raises if a person's edit does not fit, or if a limit on cost now applies to a model that has no price."""
    for decision in resumed.decisions:
        _check_edit(session, past.asked[decision.id], decision)
    limits = past.limits | resumed.limits
    if limits.get("cost") is not None:
        await run_off_loop(session.require_prices, True)


async def _record_resumption(
    session: Session, events: Sequence[Event], resumed: RunResumed, thread_values: Values
) -> None:
    """Gives the session the run's earlier events, and adds `resumed` to the record after them."""
    session.take_up(events, thread_values)
    await run_off_loop(session.keep_tool_context)
    with session.at_work():
        session.emit(resumed)
        await session.writer.saved()
    if session.start.thread is not None:
        session.unread = unread_keys(session.events)
    # The record's copy of `resumed` has any secret masked, and an edited call needs the real one.
    session.past = ReplayIndex([*events, resumed])


def _note_new_connections(session: Session) -> None:
    for key in session.resources.started:
        session.emit(Noted(text=f'The MCP server "{key}" has a new connection, and may have forgotten the old one.'))


def parse_raised_limits(limits: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the limits that a resume sets, validated. Raises InputError if one is unknown or wrong."""
    if not isinstance(limits, Mapping):
        raise InputError('`limits` takes a dict, such as {"model_calls": 500}.')
    for key in limits:
        if key not in Limits.model_fields:
            raise InputError(f'There is no limit "{key}". {suggest(key, Limits.model_fields)}')
    try:
        return Limits.model_validate(limits).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InputError(f"The new limit is wrong: {summarise(error)}.") from None


def _check_edit(session: Session, pending: Pending, decision: Decision) -> None:
    """Raises InputError if a person has edited a value or a call's arguments into something that does not fit."""
    if decision.arguments is None:
        return
    if session.program.is_foreign(pending.node):  # A LangGraph app's own tools and keys are not known here.
        return
    if pending.kind == "review":
        _check_edited_value(session, pending, decision.arguments)
    else:
        _check_edited_call(session, pending, decision.arguments)


def _check_edited_value(session: Session, pending: Pending, edit: dict[str, Any]) -> None:
    ((key, value),) = edit.items()  # A review is of one state key.
    try:
        value = session.program.graph_containing(pending.node).keys[key].accept(value)
        if key == "plan":
            steps = [Step(**step) for step in value]
            require_runnable(steps)
            require_no_lost_reference(steps, [Step(**step) for step in (pending.arguments or {})[key]])
    except ValueError as error:
        why = str(error).rstrip(".")
        raise InputError(f'The edit of {pending.id} does not fit "{key}": {why}. The review still waits.') from None


def _check_edited_call(session: Session, pending: Pending, edit: dict[str, Any]) -> None:
    arguments = (pending.arguments or {}) | edit
    try:
        tools = session.resources.tools_of(session.program.graph_containing(pending.node))
        find_tool(str(pending.tool), tools).bind(arguments)
    except (ValueError, ToolError) as error:
        raise InputError(f"The edit of {pending.id} does not fit the tool: {error}. The call still waits.") from None
