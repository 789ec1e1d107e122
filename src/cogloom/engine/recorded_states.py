"""Works out from a run's events alone the state that each of its visits was given.

The engine's own `BranchStates` does the merging. Which branches joined is read from the record, so no graph is needed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.core.events import Event, PassStart, RunResumed, RunStarted, VisitFinished, VisitStarted
from cogloom.core.replay import Move, scope_of_frame
from cogloom.core.state import BUILT_IN_KEYS, PASSED_TO_SUBGRAPHS, Key, Values, defaults
from cogloom.engine.branch_states import Branch, BranchStates
from cogloom.engine.inputs import first_values
from cogloom.util.schemas import Schema

FindMerges = Callable[[str], Mapping[str, Any]]  # From a node's path to the `merge` of each key of its graph.
_ANY_VALUE = Schema({})


@dataclass(frozen=True)
class GivenState:
    visit: VisitStarted
    values: Values
    keys: Mapping[str, Key]
    is_whole: bool  # False before format 4, which kept neither defaults nor what a subgraph was given.


def read_states(events: Sequence[Event], history: list[Any], find_merges: FindMerges) -> Iterator[GivenState]:
    """Yields each visit's state as the visit begins, and again if a resume changes it before the visit ends.

    `history` is the thread's messages from before the run. `find_merges` is asked only about records from before
    format 4. The tasks of a LangGraph app are left out, since the app keeps its own state.
    """
    reader = _Reader(events, history, find_merges)
    for event in events:
        is_of_an_app = isinstance(event, VisitStarted | VisitFinished) and event.foreign
        if isinstance(event, Move) and not is_of_an_app:
            yield from reader.add(event)


def visits_before(visit: VisitStarted) -> list[int]:
    """Returns the numbers of the visits that led to a visit, within its own pass."""
    if visit.after is not None:
        return visit.after
    number = _number_of(visit)
    return [number - 1] if number > 1 else []


def _number_of(visit: VisitStarted | VisitFinished) -> int:
    return int(visit.scope.rpartition("/")[2])


class _RecordedPass(BranchStates):
    """One pass through one graph, whose branches join where the record says that they did."""

    def __init__(self, start: PassStart, given: Values, starts: Sequence[VisitStarted]) -> None:
        self.keys: dict[str, Key] = defaultdict(lambda: Key(_ANY_VALUE), BUILT_IN_KEYS)
        self.keys.update({name: Key(_ANY_VALUE, merge=merge) for name, merge in start.merges.items()})
        super().__init__(self.keys, defaults(BUILT_IN_KEYS) | start.values | given, start.nodes)
        self._arrivals = {(number, _name_of(visit)) for visit in starts for number in visits_before(visit)}

    def apply(self, move: Move) -> None:
        if isinstance(move, RunResumed):
            self._override_values(move.update)
        elif isinstance(move, VisitStarted):
            self._begin_visit(move)
        else:
            branch = self._branch_making(_number_of(move))
            self._write_visit(branch, move.update)
            self._move(branch, branch.node, move.next)

    def values_in(self, visit: VisitStarted) -> Values:
        return self._branch_making(_number_of(visit)).values

    def _begin_visit(self, visit: VisitStarted) -> None:
        group = self._find_arrivals(visit)
        branch = self._merge(group)
        if len(group) > 1:
            self._put_in_place_of(group, branch)
        branch.node = _name_of(visit)
        branch.visit = _number_of(visit)
        self._note_neighbours(branch)

    def _find_arrivals(self, visit: VisitStarted) -> list[Branch]:
        """Returns the branches that make a visit: those at its node, and any that a person's no diverted there."""
        before = set(visits_before(visit))
        led_here = [branch for branch in self.live if not branch.visit and before.issuperset(branch.after)]
        group = [branch for branch in led_here if branch.node == _name_of(visit)]
        unaccounted = before.difference(*(branch.after for branch in group))
        for branch in led_here:
            if unaccounted.intersection(branch.after) and (branch.after[0], branch.node) not in self._arrivals:
                group.append(branch)
        if not group:
            raise LookupError(f"no branch leads to visit {visit.scope}")
        return group


def _name_of(visit: VisitStarted) -> str:
    return str(visit.node).rpartition("/")[2]


class _Reader:
    def __init__(self, events: Sequence[Event], history: list[Any], find_merges: FindMerges) -> None:
        start = events[0]
        assert isinstance(start, RunStarted)
        self._start = start
        self._history = history
        self._find_merges = find_merges
        self._resumes: list[Event] = []
        self._open: dict[str, VisitStarted] = {}  # By scope.
        # The rest is by the scope of a pass, such as "" or "3/i0/".
        self._passes: dict[str, _RecordedPass] = {}
        self._moves: dict[str, list[Move]] = defaultdict(list)
        self._starts: dict[str, list[VisitStarted]] = defaultdict(list)
        for event in events:
            if isinstance(event, VisitStarted) and not event.foreign:
                self._starts[scope_of_frame(event.scope)].append(event)

    def add(self, move: Move) -> Iterator[GivenState]:
        scope = scope_of_frame(move.scope)
        if isinstance(move, RunResumed):
            if move.update:
                self._moves[scope].append(move)
                self._resumes.append(move)
                self._passes.clear()  # As in the engine, each is built anew from the state around it.
                yield from map(self._state_of, self._open.values())
            return
        self._pass_at(scope).apply(move)
        self._moves[scope].append(move)
        if isinstance(move, VisitStarted):
            self._open[move.scope] = move
            yield self._state_of(move)
        else:
            inside = f"{move.scope}/"
            del self._open[move.scope]
            self._open = {place: visit for place, visit in self._open.items() if not place.startswith(inside)}

    def _state_of(self, visit: VisitStarted) -> GivenState:
        scope = scope_of_frame(visit.scope)
        recorded = self._pass_at(scope)
        return GivenState(visit, recorded.values_in(visit), recorded.keys, bool(self._recorded_start(scope)))

    def _pass_at(self, scope: str) -> _RecordedPass:
        if scope not in self._passes:
            start = self._recorded_start(scope) or self._guess_start(scope)
            recorded = _RecordedPass(start, self._values_from_outside(scope, start), self._starts[scope])
            for move in self._moves[scope]:
                recorded.apply(move)
            self._passes[scope] = recorded
        return self._passes[scope]

    def _recorded_start(self, scope: str) -> PassStart | None:
        """Returns what a pass began with. In a fork, visit 1 may come after the visits that ran beside it."""
        return next((visit.began_with for visit in self._starts[scope] if _number_of(visit) == 1), None)

    def _guess_start(self, scope: str) -> PassStart:
        starts = self._starts[scope]
        is_a_sub_agent = scope.rstrip("/").rpartition("/")[2].startswith("@")
        return PassStart(
            nodes=[_name_of(visit) for visit in starts if not visits_before(visit)],
            values={},
            inherited=[] if is_a_sub_agent else sorted(PASSED_TO_SUBGRAPHS),
            merges=dict(self._find_merges(str(starts[0].node))),
        )

    def _values_from_outside(self, scope: str, start: PassStart) -> Values:
        """Returns the run's input and conversation or, for a subgraph, what it inherits from the visit around it."""
        if not scope:
            values, _ = first_values(self._start, self._resumes, self._history)
            return values
        while scope and scope not in self._open:
            scope = scope.rpartition("/")[0]
        around = self._state_of(self._open[scope]).values
        return {name: around[name] for name in start.inherited if name in around}
