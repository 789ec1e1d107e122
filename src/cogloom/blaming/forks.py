"""One try: forks a case's run at a visit, plays the rest of the case, and scores it."""

import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from cogloom.blaming.points import Point
from cogloom.core import events as kinds
from cogloom.core.messages import Reply
from cogloom.core.recorded_calls import RecordedCall, call_key, calls_in
from cogloom.core.run import Run
from cogloom.engine.context import RunContext
from cogloom.engine.fork import fork
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.hook import Hook
from cogloom.engine.options import Options
from cogloom.engine.thread_messages import tool_messages
from cogloom.evals.playing.actions import rehearsal_of
from cogloom.evals.playing.models import EvalModels
from cogloom.evals.playing.player import discard_memory, play, settle, user_for
from cogloom.evals.playing.runs import carry
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.observations import observed
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.hooks.probes import SpentProbes
from cogloom.hooks.rehearsal import Rehearsal
from cogloom.spec.program import Program
from cogloom.spec.validation import copied
from cogloom.stores.connect import home
from cogloom.util.concurrency import invoke, time_limit
from cogloom.util.errors import CogloomError, InputError, SetupError, StoreError, describe
from cogloom.util.values import shorten, to_json

TEMPERATURE = 0.7


class Unscored(CogloomError):
    """The try says nothing about the case."""


class Sampling(Hook):
    """Raises a temperature of 0, at which a model would only say the same again."""

    async def around_model(
        self, visit: Visit, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        if body.get("temperature") == 0:
            body["temperature"] = TEMPERATURE
        return await send()


def calls_of(runs: Sequence[Run]) -> list[RecordedCall]:
    return [call for run in runs for call in calls_in(run.events)]


def _outage(run: Run) -> str | None:
    """The error of the model call that a run failed on."""
    errors = (event.error for event in run.events if isinstance(event, kinds.ModelCalled) and event.error)
    return next((error for error in errors if run.status == "failed" and error in str(run.reason)), None)


@dataclass(frozen=True)
class Forks:
    suite: Suite
    program: Program
    cast: EvalModels
    options: Options
    fixture_tools: set[str]  # Those that were seen to read the fixture.
    scenario: Scenario
    case: Case
    runs: Sequence[Run]
    answered: set[str] = field(default_factory=set)  # The tools whose actions the record has answered in some try.

    async def tried(self, point: Point, model: Any, route: str | None) -> Case:
        spec, scenario, fixture = self.suite.spec, self.scenario, self.suite.fixture
        name, runs, error = secrets.token_hex(6), list(self.runs[: point.turn]), None
        rehearsal = rehearsal_of(scenario, self.options.live_tools, self._recorded_calls(), self.fixture_tools)
        context = copied(self.suite.tool_context_for(scenario))
        folder = home() / "evals" / name
        async with AsyncExitStack() as stack:
            try:
                made = (
                    await stack.enter_async_context(fixture.made_for(scenario, spec.timeout, context))
                    if fixture
                    else None
                )
            except CogloomError as failure:
                raise Unscored(str(failure)) from None
            options = replace(self.options, tool_context=context, user=scenario.user).with_case(fixture=made)
            own = replace(options, model=model, run_id=name).with_case(memory_folder=folder)
            own = replace(own, hooks=(rehearsal, self._spent_probes(), Sampling(), *own.hooks))
            try:
                async with time_limit(spec.timeout):
                    await self._play(point, route, own, runs, rehearsal)
            except (Unscored, StoreError, SetupError, InputError):
                raise  # None of those is the case's own failure.
            except Exception as failure:
                error = describe(failure)
            finally:
                if folder.exists():
                    await invoke(discard_memory, folder)
            self.answered.update(rehearsal.answered)
            if rehearsal.complaint:
                raise Unscored(rehearsal.complaint)
            if runs[point.turn :] and (outage := _outage(runs[-1])):
                raise Unscored(f"a model call failed: {shorten(outage, 200)}")
            case = self.case.model_copy(update=to_json(observed(runs), str) | {"error": error, "results": []})
            return await self.cast.scorer.scored(case, scenario, options)

    def _recorded_calls(self) -> list[RecordedCall]:
        """Of a call that failed and also worked, only the outcomes that worked, since a try asks for another chance."""
        calls = calls_of(self.runs)
        worked = {call_key(call.tool, call.arguments) for call in calls if not call.outcome.error}
        return [call for call in calls if not call.outcome.error or call_key(call.tool, call.arguments) not in worked]

    def _spent_probes(self) -> SpentProbes:
        events = [event for run in self.runs for event in run.events]
        used = Counter(event.injected_by for event in events if isinstance(event, kinds.ToolFinished))
        armed = [event for event in events if isinstance(event, kinds.Probed) and event.arms and "tool" in event.arms]
        spent = {str(each.probe) for each in armed if each.arms and 0 < (each.arms["times"] or 0) <= used[each.probe]}
        return SpentProbes(spent)

    async def _play(
        self, point: Point, route: str | None, options: Options, runs: list[Run], rehearsal: Rehearsal
    ) -> None:
        original, name = self.runs[point.turn], str(options.run_id)
        user = user_for(self.scenario, options, self.cast.user_model, name)
        for turn, run in enumerate(self.runs[: point.turn + 1]):
            await user.message(self.runs[:turn], was_said=True)
            user.skip_decisions(run.events if run is not original else run.events[: point.visit.seq])
        first = replace(options, run_id=f"{name}-{point.turn + 1}").with_case(turn=point.turn + 1)
        frame = await fork(original.run_id, self.program, point.visit.scope, route, lambda _: {}, first)
        before = [*calls_of(runs), *calls_in(frame.session.events)]
        rehearsal.recorded.skip(call for call in before if not call.outcome.error)
        try:
            if self.suite.fixture:
                await self._rebuild(frame, before, rehearsal)
        except BaseException:
            await frame.session.close()
            raise
        await carry(frame, runs)
        await settle(self.program, user, first, runs)
        # A fork adds nothing to its thread, so the turns that follow have one of their own, which begins as that was.
        values, last = frame.values, runs[-1]
        kept = {key: values[key] for key, each in self.program.keys.items() if each.scope == "thread" and key in values}
        reply = {"role": "assistant", "content": last.answer}
        said = [*tool_messages(last.events, 0, name), *[reply] * bool(last.answer and reply not in frame.said)]
        kept = {key: value for key, value in kept.items() if key != "compacted"}
        await play(
            self.program,
            user,
            replace(options, thread=f"eval-{name}"),
            runs,
            kept | {"messages": [*values["messages"], *said]},
        )

    async def _rebuild(self, frame: Frame, calls: Sequence[RecordedCall], rehearsal: Rehearsal) -> None:
        """Makes again, on the new fixture, the calls that came before the fork and may have changed the old one."""
        branch = frame.branches.live[0]
        ctx = RunContext(Visit(frame, branch, self.program.starts[0], "", frame.past, False))
        for number, call in enumerate(calls):
            tool = self.program.holding(str(call.node)).tools.get(call.tool)
            names_it = bool(tool and tool.names_the_fixture)
            may_have_changed_it = (call.is_action or call.outcome.used_fixture) and not call.outcome.error
            if not may_have_changed_it or not rehearsal.lets_run(
                call.tool, names_the_fixture=names_it, has_fixture=True
            ):
                continue
            try:
                if tool is None:
                    raise CogloomError("it is not a Python function of the graph's")
                await tool.bind(call.arguments).act(ctx.for_tool(f"{ctx.run_id}-{number}"))
            except Exception as error:
                raise Unscored(f'the fixture could not be rebuilt with "{call.tool}": {describe(error)}') from None
