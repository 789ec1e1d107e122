"""A run's earlier events, indexed so that going on from them repeats nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.approvals import Decision, Pending
from cogloom.core.budget import Spent
from cogloom.core.calls import PAUSED_THE_APP
from cogloom.core.events import Event

# A visit that runs again emits these again, and the record keeps only the first.
_RECORDED_ONCE = (kinds.VisitStarted, kinds.StepStarted, kinds.StepFinished, kinds.Noted, kinds.Asked)
# The events from which the state and the position in a graph are rebuilt.
Move = kinds.VisitStarted | kinds.VisitFinished | kinds.RunResumed


class ReplayIndex:
    """What a run's record says was done, asked and decided.

    A visit that did not end runs again from its top, and finds the results of its calls here. A scope is a place in
    the run, such as "3/i0/2". A recorded tool call is "claimed" once the visit has come back to it.
    """

    def __init__(self, events: Sequence[Event] = ()) -> None:
        # Where the run had got to, by scope.
        self.moves: dict[str, list[Move]] = defaultdict(list)  # By the scope of their frame.
        self.checkpoints: dict[str, list[dict[str, Any]]] = defaultdict(list)  # Of LangGraph apps.
        self.retries: dict[str, int] = {}  # How many tries have failed.
        self.items: dict[str, kinds.ItemFinished] = {}

        # Model and tool calls, by their ids.
        self.replies: dict[str, kinds.ModelCalled] = {}
        self.results: dict[str, kinds.ToolFinished] = {}
        self.attempts: Counter[str] = Counter()  # How often each tool call was begun.
        self.starts: dict[str, kinds.ToolStarted] = {}  # Of each call's last attempt.
        self.without_effect: set[str] = set()  # The calls whose last attempt failed for certain.
        self._calls: list[kinds.ModelCalled | kinds.ToolStarted] = []
        self._model_calls: list[kinds.ModelCalled | kinds.InnerCall] = []
        self._unclaimed: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)  # In order, by scope and tool.
        self._to_older_prompts: dict[str, list[str]] = defaultdict(list)  # An earlier release's model calls, by scope.

        # What people were asked, by the id of its Pending.
        self.asked: dict[str, Pending] = {}
        self.decided: dict[str, Decision] = {}
        self.repeats: dict[str, str] = {}  # The idempotency key of the earlier call that it is about.
        self.abandoned: set[str] = set()  # What was asked by a visit that failed, or in a call that has ended.
        self.questions: dict[str, str] = {}  # By scope, the last call that asked about something other than a tool.
        self._asked_calls: dict[str, str] = {}  # The call that asked.
        self._asked_at: dict[str, str] = {}  # The scope where it was asked.

        # The whole run.
        self.limits: dict[str, float] = {}  # Those that resumes have raised.
        self.model: str | None = None
        self.unattended = False
        self.seconds = 0.0
        self._probes: set[str | None] = set()
        self._recorded_once: set[tuple[str, ...]] = set()

        previous = None
        for event in events:
            # The time before a resume was spent waiting, which does not count.
            if previous is not None and not isinstance(event, kinds.RunResumed):
                self.seconds += max(0, event.time - previous.time)
            self._add(event)
            previous = event

    def _add(self, event: Event) -> None:
        """Files the next event of the record under all that it bears on."""
        if isinstance(event, _RECORDED_ONCE):
            self._recorded_once.add(_identity_of(event))
        if isinstance(event, kinds.RunStarted | kinds.RunResumed):
            if event.model is not None:
                self.model = event.model
            self.unattended |= event.unattended
        if isinstance(event, Move):
            self.moves[scope_of_frame(event.scope)].append(event)
        if isinstance(event, kinds.VisitFinished | kinds.ItemFinished) and event.error:
            self._abandon_questions_within(event.scope)
        match event:
            case kinds.VisitStarted(probe=str()):
                self._probes.add(event.node)
            case kinds.Checkpointed():
                self.checkpoints[event.scope].append(event.entry)
            case kinds.Retried():
                self._prepare_retry(event)
            case kinds.ItemFinished():
                self.items[event.scope] = event
            case kinds.ModelCalled():
                self._add_model_call(event)
            case kinds.InnerCall():
                self._model_calls.append(event)
            case kinds.ToolStarted():
                self._add_attempt(event)
            case kinds.ToolFinished():
                self._add_result(event)
            case kinds.Asked():
                self._add_question(event)
            case kinds.RunResumed():
                self.decided |= {decision.id: decision for decision in event.decisions}
                self.limits |= event.limits
            case kinds.RunFinished():
                self._add_stop(event)

    def _add_model_call(self, event: kinds.ModelCalled) -> None:
        self._calls.append(event)
        self._model_calls.append(event)
        if event.error is not None:  # It counts as spent, but has no reply to give again.
            return
        self.replies[event.call] = event
        if event.edition != kinds.EDITION:
            self._to_older_prompts[event.scope].append(event.call)

    def _add_attempt(self, event: kinds.ToolStarted) -> None:
        self._calls.append(event)
        self.attempts[event.call] += 1
        self.starts[event.call] = event
        self.without_effect.discard(event.call)
        self._unclaimed[event.scope, event.tool][event.call] = None

    def _add_question(self, event: kinds.Asked) -> None:
        pending = event.pending
        self.asked[pending.id] = pending
        self._asked_calls[pending.id] = event.call
        self._asked_at[pending.id] = event.scope
        if event.repeats:
            self.repeats[pending.id] = event.repeats
        if pending.tool:
            self._unclaimed[event.scope, pending.tool][event.call] = None
        else:
            self.questions[event.scope] = event.call

    def _add_stop(self, event: kinds.RunFinished) -> None:
        """Forgets the calls that a run failed on, so that a resume makes them again. A replay could only fail again."""
        self.seconds = event.seconds
        for call in (event.failed_call or "", *event.also_failed):
            self.replies.pop(call, None)
            self.results.pop(call, None)
        if event.status == "failed":
            self.retries.clear()  # A resumed node has all its tries again.
            if event.failed_call is None:
                self._forget_last_failure()

    def _abandon_questions_within(self, scope: str) -> None:
        self.abandoned |= {id for id, asked_at in self._asked_at.items() if is_within(asked_at, scope)}

    def _add_result(self, event: kinds.ToolFinished) -> None:
        # If the tool was a sub-agent, nothing that it asked still waits.
        self._abandon_questions_within(scope_of_graph_call(event.scope, event.call))
        if event.error == PAUSED_THE_APP:  # It called LangGraph's interrupt(), and runs again when its app goes on.
            self.without_effect.add(event.call)
            return
        self.results[event.call] = event
        start = self.starts.get(event.call)
        # A record from before format 3 has no `read_only`, and did not tell a certain failure from an unknown outcome.
        can_tell = start is not None and start.read_only is not None
        if can_tell and event.error and not event.outcome_unknown:
            self.without_effect.add(event.call)

    def _forget_last_failure(self) -> None:
        """Forgets the run's last call if it was a tool's and failed. An error that names no call likely came of it."""
        last = self.results.get(self._calls[-1].call) if self._calls else None
        if last and last.error:
            del self.results[last.call]

    def _prepare_retry(self, event: kinds.Retried) -> None:
        """Forgets those calls of a failed try that the next try is to make afresh.

        Calls up to the last side effect are kept. The next try then gets the same answers, comes to that action, and
        finds it done. The calls after that, and those that the try failed on, are forgotten.
        """
        # The tries of the nodes inside this one are counted from nought again.
        self.retries = {scope: count for scope, count in self.retries.items() if not is_within(scope, event.scope)}
        self.retries[event.scope] = event.attempt
        calls = {call.call: call for call in self._calls if is_within(call.scope, event.scope)}
        is_before_an_effect = False
        for call in reversed(calls.values()):
            if self._may_have_had_effect(call):
                is_before_an_effect = True
                result = self.results.get(call.call)
                if result and result.outcome_unknown:
                    del self.results[call.call]  # With an attempt and no result, the gate asks a person.
            elif call.call in event.failed_calls or not is_before_an_effect:
                self._forget_call(call)

    def _may_have_had_effect(self, call: kinds.ModelCalled | kinds.ToolStarted) -> bool:
        """Tells whether a call is unsafe to repeat, was begun, and did not fail for certain."""
        if not isinstance(call, kinds.ToolStarted) or call.idempotent or not self.attempts[call.call]:
            return False
        result = self.results.get(call.call)
        return result is None or result.outcome_unknown or result.error is None

    def _forget_call(self, call: kinds.ModelCalled | kinds.ToolStarted) -> None:
        """Drops a call's reply or result, as if its last attempt had not been made."""
        self.replies.pop(call.call, None)
        if call.call in self.results:
            del self.results[call.call]
            self.attempts[call.call] -= 1
        if isinstance(call, kinds.ToolStarted) and not self.attempts[call.call]:
            self._unclaimed[call.scope, call.tool].pop(call.call, None)

    @property
    def undecided(self) -> list[Pending]:
        """What a person was asked, and still has to decide."""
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

    def find_recorded_id(self, scope: str, tool: str, arguments: dict[str, Any], new_id: str) -> str:
        """Returns the id under which the record has a tool call, or `new_id` if it has no other.

        Before format 3 the id of a LangChain tool's call was random, so such a call is found by its arguments.
        """
        unclaimed = self._unclaimed.get((scope, tool), {})
        if new_id in unclaimed:
            return new_id
        for call in unclaimed:
            start = self.starts.get(call)
            is_before_format_3 = start is not None and start.read_only is None
            if is_before_format_3 and self.starts[call].arguments == arguments:
                return call
        return new_id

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
        """Tells whether an event only repeats one that its visit recorded before it ran again."""
        return (
            bool(self._recorded_once)
            and isinstance(event, _RECORDED_ONCE)
            and _identity_of(event) in self._recorded_once
        )

    def claim(self, scope: str, tool: str, call: str | None = None) -> bool:
        """Notes that a visit has come back to a recorded call of a tool. Returns False if no such call is unclaimed.

        Without `call`, it claims the first unclaimed call of that tool at this scope.
        """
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


def scope_of_frame(scope: str) -> str:
    """Returns the scope of the pass through a graph that a visit is in: "3/" for "3/2", and empty text for "3"."""
    return scope.rstrip("0123456789")


def scope_of_graph_call(scope: str, call: str) -> str:
    """Returns the scope of all that happens in a call of a graph as a tool, which was made at `scope`."""
    return f"{scope}/@{call[:6]}"


def conversation_of(scope: str) -> str:
    """Returns the scope of the innermost sub-agent's call that a scope lies in, such as "3/@ab12" for "3/@ab12/2".

    Outside any such call, it returns empty text, which stands for the run's own conversation.
    """
    caller, mark, rest = scope.rpartition("/@")
    if not mark:
        return ""
    call = rest.partition("/")[0]
    return f"{caller}/@{call}"


def order_of(scope: str) -> list[str]:
    """Returns a key that sorts scopes as they stand in the run, so that "2" comes before "10"."""
    return [part.zfill(9) for part in scope.split("/")]


def _identity_of(event: Event) -> tuple[str, ...]:
    """Returns what stays the same about an event when its visit runs again."""
    detail = event.pending.id if isinstance(event, kinds.Asked) else getattr(event, "text", "")
    return event.type, event.scope, detail
