"""What probes do to a run: when they fire, what they have armed, and the forks that they question."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cogloom.core.errors import InputError, suggest
from cogloom.core.events import Event, ForkOf, Probed, RunStarted, VisitFinished, VisitStarted
from cogloom.core.inner_context import Asking
from cogloom.core.run import Run
from cogloom.core.state import BUILT_IN_KEYS, Update
from cogloom.tools.spec import BUILT_IN

if TYPE_CHECKING:
    from cogloom.graphs.frame import Frame
    from cogloom.graphs.program import BoundNode


def fires(frame: Frame, node: BoundNode) -> bool:
    marks, options = node.spec.probe, frame.session.options
    if marks is None or options.asking or marks.turn not in (None, options.turn):
        return False
    passes = (event for event in frame.session.events if isinstance(event, VisitStarted) and event.probe == marks.name)
    return marks.visit is None or marks.visit == len({event.scope for event in passes})


def armed(events: Sequence[Event], **wanted: Any) -> Probed | None:
    """The first probe that has armed such a thing and has not used it up. Passing a probe again does not rearm it."""
    used = Counter(getattr(event, "injected_by", None) for event in events)
    for event in events:
        if isinstance(event, Probed) and event.arms and event.arms.items() >= wanted.items():
            times = event.arms["times"]
            if times is None or used[event.probe] < times:
                return event
    return None


def rerouted(finished: VisitFinished, route: str, routes: dict[str, str], why: str) -> VisitFinished:
    update = finished.update if route == finished.route else _as_if(finished.update, route, why)
    return finished.model_copy(update={"route": route, "next": routes[route], "update": update, "error": None})


def _as_if(update: Update, route: str, why: str) -> Update:
    """What follows reads the verdict and its counters, so they must agree with the route."""
    update = {key: value for key, value in update.items() if key != "escalation"}
    if "verdict" not in update or "progress" not in update:
        return update
    verdict, progress = update["verdict"], update["progress"]
    replans = progress["replans"] - (verdict["recommendation"] == "REPLAN") + (route == "replan")
    return update | {
        "verdict": verdict | {"recommendation": route.upper(), "rules": [why]},
        "progress": progress | {"replans": replans},
    }


def as_forced(frame: Frame, name: str, finished: VisitFinished) -> VisitFinished:
    routes = frame.program.nodes[name].routes
    if not (routes and frame.session.has_probes and (probe := armed(frame.session.events, node=name))):
        return finished
    route = next(route for route in routes if route.casefold() == (probe.arms or {})["route"].casefold())
    return rerouted(finished, route, routes, "forced").model_copy(update={"injected_by": probe.probe})


async def ask_a_fork(frame: Frame, question: str, how: Asking) -> Run:
    """A run of its own on a copy of the state. It has its own limits, and adds nothing to the thread or to memory."""
    from cogloom.graphs.running import carry_on, first_frame, new_run_id, opening

    program, session, values, start = frame.program, frame.session, frame.values, how.start
    if start is None and values["findings"] and not how.is_next_turn:  # The node that answers is asked what it knows.
        start = next((name for name, node in program.nodes.items() if "answer" in node.state_writes), None)
    if start is not None and start not in program.nodes:
        raise InputError(f'There is no node "{start}" to start at. {suggest(start, program.nodes)}')
    reply = {"role": "assistant", "content": values.get("answer")}
    messages = values["messages"] + ([reply] if reply["content"] and reply not in frame.said else [])
    kept = {k: v for k, v in values.items() if k != "answer" and (start or k not in BUILT_IN_KEYS or k == "compacted")}
    started = RunStarted(
        **session.start.model_dump(include={"graph", "user", "world", "agent", "shape", "sketch", "eval_id"}),
        run_id=new_run_id(),
        thread=None,
        values=kept | {"messages": messages, "input": question},
        unattended=True,
        fork_of=ForkOf(run_id=session.start.run_id, visit=frame.visits + 1, thread=None),
    )
    harmless = [name for name, spec in program.spec.tools.items() if isinstance(spec.use, str) and spec.use in BUILT_IN]
    options = replace(
        session.options,
        listener=None,
        streams=False,
        toolbox=session.toolbox,
        asking=replace(how, tools=(*harmless, *how.tools)),
    )
    async with opening(program, session.record, session.record.lease(started.run_id), started, options) as asked:
        fakes = [event for event in session.events if isinstance(event, Probed) and "result" in (event.arms or ())]
        await asked.create([started, *fakes], {})
        fork = first_frame(asked, [])
    fork.next = start or program.start
    return await carry_on(fork)
