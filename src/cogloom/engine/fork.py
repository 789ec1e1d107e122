"""Starts a new run from a visit of a past one, which stays as it was."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from cogloom.core.events import (
    Event,
    ForkOf,
    ItemFinished,
    RunFinished,
    RunResumed,
    RunStarted,
    ToolFinished,
    VisitFinished,
    VisitStarted,
)
from cogloom.core.replay import ReplayIndex, is_within, scope_of_frame, scope_of_graph_call
from cogloom.core.state import BUILT_IN_KEYS, Update
from cogloom.engine import inputs, past_run
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.run import first_frame, new_run_id, open_session
from cogloom.loop.verdicts import reroute_visit
from cogloom.spec.actions import checked_live_tools
from cogloom.spec.program import Program
from cogloom.stores.connect import existing_database
from cogloom.stores.record import Record
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import InputError, suggest


async def fork(
    name: str,
    offered: Program | None,
    at: int | str,
    route: str | None,
    values: Callable[[Program], Mapping[str, Any]],
    options: Options,
) -> Frame:
    """Records a new run that shares the events of the run `name` up to the visit `at`, and returns its frame.

    With a `route`, the visit's work stands and only its exit changes. Without one, the visit runs again. `values` is
    given the graph that the visit is in, and returns the state to change. `offered` is the caller's graph, if any.
    """
    record = Record(await run_off_loop(existing_database, name))
    erasures = await run_off_loop(record.erasures)  # Read first, so that a user who is erased meanwhile is not copied.
    original, *events = await run_off_loop(lambda: record.events(record.find(name)))
    assert isinstance(original, RunStarted)
    past_run.refuse_if_wrapped(original)
    past = ReplayIndex([original, *events])
    program = past_run.program_of(original, offered)
    options = await run_off_loop(past_run.options_of, record, original, past, options)

    visit = _find_visit(events, at)
    if visit.foreign:
        outer = visit.scope.split("/")[0]
        raise InputError(f"Visit {visit.scope} is inside a LangGraph graph, which is forked whole. Try --at {outer}.")
    graph = program.graph_containing(str(visit.node))
    update = _check_new_values(graph, values(graph), visit)
    inherited = _inherited_events(events, visit, route, program)
    start = _start_of_fork(original, visit, program, options)

    async with open_session(program, record, record.lease(start.run_id), start, options) as session:
        resumed = RunResumed(scope=scope_of_frame(visit.scope), update=update, limits=past.limits, model=start.model)
        await session.create([start, *inherited, resumed], {}, erasures=erasures)
        history = await run_off_loop(past_run.thread_of, record, start)
        return first_frame(session, history)


def _check_new_values(graph: Program, values: Mapping[str, Any], visit: VisitStarted) -> Update:
    """Returns the values that a fork sets in the visit's graph, validated. Raises InputError if one cannot be set."""
    update = inputs.accepted(graph, values)
    is_in_subgraph = bool(scope_of_frame(visit.scope))
    merging = [key for key in update if graph.keys[key].merge and key not in BUILT_IN_KEYS]
    if is_in_subgraph and merging:
        raise InputError(
            f'A subgraph hands back only what it adds to "{merging[0]}", so that cannot be replaced from inside. '
            f"Set it with --at {visit.scope.split('/')[0]}."
        )
    return update


def _inherited_events(events: Sequence[Event], visit: VisitStarted, route: str | None, program: Program) -> list[Event]:
    """Returns the events that a fork begins with. With a route, the last is the visit's changed end."""
    if route is None:
        return list(events_before(events, visit, visit.seq))
    ends = [event for event in events if isinstance(event, VisitFinished) and event.scope == visit.scope]
    if not ends:
        raise InputError(f'Visit {visit.scope} ("{visit.node}") did not end, so it took no route. Leave --route out.')
    new_end = _with_route(ends[0], route, program)
    return [*events_before(events, visit, new_end.seq), new_end]


def _start_of_fork(original: RunStarted, visit: VisitStarted, program: Program, options: Options) -> RunStarted:
    thread = (original.fork_of or original).thread  # A fork of a fork reads the first run's conversation.
    return original.model_copy(
        update={
            "run_id": options.run_id or new_run_id(),
            "graph_version": program.version,
            "eval_id": options.case.eval_id,
            "thread": None,  # What might have been said is no part of the real conversation.
            "fork_of": ForkOf.at(original.run_id, visit.scope, thread),
            "ancestors": [original.run_id, *original.ancestors],
            "model": options.name_model(program),
            "unattended": original.unattended or options.unattended,
            "live_tools": checked_live_tools(options.live_tools, program),
        }
    )


def _find_visit(events: Sequence[Event], at: int | str) -> VisitStarted:
    """Returns the visit that has `at` as its number, or else as its node. Raises InputError unless just one does."""
    visits = [event for event in events if isinstance(event, VisitStarted)]
    numbered = [visit for visit in visits if visit.scope == str(at)]
    matching = numbered or [visit for visit in visits if visit.node == at]
    if len(matching) == 1:
        return matching[0]
    listed = ", ".join(f"{visit.scope} ({visit.node})" for visit in (matching or visits)[:30]) or "none"
    what = f'"{at}" was visited more than once' if matching else f'The run has no visit "{at}"'
    raise InputError(f"{what}. Choose by number from: {listed}.")


def events_before(events: Sequence[Event], visit: VisitStarted, cut: int) -> Iterator[Event]:
    """Yields the events that a fork at a visit inherits.

    Of the visit itself and the visits that enclose it, those are the events numbered below `cut`. Any other visit or
    item is inherited whole or not at all: whole if it ended, and began no later than the step that is forked.
    """
    enclosing = {"", *_scopes_down_to(visit.scope)}
    inherited_whole = _ended_scopes(events, cut) - _scopes_of_later_steps(events, enclosing)
    for event in events:
        # The outermost visit or item that holds the event, and does not hold the fork's visit.
        other = next((scope for scope in _scopes_down_to(event.scope) if scope not in enclosing), None)
        if other is None or isinstance(event, RunResumed) or is_within(event.scope, visit.scope):
            if event.seq < cut and not isinstance(event, RunFinished):
                yield event
        elif other in inherited_whole:
            yield event


def _scopes_down_to(scope: str) -> Iterator[str]:
    """Yields "3", "3/i0" and "3/i0/2" for the last of these."""
    return accumulate(scope.split("/"), "{}/{}".format)


def _ended_scopes(events: Sequence[Event], cut: int) -> set[str]:
    """Returns the scopes of the visits and items that ended, and of the sub-agents that answered before `cut`."""
    ended = set()
    for event in events:
        if isinstance(event, VisitFinished | ItemFinished):
            ended.add(event.scope)
        elif isinstance(event, ToolFinished) and event.seq < cut:
            ended.add(scope_of_graph_call(event.scope, event.call))
    return ended


def _scopes_of_later_steps(events: Sequence[Event], enclosing: set[str]) -> set[str]:
    """Returns the visits that began in a later step than the `enclosing` visit of their own graph.

    The visits of one step all begin before any of them ends. So once the enclosing visit has begun and some visit has
    ended, each visit that begins in that graph is of a later step.
    """
    later = set[str]()
    graphs_at_the_step = set[str]()
    graphs_past_the_step = set[str]()
    for event in events:
        graph = event.scope.rpartition("/")[0]
        if isinstance(event, VisitStarted) and event.scope in enclosing:
            graphs_at_the_step.add(graph)
        elif isinstance(event, VisitFinished) and graph in graphs_at_the_step:
            graphs_past_the_step.add(graph)
        elif isinstance(event, VisitStarted) and graph in graphs_past_the_step:
            later.add(event.scope)
    return later


def _with_route(finished: VisitFinished, route: str, program: Program) -> VisitFinished:
    """Returns a visit's end as if it had taken `route`, whose case may differ. Raises InputError if there is none."""
    routes = program.node_at(str(finished.node)).routes
    if route == finished.way and not routes:  # Its work stands, and so does its only way out.
        return finished
    if route in routes:
        return reroute_visit(finished, route, routes, "forked")
    for name in routes:
        if name.casefold() == route.casefold():
            return reroute_visit(finished, name, routes, "forked")
    fix = suggest(route, routes) if routes else "Fork at a node that has routes, or leave --route out."
    raise InputError(f'"{finished.node}" has no route "{route}". {fix}')
