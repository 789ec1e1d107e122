"""What was said and done in a case, in order, for judges and for the simulated user."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.approvals import Decision, Pending
from cogloom.core.attachments import Part, attachments_in, mention
from cogloom.core.inline_files import read_part, separate_attachments
from cogloom.core.messages import text_of
from cogloom.core.replay import order_of
from cogloom.core.run import Run, probe_nodes
from cogloom.core.tool_result import result_as_text
from cogloom.util.values import as_text, cut_middle

Entry = dict[str, Any]  # A `role` and its `content`. A tool's also has the `tool` and its `arguments`.
_LONGEST_RESULT = 4000  # Characters of a tool's result.


def conversation_of(runs: Sequence[Run], earlier: Sequence[Any] = ()) -> list[Entry]:
    """Returns what was said and done in some runs, as a list of messages and tool calls.

    `earlier` has any chat messages from before the first run, and they come first.
    """
    entries = list(_entries_of_messages(earlier))
    for run in runs:
        entries += _entries_of_run(run)
    return entries


def is_a_question(pending: Pending) -> bool:
    """Tells whether a run waits for words from its user, and not for an approval."""
    if pending.kind == "review":  # A LangGraph app's own interrupt is a review whose only argument is the reply.
        return list(pending.arguments or ()) == ["reply"]
    return pending.expects_answer


def _entries_of_messages(messages: Sequence[Any]) -> Iterator[Entry]:
    """Yields an entry for each chat message that is not empty. A tool call and its result become one entry."""
    calls_by_id = {}
    for message in messages:
        for call in message.get("tool_calls") or ():
            calls_by_id[call.get("id")] = call.get("function", {})
    for message in messages:
        answered_call = calls_by_id.get(message.get("tool_call_id"))
        text = text_of(message.get("content"))
        attachments = [read_part(part) or part for part in attachments_in(message)]
        if answered_call:
            entry = _tool_entry(answered_call.get("name"), answered_call.get("arguments"), text)
            yield _attach(entry, attachments)
        elif text or attachments:
            yield _attach(_spoken_entry(message["role"], text), attachments)


def _spoken_entry(role: str, said: Any) -> Entry:
    value, attachments = separate_attachments(said)
    return _attach({"role": role, "content": as_text(value)}, attachments)


def _tool_entry(tool: Any, arguments: Any, result: Any) -> Entry:
    content = cut_middle(result_as_text(result), _LONGEST_RESULT)
    entry = {"role": "tool", "tool": tool, "arguments": arguments, "content": content}
    return _attach(entry, separate_attachments(result).attachments)


def _attach(entry: Entry, attachments: Sequence[Part]) -> Entry:
    """Returns an entry with further `attachments`, each of which its content mentions."""
    if not attachments:
        return entry
    unmentioned = [mention(part) for part in attachments if mention(part) not in entry["content"]]
    content = " ".join([*unmentioned, entry["content"]]).strip()
    return entry | {"content": content, "attachments": [*entry.get("attachments", ()), *attachments]}


def _entries_of_run(run: Run) -> Iterator[Entry]:
    """Yields the messages that a run was given, its request, its calls and decisions, and last its reply."""
    start = run.events[0]
    assert isinstance(start, kinds.RunStarted)
    yield from _entries_of_messages(start.values.get("messages", ()))

    request = start.values.get("input")
    if not request:  # The graph takes keys of its own, and their values are the request.
        request = {key: value for key, value in start.values.items() if key != "messages"}
    if request:
        yield _spoken_entry("user", request)

    yield from _entries_of_calls_and_decisions(run.events)

    reply = run.answer
    if not reply and run.output is not None:  # The graph gives data, and no words.
        reply = run.output
    if reply is not None and not run.pending:  # A run that still waits has not replied yet.
        yield _spoken_entry("assistant", reply)


def _entries_of_calls_and_decisions(events: Sequence[kinds.Event]) -> Iterator[Entry]:
    """Yields a run's tool calls, and what people were asked and decided. A probe's calls are left out.

    The calls are gathered until the run pauses or ends. So each decision stands between the calls before and after it.
    """
    probes = probe_nodes(events)
    ends_by_call = {event.call: event for event in events if isinstance(event, kinds.ToolFinished)}
    asked_by_id: dict[str, Pending] = {}
    gathered_calls: list[kinds.ToolStarted] = []
    for event in events:
        if isinstance(event, kinds.ToolStarted) and event.node not in probes:
            gathered_calls.append(event)
        elif isinstance(event, kinds.Asked):
            asked_by_id[event.pending.id] = event.pending
        elif isinstance(event, kinds.RunResumed):
            for decision in event.decisions:
                yield from _entries_of_decision(asked_by_id[decision.id], decision)
        # A pause is a RunFinished too. A run that was cut short has none at its end.
        if isinstance(event, kinds.RunFinished) or event is events[-1]:
            yield from _entries_of_calls(gathered_calls, ends_by_call)
            gathered_calls.clear()


def _entries_of_calls(calls: Sequence[kinds.ToolStarted], ends: Mapping[str, kinds.ToolFinished]) -> Iterator[Entry]:
    """Yields an entry for each tool call, with its result or its error.

    They are ordered by their place in the run, and not by time. Parallel steps may run in any order, and a judge's
    prompt must be the same each time to be replayed.
    """
    for call in sorted(calls, key=lambda call: order_of(call.scope)):
        end = ends.get(call.call)
        if end is None:
            yield _tool_entry(call.tool, call.arguments, "It did not end.")
        else:
            yield _tool_entry(call.tool, call.arguments, end.error or end.result)


def _entries_of_decision(pending: Pending, decision: Decision) -> Iterator[Entry]:
    """Yields a question and its answer as two messages. Any other decision is one message, from whoever made it."""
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
