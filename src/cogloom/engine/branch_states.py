"""Each branch's view of the state, and how those views are merged where the branches join.

It needs no code of the graph's, so the state at any visit can be had from the record alone.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, takewhile

from cogloom.core.state import BUILT_IN_KEYS, UNITED, Key, Update, Values, changes
from cogloom.spec.joins import Split
from cogloom.spec.schema import END, Target, targets_of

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


class BranchStates:
    """The live branches of one pass through a graph. A subclass says which of them join and make each visit."""

    def __init__(self, keys: Mapping[str, Key], values: Values, start: Target) -> None:
        self._keys = keys
        self._trunk = Branch(END, values)  # The single branch, as it was when it last split.
        self.live = [Branch(END, values)]  # With those that have reached the end, and wait there for the rest.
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

    def with_update(self, branch: Branch, update: Update) -> Values:
        """Returns the merged values of all branches, as they would be if `branch` wrote `update`."""
        if not self.is_split:
            return branch.values | changes(branch.values, update, self._keys)
        return self._replay_on_trunk(_merge_logs(self.live) | {branch.clock: update}).values

    def _note_neighbours(self, branch: Branch) -> None:
        """Notes, as a branch's visit begins, the splits that the other branches came through."""
        branch.beside = frozenset(split for other in self.live if other is not branch for split in other.splits)

    def _branch_making(self, number: int) -> Branch:
        return next(branch for branch in self.live if branch.visit == number)

    def _write_visit(self, branch: Branch, update: Update) -> None:
        """Ends a branch's visit, and applies that visit's update."""
        self._write(branch, update)
        if self.is_split:  # The join will merge it with the other branches' writes.
            branch.log[branch.tick()] = update
        branch.after = (branch.visit,)
        branch.visit = 0

    def _write(self, branch: Branch, update: Update) -> None:
        """Applies an update to a branch's state, and adds it to what the branch has written."""
        keys = self._keys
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

    def _put_in_place_of(self, group: Sequence[Branch], joined: Branch) -> None:
        """Makes the merge of some live branches the one that lives on."""
        self.live = sorted({joined, *self.live}.difference(group), key=lambda each: each.clock)
        if not self.is_split:  # These were the last branches, so nothing remains to be merged with.
            joined.log = {}
            joined.clock = (0,)
            joined.splits = ()
            joined.declined = frozenset()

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
        keys = self._keys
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
        lists = [branch.values[key] for branch in last_writers(key, group)]
        if len(lists) > 1:
            united[key] = list(dict.fromkeys(chain(*lists)))
    return united


def last_writers(key: str, group: Sequence[Branch]) -> list[Branch]:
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
