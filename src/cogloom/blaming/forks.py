"""One try: forks a case's run at a visit, plays the rest of the case, and scores it."""

import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cogloom.blaming.app_calls import Rewind, app_calls_in
from cogloom.blaming.points import Point
from cogloom.core import events as kinds
from cogloom.core.messages import Reply
from cogloom.core.recorded_calls import RecordedCall, call_key, calls_in, steering_tools_in
from cogloom.core.run import Run
from cogloom.engine.context import RunContext
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.hook import Hook
from cogloom.engine.options import Options
from cogloom.evals.playing.actions import calls_of, rehearsal_of
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.playing.models import EvalModels
from cogloom.evals.playing.program_subject import discard_memory
from cogloom.evals.playing.setting_up import set_up_case
from cogloom.evals.playing.subject import Fork, Subject
from cogloom.evals.playing.trial import Outcome, Trial
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.observations import observe_runs, start_of
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.hooks.probes import SpentProbes
from cogloom.hooks.rehearsal import Rehearsal, is_named
from cogloom.models.spec import RESAMPLING_TEMPERATURE
from cogloom.spec.program import Program
from cogloom.stores.connect import home
from cogloom.util.concurrency import invoke
from cogloom.util.errors import CogloomError, InputError, describe
from cogloom.util.values import shorten, to_json


class Unscored(CogloomError):
    """The try says nothing about the case."""


class Sampling(Hook):
    """Raises a temperature of 0, at which a model would only say the same again."""

    resamples = True

    async def around_model(
        self, visit: Visit, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        if body.get("temperature") == 0:
            body["temperature"] = RESAMPLING_TEMPERATURE
        return await send()


@dataclass(frozen=True)
class FailedCase:
    case: Case
    scenario: Scenario
    runs: Sequence[Run]
    # The rest is for a run that no eval made.
    subject: Subject | None = None  # Its own graph, which may be older than the suite's.
    model: Any = None  # What replaced that graph's models.
    history: Sequence[Any] = ()  # The messages of its thread that came before it.
    is_real: bool = False


@dataclass(frozen=True)
class Forks:
    """Makes tries at one failed case."""

    suite: Suite
    subject: Program | Subject
    models: EvalModels
    options: Options
    fixture_tools: set[str]  # Those that were seen to read the fixture.
    failed: FailedCase
    fake_results: Mapping[str, str] = field(default_factory=dict)  # See `Rehearsal`.
    answered: set[str] = field(default_factory=set)  # The tools whose actions the record has answered in some try.

    @property
    def program(self) -> Program:
        return self.subject if isinstance(self.subject, Program) else self.subject.program

    @property
    def is_of_an_app(self) -> bool:
        return isinstance(self.subject, LangGraphSubject)

    def advise_on_reads(self) -> str | None:
        """Returns how to have the read-only calls made again, if the record answers any in a try."""
        if self.failed.scenario.tool_results is None:
            return None
        events = [event for run in self.failed.runs for event in run.events]
        steering = steering_tools_in(events)
        reads = {call.tool for call in calls_of(self.failed.runs) if not call.is_action and not call.outcome.error}
        held = sorted(tool for tool in reads - steering if not is_named(tool, self.options.live_tools))
        if not held:
            return None
        flags = " ".join(f"--live-tool {tool}" for tool in held)
        return f"The record answers for {', '.join(held)}. If a result may have been wrong, ask again with {flags}."

    async def run_try(self, point: Point, model: Any, route: str | None) -> Case:
        """Does a visit again with `model`, or has it take `route`, and returns the scored case that follows.

        Raises Unscored if the try says nothing about the case.
        """
        scenario = self.failed.scenario
        rehearsal = rehearsal_of(scenario, self.options.live_tools, self._recorded_calls(), self.fixture_tools)
        rehearsal.fake_results = self.fake_results
        if self.failed.is_real:  # A try that goes another way may have to look up something new.
            rehearsal.stops_new_reads = False
        async with AsyncExitStack() as teardown:
            try:
                options = await set_up_case(self.suite, scenario, self.options, teardown)
            except CogloomError as error:
                raise Unscored(str(error)) from None
            options_of_try = replace(options, model=model)
            if model is not options.model:  # A stronger model plays every role, in an app that is a node too.
                options_of_try = replace(options_of_try, app_model=model)
            rewind = self._rewind_to(point, rehearsal)
            outcome = await self._play_fork(point, route, options_of_try, rehearsal, rewind)
            if isinstance(outcome.failure, Unscored | InputError | SystemExit):
                raise outcome.failure  # None of those is the case's own failure.

            self.answered.update(rehearsal.answered)
            if rehearsal.complaint:
                raise Unscored(rehearsal.complaint)
            if rewind and rewind.unreplayed:
                raise Unscored(rewind.unreplayed)
            if rewind and not rewind.has_reached_its_call:
                raise Unscored("the app did not come back to the same call, though it was given the same replies")
            has_forked = len(outcome.runs) > point.turn
            if has_forked and (outage := _outage_in(outcome.runs[-1])):
                raise Unscored(f"a model call failed: {shorten(outage, 200)}")
            fields: dict[str, Any] = self._observe(outcome) | {"error": outcome.error, "results": []}
            return await self.models.scorer.score_case(self.failed.case.model_copy(update=fields), scenario, options)

    def _observe(self, outcome: Outcome) -> dict[str, Any]:
        """Returns what a try did. A real run's judge is also shown what was said before that run."""
        if not (outcome.runs and self.failed.is_real):
            return outcome.observed
        earlier = [*self.failed.history, *start_of(self.failed.runs[0]).earlier]
        return outcome.observed | {"conversation": to_json(observe_runs(outcome.runs, earlier)["conversation"], str)}

    def _rewind_to(self, point: Point, rehearsal: Rehearsal) -> Rewind | None:
        """Returns the hook that brings a LangGraph app back to a point, if a try at it has to run one again."""
        runs = self.failed.runs
        kept = []
        if self.is_of_an_app:  # Its state is not stored, so even its earlier turns are played again.
            kept = [call for run in runs[: point.turn] for call in app_calls_in(run.events)]
        elif point.call is None:
            return None
        calls = app_calls_in(runs[point.turn].events, point.visit.scope)
        numbers = [call.number for call in calls]
        at = numbers.index(point.call.number) if point.call else 0
        return Rewind([*kept, *calls[:at]], calls[at:], rehearsal)

    async def _play_fork(
        self, point: Point, route: str | None, options: Options, rehearsal: Rehearsal, rewind: Rewind | None
    ) -> Outcome:
        hooks = options.hooks
        options = replace(options, hooks=()).with_hooks(rewind, rehearsal, self._spent_probes(), Sampling(), *hooks)
        visit = point.visit
        if point.after:
            visit = point.after.visit
            route = point.after.way
        fork = Fork(self.failed.runs, point.turn, visit, route, partial(self._catch_up, point, rehearsal))
        folder = home() / "evals" / secrets.token_hex(6)
        trial = Trial(self.subject, self.failed.scenario, options, folder, self.models.user_model)
        try:
            return await trial.play(self.suite.spec.timeout, fork)
        finally:
            if folder.exists():
                await invoke(discard_memory, folder)

    def _recorded_calls(self) -> list[RecordedCall]:
        """Returns the calls that may answer a try's actions.

        Of a call that failed and also worked, only the outcomes that worked count, since a try asks for another chance.
        A read that failed is made again.
        """
        calls = [call for call in calls_of(self.failed.runs) if call.is_action or not call.outcome.error]
        worked = {call_key(call.tool, call.arguments) for call in calls if not call.outcome.error}
        return [call for call in calls if not call.outcome.error or call_key(call.tool, call.arguments) not in worked]

    def _spent_probes(self) -> SpentProbes:
        """Returns the hook that holds back the probes which have stood in for a tool as often as they may."""
        events = [event for run in self.failed.runs for event in run.events]
        used = Counter(event.injected_by for event in events if isinstance(event, kinds.ToolFinished))
        spent = set()
        for event in events:
            if isinstance(event, kinds.Probed) and event.arms and "tool" in event.arms:
                times = event.arms["times"] or 0
                if 0 < times <= used[event.probe]:
                    spent.add(str(event.probe))
        return SpentProbes(spent)

    async def _catch_up(self, point: Point, rehearsal: Rehearsal, frame: Frame) -> None:
        """Brings the rehearsal and the new fixture to where they were at the fork."""
        calls = [*calls_of(self.failed.runs[: point.turn]), *calls_in(frame.session.events)]
        rehearsal.recorded.skip(call for call in calls if not call.outcome.error)
        if self.suite.fixture:
            await self._rebuild_fixture(frame, calls, rehearsal)

    async def _rebuild_fixture(self, frame: Frame, calls: Sequence[RecordedCall], rehearsal: Rehearsal) -> None:
        """Makes again, on the new fixture, the calls that came before the fork and may have changed the old one."""
        branch = frame.branches.live[0]
        ctx = RunContext(Visit(frame, branch, self.program.starts[0], "", frame.past, False))
        for number, call in enumerate(calls):
            tool = self.program.graph_containing(str(call.node)).tools.get(call.tool)
            may_have_changed_it = (call.is_action or call.outcome.used_fixture) and not call.outcome.error
            names_the_fixture = bool(tool and tool.names_the_fixture)
            may_run = rehearsal.lets_run(call.tool, names_the_fixture=names_the_fixture, has_fixture=True)
            if not (may_have_changed_it and may_run):
                continue
            try:
                if tool is None:
                    raise CogloomError("it is not a Python function of the graph's")
                await tool.bind(call.arguments).act(ctx.for_tool(f"{ctx.run_id}-{number}"))
            except Exception as error:
                raise Unscored(f'the fixture could not be rebuilt with "{call.tool}": {describe(error)}') from None


def _outage_in(run: Run) -> str | None:
    """Returns the error of the model call that a run failed on, if it failed on one."""
    if run.status != "failed":
        return None
    for event in run.events:
        if isinstance(event, kinds.ModelCalled) and event.error and event.error in str(run.reason):
            return event.error
    return None
