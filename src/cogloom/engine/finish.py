"""Ends a run: its status, its last event, and what it leaves in its thread."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from cogloom.core.approvals import Pending
from cogloom.core.attachments import attachments_in, name_of
from cogloom.core.events import Event, ModelCalled, RunFinished, RunStarted, Status
from cogloom.core.messages import Message
from cogloom.core.replay import ReplayIndex
from cogloom.core.run import findings_in, verdicts_in
from cogloom.core.state import Values
from cogloom.core.verdict import UNRATED, Verdict, escalation_in
from cogloom.engine.frame import Frame
from cogloom.engine.graph_calls import unfinished_calls
from cogloom.engine.session import Session
from cogloom.engine.thread_messages import tool_messages
from cogloom.engine.threads import Conflict
from cogloom.models.token_counts import was_truncated
from cogloom.util.errors import Halt, InputError, LimitReached, Unavailable, Waiting, blamed_call

_PATIENCE_IF_CANCELLED = 3  # Seconds to wait for a store that is away.
_WINDOW = "Give the server a larger window, and set the model's context_window to match."


async def finish(frame: Frame, stopped_by: BaseException | None) -> None:
    """Records how a run has ended or stopped, tells its hooks, and closes its session."""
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
        with suppress(TimeoutError):
            await asyncio.wait_for(session.writer.saved(), _PATIENCE_IF_CANCELLED if is_cancelled else None)
        if not is_cancelled and not isinstance(stopped_by, Waiting):
            for hook in session.hooks:
                await hook.after_graph(frame, finished.status)
    finally:
        await session.close()


def _is_excused(frame: Frame, stopped_by: BaseException | None) -> bool:
    if not isinstance(stopped_by, LimitReached | asyncio.CancelledError):
        return False
    return any(hook.excuses(frame, stopped_by) for hook in frame.session.hooks)


def _last_event(frame: Frame, values: Values, stopped_by: BaseException | None) -> RunFinished:
    session = frame.session
    status, reason = _ending(values, stopped_by)
    sources = values["sources"]
    also_failed = []
    if stopped_by:
        found = [source for finding in findings_in(session.events) for source in finding.sources]
        sources = sources or list(dict.fromkeys(found))
        also_failed = [call for call in session.failed_calls if call != blamed_call(stopped_by)]
    verdicts = verdicts_in(session.events)
    confidence = frame.written.get("confidence")  # The starting value says nothing.
    if any(UNRATED in verdict.rules for verdict in verdicts):
        confidence = None
    return RunFinished(
        status=status,
        reason=reason,
        bad_input=isinstance(stopped_by, InputError),
        conflict=isinstance(stopped_by, Conflict),
        failed_call=blamed_call(stopped_by) if status == "failed" else None,
        also_failed=also_failed,
        answer=values.get("answer"),
        output=values.get(frame.program.output),
        sources=sources,
        confidence=confidence,
        unresolved=_list_unresolved(session, values["unresolved"], verdicts, stopped_by),
        pending=_awaited(session) if status == "waiting" else [],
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
    if not isinstance(stopped_by, Waiting):
        unresolved += session.unsettled.unresolved
        unresolved += [f"{call.start.tool}: {call.account}" for call in unfinished_calls(session.events)]
    if stopped_by is None:
        unresolved += _what_no_model_saw(session.events)
    return unresolved


def _messages_for_thread(frame: Frame, answer: str | None, *, has_ended: bool) -> list[Message]:
    calls = _calls_for_thread(frame.session)
    if not has_ended:
        return calls
    messages = [*frame.branches.unsaid, *calls]
    reply = {"role": "assistant", "content": answer}
    if answer and reply not in frame.said:
        messages.append(reply)
    return messages


def _awaited(session: Session) -> list[Pending]:
    abandoned = ReplayIndex(session.events).abandoned
    return [pending for pending in session.pending.values() if pending.id not in abandoned]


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


def _calls_for_thread(session: Session) -> list[Message]:
    """Returns the calls that the thread keeps. One in a world keeps none: one user's result is not for the others."""
    start = session.start
    events = session.events
    if start.thread is None or start.world:
        return []
    since = max((at for at, event in enumerate(events) if isinstance(event, RunFinished)), default=0)
    return tool_messages(events, since, session.options.case.turn, start.values.get("input"))


def _what_no_model_saw(events: Sequence[Event]) -> list[str]:
    start = events[0]
    assert isinstance(start, RunStarted)
    before_input = [*start.earlier, *start.values.get("messages", [])][-1:]
    given = [part for message in before_input for part in attachments_in(message)]
    requests = [event.request for event in events if given and isinstance(event, ModelCalled) and not event.error]
    sent = [part for request in requests for message in request["messages"] for part in attachments_in(message)]
    cut = dict.fromkeys(event.model for event in events if isinstance(event, ModelCalled) and was_truncated(event))
    return [
        *(
            f"No model saw {name_of(part)} that was attached. Use one that takes it."
            for part in given
            if part not in sent
        ),
        *(f"By its own count of tokens, the server of {name} truncated a prompt. {_WINDOW}" for name in cut),
    ]
