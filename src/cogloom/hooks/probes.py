"""What probes do to a run: when they fire, what they have armed, and the forks that they question."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from cogloom.core.events import Event, ForkOf, Probed, RunStarted, VisitFinished, VisitStarted
from cogloom.core.inner_context import ForkQuestion
from cogloom.core.run import Run
from cogloom.core.state import BUILT_IN_KEYS, Update
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.engine.run import carry_on, first_frame, new_run_id, opening
from cogloom.loop.verdicts import rerouted
from cogloom.spec.schema import ProbeMarks
from cogloom.tools.spec import BUILT_IN
from cogloom.util.errors import InputError, LimitReached, StoreError, describe, suggest
from cogloom.util.values import to_json


class ProbeHook(Hook):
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

    def before_tool(self, tool: str) -> dict[str, Any] | None:
        question, names = self.session.options.case.question, (tool, tool.partition("__")[0])
        if question and not set(names) & set(question.tools):
            return {"error": f'The tool "{tool}" was not run, because this is only a question about the run.'}
        for name in names:
            if (probe := self._armed(tool=name)) and probe.arms:
                failure = probe.arms.get("error") and f'The tool "{tool}" failed: {probe.arms["error"]}'
                return {"result": probe.arms.get("result"), "error": failure, "injected_by": probe.probe}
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
        if case.question or marks.turn not in (None, case.turn):
            return False
        passes = (event.scope for event in events if isinstance(event, VisitStarted) and event.probe == marks.name)
        return marks.visit is None or list(dict.fromkeys(passes))[marks.visit - 1 : marks.visit] == [scope]

    def _armed(self, **wanted: Any) -> Probed | None:
        """The first probe that has armed such a thing and not used it up. Passing a probe again does not rearm it."""
        used = Counter(getattr(event, "injected_by", None) for event in self.session.events)
        spent = rerun.spent_probes if (rerun := self.session.options.case.rerun) else ()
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
        **session.start.model_dump(include={"graph", "user", "world", "agent", "eval_id"}),
        shape=program.shape,
        sketch=program.sketch_text,
        run_id=new_run_id(),
        thread=None,
        values=kept | {"messages": messages, "input": question},
        unattended=True,
        fork_of=ForkOf.at(session.start.run_id, visit.scope, thread=None),
    )
    harmless = [name for name, spec in program.spec.tools.items() if isinstance(spec.use, str) and spec.use in BUILT_IN]
    options = session.options.with_host(listener=None, streams=False, resources=session.resources)
    options = options.with_case(question=replace(how, tools=(*harmless, *how.tools)), roles=visit.frame.roles)
    async with opening(program, session.record, session.record.lease(started.run_id), started, options) as asked:
        fakes = [event for event in session.events if isinstance(event, Probed) and "result" in (event.arms or ())]
        await asked.create([started, *fakes], {})
        fork = first_frame(asked, [], start)
    return await carry_on(fork)
