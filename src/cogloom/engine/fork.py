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
from cogloom.core.replay import ReplayIndex, is_within, scope_of_graph_call
from cogloom.core.state import BUILT_IN_KEYS
from cogloom.engine import inputs, past_run
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.run import first_frame, new_run_id, open_session
from cogloom.loop.verdicts import reroute_visit
from cogloom.models.factory import override_name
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
    """Records a new run that shares a past one's events up to a visit, and returns its frame.

    With a route, the visit's work stands and only its exit changes. Without one, the visit runs again.
    """
    record = Record(await run_off_loop(existing_database, name))
    erasures = await run_off_loop(record.erasures)
    original, *events = await run_off_loop(lambda: record.events(record.find(name)))
    assert isinstance(original, RunStarted)
    past = ReplayIndex([original, *events])
    program = past_run.program_of(original, offered)
    options = await run_off_loop(past_run.options_of, record, original, past, options)
    visit = _find_visit(events, at)
    if visit.foreign:
        outer = visit.scope.split("/")[0]
        raise InputError(f"Visit {visit.scope} is inside a LangGraph graph, which is forked whole. Try --at {outer}.")
    holder = program.graph_containing(str(visit.node))
    within = visit.scope.rstrip("0123456789")
    update = inputs.accepted(holder, values(holder))
    merging = [key for key in update if holder.keys[key].merge and key not in BUILT_IN_KEYS]
    if within and merging:
        raise InputError(
            f'A subgraph hands back only what it adds to "{merging[0]}", so that cannot be replaced from inside. '
            f"Set it with --at {visit.scope.split('/')[0]}."
        )
    cut: Event = visit
    if route is not None:
        exits = [event for event in events if isinstance(event, VisitFinished) and event.scope == visit.scope]
        if not exits:
            raise InputError(
                f'Visit {visit.scope} ("{visit.node}") did not end, so it took no route. Leave --route out.'
            )
        cut = _rerouted(exits[0], route, program)
    inherited = list(events_before(events, visit, cut.seq))
    if route is not None:
        inherited.append(cut)
    start = original.model_copy(
        update={
            "run_id": options.run_id or new_run_id(),
            "eval_id": options.case.eval_id,
            "thread": None,  # What might have been said is no part of the real conversation.
            "fork_of": ForkOf.at(original.run_id, visit.scope, (original.fork_of or original).thread),
            "ancestors": [original.run_id, *original.ancestors],
            "model": override_name(options.model),
            "unattended": original.unattended or options.unattended,
            "live_tools": checked_live_tools(options.live_tools, program),
        }
    )
    async with open_session(program, record, record.lease(start.run_id), start, options) as session:
        resumed = RunResumed(scope=within, update=update, limits=past.limits, model=start.model)
        await session.create([start, *inherited, resumed], {}, erasures=erasures)
        return first_frame(session, await run_off_loop(past_run.history_of, record, start))


def _find_visit(events: Sequence[Event], at: int | str) -> VisitStarted:
    visits = [event for event in events if isinstance(event, VisitStarted)]
    numbered = [visit for visit in visits if visit.scope == str(at)]
    matching = numbered or [visit for visit in visits if visit.node == at]
    if len(matching) == 1:
        return matching[0]
    listed = ", ".join(f"{visit.scope} ({visit.node})" for visit in (matching or visits)[:30]) or "none"
    what = f'"{at}" was visited more than once' if matching else f'The run has no visit "{at}"'
    raise InputError(f"{what}. Choose by number from: {listed}.")


def events_before(events: Sequence[Event], visit: VisitStarted, cut: int) -> Iterator[Event]:
    """Yields what came before a visit, and the whole of each visit or item that ran beside it and ended."""
    parts = visit.scope.split("/")
    around = {"/".join(parts[:depth]) for depth in range(len(parts) + 1)}
    ended = {event.scope for event in events if isinstance(event, VisitFinished | ItemFinished)}
    answered = (event for event in events if isinstance(event, ToolFinished) and event.seq < cut)
    ended |= {scope_of_graph_call(event.scope, event.call) for event in answered}
    # At each depth, the visits of one step all begin before any of them ends.
    later = set[str]()
    has_begun = set[str]()
    has_moved_on = set[str]()
    for event in events:
        outer = event.scope.rpartition("/")[0]
        if isinstance(event, VisitStarted) and event.scope in around:
            has_begun.add(outer)
        elif isinstance(event, VisitFinished) and outer in has_begun:
            has_moved_on.add(outer)
        elif isinstance(event, VisitStarted) and outer in has_moved_on:
            later.add(event.scope)
    for event in events:
        steps = accumulate(event.scope.split("/"), "{}/{}".format)
        aside = next((scope for scope in steps if scope not in around), None)
        if aside is None or isinstance(event, RunResumed) or is_within(event.scope, visit.scope):
            if event.seq < cut and not isinstance(event, RunFinished):
                yield event
        elif aside in ended and aside not in later:
            yield event


def _rerouted(finished: VisitFinished, route: str, program: Program) -> VisitFinished:
    routes = program.node_at(str(finished.node)).routes
    chosen = route if route in routes else next((name for name in routes if name.casefold() == route.casefold()), None)
    if chosen is None:
        fix = suggest(route, routes) if routes else "Fork at a node that has routes, or leave --route out."
        raise InputError(f'"{finished.node}" has no route "{route}". {fix}')
    return reroute_visit(finished, chosen, routes, "forked")
