"""A run's earlier events, indexed so that going on from them repeats nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.approvals import Decision, Pending
from cogloom.core.budget import Spent
from cogloom.core.calls import PAUSED_THE_APP
from cogloom.core.events import Event

_TOLD_ONCE = (kinds.VisitStarted, kinds.StepStarted, kinds.StepFinished, kinds.Noted, kinds.Asked)
Move = kinds.VisitStarted | kinds.VisitFinished | kinds.RunResumed


class ReplayIndex:
    """A visit that did not end runs again from its top, and finds the results of its calls here."""

    def __init__(self, events: Sequence[Event] = ()) -> None:
        self.moves: dict[str, list[Move]] = defaultdict(list)  # By graph pass.
        self.checkpoints: dict[str, list[dict[str, Any]]] = defaultdict(list)  # By scope.
        self.retries: dict[str, int] = {}  # By scope.
        self.items: dict[str, kinds.ItemFinished] = {}
        self.replies: dict[str, kinds.ModelCalled] = {}
        self.results: dict[str, kinds.ToolFinished] = {}
        self.attempts: Counter[str] = Counter()
        self.starts: dict[str, kinds.ToolStarted] = {}  # Of each call's last attempt.
        self.without_effect: set[str] = set()  # The calls whose last attempt failed for certain.
        self.repeats: dict[str, str] = {}  # By pending id, the idempotency key of the call that it is about.
        self.asked: dict[str, Pending] = {}
        self.questions: dict[str, str] = {}  # The call that asked one, by scope.
        self.decided: dict[str, Decision] = {}
        self.limits: dict[str, float] = {}
        self.model: str | None = None
        self.unattended = False
        self.seconds = 0.0
        self._model_calls: list[kinds.ModelCalled | kinds.InnerCall] = []
        self._unclaimed: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._to_older_prompts: dict[str, list[str]] = defaultdict(list)
        self._calls: list[kinds.ModelCalled | kinds.ToolStarted] = []
        self._asked_calls: dict[str, str] = {}
        self._asked_at: dict[str, str] = {}  # Where each thing was asked, by its id.
        self.abandoned: set[str] = set()  # What was asked by a visit that failed, or in a call that has ended.
        self._probes: set[str | None] = set()
        self._told: set[tuple[str, ...]] = set()
        for before, event in zip([*events[:1], *events], events, strict=False):
            if not isinstance(event, kinds.RunResumed):  # The gap before one is a wait, which is free.
                self.seconds += max(0, event.time - before.time)
            self._add(event)

    def _add(self, event: Event) -> None:
        if isinstance(event, _TOLD_ONCE):
            self._told.add(_telling(event))
        if isinstance(event, kinds.RunStarted | kinds.RunResumed):
            self.model = self.model if event.model is None else event.model
            self.unattended |= event.unattended
        if isinstance(event, Move):
            self.moves[event.scope.rstrip("0123456789")].append(event)
        if isinstance(event, kinds.ModelCalled | kinds.ToolStarted):
            self._calls.append(event)
        if isinstance(event, kinds.VisitFinished | kinds.ItemFinished) and event.error:
            self.abandoned |= {id for id, scope in self._asked_at.items() if is_within(scope, event.scope)}
        match event:
            case kinds.VisitStarted(probe=str()):
                self._probes.add(event.node)
            case kinds.Checkpointed():
                self.checkpoints[event.scope].append(event.entry)
            case kinds.Retried():
                self._retry(event)
            case kinds.ItemFinished():
                self.items[event.scope] = event
            case kinds.ModelCalled():
                self._model_calls.append(event)
                if event.error is None:
                    self.replies[event.call] = event
                    if event.edition != kinds.EDITION:
                        self._to_older_prompts[event.scope].append(event.call)
            case kinds.InnerCall():
                self._model_calls.append(event)
            case kinds.ToolStarted():
                self.attempts[event.call] += 1
                self.starts[event.call] = event
                self.without_effect.discard(event.call)
                self._unclaimed[event.scope, event.tool][event.call] = None
            case kinds.ToolFinished():
                self._finish(event)
            case kinds.Asked():
                self.asked[event.pending.id] = event.pending
                self._asked_calls[event.pending.id] = event.call
                self._asked_at[event.pending.id] = event.scope
                if event.repeats:
                    self.repeats[event.pending.id] = event.repeats
                if event.pending.tool:
                    self._unclaimed[event.scope, event.pending.tool][event.call] = None
                else:
                    self.questions[event.scope] = event.call
            case kinds.RunResumed():
                self.decided |= {decision.id: decision for decision in event.decisions}
                self.limits |= event.limits
            case kinds.RunFinished():
                self.seconds = event.seconds
                # Replaying the call that a run failed on could only fail it again.
                for call in (event.failed_call or "", *event.also_failed):
                    self.replies.pop(call, None)
                    self.results.pop(call, None)
                if event.status == "failed":
                    self.retries.clear()
                if event.status == "failed" and event.failed_call is None:
                    self._forget_last_failure()

    def _finish(self, event: kinds.ToolFinished) -> None:
        inside = scope_of_graph_call(event.scope, event.call)
        self.abandoned |= {id for id, scope in self._asked_at.items() if is_within(scope, inside)}
        if event.error == PAUSED_THE_APP:
            self.without_effect.add(event.call)
            return
        self.results[event.call] = event
        start = self.starts.get(event.call)
        if event.error and not event.outcome_unknown and start and start.read_only is not None:
            self.without_effect.add(event.call)

    def _forget_last_failure(self) -> None:
        """A run whose error names no call, and whose last call failed, most likely failed on that."""
        last = self.results.get(self._calls[-1].call) if self._calls else None
        if last and last.error:
            del self.results[last.call]

    def _retry(self, event: kinds.Retried) -> None:
        """The next try gets the same answers up to its last side effect, and so comes back to it. The rest is new."""
        self.retries = {scope: count for scope, count in self.retries.items() if not is_within(scope, event.scope)}
        self.retries[event.scope] = event.attempt
        calls = {each.call: each for each in self._calls if is_within(each.scope, event.scope)}
        is_before_an_effect = False
        for call, each in reversed(calls.items()):
            result = self.results.get(call)
            if isinstance(each, kinds.ToolStarted) and not each.idempotent and self.attempts[call]:
                if result is None or result.outcome_unknown:
                    self.results.pop(call, None)  # So that a person is asked.
                if result is None or result.outcome_unknown or result.error is None:
                    is_before_an_effect = True
                    continue
            if call in event.failed_calls or not is_before_an_effect:
                self.replies.pop(call, None)
                if self.results.pop(call, None):
                    self.attempts[call] -= 1
                if isinstance(each, kinds.ToolStarted) and not self.attempts[call]:
                    self._unclaimed[each.scope, each.tool].pop(call, None)

    @property
    def undecided(self) -> list[Pending]:
        return [pending for id, pending in self.asked.items() if id not in self.decided and id not in self.abandoned]

    @property
    def approved_and_unmade(self) -> list[Pending]:
        """Calls that a person approved, and that the resumed node has not come back to."""
        unclaimed = {call for calls in self._unclaimed.values() for call in calls}
        approved = {id for id, decision in self.decided.items() if decision.choice == "approve"}
        return [
            self.asked[id]
            for id, call in self._asked_calls.items()
            if id in approved and call in unclaimed and not self.attempts[call]
        ]

    def next_reply_to_older_prompts(self, scope: str) -> kinds.ModelCalled | None:
        """Returns the next reply that a built-in node got at this place under an earlier release.

        Its prompts have changed since, and another reply could lead the resumed run to repeat an action.
        """
        waiting = self._to_older_prompts.get(scope, [])
        while waiting:
            reply = self.replies.pop(waiting.pop(0), None)
            if reply:
                return reply
        return None

    def find_recorded_id(self, scope: str, tool: str, arguments: dict[str, Any], name: str) -> str:
        """Returns the id that the record has for a call. Before format 3, a LangChain tool's was random."""
        unclaimed = self._unclaimed.get((scope, tool), {})
        if name in unclaimed:
            return name
        starts = (self.starts[call] for call in unclaimed if call in self.starts)
        return next((each.call for each in starts if each.read_only is None and each.arguments == arguments), name)

    def knows(self, call: str) -> bool:
        """Tells whether a call was begun, or a person was asked about it."""
        return call in self.starts or call in self._asked_calls.values()

    def was_declined(self, scope: str) -> bool:
        """Tells whether a person rejected a call or a value within a scope, or sent a value back."""
        for id, decision in self.decided.items():
            is_sent_back = decision.choice == "answer" and id in self.asked and self.asked[id].kind == "review"
            if (decision.choice == "reject" or is_sent_back) and is_within(self._asked_at.get(id, ""), scope):
                return True
        return False

    def was_recorded_before(self, event: Event) -> bool:
        return bool(self._told) and isinstance(event, _TOLD_ONCE) and _telling(event) in self._told

    def claim(self, scope: str, tool: str, call: str | None = None) -> bool:
        """Ticks off that earlier call of the tool at this place, or else any one. False if there is none."""
        unclaimed = self._unclaimed.get((scope, tool), {})
        call = call or next(iter(unclaimed), None)
        if call not in unclaimed:
            return False
        del unclaimed[call]
        return True

    def spent(self, scope: str) -> Spent:
        """Returns what the model calls within a scope have taken."""
        calls = [call for call in self._model_calls if call.scope.startswith(scope) and call.node not in self._probes]
        tokens = sum(call.tokens.input + call.tokens.output for call in calls if call.tokens)
        return Spent(len(calls), tokens, sum(call.cost or 0 for call in calls))


def is_within(scope: str, outer: str) -> bool:
    return f"{scope}/".startswith(f"{outer}/")


def scope_of_graph_call(scope: str, call: str) -> str:
    """Returns the scope of all that happens in a call of a graph as a tool, which was made at `scope`."""
    return f"{scope}/@{call[:6]}"


def conversation_of(scope: str) -> str:
    """Returns the scope of the innermost call of a graph as a tool that a scope lies in, or else empty text."""
    before, mark, after = scope.rpartition("/@")
    return before + mark + after.partition("/")[0] if mark else ""


def order_of(scope: str) -> list[str]:
    """Sorts scopes as they stand in the run, and not as parallel work happened to end."""
    return [part.zfill(9) for part in scope.split("/")]


def _telling(event: Event) -> tuple[str, ...]:
    detail = event.pending.id if isinstance(event, kinds.Asked) else getattr(event, "text", "")
    return event.type, event.scope, detail
