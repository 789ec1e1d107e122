"""One try: forks a case's run at a visit, plays the rest of the case, and scores it."""

import secrets
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any

from cogloom.blaming.points import Point
from cogloom.core import events as kinds
from cogloom.core.rerun import Rerun
from cogloom.core.run import Run
from cogloom.engine.context import RunContext
from cogloom.engine.finish import tool_messages
from cogloom.engine.fork import fork
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.options import Options
from cogloom.evals.cases import Case
from cogloom.evals.cast import Cast
from cogloom.evals.observations import observed
from cogloom.evals.player import discard_memory, play, settle, user_for
from cogloom.evals.runs import carry
from cogloom.evals.scenarios import Scenario
from cogloom.evals.suites import Suite
from cogloom.spec.program import Program
from cogloom.spec.validation import copied
from cogloom.stores.connect import home
from cogloom.util.concurrency import invoke, time_limit
from cogloom.util.errors import CogloomError, InputError, SetupError, StoreError, describe
from cogloom.util.values import shorten, to_json

Call = tuple[kinds.ToolStarted, kinds.ToolFinished]


class Unscored(CogloomError):
    """The try says nothing about the case."""


def calls_in(events: Sequence[kinds.Event]) -> list[Call]:
    """Those that ended, and that no probe stood in for."""
    ends = {e.call: e for e in events if isinstance(e, kinds.ToolFinished) and not e.injected_by}
    starts = {e.call: e for e in events if isinstance(e, kinds.ToolStarted) and e.call in ends}
    return [(start, ends[call]) for call, start in starts.items()]


def tools_that_may_act(suite: Suite, program: Program, runs: Sequence[Run]) -> set[str] | None:
    """Those that read the fixture. If none does, it resets state that they reach in their own way, so all may: None."""
    if suite.fixture is None:
        return set()
    seen = {start.tool for run in runs for start, end in calls_in(run.events) if end.used_fixture}
    return (
        seen | {name for each in program.walk() for name, tool in each.tools.items() if tool.names_the_fixture} or None
    )


def _outage(run: Run) -> str | None:
    """The error of the model call that a run failed on."""
    errors = (event.error for event in run.events if isinstance(event, kinds.ModelCalled) and event.error)
    return next((error for error in errors if run.status == "failed" and error in str(run.reason)), None)


@dataclass(frozen=True)
class Forks:
    suite: Suite
    program: Program
    cast: Cast
    options: Options
    may_act: set[str] | None
    scenario: Scenario
    case: Case
    runs: Sequence[Run]

    async def tried(self, point: Point, model: Any, route: str | None) -> Case:
        spec, scenario, fixture = self.suite.spec, self.scenario, self.suite.fixture
        name, rerun, runs, error = secrets.token_hex(6), self._rerun(), list(self.runs[: point.turn]), None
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
            own = replace(options, model=model, run_id=name).with_case(rerun=rerun, memory_folder=folder)
            try:
                async with time_limit(spec.timeout):
                    await self._play(point, route, own, runs, rerun)
            except (Unscored, StoreError, SetupError, InputError):
                raise  # None of those is the case's own failure.
            except Exception as failure:
                error = describe(failure)
            finally:
                if folder.exists():
                    await invoke(discard_memory, folder)
            if rerun.blocked:
                raise Unscored(f"{rerun.blocked}. With a `fixture` that the tool reads, it would be made")
            if runs[point.turn :] and (outage := _outage(runs[-1])):
                raise Unscored(f"a model call failed: {shorten(outage, 200)}")
            case = self.case.model_copy(update=to_json(observed(runs), str) | {"error": error, "results": []})
            return await self.cast.scorer.scored(case, scenario, options.case)

    def _rerun(self) -> Rerun:
        events = [event for run in self.runs for event in run.events]
        recorded = {
            Rerun.name_of(start.tool, start.arguments): end.model_dump(include={"result", "error"})
            for start, end in sorted(calls_in(events), key=lambda call: not call[1].error)  # One that worked wins.
        }
        used = Counter(event.injected_by for event in events if isinstance(event, kinds.ToolFinished))
        armed = [event for event in events if isinstance(event, kinds.Probed) and event.arms and "tool" in event.arms]
        spent = {str(each.probe) for each in armed if each.arms and 0 < (each.arms["times"] or 0) <= used[each.probe]}
        return Rerun(recorded, self.may_act, spent)

    async def _play(self, point: Point, route: str | None, options: Options, runs: list[Run], rerun: Rerun) -> None:
        original, name = self.runs[point.turn], str(options.run_id)
        user = user_for(self.scenario, options, self.cast.user_model, name)
        for turn, run in enumerate(self.runs[: point.turn + 1]):
            await user.message(self.runs[:turn], was_said=True)
            user.skip_decisions(run.events if run is not original else run.events[: point.visit.seq])
        first = replace(options, run_id=f"{name}-{point.turn + 1}").with_case(turn=point.turn + 1)
        frame = await fork(original.run_id, self.program, point.visit.scope, route, lambda _: {}, first)
        try:
            if self.suite.fixture:
                await self._rebuild(frame, runs, rerun)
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

    async def _rebuild(self, frame: Frame, earlier: Sequence[Run], rerun: Rerun) -> None:
        """Makes again, on the new fixture, the calls that came before the fork and may have changed the old one."""
        branch = frame.branches.live[0]
        ctx = RunContext(Visit(frame, branch, self.program.starts[0], "", frame.past, False))
        for start, end in calls_in([*(event for run in earlier for event in run.events), *frame.session.events]):
            tool = self.program.holding(str(start.node)).tools.get(start.tool)
            if end.error or not rerun.allows(start.tool) or (start.idempotent and not end.used_fixture):
                continue
            try:
                if tool is None:
                    raise CogloomError("it is not a Python function of the graph's")
                await tool.bind(start.arguments).act(ctx.for_tool(start.call))
            except Exception as error:
                raise Unscored(f'the fixture could not be rebuilt with "{start.tool}": {describe(error)}') from None
