"""One pass through one graph: its state, its limits, and where it has got to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from cogloom.core.errors import NodeError
from cogloom.core.events import RunResumed, VisitFinished
from cogloom.core.limits import Budget, Limits
from cogloom.core.state import Key, Update, Values, changes, defaults
from cogloom.core.values import to_json
from cogloom.graphs.program import Program
from cogloom.graphs.session import Session

if TYPE_CHECKING:
    from cogloom.core.character import Character
    from cogloom.runtime.runtime import Runtime


class Frame:
    """The run's own graph or, with `within`, the subgraph of a node in another frame.

    What the record already holds of this pass is applied at once, so it goes on from where it stopped.
    """

    def __init__(
        self,
        session: Session,
        program: Program,
        values: Values,
        within: tuple[Frame, str, str] | None = None,
        said: Sequence[Any] = (),
    ) -> None:
        self.session, self.program = session, program
        self.root: Frame = within[0].root if within else self
        # A subgraph has its parent's limits but for those that it states.
        inherited = within[0].limits if within else program.spec.limits
        self.limits: Limits = inherited.model_copy(
            update=program.spec.limits.model_dump(exclude_unset=True) | session.past.limits
        )
        self.prefix = self.scope = ""
        self.roles = session.roles
        # A subgraph with no character or plugins of its own is part of its parent's agent.
        self.character: Character | None = program.character or (within[0].character if within else None)
        self.runtime: Runtime | None = session.toolbox.running(program) or (within[0].runtime if within else None)
        if within is None:
            self.budget = Budget(self.limits, None, *session.past.spent(""), session.past.seconds)
        else:
            parent, name, scope = within
            self.prefix, self.scope = f"{parent.prefix}{name}/", f"{scope}/"
            self.roles = parent.roles.within(program, parent.program.nodes[name])
            self.budget = Budget(self.limits, parent.budget, *session.past.spent(self.scope))
        self.values = defaults(program.keys) | values
        self.written: Update = {}  # All of its updates as one.
        self.said: list[Any] = list(
            within[0].said if within else said
        )  # The messages of this run, whatever is compacted.
        self.next = program.start
        self.visits = 0
        self.probed = 0  # Those of its visits that were to probes, which count against no limit.
        for move in session.past.moves.get(self.scope, ()):
            self.apply(move)

    def apply(self, move: VisitFinished | RunResumed) -> Values:
        """Returns the keys that changed."""
        changed = changes(self.values, move.update)
        self.values = self.values | changed
        self.written |= changes(self.written, {key: value for key, value in move.update.items() if key != "rewritten"})
        self.said += move.update.get("messages", ())
        if isinstance(move, VisitFinished):
            self.probed += bool(self.program.nodes[self.next].spec.probe)
            self.visits, self.next = self.visits + 1, move.next
        return changed

    def accepted(self, name: str, value: Any, key: Key | None) -> Any:
        try:
            return self.session.secrets.scrub(key.accept(value) if key else to_json(value))
        except (ValueError, RecursionError) as error:
            raise NodeError(f'The value for "{name}" does not fit: {error}.') from None
