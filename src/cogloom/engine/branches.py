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
Log = dict[Clock, Update]  # Writes, by when they were made.
_LATER = 10**6  # Beyond any place in a list.


@dataclass(eq=False)
class Branch:
    """One line of work through a graph. A split is an edge to a list of nodes, and starts a branch for each."""

    node: str  # The one that it is visiting, or will visit next.
    values: Values
    written: Update = field(default_factory=dict)  # All the updates that it has seen, as one.
    log: Log = field(default_factory=dict)  # The same one by one, since the pass last had a single branch.
    clock: Clock = (0,)
    splits: tuple[Split, ...] = ()  # The splits that it came through.
    beside: frozenset[Split] = frozenset()  # The splits of the other branches, when its visit began.
    after: tuple[int, ...] = ()  # The visits that led here.
    declined: frozenset[int] = frozenset()  # The visits on its way in which a person said no.
    visit: int = 0  # The number of its visit, while it is making one.
    metered: int = 0  # The same, among the visits that count against the limit.

    def tick(self) -> Clock:
        """Returns the clock for the branch's next write, and advances it."""
        now = self.clock
        self.clock = (*now[:-1], now[-1] + 1)
        return now


@dataclass(frozen=True)
class _Barrier:
    """The nodes that a visit would have led to if a person had not said no in it.

    Other branches are kept from those nodes, or they would do what was refused. The visit's own branch may go there.
    """

    visit: int
    nodes: set[str]


class Branches:
    """The live branches of one pass. `begin_step` says which visits are due, and `apply` takes in how one ended."""

    def __init__(self, program: Program, values: Values, start: Target) -> None:
        self._program = program
        self._trunk = Branch(END, values)  # The single branch, as it was when it last split.
        self.live = [Branch(END, values)]  # With those that have reached the end, and wait there for the rest.
        self.visits = 0
        self._metered = 0
        # The messages of branches that have just joined. They now have an order, and the thread is yet to get them.
        self.joined_messages: list[Any] = []
        self._barriers: dict[str, _Barrier] = {}  # By the node of the visit.
        self._move(self.live[0], None, start)

    @property
    def is_split(self) -> bool:
        return len(self.live) > 1

    @property
    def open(self) -> list[Branch]:
        """The branches whose visit has begun and not ended."""
        return [branch for branch in self.live if branch.visit]

    @property
    def whole(self) -> Branch:
        """All the branches as one."""
        return self._merge(self.live)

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
            branch.beside = frozenset(split for other in self.live if other is not branch for split in other.splits)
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
        branch = next(branch for branch in self.live if branch.visit == number)
        self._write(branch, finished.update)
        if self.is_split:  # The join will merge it with the other branches' writes.
            branch.log[branch.tick()] = finished.update
        branch.visit = 0
        branch.after = (number,)
        self._barriers.pop(branch.node, None)  # An earlier no at this node gives way to the new decision.
        if finished.declined and self.is_split:
            branch.declined |= {number}
            barred = self._program.joins.beyond_other_ways(branch.node, finished.way, branch.splits)
            self._barriers[branch.node] = _Barrier(number, barred)
        self._move(branch, branch.node, finished.next)

    def with_update(self, branch: Branch, update: Update) -> Values:
        """Returns the merged values of all branches, as they would be if `branch` wrote `update`."""
        if not self.is_split:
            return branch.values | changes(branch.values, update, self._program.keys)
        return self._replay_on_trunk(_merge_logs(self.live) | {branch.clock: update}).values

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

    def _write(self, branch: Branch, update: Update) -> None:
        """Applies an update to a branch's state, and adds it to what the branch has written."""
        keys = self._program.keys
        branch.values = branch.values | changes(branch.values, update, keys)
        # "rewritten" is compaction's shorter form of the state, and not something new that the graph wrote.
        new_writes = {key: value for key, value in update.items() if key != "rewritten"}
        branch.written = branch.written | changes(branch.written, new_writes, keys)

    def _move(self, branch: Branch, source: str | None, target: Target) -> None:
        """Moves a branch from the node `source` to `target`. If that is a list, a new branch starts at each node."""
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
        # If a loop has come back to this split, the splits that the branch took since the last time are over.
        splits = (*takewhile(lambda earlier: earlier != split, branch.splits), split)
        self.live[at : at + 1] = [
            replace(branch, node=node, log=dict(branch.log), clock=(*branch.clock, index, 0), splits=splits)
            for index, node in enumerate(nodes)
        ]

    def _join(self, group: list[Branch]) -> Branch:
        """Replaces the live branches that have met at a node with one branch, and returns it."""
        if len(group) == 1:
            return group[0]
        self._refuse_clashes(group)
        joined = self._merge(group)
        self._refuse_misfits(joined)
        self.live = sorted({joined, *self.live}.difference(group), key=lambda each: each.clock)
        if not self.is_split:  # These were the last branches, so nothing remains to be merged with.
            self.joined_messages = [
                message for at in sorted(joined.log) for message in joined.log[at].get("messages", ())
            ]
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

    def _merge(self, group: Sequence[Branch]) -> Branch:
        """Returns a branch that has the writes of all these, in the order of their clocks. They stay as they are."""
        if len(group) == 1:
            return group[0]
        log = _merge_logs(group)
        joined = self._replay_on_trunk(log)
        joined.node = group[0].node
        joined.clock = max(branch.clock for branch in group)
        joined.splits = tuple(dict.fromkeys(split for branch in group for split in branch.splits))
        joined.after = tuple(sorted({number for branch in group for number in branch.after}))
        joined.declined = frozenset(number for branch in group for number in branch.declined)
        united = _unite_lists(group)
        if united:
            log[joined.tick()] = united
            self._write(joined, united)
        return joined

    def _replay_on_trunk(self, log: Log) -> Branch:
        """Returns a copy of the branch from before the split, with the writes of a log applied in order."""
        branch = replace(self._trunk, log=log)
        for at in sorted(log):
            self._write(branch, log[at])
        return branch

    def _override_values(self, update: Update) -> None:
        """Gives every branch the values that a fork or another run of the thread has set, whatever it had written.

        A built-in key that merges, such as `messages`, is added to. Any other key is replaced, even if it merges.
        """
        if not update:
            return
        keys = self._program.keys
        added_to = {key for key in update if key in BUILT_IN_KEYS and BUILT_IN_KEYS[key].merge}
        replaced = update.keys() - added_to
        # `written` holds only additions to a key that merges, so a whole new value of one does not belong there.
        as_written = {key: value for key, value in update.items() if key in added_to or not keys[key].merge}
        as_written.pop("rewritten", None)
        for branch in (self._trunk, *self.live):
            branch.values = branch.values | changes(branch.values, update, BUILT_IN_KEYS)
            branch.written = branch.written | changes(branch.written, as_written, keys)
            # Otherwise the join would apply the branch's older writes over the new values.
            branch.log = {
                clock: {key: value for key, value in write.items() if key not in replaced}
                for clock, write in branch.log.items()
            }


def _merge_logs(branches: Iterable[Branch]) -> Log:
    return {at: update for branch in branches for at, update in branch.log.items()}


def _unite_lists(group: Sequence[Branch]) -> Update:
    """Returns the union of each built-in list, such as `sources`, that several branches wrote, so none is lost."""
    united: Update = {}
    for key in sorted(UNITED):
        lists = [branch.values[key] for branch in _last_writers(key, group)]
        if len(lists) > 1:
            united[key] = list(dict.fromkeys(chain(*lists)))
    return united


def _last_writers(key: str, group: Sequence[Branch]) -> list[Branch]:
    """Returns the branches with a value for a key that no other branch has seen and then replaced."""
    last_writes = []
    for branch in group:
        clocks = [clock for clock, update in branch.log.items() if key in update]
        if clocks:
            last_writes.append((max(clocks), branch))
    writers = {}
    for clock, branch in last_writes:
        is_replaced = any(clock in other.log and clock != its_last for its_last, other in last_writes)
        if not is_replaced:
            writers[clock] = branch
    return [writers[clock] for clock in sorted(writers)]
