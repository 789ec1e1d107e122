"""What was said and done in a case, in order, for judges and for the simulated user."""

from collections.abc import Iterator, Sequence
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.approvals import Decision, Pending
from cogloom.core.messages import text_of
from cogloom.core.replay import order_of
from cogloom.core.run import Run, probe_nodes
from cogloom.util.values import as_text, both_ends

Entry = dict[str, Any]  # A `role` and its `content`. A tool's also has the `tool` and its `arguments`.
_RESULT = 4000


def conversation_of(runs: Sequence[Run], earlier: Sequence[Any] = ()) -> list[Entry]:
    return [*_messages(earlier), *(entry for run in runs for entry in _turn(run))]


def is_a_question(pending: Pending) -> bool:
    """A LangGraph app's own interrupt is one too."""
    return pending.kind == "question" or (pending.kind == "review" and list(pending.arguments or ()) == ["reply"])


def _messages(messages: Sequence[Any]) -> Iterator[Entry]:
    calls = {call.get("id"): call.get("function", {}) for each in messages for call in each.get("tool_calls") or ()}
    for each in messages:
        if call := calls.get(each.get("tool_call_id")):
            yield _call(call.get("name"), call.get("arguments"), text_of(each.get("content")))
        elif text := text_of(each.get("content")):
            yield {"role": each["role"], "content": text}


def _call(tool: Any, arguments: Any, result: str) -> Entry:
    return {"role": "tool", "tool": tool, "arguments": arguments, "content": both_ends(result, _RESULT)}


def _turn(run: Run) -> Iterator[Entry]:
    start, probes = run.events[0], probe_nodes(run.events)
    assert isinstance(start, kinds.RunStarted)
    yield from _messages(start.values.get("messages", ()))
    if said := start.values.get("input") or {k: v for k, v in start.values.items() if k != "messages"}:
        yield {"role": "user", "content": as_text(said)}
    results = {event.call: event for event in run.events if isinstance(event, kinds.ToolFinished)}
    asked, calls = dict[str, Pending](), list[kinds.ToolStarted]()
    for event in run.events:
        if isinstance(event, kinds.ToolStarted) and event.node not in probes:
            calls.append(event)
        elif isinstance(event, kinds.Asked):
            asked[event.pending.id] = event.pending
        elif isinstance(event, kinds.RunResumed):
            yield from (entry for each in event.decisions for entry in _decided(asked[each.id], each))
        if isinstance(event, kinds.RunFinished) or event is run.events[-1]:
            # Not as parallel steps happened to run, so that a judge's prompt can be replayed.
            for call in sorted(calls, key=lambda call: order_of(call.scope)):
                end = results.get(call.call)
                yield _call(call.tool, call.arguments, end.error or as_text(end.result) if end else "It did not end.")
            calls.clear()
    if (output := run.answer if run.output is None else run.answer or run.output) is not None and not run.pending:
        yield {"role": "assistant", "content": as_text(output)}


def _decided(pending: Pending, decision: Decision) -> Iterator[Entry]:
    if is_a_question(pending):
        yield {"role": "assistant", "content": pending.question}
        yield {"role": "user", "content": decision.text or "(No answer.)"}
    else:
        words = [decision.choice, decision.text, decision.arguments and f"with {as_text(decision.arguments)}"]
        yield {"role": pending.by, "content": f"(Asked: {pending.question}) {' '.join(map(str, filter(None, words)))}"}
