"""Takes a run up again: after a pause, a limit, a failure or a crash."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from cogloom.core.approvals import Decision, Pending, ResumeInput, decisions_in
from cogloom.core.events import ENDED, Noted, RunResumed, RunStarted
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
from cogloom.engine.threads import ThreadLock, changed_by_other_runs, unread_keys
from cogloom.loop.plans import require_runnable
from cogloom.models.factory import override_name
from cogloom.spec.program import Program
from cogloom.stores.connect import existing_database
from cogloom.stores.record import Record
from cogloom.stores.threads import room_of
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import InputError, ToolError, suggest
from cogloom.util.frozen import summarise


async def resume(
    name: str, offered: Program | None, said: ResumeInput, limits: Mapping[str, Any], options: Options
) -> Frame | Run:
    """Returns the frame to carry on with, or the run itself if it is waiting and nothing was decided.

    Raises InputError, and leaves the run as it was, if anything that was given is wrong.
    """
    record = Record(await run_off_loop(existing_database, name))
    run_id = await run_off_loop(record.find, name)
    lease = record.lease(run_id)
    lock = ThreadLock(record.database, None)
    try:
        await run_off_loop(lease.take)
        events = await run_off_loop(record.events, run_id)
        start = events[0]
        run = Run.of(events)
        past = ReplayIndex(events)
        assert isinstance(start, RunStarted)
        if run.status in ENDED:
            raise InputError(f'The run "{run_id}" has ended ({run.status}). To go another way, use `cogloom fork`.')
        options = await run_off_loop(past_run.options_of, record, start, past, options)
        # After a crash there is no list of what it waits for, but what it had asked still stands.
        waiting = run.pending or past.undecided
        decisions = decisions_in(said, waiting, past.decided, past.asked, "user" if options.user else "operator")
        resumed = RunResumed(
            decisions=decisions,
            limits=parse_raised_limits(limits),
            model=override_name(options.model),
            unattended=options.unattended,
        )
        if run.status == "waiting" and not (decisions or limits or options.unattended):
            await run_off_loop(lease.release)
            return run
        program = past_run.program_of(start, offered)
        stored: Values = {}
        if start.thread is not None:
            lock = ThreadLock(record.database, room_of(start))
            await lock.acquire()
            stored = await run_off_loop(record.thread_values, start.user, room_of(start))
            resumed = resumed.model_copy(update={"update": changed_by_other_runs(program, events, stored)})
        async with open_session(program, record, lease, start, options, lock) as session:
            for decision in decisions:
                _check_edit(session, past.asked[decision.id], decision)
            if (past.limits | resumed.limits).get("cost") is not None:
                await run_off_loop(session.require_prices, True)
            session.take_up(events, stored)
            await run_off_loop(session.keep_tool_context)
            with session.at_work():
                session.emit(resumed)
                await session.writer.saved()
            session.unread = unread_keys(session.events) if start.thread is not None else set()
            session.past = ReplayIndex([*events, resumed])  # The record's copy has any secret masked.
            if past.attempts:
                _note_new_connections(session)
            return first_frame(session, await run_off_loop(past_run.history_of, record, start))
    except BaseException:
        await lock.release()
        await run_off_loop(lease.release)
        raise


def _note_new_connections(session: Session) -> None:
    for key in session.resources.started:
        session.emit(Noted(text=f'The MCP server "{key}" has a new connection, and may have forgotten the old one.'))


def parse_raised_limits(limits: Mapping[str, Any]) -> dict[str, Any]:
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
    if decision.arguments is None or session.program.is_foreign(pending.node):
        return
    if pending.kind == "review":
        ((key, value),) = decision.arguments.items()
        try:
            value = session.program.graph_containing(pending.node).keys[key].accept(value)
            if key == "plan":
                require_runnable([Step(**step) for step in value])
        except ValueError as error:
            why = str(error).rstrip(".")
            raise InputError(f'The edit of {pending.id} does not fit "{key}": {why}. The review still waits.') from None
        return
    try:
        tools = session.resources.of(session.program.graph_containing(pending.node))
        find_tool(str(pending.tool), tools).bind((pending.arguments or {}) | decision.arguments)
    except (ValueError, ToolError) as error:
        raise InputError(f"The edit of {pending.id} does not fit the tool: {error}. The call still waits.") from None
