"""The model and tool calls that a LangGraph app made, and the hook that gives an app the first of them again.

An app has no visit that could be forked. It is run again from its start, and the record answers each call that came
before the one that is to go otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cogloom.core.calls import PAUSED_THE_APP, Substitute, ToolOutcome
from cogloom.core.events import Event, ModelCalled, ToolFinished, ToolStarted
from cogloom.core.journal import Question
from cogloom.core.messages import Message
from cogloom.core.recorded_calls import RecordedCall
from cogloom.core.replay import is_within
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.hooks.recording import with_numbered_ids
from cogloom.hooks.rehearsal import Rehearsal
from cogloom.models.call import CANCELLED
from cogloom.tools.base import ToolRequest
from cogloom.util.errors import LimitReached
from cogloom.util.values import as_text


@dataclass(frozen=True, eq=False)
class AppCall:
    number: int  # Among the model and tool calls of its run, from 1.
    start: ModelCalled | ToolStarted
    end: ModelCalled | ToolFinished

    @property
    def visit(self) -> str:
        """The scope of its visit. What a tool's own calls add to a scope is no visit."""
        return self.start.scope.partition("/c")[0]

    def is_same_as(self, request: ToolRequest) -> bool:
        start = self.start
        return isinstance(start, ToolStarted) and start.tool == request.name and start.arguments == request.arguments

    def contains(self, other: "AppCall") -> bool:
        """Tells whether another call was made by this one's tool."""
        is_meanwhile = self.start.seq < other.start.seq < self.end.seq
        return is_meanwhile and other.start.scope.startswith(f"{self.start.scope}/c")


def app_calls_in(events: Sequence[Event], scope: str = "") -> list[AppCall]:
    """Returns a run's calls that ended, in the order that they did. With a scope, only those of that visit."""
    calls = []
    count = 0
    begun: dict[str, tuple[int, ToolStarted]] = {}
    for event in events:
        if isinstance(event, ModelCalled | ToolStarted):
            count += 1
        if isinstance(event, ToolStarted):
            begun[event.call] = count, event
        elif isinstance(event, ModelCalled) and event.error != CANCELLED:
            calls.append(AppCall(count, event, event))
        elif isinstance(event, ToolFinished) and event.error != PAUSED_THE_APP:
            calls.append(AppCall(*begun[event.call], event))
    return [call for call in calls if not scope or is_within(call.start.scope, scope)]


@dataclass(eq=False)
class Rewind(Hook):
    """Answers the calls that came before one call of an earlier try, and lets that one and all others be made anew."""

    kept: list[AppCall]  # Those that have yet to be given again.
    redone: list[AppCall]  # The call that is to go otherwise, and those after it.
    rehearsal: Rehearsal
    unreplayed: str | None = None  # Describes a call before that one which had to be made anew.
    _asked_again: list[AppCall] = field(default_factory=list)

    sees_app_models = True

    @property
    def has_reached_its_call(self) -> bool:
        """Whether the app came back to the call. A probe may answer a tool before this hook hears of it."""
        return all(call in self._asked_again or isinstance(call.start, ToolStarted) for call in self.redone[:1])

    def before_model(self, visit: Visit, call: str, question: Question) -> ModelCalled | None:
        if not self.kept and self.has_reached_its_call:
            return None
        earlier = self._find_model_call(visit, question)
        if earlier is None:
            return None
        if earlier not in self.kept:
            self._asked_again.append(earlier)
            return None
        self.kept.remove(earlier)
        assert isinstance(earlier.end, ModelCalled)
        return earlier.end.model_copy(update={"call": call, "seconds": 0})

    def before_uninterceptable_model(self, visit: Visit, name: str) -> None:
        if self.redone and self.redone[0] not in self._asked_again:
            self.unreplayed = f'"{visit.path}" calls {name} in a way that cannot be replayed'
            raise LimitReached(f"{self.unreplayed}.")

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        unasked = (call for call in (*self.kept, *self.redone) if call not in self._asked_again)
        same = [call for call in unasked if call.start.node == visit.path and call.is_same_as(request)]
        earlier = max(same, key=lambda call: call.start.scope == visit.scope, default=None)
        if earlier is None:
            return None
        if request.tool.always_runs or earlier not in self.kept:
            self._asked_again.append(earlier)
            return None
        assert isinstance(earlier.end, ToolFinished)
        substitute = self._give_again(visit, request, ToolOutcome.of(earlier.end))
        if substitute and not substitute.is_also_made:  # Its own calls will not come, and must answer no others.
            for inner in filter(earlier.contains, self.kept[: self.kept.index(earlier)]):
                self.kept.remove(inner)
        self.kept.remove(earlier)
        return substitute

    def _give_again(self, visit: Visit, request: ToolRequest, outcome: ToolOutcome) -> Substitute | None:
        """Returns a tool's earlier outcome. A call that changed the old fixture is also made, on the new one."""
        if not outcome.is_whole:
            return None
        if not outcome.error:
            self.rehearsal.recorded.skip([RecordedCall(request.name, request.arguments, outcome)])
        may_have_changed_it = (request.is_action or outcome.used_fixture) and not outcome.error
        has_fixture = visit.frame.session.options.case.fixture is not None
        may_run = self.rehearsal.lets_run(
            request.name, names_the_fixture=request.tool.names_the_fixture, has_fixture=True
        )
        is_also_made = has_fixture and may_have_changed_it and may_run
        return Substitute(outcome.model_copy(update={"from_record": True}), is_also_made)

    def _find_model_call(self, visit: Visit, question: Question) -> AppCall | None:
        """Returns the earlier call that a node's call repeats, which is the one with the prompt most like it.

        The prompts need not be the same, since one may tell the time. They may also be equal, as in a fan-out, and
        then the visit and the model tell the calls apart.
        """
        candidates = [
            call
            for call in (*self.kept, *self.redone)
            if isinstance(call.start, ModelCalled) and call.start.node == visit.path and call not in self._asked_again
        ]
        if len(candidates) < 2:
            return next(iter(candidates), None)
        asked = question()
        exact = [call for call in candidates if _prompt_of(call) == asked["messages"]]

        def rank(call: AppCall) -> tuple[bool, float, bool]:
            assert isinstance(call.start, ModelCalled)
            likeness = 1 if exact else _likeness(asked["messages"], call)
            return call.start.scope == visit.scope, likeness, call.start.model == asked.get("meant_for")

        return max(exact or candidates, key=rank)


def _prompt_of(call: AppCall) -> list[Message]:
    assert isinstance(call.start, ModelCalled)
    return list(call.start.request["messages"])


def _likeness(asked: list[Message], earlier: AppCall) -> float:
    """Returns the share of their words that two prompts have in common. A word counts anew in each message."""
    now = _words_of(asked)
    then = _words_of(_prompt_of(earlier))
    return len(now & then) / max(len(now | then), 1)


def _words_of(messages: list[Message]) -> set[tuple[int, str]]:
    numbered = with_numbered_ids({"messages": messages})["messages"]
    return {(index, word) for index, message in enumerate(numbered) for word in as_text(message).split()}
