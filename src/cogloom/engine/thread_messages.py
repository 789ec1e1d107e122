"""What a run leaves in its thread besides its input and its answer: its calls, and what it asked a person."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cogloom.core.attachments import Part, with_parts
from cogloom.core.events import Asked, Event, RunResumed, ToolFinished, ToolStarted, VisitFinished
from cogloom.core.messages import REASONING, Message, Reply, ToolCall
from cogloom.core.replay import conversation_of, is_within, order_of
from cogloom.core.run import probe_nodes
from cogloom.core.tool_result import ToolResult
from cogloom.core.transcript import Transcript
from cogloom.engine.graph_calls import unfinished_calls
from cogloom.util.values import as_text, digest


class _Placed(NamedTuple):
    """Messages, with the scope and the position within it by which they are put in order."""

    scope: str
    position: int
    messages: list[Message]


def tool_messages(events: Sequence[Event], since: int, *turn: object) -> list[Message]:
    """Returns, as messages, the calls whose results a model saw after `since` events, and the answered questions.

    They are as the model saw them, so that the next turn's request begins as the last one did. `turn` is anything
    that tells this turn from others, and goes into the call ids that have to be made up.
    """
    # A graph that was called as a tool had a conversation of its own.
    earlier = [event for event in events[:since] if not conversation_of(event.scope)]
    later = [event for event in events[since:] if not conversation_of(event.scope)]
    own = [*earlier, *later]
    visits = [event for event in own if isinstance(event, VisitFinished) and "cogloom_transcript" in event.update]

    # A visit's calls are read from its transcript, which has the model's own words and ids. They are read from their
    # events instead if the thread has some of them already, or if a question has to be put between them.
    breaks = [event.scope for event in earlier if isinstance(event, ToolFinished)]
    breaks += [event.scope for event in events if isinstance(event, Asked) and event.pending.kind == "question"]
    unbroken = set()
    for visit in visits:
        if visit.seq > since and not any(is_within(scope, visit.scope) for scope in breaks):
            unbroken.add(visit.scope)

    placed = [
        *_calls_from_transcripts(visits, unbroken),
        *_calls_from_events(own, later, unbroken, turn),
        *_unfinished_graph_calls(events, turn),
        *_answered_questions(events, since),
    ]
    placed.sort(key=lambda each: (order_of(each.scope), each.position))
    return [message for each in placed for message in each.messages]


def _calls_from_transcripts(visits: Sequence[VisitFinished], wanted_scopes: set[str]) -> Iterator[_Placed]:
    """Yields each round of calls that got its results, or was dropped, in one of the wanted visits."""
    # A round may be proposed in one visit and made in another, so each graph's transcript is read whole.
    by_graph: dict[str, list[tuple[VisitFinished, Any]]] = defaultdict(list)
    for visit in sorted(visits, key=lambda visit: order_of(visit.scope)):
        graph = visit.scope.rpartition("/")[0]
        by_graph[graph] += [(visit, entry) for entry in visit.update["cogloom_transcript"]]
    for entries in by_graph.values():
        for each in Transcript.of(entry for _, entry in entries).rounds:
            settled_in, _ = entries[each.settled_at]
            if not each.is_waiting and settled_in.scope in wanted_scopes:
                yield _Placed(settled_in.scope, each.settled_at, list(map(_without_reasoning, each.messages())))


def _without_reasoning(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != REASONING}


def _calls_from_events(
    events: Sequence[Event], later: Sequence[Event], skipped_scopes: set[str], turn: object
) -> Iterator[_Placed]:
    """Yields each call that ended among the `later` events and was shown to a model, outside the skipped visits."""
    ends = {event.call: event for event in later if isinstance(event, ToolFinished)}
    probes = probe_nodes(events)
    starts = {}
    for event in events:
        if isinstance(event, ToolStarted) and event.call in ends and event.node not in probes:
            starts[event.call] = event
    shown = [start for start in starts.values() if start.shown]
    shown = [start for start in shown if not any(is_within(start.scope, scope) for scope in skipped_scopes)]
    # Neither the order nor the ids depend on timing or on the run's id, so that later turns can be replayed.
    for number, start in enumerate(sorted(shown, key=lambda start: order_of(start.scope))):
        end = ends[start.call]
        outcome = ToolResult(start.tool, start.arguments, end.result, end.error)
        made_up_id = digest(turn, outcome.fingerprint, number)
        yield _place_call(start, made_up_id, outcome.shown(start.shown or 0), outcome.attachments)


def _unfinished_graph_calls(events: Sequence[Event], turn: object) -> Iterator[_Placed]:
    """Yields each sub-agent's call that acted and did not finish, so that the next turn does not have it act again."""
    for number, call in enumerate(unfinished_calls(events)):
        if call.start.shown and not conversation_of(call.start.scope):
            yield _place_call(call.start, digest(turn, call.account, number), call.account)


def _place_call(start: ToolStarted, made_up_id: str, result: str, attachments: Sequence[Part] = ()) -> _Placed:
    """Returns a call as two messages: the model's request for it, and its result."""
    call = ToolCall(id=made_up_id[:9], name=start.tool, arguments=as_text(start.arguments))
    answer = with_parts({"role": "tool", "tool_call_id": call.id, "content": result}, attachments)
    return _Placed(start.scope, start.seq, [Reply(tool_calls=[call]).message(), answer])


def _answered_questions(events: Sequence[Event], since: int) -> Iterator[_Placed]:
    """Yields each question that the user answered after `since` events, with the answer."""
    questions = {
        event.pending.id: event for event in events if isinstance(event, Asked) and event.pending.kind == "question"
    }
    decisions = [decision for event in events[since:] if isinstance(event, RunResumed) for decision in event.decisions]
    for decision in decisions:
        if decision.choice == "answer" and decision.id in questions:
            asked = questions[decision.id]
            question = {"role": "assistant", "content": asked.pending.question}
            yield _Placed(asked.scope, asked.seq, [question, {"role": "user", "content": decision.text}])
