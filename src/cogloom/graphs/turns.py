"""What a turn leaves behind besides its answer: tool calls for its thread, and word of what no model saw."""

from __future__ import annotations

from collections.abc import Sequence

from cogloom.core.attachments import attachments_in, name_of
from cogloom.core.chat import Message, Reply, ToolCall
from cogloom.core.events import Event, ModelCalled, RunFinished, RunStarted, ToolFinished, ToolStarted
from cogloom.core.run import probe_nodes
from cogloom.core.values import as_text, digest
from cogloom.graphs.session import Session
from cogloom.models.counting import was_truncated
from cogloom.nodes.evidence import Outcome

_WINDOW = "Give the server a larger window, and set the model's context_window to match."


def tool_messages(session: Session) -> list[Message]:
    """The calls whose results a model has seen since the run last stopped, as it saw them.

    A thread in a world keeps none, since a result that was got for one user is not for the others.
    """
    start, events, tape = session.start, session.events, session.options.tape
    if start.thread is None or start.world or (tape and tape.of_first_release):
        return []
    since = max((at for at, event in enumerate(events) if isinstance(event, RunFinished)), default=0)
    results = {event.call: event for event in events[since:] if isinstance(event, ToolFinished)}
    probes = probe_nodes(events)
    calls = {e.call: e for e in events if isinstance(e, ToolStarted) and e.call in results and e.node not in probes}
    messages: list[Message] = []
    # Neither the order nor the ids depend on timing or on the run's id, so that later turns can be replayed.
    for call in sorted(calls.values(), key=lambda call: [part.zfill(9) for part in call.scope.split("/")]):
        if call.shown is not None:
            outcome = Outcome(call.tool, call.arguments, results[call.call].result, results[call.call].error)
            name = digest(session.options.turn, start.values.get("input"), outcome.fingerprint, len(messages))[:9]
            made = ToolCall(id=name, name=call.tool, arguments=as_text(call.arguments))
            messages.append(Reply(tool_calls=[made]).message())
            messages.append({"role": "tool", "tool_call_id": name, "content": outcome.shown(call.shown)})
    return messages


def unseen(events: Sequence[Event]) -> list[str]:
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
