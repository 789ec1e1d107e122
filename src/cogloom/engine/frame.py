"""`Frame` is one pass through one graph: its state, its limits and where it has got to. `Visit` is a place in one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from cogloom.core.budget import Budget
from cogloom.core.events import Event, PassStart, Retried, VisitStarted
from cogloom.core.limits import Limits
from cogloom.core.replay import ReplayIndex, is_within
from cogloom.core.state import BUILT_IN_KEYS, Key, Update, Values, defaults
from cogloom.core.transcript import Entry, TranscriptReader
from cogloom.engine.branch_states import Branch
from cogloom.engine.branches import Branches
from cogloom.engine.session import Session
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import BoundNode, Program
from cogloom.spec.schema import targets_of
from cogloom.util.errors import NodeError, blamed_call, describe
from cogloom.util.values import to_json

E = TypeVar("E", bound=Event)


class Frame:
    """One pass through one graph: the run's own or, with `within`, the subgraph that a visit in another frame runs.

    What the record already holds of this pass is applied at once, so it goes on from where it stopped. `said` is the
    messages that the run was given, and `start` is a node to begin at in place of the graph's own start.
    """

    def __init__(
        self,
        session: Session,
        program: Program,
        values: Values,
        within: Visit | None = None,
        said: Sequence[Any] = (),
        start: str | None = None,
    ) -> None:
        self.session = session
        self.program = program
        self.within = within
        self.parent = within.frame if within else None
        self.root: Frame = self
        self.character: Any = program.character
        self.prefix = ""  # What its nodes' paths begin with, such as "outer/".
        self.scope = ""  # What its visits' scopes begin with, such as "3/".
        self.roles: Roles = session.roles
        self.past: ReplayIndex = session.past
        self.transcript_reader = TranscriptReader()
        self._said = list(said)
        if within:
            self._inherit_from(within)
        self.limits: Limits = self._find_limits()
        spent = self.past.spent(self.scope)  # Before the run was resumed.
        if self.parent:
            self.budget: Budget = Budget(self.limits, self.parent.budget, spent)
        else:
            self.budget = Budget(self.limits, None, spent, session.past.seconds, session.find_outer_budget)
        self._given = values
        self._start = start or program.start
        self.branches = Branches(program, defaults(program.keys) | values, self._start)
        for move in self.past.moves.get(self.scope, ()):
            self.branches.apply(move)

    def _inherit_from(self, within: Visit) -> None:
        """Places a subgraph's frame under the visit that runs it, whose character, models and past it shares."""
        parent = within.frame
        self.root = parent.root
        self.character = self.character or parent.character
        self.prefix = f"{within.path}/"
        self.scope = f"{within.scope}/"
        self.roles = parent.roles.within(self.program, within.node)
        self.past = within.past
        if not within.calls_a_graph:  # A graph that is called as a tool has a conversation of its own.
            self._said = list(within.said)

    def _find_limits(self) -> Limits:
        """Returns the parent's limits, with those that this graph states and those that a resume has raised."""
        inherited = self.parent.limits if self.parent else self.program.spec.limits
        stated = self.program.spec.limits.model_dump(exclude_unset=True)
        raised = self.session.past.limits
        if self.within and self.within.node.spec.on_limit == "fail":
            # This subgraph's limits never stop the run, so a resume cannot have meant them, and they win.
            return inherited.model_copy(update=raised | stated)
        return inherited.model_copy(update=stated | raised)

    @property
    def values(self) -> Values:
        """The state, with the writes of all branches merged."""
        return self.branches.whole.values

    @property
    def written(self) -> Update:
        """All that this pass has written, as one update."""
        return self.branches.whole.written

    @property
    def said(self) -> list[Any]:
        """The messages that this run was given or has written, even if compaction has taken them out of the state."""
        return [*self._said, *self.written.get("messages", ())]

    def begin_visit(self, branch: Branch) -> Visit:
        """Returns the visit that a branch is due to make, and records that it begins.

        A visit beyond the limit on visits is not recorded, since `run_visit` will stop the run before it.
        """
        branches = self.branches
        visit = Visit(self, branch, branch.node, f"{self.scope}{branch.visit}", self.past, branches.is_split)
        if visit.is_beyond_limit:
            return visit
        led_here = list(branch.after)
        follows_the_last = led_here == [branch.visit - 1] or branch.visit == 1  # The usual case, which is not stored.
        began_with = self._describe_start() if branch.visit == 1 else None
        started = VisitStarted(
            after=None if follows_the_last else led_here, in_branch=branches.is_split, began_with=began_with
        )
        for_thread = None
        if branches.joined_messages and not self.parent:  # Branches have just joined, so their messages have an order.
            for_thread = {"messages": branches.joined_messages}
        visit.emit(started, for_thread)
        branches.joined_messages = []
        return visit

    def _describe_start(self) -> PassStart:
        """Returns what `recorded_states.py` needs besides the events, since it does not have the graph."""
        own_keys = {name: key for name, key in self.program.keys.items() if name not in BUILT_IN_KEYS}
        values = {name: value for name, value in defaults(own_keys).items() if name not in self._given}
        inherited = []
        if self.within:  # What the run's own graph was given is in the run's first event.
            around = self.within.branch.values
            for name, value in self._given.items():
                if name in around and (around[name] is value or around[name] == value):
                    inherited.append(name)
                else:
                    values[name] = value
        merges = {name: key.merge for name, key in own_keys.items() if key.merge}
        return PassStart(nodes=list(targets_of(self._start)), values=values, inherited=inherited, merges=merges)

    def accept_write(self, name: str, value: Any, key: Key | None, added_to: Values | None = None) -> Any:
        """Returns a written value as it will be stored: validated by its key, as JSON data, and with secrets masked.

        If the key merges, it is checked as an addition to the state `added_to`. Raises NodeError if it does not fit.
        """
        try:
            if key is None:
                stored = to_json(value)
            elif key.merge and added_to is not None and name not in BUILT_IN_KEYS:
                stored = key.accept_addition(added_to.get(name), value)
            else:
                stored = key.accept(value)
            return self.session.secrets.scrub(stored)
        except (ValueError, RecursionError) as error:
            raise NodeError(f'The value for "{name}" does not fit: {error}.') from None


@dataclass(frozen=True)
class Visit:
    """A node's turn in a frame, or one of the parts that it does side by side."""

    frame: Frame
    branch: Branch
    name: str
    scope: str  # Its place in the run, such as "3" or "3/i0/2".
    past: ReplayIndex  # What was recorded before a resume or a retry, from which its calls are answered.
    in_branch: bool  # Other branches run beside it.
    inner: str = ""  # Within a LangGraph graph, the path to one of its nodes, such as "/tools".
    stand_in: BoundNode | None = None  # A probe that runs there, or a graph that is called as a tool.
    calls_a_graph: bool = False  # It is the call of a graph as a tool, which has a conversation of its own.
    unfinished: dict[str, list[Entry]] = field(default_factory=dict)  # What it has for the transcript so far, by step.

    @property
    def node(self) -> BoundNode:
        return self.stand_in or self.frame.program.nodes[self.name]

    @property
    def path(self) -> str:
        return self.frame.prefix + self.name + self.inner

    @property
    def said(self) -> list[Any]:
        """The messages that this run was given, and those that the visit's own branch has written."""
        return [*self.frame._said, *self.branch.written.get("messages", ())]

    @property
    def is_beyond_limit(self) -> bool:
        return self.node.is_metered and self.branch.metered > self.frame.limits.visits

    @property
    def may_stream(self) -> bool:
        """Whether the text that this visit's model writes may be shown to the user as it arrives."""
        if self.frame.root.program.reviews_its_answer or self.calls_a_graph:
            return False  # A person or the calling model has to see it first.
        if self.in_branch or self.node.spec.each or self.node.spec.into:
            return False  # It would mix with other texts, or it is not the answer.
        return self.frame.within is None or self.frame.within.may_stream

    def part(self, name: str) -> Visit:
        """Returns this visit at a scope of its own, for an item, a step or other work that runs side by side."""
        return replace(self, scope=f"{self.scope}/{name}")

    def for_another_try(self, attempt: int, error: Exception) -> Visit:
        """Records that a try failed, and returns the visit for the next try, which finds the first one's calls."""
        session = self.frame.session
        failed = list(session.failed_calls)
        call = blamed_call(error)
        if call:
            failed.append(call)
        self.emit(Retried(attempt=attempt, error=to_json(describe(error)), failed_calls=failed))
        # An event with no scope is about the whole run, as a person's decisions are.
        past = ReplayIndex([event for event in session.events if not event.scope or is_within(event.scope, self.scope)])
        past.decided = self.past.decided  # The record's copy has any secret masked.
        return replace(self, past=past)

    def emit(self, event: E, for_thread: Update | None = None) -> E:
        """Lets the hooks change an event, records it at this visit's place, and returns it as they left it.

        `for_thread` is stored in the run's thread, in the same commit.
        """
        for hook in self.frame.session.hooks:
            event = cast(E, hook.on_event(self, event))
        self.frame.session.emit(event, self.path, self.scope, for_thread, self.past)
        return event
