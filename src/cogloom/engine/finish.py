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
from cogloom.core.verdict import UNRATED, escalation_in
from cogloom.engine.frame import Frame
from cogloom.engine.graph_calls import unfinished_calls
from cogloom.engine.session import Session
from cogloom.engine.thread_messages import tool_messages
from cogloom.engine.threads import Conflict
from cogloom.models.token_counts import was_truncated
from cogloom.util.errors import Halt, InputError, LimitReached, Unavailable, Waiting, blamed_call

_WINDOW = "Give the server a larger window, and set the model's context_window to match."


async def finish(frame: Frame, stopped_by: BaseException | None) -> None:
    session, values = frame.session, frame.values
    if isinstance(stopped_by, LimitReached | asyncio.CancelledError) and any(
        hook.excuses(frame, stopped_by) for hook in session.hooks
    ):
        stopped_by = None
    for hook in () if stopped_by else session.hooks:
        await hook.on_end(frame)
    status, reason = _ending(values, stopped_by)
    answer, sources = values.get("answer"), values["sources"]
    if stopped_by and not sources:
        sources = list(dict.fromkeys(source for found in findings_in(session.events) for source in found.sources))
    unmade = [
        f"The approved call of {pending.tool} was never made, because the model did not ask for it again."
        for pending in (() if stopped_by else session.past.approved_and_unmade)
    ]
    unsettled = [] if status == "waiting" else session.unsettled.unresolved
    if status != "waiting":
        unsettled += [f"{call.start.tool}: {call.account}" for call in unfinished_calls(session.events)]
    verdicts = verdicts_in(session.events)
    is_unrated = any(UNRATED in verdict.rules for verdict in verdicts)
    untold = [text for verdict in verdicts for text in verdict.wrong_actions if text not in values["unresolved"]]
    reply = {"role": "assistant", "content": answer}
    is_said = not answer or stopped_by or reply in frame.said
    finished = RunFinished(
        status=status,
        reason=reason,
        bad_input=isinstance(stopped_by, InputError),
        conflict=isinstance(stopped_by, Conflict),
        failed_call=blamed_call(stopped_by) if status == "failed" else None,
        also_failed=[call for call in session.failed_calls if call != blamed_call(stopped_by)] if stopped_by else [],
        answer=answer,
        output=values.get(frame.program.output),
        sources=sources,
        confidence=None if is_unrated else frame.written.get("confidence"),  # The starting value says nothing.
        unresolved=[
            *values["unresolved"],
            *untold,
            *unmade,
            *unsettled,
            *([] if stopped_by else _unseen(session.events)),
        ],
        pending=_awaited(session) if status == "waiting" else [],
        seconds=frame.budget.seconds,
    )
    session.error = stopped_by
    try:
        said = [
            *([] if stopped_by else frame.branches.unsaid),
            *_for_the_thread(session),
            *([] if is_said else [reply]),
        ]
        session.emit(finished, for_thread={"messages": said} if said else {})
        # One that is cancelled does not wait long for a store that is away.
        with suppress(TimeoutError):
            await asyncio.wait_for(
                session.writer.saved(), 3 if isinstance(stopped_by, asyncio.CancelledError) else None
            )
        for hook in () if isinstance(stopped_by, asyncio.CancelledError | Waiting) else session.hooks:
            await hook.after_graph(frame, status)
    finally:
        await session.close()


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


def _for_the_thread(session: Session) -> list[Message]:
    """A thread in a world keeps no calls, since a result that was got for one user is not for the others."""
    start, events = session.start, session.events
    if start.thread is None or start.world:
        return []
    since = max((at for at, event in enumerate(events) if isinstance(event, RunFinished)), default=0)
    return tool_messages(events, since, session.options.case.turn, start.values.get("input"))


def _unseen(events: Sequence[Event]) -> list[str]:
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
