"""Where one pass through a graph has got to: which of its branches are due, and which have to wait.

Nothing here depends on the order in which visits end, so the record gives the same state each time that it is read.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.core.events import RunResumed, VisitFinished, VisitStarted
from cogloom.core.state import BUILT_IN_KEYS, Values
from cogloom.engine.branch_states import Branch, BranchStates, last_writers
from cogloom.spec.program import Program
from cogloom.spec.schema import END, ProbeMarks, Target
from cogloom.util.errors import NodeError


@dataclass(frozen=True)
class _Barrier:
    """The nodes that a visit would have led to if a person had not said no in it.

    Other branches are kept from those nodes, or they would do what was refused. The visit's own branch may go there.
    """

    visit: int
    nodes: set[str]


class Branches(BranchStates):
    """The live branches of one pass. `begin_step` says which visits are due, and `apply` takes in how one ended."""

    def __init__(self, program: Program, values: Values, start: Target) -> None:
        super().__init__(program.keys, values, start)
        self._program = program
        self.visits = 0
        self._metered = 0
        # The messages of branches that have just joined. They now have an order, and the thread is yet to get them.
        self.joined_messages: list[Any] = []
        self._barriers: dict[str, _Barrier] = {}  # By the node of the visit.

    def begin_step(self) -> list[Branch]:
        """Numbers a visit for each branch that can go on, and returns those branches.

        Branches that have come to the same node are joined first, and make one visit.
        """
        joined = [self._join(group) for group in self._ready_groups()]
        begun = [branch for branch in joined if branch.node != END]
        for branch in begun:
            self.visits += 1
            if self._program.nodes[branch.node].is_metered:
                self._metered += 1
            branch.visit = self.visits
            branch.metered = self._metered
            self._note_neighbours(branch)
        return begun

    def _ready_groups(self) -> list[list[Branch]]:
        """Returns the idle branches that wait for no other, grouped by node. Raises NodeError in a deadlock."""
        held = self._divert_barred()
        groups: dict[str, list[Branch]] = {}
        for branch in self.live:
            if not branch.visit and branch not in held:
                groups.setdefault(branch.node, []).append(branch)
        occupied = {branch.node for branch in self.live}
        ready = [group for group in groups.values() if not self._must_wait(group, occupied)]
        if not ready and not self.open:
            names = " and ".join(f'"{name}"' for name in groups if name != END)
            raise NodeError(f"The branches at {names} wait for each other. Lead the loop back to where they start.")
        # Probes take a step of their own, so that the other nodes meet as they would without them.
        at_probes = [group for group in ready if self._probe_at(group[0].node)]
        return at_probes or ready

    def apply(self, move: VisitStarted | VisitFinished | RunResumed) -> None:
        """Advances the branches by one event, whether it has just happened or is read from the record."""
        if isinstance(move, RunResumed):
            self._override_values(move.update)
            return
        number = int(move.scope.rpartition("/")[2])
        while number > self.visits:  # The event is from the record, and its visit has no number here yet.
            if not self.begin_step():
                break
        self.joined_messages = []  # They were stored with the start of the visit.
        if isinstance(move, VisitFinished):
            self._end_visit(number, move)

    def _end_visit(self, number: int, finished: VisitFinished) -> None:
        """Writes a visit's update to its branch, and moves that branch along the edge that was taken."""
        branch = self._branch_making(number)
        self._write_visit(branch, finished.update)
        self._barriers.pop(branch.node, None)  # An earlier no at this node gives way to the new decision.
        if finished.declined and self.is_split:
            branch.declined |= {number}
            barred = self._program.joins.beyond_other_ways(branch.node, finished.way, branch.splits)
            self._barriers[branch.node] = _Barrier(number, barred)
        self._move(branch, branch.node, finished.next)

    def _divert_barred(self) -> list[Branch]:
        """Sends each branch that has come to a barred node to join the branch in which the person said no.

        Returns those that have to stay where they are for now, since that branch is in the middle of a visit.
        """
        held = []
        for barrier in self._barriers.values():
            declining = next(branch for branch in self.live if barrier.visit in branch.declined)
            for branch in self.live:
                is_barred = branch.node in barrier.nodes and barrier.visit not in branch.declined
                if branch.visit or not is_barred:
                    continue
                if declining.visit:
                    held.append(branch)
                else:
                    branch.node = declining.node
        return held

    def _probe_at(self, node: str) -> ProbeMarks | None:
        return None if node == END else self._program.nodes[node].spec.probe

    def _must_wait(self, group: list[Branch], occupied: set[str]) -> bool:
        """Tells whether the branches at one node wait there for a branch at another of the `occupied` nodes."""
        node = group[0].node
        if len(occupied) == 1:
            return False
        probe = self._probe_at(node)
        if probe and probe.is_after:  # It belongs to the visit before it, and is no place to join.
            return False
        splits = frozenset(split for branch in group for split in branch.splits)
        return any(self._program.joins.waits(node, other, splits) for other in occupied)

    def _join(self, group: list[Branch]) -> Branch:
        """Replaces the live branches that have met at a node with one branch, and returns it."""
        if len(group) == 1:
            return group[0]
        self._refuse_clashes(group)
        joined = self._merge(group)
        self._refuse_misfits(joined)
        log = joined.log
        self._put_in_place_of(group, joined)
        if not self.is_split:
            self.joined_messages = [message for at in sorted(log) for message in log[at].get("messages", ())]
            self._barriers.clear()
        return joined

    def _refuse_clashes(self, group: Sequence[Branch]) -> None:
        """Raises NodeError if two LangGraph graphs wrote one key. `check` finds the clashes of all other nodes."""
        unsure = {key for node in self._program.nodes.values() if node.foreign for key in node.foreign.unsure}
        for key in sorted(unsure & self._program.exclusive_keys):
            writers = last_writers(key, group)
            if len(writers) > 1 and writers[0].values[key] != writers[1].values[key]:
                problem = self._program.source.problem(("state", key), "clashing-writes", f'two branches wrote "{key}"')
                raise NodeError(f"{problem}, so one would be lost. Give the key a `merge`, or let only one write it.")

    def _refuse_misfits(self, joined: Branch) -> None:
        """Raises NodeError if the branches' additions to a key, each of which fitted it, do not fit together."""
        for name in sorted({name for update in joined.log.values() for name in update}.difference(BUILT_IN_KEYS)):
            key = self._program.keys[name]
            try:
                if key.merge:
                    key.accept(joined.values[name])
            except ValueError as error:
                message = f'what the branches wrote to "{name}" does not fit when it is merged: {error}.'
                raise NodeError(str(self._program.source.problem(("state", name), "bad-value", message))) from None
