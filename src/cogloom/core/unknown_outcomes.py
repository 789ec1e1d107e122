"""The calls that may or may not have taken effect. None is made again until a person has settled it."""

from collections.abc import Mapping
from typing import Any

from cogloom.core.approvals import Decision, Pending
from cogloom.core.events import Asked, Event, RunResumed, ToolFinished, ToolStarted
from cogloom.util.frozen import Frozen
from cogloom.util.values import as_text, shorten

_PREFIX = "unsettled:"  # Of its key among a thread's values.


class UnsettledCall(Frozen):
    tool: str
    arguments: dict[str, Any]
    idempotency_key: str


class Unsettled:
    """It follows a run's events. A call is unsettled from its start, since the process may be killed during it."""

    def __init__(self, of_thread: Mapping[str, Any]) -> None:
        self._calls = {
            key.removeprefix(_PREFIX): UnsettledCall(**call)
            for key, call in of_thread.items()
            if key.startswith(_PREFIX)
        }
        self.running: set[str] = set()
        self.keys: dict[str, str] = {}  # The idempotency key for a repeat, by its call or by what was asked about it.
        self._own: set[str] = set()  # This run's, on which nobody has decided.
        self._asked: dict[str, Pending] = {}

    def of(self, tool: str) -> list[UnsettledCall]:
        return [each for call, each in self._calls.items() if each.tool == tool and call not in self.running]

    @property
    def unresolved(self) -> list[str]:
        own = (each for call, each in self._calls.items() if call in self._own)
        return [
            f"{each.tool}({shorten(as_text(each.arguments), 300)}) may or may not have taken effect." for each in own
        ]

    def follow(self, event: Event) -> dict[str, Any]:
        """Returns what the thread is to keep, where None removes a key."""
        match event:
            case ToolStarted(idempotent=False, call=call):
                key = self.keys[call] = event.repeats or call
                self._calls[call] = UnsettledCall(tool=event.tool, arguments=event.arguments, idempotency_key=key)
                self.running.add(call)
                self._own.add(call)
                return {_PREFIX + call: self._calls[call].model_dump()}
            case ToolFinished(call=call):
                self.running.discard(call)
                if not event.outcome_unknown and call in self._calls:
                    del self._calls[call]
                    return {_PREFIX + call: None}
            case Asked() if event.pending.kind == "unknown_outcome":
                self._asked[event.pending.id] = event.pending
            case RunResumed():
                self.running.clear()
                return {_PREFIX + call: None for decision in event.decisions for call in self._settle(decision)}
        return {}

    def _settle(self, decision: Decision) -> list[str]:
        """After "do not run it again", this run still asks before it does."""
        asked = self._asked.get(decision.id)
        calls = [c for c, e in self._calls.items() if asked and (e.tool, e.arguments) == (asked.tool, asked.arguments)]
        for call in calls:
            self.keys[decision.id] = self._calls[call].idempotency_key
            self._own.discard(call)
            if decision.choice != "reject":
                del self._calls[call]
        return calls
