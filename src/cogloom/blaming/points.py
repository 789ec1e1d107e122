"""The visits of a case at which something could have gone otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cogloom.core import events as kinds
from cogloom.core.replay import order_of
from cogloom.core.run import Run
from cogloom.engine.fork import events_before
from cogloom.spec.program import Program

_MOST_ROUTES = 10


@dataclass
class Point:
    turn: int  # Which of the case's runs it is in, from 0.
    visit: kinds.VisitStarted
    route: str | None = None  # The one that it took.
    other_routes: list[str] = field(default_factory=list)  # Only if a model chose, or it gave a verdict.
    model_calls: int = 0
    has_a_failed_call: bool = False

    @property
    def place(self) -> dict[str, object]:
        scope = self.visit.scope
        return {"visit": int(scope) if scope.isdigit() else scope, "node": self.visit.node, "turn": self.turn + 1}


def points_of(runs: Sequence[Run], program: Program) -> list[Point]:
    """In order. A subgraph's own visits stand for it, and a LangGraph graph is one visit."""
    found = []
    for turn, run in enumerate(runs):
        visits = {e.scope: e for e in run.events if isinstance(e, kinds.VisitStarted) and not e.foreign}
        points = {scope: Point(turn, visit) for scope, visit in visits.items()}
        active = set[str]()
        for event in run.events:
            scope = event.scope
            while scope and scope not in points:
                scope = scope.rpartition("/")[0]
            if point := points.get(scope):
                point.model_calls += isinstance(event, kinds.ModelCalled)
                point.has_a_failed_call |= isinstance(event, kinds.ToolFinished) and bool(event.error)
                active |= {scope} if isinstance(event, kinds.ModelCalled | kinds.ToolStarted) else set()
                if isinstance(event, kinds.VisitFinished) and event.scope == scope and event.route:
                    point.route = event.route
                    if point.model_calls or "verdict" in event.update:
                        point.other_routes = _other_routes(program, point, is_a_verdict="verdict" in event.update)
        for scope, point in sorted(points.items(), key=lambda each: order_of(each[0])):
            if not point.visit.probe and (
                scope in active or point.other_routes or program.node_at(str(point.visit.node)).is_users
            ):
                found.append(point)
    return found


def _other_routes(program: Program, point: Point, *, is_a_verdict: bool) -> list[str]:
    """Nobody would be there to answer an escalation."""
    left_out = [point.route, *["escalate"] * is_a_verdict]
    return [route for route in program.node_at(str(point.visit.node)).routes if route not in left_out][:_MOST_ROUTES]


def redone_from(points: Sequence[Point], runs: Sequence[Run]) -> list[set[int]]:
    """For each, those that a fork there does again: itself and the later ones, but not those that ran beside it."""
    found = []
    for at, point in enumerate(points):
        visit, kept = point.visit, set[str]()
        if visit.in_branch or "/" in visit.scope:
            before = events_before(runs[point.turn].events, visit, visit.seq)
            kept = {event.scope for event in before if isinstance(event, kinds.VisitFinished)}
        later = range(at, len(points))
        found.append({n for n in later if points[n].turn > point.turn or points[n].visit.scope not in kept})
    return found
