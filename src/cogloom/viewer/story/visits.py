"""Sorts a run's events into its visits, and says how each visit and the run itself stand."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.approvals import Decision, Pending
from cogloom.core.events import ENDED, Event
from cogloom.core.replay import scope_of_frame
from cogloom.core.verdict import Verdict
from cogloom.engine.recorded_states import visits_before

_NUMBERED = re.compile(r"[is]?(\d+)")  # A visit, an item or a step, in a scope.


@dataclass(eq=False)
class Visit:
    started: kinds.VisitStarted
    place: list[int]  # Sorts visits as they stand in the run, and is the same in two runs that went the same way.
    last_seq: int  # Of the last event that bears on it.
    finished: kinds.VisitFinished | None = None
    events: list[Event] = field(default_factory=list)  # Without those of the visits inside it.
    changed: dict[str, Any] = field(default_factory=dict)  # By a fork or another run, just before it.
    has_visits: bool = False
    error: str | None = None
    is_waiting: bool = False
    is_going: bool = False

    @property
    def scope(self) -> str:
        return self.started.scope

    @property
    def node(self) -> str:
        return self.started.node or "?"

    @cached_property
    def pass_scope(self) -> str:
        """What the visits of one walk through a graph or a subgraph share."""
        return scope_of_frame(self.scope)

    @cached_property
    def depth(self) -> int:
        return sum(part.isdigit() for part in self.scope.split("/")) - 1

    @property
    def name(self) -> str:
        """Its probe's name, or its node's path from the visit around it."""
        return self.started.probe or self.node.split("/", self.depth)[-1]

    @property
    def item(self) -> int | None:
        """The number of the item that its subgraph works on, from 1."""
        found = re.search(r"/i(\d+)/\d+$", self.scope)
        return int(found[1]) + 1 if found else None

    @property
    def after(self) -> list[str]:
        return [f"{self.pass_scope}{number}" for number in visits_before(self.started)]

    @property
    def update(self) -> dict[str, Any]:
        return self.finished.update if self.finished else {}

    @cached_property
    def verdict(self) -> Verdict | None:
        if "verdict" in self.update:
            with suppress(ValueError):
                return Verdict.model_validate(self.update["verdict"], extra="ignore")
        return None

    def find_inner_node(self, event: Event) -> str | None:
        """Returns the node of an app's sub-agent that one of the visit's events is from, as `blame` names it."""
        if not self.started.foreign or event.node in (None, self.node):
            return None
        return str(event.node).removeprefix(f"{self.node.rpartition('/')[0]}/")

    @property
    def tokens(self) -> int:
        calls = [event for event in self.events if isinstance(event, kinds.ModelCalled | kinds.InnerCall)]
        return sum(call.tokens.input + call.tokens.output for call in calls if call.tokens)


def scopes_outward(scope: str) -> Iterator[str]:
    """Yields a scope and those around it, the innermost first: "1/i0/2", "1/i0" and "1"."""
    while scope:
        yield scope
        scope = scope.rpartition("/")[0]


class Story:
    """A run's visits in order, with what it has asked and how it has ended."""

    def __init__(self, events: Sequence[Event], status: str) -> None:
        self.status = status
        self.start: kinds.RunStarted | None = None
        self.end: kinds.RunFinished | None = None
        self.went_on_in_another_run = False  # As a wrapped app does after an interrupt.
        self.by_scope: dict[str, Visit] = {}
        self.decisions: dict[str, Decision] = {}
        self.clocks: dict[int, float] = {}  # By event, the seconds since the start, less those while it was stopped.
        self.clock = 0.0  # That of the last event.
        self._asked: dict[str, kinds.Asked] = {}
        self._endings: dict[str, kinds.VisitFinished | kinds.ItemFinished] = {}  # By scope.
        self._changes: dict[str, dict[str, Any]] = defaultdict(dict)  # By pass, for its next visit.
        self._calls_with_visits: dict[str, dict[str, int]] = defaultdict(dict)  # By scope, each call's number.
        zero = events[0].time if events else 0
        for event in events:
            if isinstance(event, kinds.RunResumed):
                zero = event.time - self.clock
            self.clock = round(event.time - zero, 4)
            self.clocks[event.seq] = self.clock
            self._add(event)
        self.visits = sorted(self.by_scope.values(), key=lambda visit: visit.place)
        self._explain_open_visits()

    @property
    def pending(self) -> list[Pending]:
        if self.status in ENDED:
            return []
        if self.end and self.end.pending:
            return self.end.pending
        return [asked.pending for asked in self._undecided]

    @property
    def where_it_stands(self) -> Visit | None:
        """The visit at which the run has failed, waits or is at work, or else its last."""
        unended = [visit for visit in self.visits if not visit.finished and not self._ending_around(visit.scope)]
        failed = [visit for visit in unended if visit.error]
        waiting = [visit for visit in unended if visit.is_waiting]
        candidates = failed or waiting or unended or self.visits
        return candidates[-1] if candidates else None

    def visit_around(self, scope: str) -> Visit | None:
        return next((self.by_scope[outer] for outer in scopes_outward(scope) if outer in self.by_scope), None)

    def _add(self, event: Event) -> None:
        if isinstance(event, kinds.VisitFinished | kinds.ItemFinished):
            self._endings[event.scope] = event
        match event:
            case kinds.RunStarted():
                self.start = event
            case kinds.RunFinished():
                self.went_on_in_another_run = bool(self.end and self.start and self.start.is_wrapped)
                self.end = event
            case kinds.RunResumed():
                self._resume(event)
            case kinds.VisitStarted():
                self._start_visit(event)
            case kinds.VisitFinished():
                self._finish_visit(event)
            case kinds.Checkpointed():
                pass
            case _:
                self._add_to_visit(event)

    def _start_visit(self, started: kinds.VisitStarted) -> Visit:
        visit = Visit(started, self._place_of(started.scope), started.seq)
        visit.changed = self._changes.pop(visit.pass_scope, {})
        outer = self.visit_around(visit.pass_scope)
        if outer:
            outer.has_visits = True
        self.by_scope[visit.scope] = visit
        return visit

    def _place_of(self, scope: str) -> list[int]:
        """Returns a scope as numbers. A call that has visits inside it is known by how many such came before it."""
        place = []
        parts = scope.split("/")
        for at, part in enumerate(parts):
            numbered = _NUMBERED.fullmatch(part)
            if numbered:
                place.append(int(numbered[1]))
            else:
                calls = self._calls_with_visits["/".join(parts[:at])]
                place.append(calls.setdefault(part, len(calls)))
        return place

    def _finish_visit(self, finished: kinds.VisitFinished) -> None:
        visit = self.by_scope.get(finished.scope)
        if visit is None:  # Its start could not be read.
            visit = self._start_visit(kinds.VisitStarted(**finished.model_dump(exclude={"type"})))
        visit.finished = finished
        visit.error = finished.error
        visit.last_seq = finished.seq

    def _resume(self, resumed: kinds.RunResumed) -> None:
        self.end = None
        self.decisions |= {decision.id: decision for decision in resumed.decisions}
        if not resumed.update:
            return
        in_its_pass = [visit for visit in self.by_scope.values() if visit.pass_scope == resumed.scope]
        unended = [visit for visit in in_its_pass if not visit.finished]
        for visit in unended:
            visit.changed |= resumed.update
        if not unended:
            self._changes[resumed.scope] |= resumed.update

    def _add_to_visit(self, event: Event) -> None:
        if isinstance(event, kinds.Asked):
            self._asked[event.pending.id] = event
        visit = self.visit_around(event.scope) or next(reversed(self.by_scope.values()), None)
        if visit:
            visit.events.append(event)
            visit.last_seq = event.seq

    def _ending_around(self, scope: str) -> kinds.VisitFinished | kinds.ItemFinished | None:
        return next((self._endings[outer] for outer in scopes_outward(scope) if outer in self._endings), None)

    @property
    def _undecided(self) -> Iterator[kinds.Asked]:
        for id, asked in self._asked.items():
            ending = self._ending_around(asked.scope)
            if id not in self.decisions and not (ending and ending.error):
                yield asked

    def _explain_open_visits(self) -> None:
        """Works out whether each visit with no end is going, is waiting, or was left when something around it ended."""
        unended = [visit for visit in self.visits if not visit.finished]
        asking = {scope for asked in self._undecided for scope in scopes_outward(asked.scope)}
        holders = {scope for visit in unended for scope in scopes_outward(visit.pass_scope)}
        is_an_app_waiting = self.status == "waiting" and bool(self.start and self.start.is_wrapped)
        left_in: dict[str | None, list[Visit]] = defaultdict(list)  # By the scope that ended. None is the run.
        for visit in unended:
            ending = self._ending_around(visit.scope)
            left_in[ending.scope if ending else None].append(visit)
            if not ending and self.status not in ENDED:
                visit.is_waiting = is_an_app_waiting or visit.scope in asking
                visit.is_going = self.status == "running" and not visit.is_waiting
        run_error = self.end.reason if self.end and self.status == "failed" else None
        for scope, visits in left_in.items():
            error = run_error if scope is None else self._endings[scope].error
            if error:
                failed = _find_failed_scopes(error, [visit for visit in visits if visit.scope not in holders])
                for visit in visits:
                    visit.error = error if visit.scope in failed else None


def _find_failed_scopes(error: str, innermost: Sequence[Visit]) -> set[str]:
    """Returns the scopes that an error belongs to: those of the visits that it names, or of the only visit."""
    failed = innermost
    if len(innermost) > 1:
        failed = [visit for visit in innermost if f'"{visit.node}"' in error or f'"{visit.name}"' in error]
    return {scope for visit in failed for scope in scopes_outward(visit.scope)}
