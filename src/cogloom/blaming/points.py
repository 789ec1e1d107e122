"""The visits of a case, and the calls of its LangGraph apps, at which something could have gone otherwise."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cogloom.blaming.app_calls import AppCall, app_calls_in
from cogloom.core import events as kinds
from cogloom.core.replay import conversation_of, order_of
from cogloom.core.run import Run
from cogloom.engine.fork import events_before
from cogloom.spec.program import Program

_MOST_ROUTES = 10


@dataclass(frozen=True)
class KeptVisit:
    """A sub-agent's last visit. A fork that leaves it by the way that it took keeps all of the sub-agent's work."""

    visit: kinds.VisitStarted
    way: str


@dataclass(eq=False)
class Point:
    turn: int  # Which of the case's runs it is in, from 0.
    visit: kinds.VisitStarted
    route: str | None = None  # The one that it took.
    other_routes: list[str] = field(default_factory=list)  # Only if a model chose, or it gave a verdict.
    model_calls: int = 0
    has_a_tool_call: bool = False
    has_a_failed_call: bool = False
    call: AppCall | None = None  # Set if the point is one call of the LangGraph app that the visit runs.
    caller: str | None = None  # The app's node in whose visit that call was made.
    after: KeptVisit | None = None  # Set if the point is only what the visit did once a sub-agent had answered.

    @property
    def name(self) -> str:
        """What its tries are saved under."""
        name = f"{self.turn} {self.visit.scope}"
        if self.after:
            return f"{name} after {self.after.visit.scope}"
        return f"{name} call {self.call.number}" if self.call else name

    def describe_place(self, *, is_app_alone: bool) -> dict[str, object]:
        """Returns where it is, as a report says that. An app that is evaluated alone has only its own nodes' names."""
        if self.call is None:
            scope = self.visit.scope
            return {"visit": int(scope) if scope.isdigit() else scope, "node": self.visit.node, "turn": self.turn + 1}
        node = str(self.call.start.node)
        if is_app_alone:
            node = node.removeprefix(f"{self.visit.node}/")
        place = {"visit": self.call.visit, "node": node, "call": self.call.number, "turn": self.turn + 1}
        if isinstance(self.call.start, kinds.ToolStarted):
            place["tool"] = self.call.start.tool
        return place


def points_of(runs: Sequence[Run], program: Program) -> list[Point]:
    """Returns the points of a case's runs, in order.

    A subgraph's own visits stand for it, and so do the calls of a LangGraph app. A visit that calls sub-agents
    has a point before their visits, and one for each time that it asks a model after them.
    """
    points = []
    for turn, run in enumerate(runs):
        visits = _visits_of(run, turn, program)
        visit_points = [point for point in visits.values() if _could_go_otherwise(point, program)]
        for point in sorted([*visit_points, *_points_after_sub_agents(run, visits)], key=_order_in(run)):
            points += _calls_of_app(point, run, program) or [point]
    return points


def _points_after_sub_agents(run: Run, visits: Mapping[str, Point]) -> list[Point]:
    """Returns a point for each model call that is its visit's first since a sub-agent ended."""
    points = []
    last_ended: dict[str, KeptVisit] = {}  # By the scope of the visit that called the sub-agent.
    for event in run.events:
        if isinstance(event, kinds.VisitFinished) and event.scope in visits and not event.error:
            around = event.scope.rpartition("/")[0]
            caller = _point_around(around, visits)
            if caller and around == conversation_of(event.scope):
                last_ended[caller.visit.scope] = KeptVisit(visits[event.scope].visit, event.way)
        elif isinstance(event, kinds.ModelCalled):
            caller = _point_around(event.scope, visits)
            if caller and caller.visit.scope in last_ended:
                points.append(Point(caller.turn, caller.visit, model_calls=1, after=last_ended.pop(caller.visit.scope)))
    return points


def _point_around(scope: str, visits: Mapping[str, Point]) -> Point | None:
    while scope and scope not in visits:
        scope = scope.rpartition("/")[0]
    return visits.get(scope)


def _order_in(run: Run) -> Callable[[Point], list[str]]:
    """Returns a key that sorts points by their scopes, with a visit's sub-agents in the order that they began."""
    parts = (part for event in run.events for part in event.scope.split("/") if part.startswith("@"))
    numbers = {part: str(number) for number, part in enumerate(dict.fromkeys(parts))}

    def order(point: Point) -> list[str]:
        visit = point.after.visit if point.after else point.visit
        key = order_of("/".join(numbers.get(part, part) for part in visit.scope.split("/")))
        return [*key[:-1], "~"] if point.after else key  # That sorts after all of the sub-agent's visits.

    return order


def _calls_of_app(point: Point, run: Run, program: Program) -> list[Point]:
    """Returns a point for each call of a visit to a LangGraph app that a try can have made again."""
    if not program.node_at(str(point.visit.node)).foreign:
        return []
    calls = app_calls_in(run.events, point.visit.scope)
    nodes = {event.scope: event.node for event in run.events if isinstance(event, kinds.VisitStarted)}
    points = []
    for call in calls:
        at_call = Point(point.turn, point.visit, call=call, caller=nodes.get(call.visit))
        if isinstance(call.start, kinds.ModelCalled):
            points.append(replace(at_call, model_calls=1))
        elif call.end.error or not any(call.contains(other) for other in calls):  # Or else its own calls stand for it.
            points.append(replace(at_call, has_a_tool_call=True, has_a_failed_call=bool(call.end.error)))
    return points


def _visits_of(run: Run, turn: int, program: Program) -> dict[str, Point]:
    """Returns a Point for each of a run's visits, by scope, with what was done in that visit."""
    starts = [event for event in run.events if isinstance(event, kinds.VisitStarted) and not event.foreign]
    points = {start.scope: Point(turn, start) for start in starts}
    for event in run.events:
        point = _point_around(event.scope, points)
        if point is None:
            continue
        if isinstance(event, kinds.ModelCalled):
            point.model_calls += 1
        elif isinstance(event, kinds.ToolStarted):
            point.has_a_tool_call = True
        elif isinstance(event, kinds.ToolFinished) and event.error:
            point.has_a_failed_call = True
        elif isinstance(event, kinds.VisitFinished) and event.scope == point.visit.scope and event.route:
            point.route = event.route
            is_a_verdict = "verdict" in event.update
            if point.model_calls or is_a_verdict:
                point.other_routes = _other_routes(program, point, is_a_verdict=is_a_verdict)
    return points


def _could_go_otherwise(point: Point, program: Program) -> bool:
    if point.visit.probe:
        return False
    if point.model_calls or point.has_a_tool_call or point.other_routes:
        return True
    return program.node_at(str(point.visit.node)).is_user_code


def _other_routes(program: Program, point: Point, *, is_a_verdict: bool) -> list[str]:
    left_out = [point.route]
    if is_a_verdict:
        left_out.append("escalate")  # Nobody would be there to answer it.
    routes = program.node_at(str(point.visit.node)).routes
    return [route for route in routes if route not in left_out][:_MOST_ROUTES]


def redone_from(points: Sequence[Point], runs: Sequence[Run]) -> list[set[int]]:
    """Returns, for each point, the points that a fork there does again.

    Those are itself and the later ones, but not the ones that ran beside it.
    """
    redone = []
    for at, point in enumerate(points):
        visit = point.visit
        kept: set[str] = set()
        if visit.in_branch or "/" in visit.scope:
            before = events_before(runs[point.turn].events, visit, visit.seq)
            kept = {event.scope for event in before if isinstance(event, kinds.VisitFinished)}
        later = enumerate(points[at:], at)
        redone.append({index for index, other in later if other.turn > point.turn or other.visit.scope not in kept})
    return redone
