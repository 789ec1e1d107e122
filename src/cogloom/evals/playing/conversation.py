"""What was said and done in a case, in order, for judges and for the simulated user."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.approvals import Decision, Pending
from cogloom.core.messages import text_of
from cogloom.core.replay import order_of
from cogloom.core.run import Run, probe_nodes
from cogloom.util.values import as_text, cut_middle

Entry = dict[str, Any]  # A `role` and its `content`. A tool's also has the `tool` and its `arguments`.
_LONGEST_RESULT = 4000


def conversation_of(runs: Sequence[Run], earlier: Sequence[Any] = ()) -> list[Entry]:
    """Returns the entries of the `earlier` chat messages, and then those of the runs."""
    entries = list(_entries_of_messages(earlier))
    for run in runs:
        entries += _entries_of_run(run)
    return entries


def is_a_question(pending: Pending) -> bool:
    """Tells whether a run waits for words from its user. A LangGraph app's own interrupt does so too."""
    if pending.kind == "review":
        return list(pending.arguments or ()) == ["reply"]
    return pending.expects_answer


def _entries_of_messages(messages: Sequence[Any]) -> Iterator[Entry]:
    functions = {}
    for message in messages:
        for call in message.get("tool_calls") or ():
            functions[call.get("id")] = call.get("function", {})
    for message in messages:
        function = functions.get(message.get("tool_call_id"))
        text = text_of(message.get("content"))
        if function:
            yield _tool_entry(function.get("name"), function.get("arguments"), text)
        elif text:
            yield {"role": message["role"], "content": text}


def _tool_entry(tool: Any, arguments: Any, result: str) -> Entry:
    return {"role": "tool", "tool": tool, "arguments": arguments, "content": cut_middle(result, _LONGEST_RESULT)}


def _entries_of_run(run: Run) -> Iterator[Entry]:
    start = run.events[0]
    assert isinstance(start, kinds.RunStarted)
    yield from _entries_of_messages(start.values.get("messages", ()))
    request = start.values.get("input") or {key: value for key, value in start.values.items() if key != "messages"}
    if request:
        yield {"role": "user", "content": as_text(request)}
    yield from _calls_and_decisions(run.events)
    reply = run.answer if run.output is None else run.answer or run.output
    if reply is not None and not run.pending:
        yield {"role": "assistant", "content": as_text(reply)}


def _calls_and_decisions(events: Sequence[kinds.Event]) -> Iterator[Entry]:
    probes = probe_nodes(events)
    ends = {event.call: event for event in events if isinstance(event, kinds.ToolFinished)}
    asked: dict[str, Pending] = {}
    calls: list[kinds.ToolStarted] = []
    for event in events:
        if isinstance(event, kinds.ToolStarted) and event.node not in probes:
            calls.append(event)
        elif isinstance(event, kinds.Asked):
            asked[event.pending.id] = event.pending
        elif isinstance(event, kinds.RunResumed):
            for decision in event.decisions:
                yield from _entries_of_decision(asked[decision.id], decision)
        if isinstance(event, kinds.RunFinished) or event is events[-1]:
            yield from _entries_of_calls(calls, ends)
            calls.clear()


def _entries_of_calls(calls: Sequence[kinds.ToolStarted], ends: Mapping[str, kinds.ToolFinished]) -> Iterator[Entry]:
    # Not as parallel steps happened to run, so that a judge's prompt can be replayed.
    for call in sorted(calls, key=lambda call: order_of(call.scope)):
        end = ends.get(call.call)
        if end is None:
            yield _tool_entry(call.tool, call.arguments, "It did not end.")
        else:
            yield _tool_entry(call.tool, call.arguments, end.error or as_text(end.result))


def _entries_of_decision(pending: Pending, decision: Decision) -> Iterator[Entry]:
    if is_a_question(pending):
        yield {"role": "assistant", "content": pending.question}
        yield {"role": "user", "content": decision.text or "(No answer.)"}
        return
    words: list[str] = [decision.choice]
    if decision.text:
        words.append(decision.text)
    if decision.arguments:
        words.append(f"with {as_text(decision.arguments)}")
    yield {"role": pending.by, "content": f"(Asked: {pending.question}) {' '.join(words)}"}
