"""What a run leaves in its thread besides its input and its answer: its calls, and what it asked a person."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from cogloom.core.events import Asked, Event, RunResumed, ToolFinished, ToolStarted, VisitFinished
from cogloom.core.messages import REASONING, Message, Reply, ToolCall
from cogloom.core.replay import conversation_of, is_within, order_of
from cogloom.core.run import probe_nodes
from cogloom.core.tool_result import ToolResult
from cogloom.core.transcript import Transcript
from cogloom.engine.graph_calls import unfinished_calls
from cogloom.util.values import as_text, digest

_Placed = tuple[str, int, list[Message]]  # With the scope and the number of the event that they stand at.


def tool_messages(events: Sequence[Event], since: int, *turn: object) -> list[Message]:
    """Returns the calls whose results a model has seen since that event, and the questions that were answered.

    They are as the model saw them, so that the next turn's request begins as the last one did. `turn` sets apart the
    ids that have to be made up.
    """
    questions = list(_questions(events, since))
    unfinished = list(_unfinished_graph_calls(events, turn))
    asked_at = [event.scope for event in events if isinstance(event, Asked) and event.pending.kind == "question"]
    # A graph that was called as a tool had a conversation of its own.
    later = [event for event in events[since:] if not conversation_of(event.scope)]
    earlier = [event for event in events[:since] if not conversation_of(event.scope)]
    events = [*earlier, *later]
    stopped = [event.scope for event in earlier if isinstance(event, ToolFinished)]
    stopped += asked_at
    # The transcript stands for a visit, unless the thread has some of it already or a question came in the middle.
    visits = [event for event in events if isinstance(event, VisitFinished) and "cogloom_transcript" in event.update]
    told = {
        visit.scope
        for visit in visits
        if visit.seq > since and not any(is_within(scope, visit.scope) for scope in stopped)
    }
    placed = [*_rounds(visits, told), *_other_calls(events, later, told, turn), *unfinished, *questions]
    placed.sort(key=lambda each: (order_of(each[0]), each[1]))
    return [message for _, _, messages in placed for message in messages]


def _rounds(visits: Sequence[VisitFinished], told: set[str]) -> Iterator[_Placed]:
    by_graph: dict[str, list[tuple[VisitFinished, Any]]] = defaultdict(list)
    for visit in sorted(visits, key=lambda visit: order_of(visit.scope)):
        by_graph[visit.scope.rpartition("/")[0]] += [(visit, entry) for entry in visit.update["cogloom_transcript"]]
    for entries in by_graph.values():
        for each in Transcript.of(entry for _, entry in entries).rounds:
            visit = entries[each.settled_at][0]
            if not each.is_waiting and visit.scope in told:
                messages = [{k: v for k, v in message.items() if k != REASONING} for message in each.messages()]
                yield visit.scope, each.settled_at, messages


def _other_calls(events: Sequence[Event], later: Sequence[Event], told: set[str], turn: object) -> Iterator[_Placed]:
    results = {event.call: event for event in later if isinstance(event, ToolFinished)}
    probes = probe_nodes(events)
    calls = {e.call: e for e in events if isinstance(e, ToolStarted) and e.call in results and e.node not in probes}
    shown = [call for call in calls.values() if call.shown and not any(is_within(call.scope, each) for each in told)]
    # Neither the order nor the ids depend on timing or on the run's id, so that later turns can be replayed.
    for number, call in enumerate(sorted(shown, key=lambda call: order_of(call.scope))):
        outcome = ToolResult(call.tool, call.arguments, results[call.call].result, results[call.call].error)
        yield _place_call(call, digest(turn, outcome.fingerprint, number), outcome.shown(call.shown or 0))


def _unfinished_graph_calls(events: Sequence[Event], turn: object) -> Iterator[_Placed]:
    """The next turn has to know what a sub-agent has done, or it would have that done again."""
    for number, call in enumerate(unfinished_calls(events)):
        if call.start.shown and not conversation_of(call.start.scope):
            yield _place_call(call.start, digest(turn, call.account, number), call.account)


def _place_call(call: ToolStarted, name: str, told: str) -> _Placed:
    asked = Reply(tool_calls=[ToolCall(id=name[:9], name=call.tool, arguments=as_text(call.arguments))])
    return call.scope, call.seq, [asked.message(), {"role": "tool", "tool_call_id": name[:9], "content": told}]


def _questions(events: Sequence[Event], since: int) -> Iterator[_Placed]:
    asked = {e.pending.id: e for e in events if isinstance(e, Asked) and e.pending.kind == "question"}
    for decision in (each for event in events[since:] if isinstance(event, RunResumed) for each in event.decisions):
        if decision.choice == "answer" and decision.id in asked:
            question = asked[decision.id]
            said = {"role": "assistant", "content": question.pending.question}
            yield question.scope, question.seq, [said, {"role": "user", "content": decision.text}]
