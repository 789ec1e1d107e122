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
from cogloom.core.state import BUILT_IN_KEYS, Update
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook, StandingHook
from cogloom.engine.run import carry_on, first_frame, new_run_id, opening
from cogloom.hooks.rehearsal import is_named
from cogloom.loop.verdicts import rerouted
from cogloom.models.request import Request
from cogloom.spec.schema import ProbeMarks
from cogloom.tools.base import ToolRequest
from cogloom.util.errors import InputError, LimitReached, StoreError, describe, suggest
from cogloom.util.values import to_json


@dataclass(eq=False)
class Questioning(Hook):
    """Brought to the fork that a probe puts its question to. No probe fires there, and only named tools act."""

    how: ForkQuestion

    holds_actions = True

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        if not request.is_action or is_named(request.name, self.how.tools):
            return None
        error = f'The tool "{request.name}" was not run, because this is only a question about the run.'
        return Substitute(ToolOutcome(error=error))

    def adapt_request(self, request: Request) -> Request:
        if self.how.max_tokens is None:
            return request
        return replace(request, settings={**request.settings, "max_tokens": self.how.max_tokens})


@dataclass(eq=False)
class SpentProbes(Hook):
    """Brought to a second try at a case. These probes have had their turns at a tool in the first."""

    names: Collection[str]


class ProbeHook(StandingHook):
    provides = {"ask_a_fork": lambda visit: partial(_ask_a_fork, visit)}

    def applies(self) -> bool:
        return bool(self.session.program.probes)

    async def around_node(self, visit: Visit, run: Callable[[], Awaitable[Update]]) -> Update:
        """Whatever becomes of a probe, the run goes on."""
        spec, told, update = visit.node.spec, len(self.session.events), {}
        if spec.probe is None or not self._fires(spec.probe, visit.scope):
            return {} if spec.probe else await run()
        try:
            update = await run()
            outcome = Probed(passed=None if isinstance(spec.use, str) and ":" not in spec.use else True)
        except StoreError:
            raise
        except AssertionError as error:
            outcome = Probed(passed=False, value=to_json(str(error)) or None)
        except (Exception, LimitReached) as error:
            outcome = Probed(error=to_json(describe(error)))
        if not any(isinstance(event, Probed) and event.scope == visit.scope for event in self.session.events[told:]):
            visit.emit(outcome)
        return update

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        for name in (request.name, request.name.partition("__")[0]):
            probe = self._armed(tool=name)
            if probe and probe.arms:
                failure = probe.arms.get("error") and f'The tool "{request.name}" failed: {probe.arms["error"]}'
                return Substitute(ToolOutcome(result=probe.arms.get("result"), error=failure, injected_by=probe.probe))
        return None

    def on_event(self, visit: Visit, event: Event) -> Event:
        marks, routes = visit.node.spec.probe, visit.node.routes
        if marks and isinstance(event, VisitStarted):
            return event.model_copy(update={"probe": marks.name})
        if marks and isinstance(event, Probed):
            arms = event.arms and event.arms | (
                {"node": f"{visit.frame.prefix}{marks.node}"} if "route" in event.arms else {}
            )
            return event.model_copy(update={"probe": marks.name, "arms": arms})
        if routes and isinstance(event, VisitFinished) and (probe := self._armed(node=visit.path)):
            route = next(route for route in routes if route.casefold() == (probe.arms or {})["route"].casefold())
            return rerouted(event, route, routes, "forced").model_copy(update={"injected_by": probe.probe})
        return event

    def _fires(self, marks: ProbeMarks, scope: str) -> bool:
        case, events = self.session.options.case, self.session.events
        if self.session.options.hook(Questioning) or marks.turn not in (None, case.turn):
            return False
        passes = (event.scope for event in events if isinstance(event, VisitStarted) and event.probe == marks.name)
        return marks.visit is None or list(dict.fromkeys(passes))[marks.visit - 1 : marks.visit] == [scope]

    def _armed(self, **wanted: Any) -> Probed | None:
        """The first probe that has armed such a thing and not used it up. Passing a probe again does not rearm it."""
        used = Counter(getattr(event, "injected_by", None) for event in self.session.events)
        earlier = self.session.options.hook(SpentProbes)
        spent = earlier.names if earlier else ()
        for event in self.session.events:
            if isinstance(event, Probed) and event.arms and event.arms.items() >= wanted.items():
                times = event.arms["times"]
                if event.probe not in spent and (times is None or used[event.probe] < times):
                    return event
        return None


async def _ask_a_fork(visit: Visit, question: str, how: ForkQuestion) -> Run:
    """A run of its own on a copy of the state. It has its own limits, and adds nothing to the thread or to memory."""
    program, session, values, start = visit.frame.program, visit.frame.session, visit.branch.values, how.start
    if start is None and values["findings"] and not how.is_next_turn:  # The node that answers is asked what it knows.
        start = next((name for name, node in program.nodes.items() if "answer" in node.state_writes), None)
    if start is not None and start not in program.nodes:
        raise InputError(f'There is no node "{start}" to start at. {suggest(start, program.nodes)}')
    reply = {"role": "assistant", "content": values.get("answer")}
    messages = values["messages"] + ([reply] if reply["content"] and reply not in visit.said else [])
    kept = {k: v for k, v in values.items() if k != "answer" and (start or k not in BUILT_IN_KEYS or k == "compacted")}
    started = RunStarted(
        **session.start.model_dump(include={"graph", "user", "world", "agent", "eval_id", "has_own_memory"}),
        shape=program.shape,
        sketch=program.sketch_text,
        run_id=new_run_id(),
        thread=None,
        values=kept | {"messages": messages, "input": question},
        unattended=True,
        fork_of=ForkOf.at(session.start.run_id, visit.scope, thread=None),
    )
    options = session.options.with_host(listener=None, streams=False, resources=session.resources)
    options = replace(options, roles=visit.frame.roles, hooks=(Questioning(how), *options.hooks))
    async with opening(program, session.record, session.record.lease(started.run_id), started, options) as asked:
        fakes = [event for event in session.events if isinstance(event, Probed) and "result" in (event.arms or ())]
        await asked.create([started, *fakes], {})
        fork = first_frame(asked, [], start)
    return await carry_on(fork)
