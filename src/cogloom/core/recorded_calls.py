"""The outcomes of earlier tool calls, kept to answer the same calls with."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.core.calls import PAUSED_THE_APP, ToolOutcome
from cogloom.core.events import Asked, Event, RunResumed, ToolFinished, ToolStarted
from cogloom.util.values import as_text, digest


@dataclass(frozen=True)
class RecordedCall:
    tool: str
    arguments: dict[str, Any]
    outcome: ToolOutcome
    is_action: bool = True
    node: str | None = None


def calls_in(events: Sequence[Event]) -> list[RecordedCall]:
    """Returns the calls that ended, in the order that they began. A person's word on how one ended counts too.

    Calls that a probe stood in for are left out.
    """
    calls: list[RecordedCall | None] = []
    begun: dict[str, tuple[int, ToolStarted]] = {}
    doubts: dict[str, Asked] = {}
    for event in events:
        if isinstance(event, ToolStarted):
            begun[event.call] = len(calls), event
            calls.append(None)
        elif isinstance(event, ToolFinished) and not event.injected_by and event.error != PAUSED_THE_APP:
            at, start = begun[event.call]
            calls[at] = RecordedCall(
                start.tool, start.arguments, ToolOutcome.of(event), not start.read_only, start.node
            )
        elif isinstance(event, Asked) and event.pending.kind == "unknown_outcome":
            doubts[event.pending.id] = event
        elif isinstance(event, RunResumed):
            for decision in event.decisions:
                if decision.choice == "answer" and decision.id in doubts:
                    pending = doubts[decision.id].pending
                    outcome = ToolOutcome(result=decision.text)
                    calls.append(RecordedCall(str(pending.tool), pending.arguments or {}, outcome, node=pending.node))
    return [call for call in calls if call]


def steering_tools_in(events: Sequence[Event]) -> set[str]:
    """Returns the names of the tools that only ran a sub-agent or steered an app, which no record answers for."""
    return {event.tool for event in events if isinstance(event, ToolStarted) and event.only_steers}


class RecordedCalls:
    """A call that was made several times has its outcomes in order, and then the last again."""

    def __init__(self, calls: Iterable[RecordedCall] = ()) -> None:
        self._outcomes: dict[str, list[ToolOutcome]] = defaultdict(list)
        self._taken: Counter[str] = Counter()
        for call in calls:
            if call.outcome.is_whole:
                self._outcomes[call_key(call.tool, call.arguments)].append(call.outcome)

    def has(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        return call_key(tool, arguments) in self._outcomes

    def take(self, tool: str, arguments: Mapping[str, Any]) -> ToolOutcome | None:
        key = call_key(tool, arguments)
        if key not in self._outcomes:
            return None
        outcomes = self._outcomes[key]
        self._taken[key] += 1
        outcome = outcomes[min(self._taken[key], len(outcomes)) - 1]
        return outcome.model_copy(update={"from_record": True})

    def skip(self, calls: Iterable[RecordedCall]) -> None:
        """Counts calls as answered already."""
        for call in calls:
            self._taken[call_key(call.tool, call.arguments)] += 1


def call_key(tool: str, arguments: Mapping[str, Any]) -> str:
    return digest(tool, sorted((key, as_text(value)) for key, value in arguments.items()))
