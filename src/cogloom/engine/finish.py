"""Ends a run: its status, its last event, and what it leaves in its thread."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from cogloom.core.approvals import Pending
from cogloom.core.events import Event, ModelCalled, RunFinished, Status
from cogloom.core.messages import Message
from cogloom.core.replay import ReplayIndex
from cogloom.core.run import findings_in, verdicts_in
from cogloom.core.state import Values
from cogloom.core.stored_thread import whole
from cogloom.core.verdict import UNRATED, Verdict, escalation_in
from cogloom.engine.frame import Frame
from cogloom.engine.graph_calls import unfinished_calls
from cogloom.engine.session import Session
from cogloom.engine.thread_messages import tool_messages
from cogloom.engine.threads import Conflict
from cogloom.engine.unseen import describe_unseen
from cogloom.models.token_counts import was_truncated
from cogloom.util.errors import Halt, InputError, LimitReached, Unavailable, Waiting, blamed_call

_PATIENCE_IF_CANCELLED = 3  # Seconds to wait for a store that is away.
_FIX_FOR_TRUNCATION = "Give the server a larger window, and set the model's context_window to match."


async def finish(frame: Frame, stopped_by: BaseException | None) -> None:
    """Records how a run has ended or stopped, tells its hooks, and closes its session.

    `stopped_by` is the error, limit, pause or cancellation that stopped it, or None if it reached its end.
    """
    session = frame.session
    values = frame.values
    if _is_excused(frame, stopped_by):
        stopped_by = None
    if stopped_by is None:
        for hook in session.hooks:
            await hook.on_end(frame)
    finished = _last_event(frame, values, stopped_by)
    session.error = stopped_by
    is_cancelled = isinstance(stopped_by, asyncio.CancelledError)
    try:
        messages = _messages_for_thread(frame, finished.answer, has_ended=stopped_by is None)
        session.emit(finished, for_thread={"messages": messages} if messages else {})
        patience = _PATIENCE_IF_CANCELLED if is_cancelled else None  # Ctrl-C must not hang on the store.
        with suppress(TimeoutError):
            await asyncio.wait_for(session.writer.saved(), patience)
        is_only_paused = is_cancelled or isinstance(stopped_by, Waiting)
        if not is_only_paused:
            for hook in session.hooks:
                await hook.after_graph(frame, finished.status)
    finally:
        await session.close()


def _is_excused(frame: Frame, stopped_by: BaseException | None) -> bool:
    """Tells whether a hook counts a run that met a limit or Ctrl-C as having reached its end."""
    if not isinstance(stopped_by, LimitReached | asyncio.CancelledError):
        return False
    return any(hook.excuses(frame, stopped_by) for hook in frame.session.hooks)


def _last_event(frame: Frame, values: Values, stopped_by: BaseException | None) -> RunFinished:
    """Returns the run's last event, with its status, its answer and what it leaves open."""
    session = frame.session
    status, reason = _status_and_reason(values, stopped_by)
    sources = values["sources"]
    also_failed = []
    if stopped_by:
        # No node may have written the sources yet, so those of the findings stand in.
        found = [source for finding in findings_in(session.events) for source in finding.sources]
        sources = sources or list(dict.fromkeys(found))
        # Other branches may have failed on calls of their own, which a resume must also make again.
        also_failed = [call for call in session.failed_calls if call != blamed_call(stopped_by)]
    verdicts = verdicts_in(session.events)
    confidence = frame.written.get("confidence")  # The starting value says nothing.
    if any(UNRATED in verdict.rules for verdict in verdicts):  # Some work could not be judged.
        confidence = None
    return RunFinished(
        status=status,
        reason=reason,
        bad_input=isinstance(stopped_by, InputError),
        conflict=isinstance(stopped_by, Conflict),
        failed_call=blamed_call(stopped_by) if status == "failed" else None,
        also_failed=also_failed,
        answer=values.get("answer"),
        output=whole(values.get(frame.program.output)),
        sources=sources,
        confidence=confidence,
        unresolved=_list_unresolved(session, values["unresolved"], verdicts, stopped_by),
        pending=_still_pending(session) if status == "waiting" else [],
        seconds=frame.budget.seconds,
    )


def _list_unresolved(
    session: Session, written: list[str], verdicts: list[Verdict], stopped_by: BaseException | None
) -> list[str]:
    """Returns what the nodes left unresolved, and after it what only the record shows."""
    unresolved = list(written)
    unresolved += [text for verdict in verdicts for text in verdict.wrong_actions if text not in written]
    if stopped_by is None:
        unresolved += [
            f"The approved call of {pending.tool} was never made, because the model did not ask for it again."
            for pending in session.past.approved_and_unmade
        ]
    if not isinstance(stopped_by, Waiting):  # A run that waits will come back to its unfinished calls.
        unresolved += session.unsettled.unresolved
        unresolved += [f"{call.start.tool}: {call.account}" for call in unfinished_calls(session.events)]
    if stopped_by is None:
        unresolved += _what_no_model_saw(session.events)
    return unresolved


def _messages_for_thread(frame: Frame, answer: str | None, *, has_ended: bool) -> list[Message]:
    """Returns the messages that the thread gains now: the run's tool calls and, if it has ended, its answer."""
    calls = _calls_for_thread(frame.session)
    if not has_ended:
        return calls
    messages = [*frame.branches.joined_messages, *calls]
    reply = {"role": "assistant", "content": answer}
    if answer and reply not in frame.said:  # A node may have written the answer to `messages` itself.
        messages.append(reply)
    return messages


def _still_pending(session: Session) -> list[Pending]:
    """Returns what the run waits for a person to decide, without what was asked by a visit that has since failed."""
    abandoned = ReplayIndex(session.events).abandoned
    return [pending for pending in session.pending.values() if pending.id not in abandoned]


def _status_and_reason(values: Values, stopped_by: BaseException | None) -> tuple[Status, str | None]:
    if stopped_by is None:
        escalation = escalation_in(values)
        if escalation:
            return "escalated", escalation
        return "completed", escalation
    if isinstance(stopped_by, Waiting):
        return "waiting", "The run is waiting for a person."
    if isinstance(stopped_by, asyncio.CancelledError):
        return "interrupted", "The run was interrupted."
    if isinstance(stopped_by, Unavailable):
        return "interrupted", str(stopped_by)
    if isinstance(stopped_by, Halt):
        return "limit", str(stopped_by)
    return "failed", str(stopped_by)


def _calls_for_thread(session: Session) -> list[Message]:
    """Returns, as messages for the thread, the tool calls that the run has made since it last stopped.

    A thread in a world keeps none, because several users share it, and one user's result is not for the others.
    """
    start = session.start
    events = session.events
    if start.thread is None or start.world:
        return []
    last_stop = max((at for at, event in enumerate(events) if isinstance(event, RunFinished)), default=0)
    return tool_messages(events, last_stop, session.options.case.turn, start.values.get("input"))


def _what_no_model_saw(events: Sequence[Event]) -> list[str]:
    """Returns a warning for each attachment that reached no model, and each model whose server cut a prompt."""
    calls = [event for event in events if isinstance(event, ModelCalled)]
    warnings = describe_unseen(events)
    for name in dict.fromkeys(call.model for call in calls if was_truncated(call)):
        warnings.append(f"By its own count of tokens, the server of {name} truncated a prompt. {_FIX_FOR_TRUNCATION}")
    return warnings
