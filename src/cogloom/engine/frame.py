"""`Frame` is one pass through one graph: its state, its limits and where it has got to. `Visit` is a place in one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from cogloom.core.events import Event, RunResumed, VisitFinished
from cogloom.core.limits import Budget, Limits
from cogloom.core.state import Key, Update, Values, changes, defaults
from cogloom.engine.session import Session
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import BoundNode, Program
from cogloom.util.errors import NodeError
from cogloom.util.values import to_json

E = TypeVar("E", bound=Event)


class Frame:
    """The run's own graph or, with `within`, the subgraph that a visit in another frame runs.

    What the record already holds of this pass is applied at once, so it goes on from where it stopped.
    """

    def __init__(
        self, session: Session, program: Program, values: Values, within: Visit | None = None, said: Sequence[Any] = ()
    ) -> None:
        self.session, self.program = session, program
        self.parent = parent = within.frame if within else None
        self.root: Frame = parent.root if parent else self
        # A subgraph has its parent's limits but for those that it states, and its character unless it has one.
        inherited = parent.limits if parent else program.spec.limits
        self.limits: Limits = inherited.model_copy(
            update=program.spec.limits.model_dump(exclude_unset=True) | session.past.limits
        )
        self.character: Any = program.character or (parent.character if parent else None)
        self.prefix, self.scope = (f"{within.path}/", f"{within.scope}/") if within else ("", "")
        self.roles: Roles = within.frame.roles.within(program, within.node) if within else session.roles
        spent = session.past.spent(self.scope)
        self.budget: Budget = Budget(
            self.limits, parent.budget if parent else None, *spent, 0 if parent else session.past.seconds
        )
        self.values = defaults(program.keys) | values
        self.written: Update = {}  # All of its updates as one.
        self.said: list[Any] = list(parent.said if parent else said)  # This run's messages, whatever is compacted.
        self.next = program.start
        self.visits = self.metered_visits = 0
        for move in session.past.moves.get(self.scope, ()):
            self.apply(move)

    def apply(self, move: VisitFinished | RunResumed) -> Values:
        """Returns the keys that changed."""
        changed = changes(self.values, move.update)
        self.values = self.values | changed
        self.written |= changes(self.written, {key: value for key, value in move.update.items() if key != "rewritten"})
        self.said += move.update.get("messages", ())
        if isinstance(move, VisitFinished):
            self.metered_visits += self.program.nodes[self.next].is_metered
            self.visits, self.next = self.visits + 1, move.next
        return changed

    def accepted(self, name: str, value: Any, key: Key | None) -> Any:
        try:
            return self.session.secrets.scrub(key.accept(value) if key else to_json(value))
        except (ValueError, RecursionError) as error:
            raise NodeError(f'The value for "{name}" does not fit: {error}.') from None


@dataclass(frozen=True)
class Visit:
    """A node's turn in a frame, or one of the parts that it does side by side."""

    frame: Frame
    name: str
    scope: str  # Its place in the run, such as "3" or "3/i0/2".

    @property
    def node(self) -> BoundNode:
        return self.frame.program.nodes[self.name]

    @property
    def path(self) -> str:
        return self.frame.prefix + self.name

    def part(self, name: str) -> Visit:
        return Visit(self.frame, self.name, f"{self.scope}/{name}")

    def emit(self, event: E, for_thread: Update | None = None) -> E:
        """Returns the event as the hooks left it."""
        for hook in self.frame.session.hooks:
            event = cast(E, hook.on_event(self, event))
        self.frame.session.emit(event, self.path, self.scope, for_thread)
        return event
