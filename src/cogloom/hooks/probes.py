"""What probes do to a run: when they fire, what they have armed, and the forks that they question."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cogloom.core.calls import Substitute, ToolOutcome
from cogloom.core.events import Event, ForkOf, Probed, RunStarted, VisitFinished, VisitStarted
from cogloom.core.inner_context import ForkQuestion
from cogloom.core.run import Run
from cogloom.core.state import BUILT_IN_KEYS, Update, Values
from cogloom.core.stored_thread import StoredThread, whole
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook, StandingHook
from cogloom.engine.run import first_frame, new_run_id, open_session, run_until_stop
from cogloom.hooks.rehearsal import is_named
from cogloom.loop.verdicts import reroute_visit
from cogloom.models.request import Request
from cogloom.spec.schema import ProbeMarks
from cogloom.tools.base import ToolRequest
from cogloom.util.errors import InputError, LimitReached, StoreError, describe, suggest
from cogloom.util.values import to_json


@dataclass(eq=False)
class Questioning(Hook):
    """Brought to the fork that a probe puts its question to. No probe fires there, and only named tools act."""

    asking: ForkQuestion

    holds_actions = True

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        if not request.is_action or is_named(request.name, self.asking.tools):
            return None
        error = f'The tool "{request.name}" was not run, because this is only a question about the run.'
        return Substitute(ToolOutcome(error=error))

    def adapt_request(self, request: Request) -> Request:
        if self.asking.max_tokens is None:
            return request
        return replace(request, settings={**request.settings, "max_tokens": self.asking.max_tokens})


@dataclass(eq=False)
class SpentProbes(Hook):
    """Brought to a second try at a case. These probes have had their turns at a tool in the first."""

    names: Collection[str]


class ProbeHook(StandingHook):
    provides = {"ask_a_fork": lambda visit: partial(_ask_a_fork, visit)}

    def applies(self) -> bool:
        return bool(self.session.program.probes)

    async def around_node(self, visit: Visit, run: Callable[[], Awaitable[Update]]) -> Update:
        """Runs a probe if it is due, and records its outcome. Whatever becomes of a probe, the run goes on."""
        spec = visit.node.spec
        if spec.probe is None:
            return await run()
        if not self._is_due(spec.probe, visit.scope):
            return {}
        events_before = len(self.session.events)
        update: Update = {}
        try:
            update = await run()
            is_built_in = isinstance(spec.use, str) and ":" not in spec.use
            outcome = Probed(passed=None if is_built_in else True)
        except StoreError:
            raise
        except AssertionError as error:
            outcome = Probed(passed=False, value=to_json(str(error)) or None)
        except (Exception, LimitReached) as error:
            outcome = Probed(error=to_json(describe(error)))
        new_events = self.session.events[events_before:]
        has_reported = any(isinstance(event, Probed) and event.scope == visit.scope for event in new_events)
        if not has_reported:
            visit.emit(outcome)
        return update

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        for name in (request.name, request.name.partition("__")[0]):
            probe = self._find_armed(tool=name)
            if probe and probe.arms:
                error = probe.arms.get("error")
                if error:
                    error = f'The tool "{request.name}" failed: {error}'
                return Substitute(ToolOutcome(result=probe.arms.get("result"), error=error, injected_by=probe.probe))
        return None

    def on_event(self, visit: Visit, event: Event) -> Event:
        marks = visit.node.spec.probe
        routes = visit.node.routes
        if marks and isinstance(event, VisitStarted):
            return event.model_copy(update={"probe": marks.name})
        if marks and isinstance(event, Probed):
            arms = event.arms
            if arms and "route" in arms:
                arms = arms | {"node": f"{visit.frame.prefix}{marks.node}"}
            return event.model_copy(update={"probe": marks.name, "arms": arms})
        if routes and isinstance(event, VisitFinished):
            probe = self._find_armed(node=visit.path)
            if probe and probe.arms:
                route = next(route for route in routes if route.casefold() == probe.arms["route"].casefold())
                return reroute_visit(event, route, routes, "forced").model_copy(update={"injected_by": probe.probe})
        return event

    def _is_due(self, marks: ProbeMarks, scope: str) -> bool:
        case = self.session.options.case
        events = self.session.events
        if self.session.options.hook(Questioning) or marks.turn not in (None, case.turn):
            return False
        if marks.visit is None:
            return True
        scopes = (event.scope for event in events if isinstance(event, VisitStarted) and event.probe == marks.name)
        passes = list(dict.fromkeys(scopes))
        return passes[marks.visit - 1 : marks.visit] == [scope]

    def _find_armed(self, **wanted: Any) -> Probed | None:
        """Returns the first probe that has armed such a thing and not used it up.

        Passing a probe again does not rearm it.
        """
        used = Counter(getattr(event, "injected_by", None) for event in self.session.events)
        earlier = self.session.options.hook(SpentProbes)
        spent = earlier.names if earlier else ()
        for event in self.session.events:
            if isinstance(event, Probed) and event.arms and event.arms.items() >= wanted.items():
                times = event.arms["times"]
                if event.probe not in spent and (times is None or used[event.probe] < times):
                    return event
        return None


async def _ask_a_fork(visit: Visit, question: str, asking: ForkQuestion) -> Run:
    """Puts a question to a new run on a copy of the state, and returns that run.

    It has its own limits, and adds nothing to the thread or to memory.
    """
    program = visit.frame.program
    session = visit.frame.session
    start = _choose_start(visit, asking)
    values = _values_for_fork(visit, question, starts_at_a_node=bool(start))
    started = RunStarted(
        **session.start.model_dump(include={"graph", "user", "world", "agent", "eval_id", "has_own_memory"}),
        shape=program.shape,
        sketch=program.sketch_text,
        run_id=new_run_id(),
        thread=None,
        values=values,
        unattended=True,
        fork_of=ForkOf.at(session.start.run_id, visit.scope, thread=None),
    )
    options = session.options.with_host(listener=None, streams=False, resources=session.resources)
    options = replace(options, roles=visit.frame.roles, hooks=(Questioning(asking), *options.hooks))
    lease = session.record.lease(started.run_id)
    async with open_session(program, session.record, lease, started, options) as fork_session:
        fakes = [event for event in session.events if isinstance(event, Probed) and "result" in (event.arms or ())]
        await fork_session.create([started, *fakes], {})
        fork = first_frame(fork_session, StoredThread(), start)
    return await run_until_stop(fork)


def _choose_start(visit: Visit, asking: ForkQuestion) -> str | None:
    """Returns the node at which a fork starts, or None for the graph's own start."""
    nodes = visit.frame.program.nodes
    if asking.start is not None:
        if asking.start not in nodes:
            raise InputError(f'There is no node "{asking.start}" to start at. {suggest(asking.start, nodes)}')
        return asking.start
    if visit.branch.values["findings"] and not asking.is_next_turn:  # The node that answers is asked what it knows.
        return next((name for name, node in nodes.items() if "answer" in node.state_writes), None)
    return None


def _values_for_fork(visit: Visit, question: str, *, starts_at_a_node: bool) -> Values:
    """Returns the state that a fork begins with, in which any answer so far has become a message."""
    values = visit.branch.values
    messages = list(whole(values["messages"]))
    reply = {"role": "assistant", "content": values.get("answer")}
    if reply["content"] and reply not in visit.said:
        messages.append(reply)
    kept = {key: value for key, value in values.items() if key != "answer"}
    if not starts_at_a_node:
        kept = {key: value for key, value in kept.items() if key not in BUILT_IN_KEYS or key == "compacted"}
    return kept | {"messages": messages, "input": question}
