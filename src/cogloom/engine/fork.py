"""Starts a new run from a visit of a past one, which stays as it was."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cogloom.core.events import Event, ForkOf, RunFinished, RunResumed, RunStarted, VisitFinished, VisitStarted
from cogloom.core.replay import ReplayIndex
from cogloom.engine import inputs, past_run
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.run import first_frame, new_run_id, opening
from cogloom.loop.verdicts import rerouted
from cogloom.models.factory import override_name
from cogloom.spec.program import Program
from cogloom.stores.connect import existing_database
from cogloom.stores.record import Record
from cogloom.util.concurrency import unblocked
from cogloom.util.errors import InputError, suggest


async def fork(
    name: str,
    offered: Program | None,
    at: int | str,
    route: str | None,
    values: Callable[[Program], Mapping[str, Any]],
    options: Options,
) -> Frame:
    """With a route, the visit's work stands and only its exit changes. Without one, the visit runs again."""
    record = Record(await unblocked(existing_database, name))
    erasures, (original, *events) = await unblocked(lambda: (record.erasures(), record.events(record.find(name))))
    assert isinstance(original, RunStarted)
    past = ReplayIndex([original, *events])
    program = past_run.its_program(original, offered)
    options = await unblocked(past_run.its_options, record, original, past, options)
    update = inputs.accepted(program, values(program))
    visit = _visit(events, at)
    if route is None:
        inherited = events[: visit.seq - 2]
    else:
        exits = [event for event in events if isinstance(event, VisitFinished) and event.scope == visit.scope]
        if not exits:
            raise InputError(
                f'Visit {visit.scope} ("{visit.node}") did not end, so it took no route. Leave --route out.'
            )
        inherited = [*events[: exits[0].seq - 2], _rerouted(exits[0], route, program)]
    start = original.model_copy(
        update={
            "run_id": options.run_id or new_run_id(),
            "eval_id": None,
            "thread": None,  # What might have been said is no part of the real conversation.
            "fork_of": ForkOf(
                run_id=original.run_id, visit=int(visit.scope), thread=(original.fork_of or original).thread
            ),
            "model": override_name(options.model),
            "unattended": original.unattended or options.unattended,
        }
    )
    async with opening(program, record, record.lease(start.run_id), start, options) as session:
        inherited = [event for event in inherited if not isinstance(event, RunFinished)]
        resumed = RunResumed(update=update, limits=past.limits, model=start.model)
        await session.create([start, *inherited, resumed], {}, erasures=erasures)
        return first_frame(session, await unblocked(past_run.its_history, record, start))


def _visit(events: Sequence[Event], at: int | str) -> VisitStarted:
    visits = [event for event in events if isinstance(event, VisitStarted) and "/" not in event.scope]
    numbered = [visit for visit in visits if visit.scope == str(at)]
    matching = numbered or [visit for visit in visits if visit.node == at]
    if len(matching) == 1:
        return matching[0]
    listed = ", ".join(f"{visit.scope} ({visit.node})" for visit in (matching or visits)[:30]) or "none"
    what = f'"{at}" was visited more than once' if matching else f'The run has no visit "{at}"'
    raise InputError(f"{what}. Choose by number from: {listed}.")


def _rerouted(finished: VisitFinished, route: str, program: Program) -> VisitFinished:
    routes = program.nodes[str(finished.node)].routes
    chosen = route if route in routes else next((name for name in routes if name.casefold() == route.casefold()), None)
    if chosen is None:
        fix = suggest(route, routes) if routes else "Fork at a node that has routes, or leave --route out."
        raise InputError(f'"{finished.node}" has no route "{route}". {fix}')
    return rerouted(finished, chosen, routes, "forked")
