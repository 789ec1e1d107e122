"""Tells an agent's handlers what happens in its runs."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from cogloom.core.acting import current_user, setting
from cogloom.core.events import Assessed, Event, ModelCalled, Recalled, ToolFinished, ToolStarted

if TYPE_CHECKING:
    from cogloom.graphs.frame import Frame


def pass_on(frame: Frame, event: Event) -> None:
    runtime, start = frame.runtime, frame.session.start
    if runtime is None or frame.session.options.asking:
        return
    run = {"run_id": start.run_id, "user": start.user, "thread": start.thread}
    match event:
        case ModelCalled():
            runtime._tell("ai:model_response", **run, model=event.model, seconds=event.seconds, error=event.error)
        case ToolFinished():
            outcome = {"success": event.error is None, "seconds": event.seconds}
            runtime._tell("agent:action_completed", **run, action=event.tool, action_id=event.call, **outcome)
        case Assessed():
            runtime._tell("agent:assessed", **run, assessor=event.assessor, result=event.result, error=event.error)
        case Recalled():
            for provider, error in event.errors.items():
                runtime._record_failure(f"provider {provider}", frame.session.secrets.scrub(error))


async def announce_processed(frame: Frame, status: str) -> None:
    """For a graph or subgraph that has an agent of its own."""
    session, start = frame.session, frame.session.start
    if frame.runtime is None or not frame.program.is_agent or session.options.is_catching_up:
        return
    if session.options.asking:
        return
    events = [event for event in session.events if event.scope.startswith(frame.scope)]
    with setting(current_user, start.user):
        frame.runtime._tell(
            "message_processed",
            run_id=start.run_id,
            user=start.user,
            thread=start.thread,
            status=status,
            input=frame.values["input"],
            answer=frame.values.get("answer"),
            action_count=sum(isinstance(event, ToolStarted) for event in events),
            seconds=round(time.time() - (events[0].time if events else start.time), 3),
        )
    await frame.runtime._told(start.run_id)
