"""Where one pass through a graph has got to: its branches, each with its own view of the state.

Nothing here depends on the order in which visits end, so the record gives the same state each time that it is read.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile
from typing import Any

from cogloom.core.events import RunResumed, VisitFinished, VisitStarted
from cogloom.core.state import BUILT_IN_KEYS, UNITED, Update, Values, changes
from cogloom.spec.joins import Split
from cogloom.spec.program import Program
from cogloom.spec.schema import END, ProbeMarks, Target, targets_of
from cogloom.util.errors import NodeError

# Sorts writes: those of one branch as they were made, and branches as their list has them. (4, 1, 2) is the third
# write of the second branch that began after four writes.
Clock = tuple[int, ...]
Log = dict[Clock, Update]
_LATER = 10**6  # Beyond any place in a list.


@dataclass(eq=False)
class Branch:
    node: str  # The one that it is visiting, or will visit next.
    values: Values
    written: Update = field(default_factory=dict)  # All the updates that it has seen, as one.
    log: Log = field(default_factory=dict)  # The same one by one, since the pass last had a single branch.
    clock: Clock = (0,)
    splits: tuple[Split, ...] = ()  # Those that it came through.
    beside: frozenset[Split] = frozenset()  # Those of the other branches, when its visit began.
    after: tuple[int, ...] = ()  # The visits that led here.
    declined: frozenset[int] = frozenset()  # Those on its way in which a person said no.
    visit: int = 0  # The number of its visit, while it is making one.
    metered: int = 0  # The same, among the visits that count against the limit.

    def tick(self) -> Clock:
        now = self.clock
        self.clock = (*now[:-1], now[-1] + 1)
        return now


@dataclass(frozen=True)
class _Barrier:
    """What a visit would have led to if a person had not said no. Only that visit's own branch may still go there."""

    visit: int
    nodes: set[str]


class Branches:
    def __init__(self, program: Program, values: Values, start: Target) -> None:
        self._program = program
        self._trunk = Branch(END, values)  # As it was when the branches began.
        self.live = [Branch(END, values)]  # With those that have reached the end, and wait there for the rest.
        self.visits = 0
        self._metered = 0
        # What branches that have just joined said, for the thread, now that it has an order.
        self.unsaid: list[Any] = []
        self._barriers: dict[str, _Barrier] = {}  # By the node of the visit.
        self._move(self.live[0], None, start)

    @property
    def is_split(self) -> bool:
        return len(self.live) > 1

    @property
    def open(self) -> list[Branch]:
        return [branch for branch in self.live if branch.visit]

    @property
    def whole(self) -> Branch:
        """All the branches as one."""
        return self._joined(self.live)

    def step(self) -> list[Branch]:
        """Begins a visit for each node that has a branch and waits for no other, and returns those."""
        held = self._divert_barred()
        groups: dict[str, list[Branch]] = {}
        for branch in self.live:
            if not branch.visit and branch not in held:
                groups.setdefault(branch.node, []).append(branch)
        places = {branch.node for branch in self.live}
        ready = [group for group in groups.values() if not self._waits(group, places)]
        if not ready and not self.open:
            names = " and ".join(f'"{name}"' for name in groups if name != END)
            raise NodeError(f"The branches at {names} wait for each other. Lead the loop back to where they start.")
        # Probes take a step of their own, so that the other nodes meet as they would without them.
        ready = [group for group in ready if self._probe_at(group[0].node)] or ready
        began = [branch for branch in map(self._join, ready) if branch.node != END]
        for branch in began:
            self.visits += 1
            self._metered += self._program.nodes[branch.node].is_metered
            branch.visit = self.visits
            branch.metered = self._metered
            branch.beside = frozenset(split for other in self.live if other is not branch for split in other.splits)
        return began

    def apply(self, move: VisitStarted | VisitFinished | RunResumed) -> None:
        if isinstance(move, RunResumed):
            return self._replace(move.update)
        number = int(move.scope.rpartition("/")[2])
        while number > self.visits and self.step():
            pass
        self.unsaid = []
        if isinstance(move, VisitFinished):
            branch = next(branch for branch in self.live if branch.visit == number)
            self._write(branch, move.update)
            if self.is_split:
                branch.log[branch.tick()] = move.update
            branch.visit = 0
            branch.after = (number,)
            self._barriers.pop(branch.node, None)
            if move.declined and self.is_split:
                branch.declined |= {number}
                nodes = self._program.joins.beyond_other_ways(branch.node, move.way, branch.splits)
                self._barriers[branch.node] = _Barrier(number, nodes)
            self._move(branch, branch.node, move.next)
        return None

    def with_update(self, branch: Branch, update: Update) -> Values:
        """The values of all the branches as one, if that branch wrote this."""
        if not self.is_split:
            return branch.values | changes(branch.values, update, self._program.keys)
        return self._replayed(_logs(self.live) | {branch.clock: update}).values

    def _divert_barred(self) -> list[Branch]:
        """Sends each branch that has come to a barred node to join the branch in which the person said no.

        Returns those that have to stay where they are for now, since that branch is in the middle of a visit.
        """
        held = []
        for barrier in self._barriers.values():
            own = next(branch for branch in self.live if barrier.visit in branch.declined)
            for branch in self.live:
                if branch.visit or barrier.visit in branch.declined or branch.node not in barrier.nodes:
                    continue
                if own.visit:
                    held.append(branch)
                else:
                    branch.node = own.node
        return held

    def _probe_at(self, node: str) -> ProbeMarks | None:
        return None if node == END else self._program.nodes[node].spec.probe

    def _waits(self, group: list[Branch], places: set[str]) -> bool:
        probe = self._probe_at(group[0].node)
        if len(places) == 1 or (probe and probe.is_after):
            return False
        splits = frozenset(split for branch in group for split in branch.splits)
        return any(self._program.joins.waits(group[0].node, other, splits) for other in places)

    def _write(self, branch: Branch, update: Update) -> None:
        keys = self._program.keys
        branch.values = branch.values | changes(branch.values, update, keys)
        own = {key: value for key, value in update.items() if key != "rewritten"}
        branch.written = branch.written | changes(branch.written, own, keys)

    def _move(self, branch: Branch, source: str | None, target: Target) -> None:
        nodes = targets_of(target)
        if len(nodes) == 1:
            branch.node = nodes[0]
            return
        if not self.is_split:
            self._trunk = replace(branch)
        split = (source, nodes)
        at = self.live.index(branch)
        if split in branch.beside:  # An earlier round is still under way, and this one's writes come after its.
            branch.clock = (branch.clock[0], _LATER + branch.after[0], 0)
        # Those after an earlier round of the same split are over.
        splits = (*takewhile(lambda earlier: earlier != split, branch.splits), split)
        self.live[at : at + 1] = [
            replace(branch, node=node, log=dict(branch.log), clock=(*branch.clock, index, 0), splits=splits)
            for index, node in enumerate(nodes)
        ]

    def _join(self, group: list[Branch]) -> Branch:
        if len(group) == 1:
            return group[0]
        self._refuse_clashes(group)
        joined = self._joined(group)
        self._refuse_misfits(joined)
        self.live = sorted({joined, *self.live}.difference(group), key=lambda each: each.clock)
        if not self.is_split:
            self.unsaid = [message for at in sorted(joined.log) for message in joined.log[at].get("messages", ())]
            joined.log = {}
            joined.clock = (0,)
            joined.splits = ()
            joined.declined = frozenset()
            self._barriers.clear()
        return joined

    def _refuse_clashes(self, group: Sequence[Branch]) -> None:
        """Raises NodeError if two LangGraph graphs wrote one key. `check` finds the clashes of all other nodes."""
        unsure = {key for node in self._program.nodes.values() if node.foreign for key in node.foreign.unsure}
        for key in sorted(unsure & self._program.exclusive_keys):
            writers = _last_writers(key, group)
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

    def _joined(self, group: Sequence[Branch]) -> Branch:
        if len(group) == 1:
            return group[0]
        log = _logs(group)
        joined = self._replayed(log)
        joined.node = group[0].node
        joined.clock = max(branch.clock for branch in group)
        joined.splits = tuple(dict.fromkeys(split for branch in group for split in branch.splits))
        joined.after = tuple(sorted({number for branch in group for number in branch.after}))
        joined.declined = frozenset(number for branch in group for number in branch.declined)
        lists = {key: [branch.values[key] for branch in _last_writers(key, group)] for key in sorted(UNITED)}
        united = {key: list(dict.fromkeys(chain(*each))) for key, each in lists.items() if len(each) > 1}
        if united:
            log[joined.tick()] = united
            self._write(joined, united)
        return joined

    def _replayed(self, log: Log) -> Branch:
        branch = replace(self._trunk, log=log)
        for at in sorted(log):
            self._write(branch, log[at])
        return branch

    def _replace(self, update: Update) -> None:
        """Gives every branch the values that a fork or another run of the thread has set, whatever it had written."""
        if not update:
            return
        keys = self._program.keys
        added = {key for key in update if key in BUILT_IN_KEYS and BUILT_IN_KEYS[key].merge}
        own = {key: value for key, value in update.items() if key in added or not keys[key].merge}
        own.pop("rewritten", None)
        for branch in (self._trunk, *self.live):
            branch.values = branch.values | changes(branch.values, update, BUILT_IN_KEYS)
            branch.written = branch.written | changes(branch.written, own, keys)
            branch.log = {
                at: {key: value for key, value in each.items() if key in added or key not in update}
                for at, each in branch.log.items()
            }


def _logs(branches: Iterable[Branch]) -> Log:
    return {at: update for branch in branches for at, update in branch.log.items()}


def _last_writers(key: str, group: Sequence[Branch]) -> list[Branch]:
    """Returns the branches with a value for a key that no other branch has seen and then replaced."""
    lasts = []
    for branch in group:
        writes = [at for at, update in branch.log.items() if key in update]
        if writes:
            lasts.append((max(writes), branch))
    current = {at: branch for at, branch in lasts if all(at == last or at not in other.log for last, other in lasts)}
    return [current[at] for at in sorted(current)]
