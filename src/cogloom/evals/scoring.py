"""Scores a case with a suite's evaluators and probes, and again only with those that have changed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from cogloom.core.context import Context
from cogloom.core.node import node
from cogloom.core.tape import Tape
from cogloom.evals.cases import Case, Result
from cogloom.evals.evaluators import Evaluator
from cogloom.evals.fingerprints import fingerprint
from cogloom.evals.scenarios import Scenario
from cogloom.evals.suites import Suite
from cogloom.graphs.graph import Graph
from cogloom.graphs.running import begin, carry_on
from cogloom.graphs.session import Options, prepare_models
from cogloom.models.spec import ModelSpec


class Scorer:
    def __init__(self, suite: Suite, judge: ModelSpec, options: Options) -> None:
        self._suite, self._judge = suite, fingerprint(judge)
        self._options = replace(options, model=judge)
        self._waiting: dict[str, Any] = {}

        # A judge is asked through a run of its own, so that it is retried, recorded and replayed as any call is.
        @node(model_calls=1000)
        async def judging(state: Any, ctx: Context) -> None:
            await self._waiting[state["input"]](ctx)

        self._program = Graph(name="judge", start="judge", nodes={"judge": {"use": judging, "next": "end"}})._program

    @property
    def is_instant(self) -> bool:
        return all(evaluator.is_quick for evaluator in self._suite.evaluators)

    @property
    def needs_judge(self) -> bool:
        return any(evaluator.needs_judge for evaluator in self._suite.evaluators)

    async def prepare(self, tape: Tape | None) -> None:
        """So that a judge which is set up wrongly is found out before the agent is paid for."""
        if self.needs_judge:
            await prepare_models(self._program, replace(self._options, tape=tape))

    async def scored(self, case: Case, scenario: Scenario, tape: Tape | None) -> Case:
        earlier, results = {result.fingerprint: result for result in case.results if not result.error}, []
        for evaluator in self._suite.evaluators:
            stamp = evaluator.fingerprint_for(scenario, self._judge)
            if evaluator.only_if_expected and evaluator.name not in scenario.expect:
                made = Result(name=evaluator.name, applies=False)
            elif case.error:
                made = Result(name=evaluator.name, error="The case did not run to its end.")
            elif stamp in earlier:
                made = earlier[stamp]
            elif evaluator.needs_judge:
                made = await self._judged(evaluator, case, scenario, tape)
            else:
                made = await evaluator.score(case, scenario, None, self._suite.spec.timeout)
            results.append(made.model_copy(update={"name": evaluator.name, "fingerprint": stamp}))
        results += [_of_probe(name, case) for name, is_scored in self._suite.probes.items() if is_scored]
        return case.model_copy(update={"results": results})

    async def _judged(self, evaluator: Evaluator, case: Case, scenario: Scenario, tape: Tape | None) -> Result:
        made: list[Result] = []

        async def work(ctx: Context) -> None:
            made.append(await evaluator.score(case, scenario, ctx, self._suite.spec.timeout))

        self._waiting[name := f"{evaluator.name} on {case.id} #{case.repeat} {case.without or ''}"] = work
        try:
            run = await carry_on(
                await begin(self._program, name, replace(self._options, tape=tape, user=scenario.user))
            )
        finally:
            del self._waiting[name]
        return made[0] if made else Result(name=evaluator.name, error=run.reason)


def _of_probe(name: str, case: Case) -> Result:
    """It passes if it did each time that it fired."""
    fired = [each for each in case.probes if each["probe"] == name]
    if error := case.error or next((each["error"] for each in fired if each["error"]), None):
        return Result(name=name, error=error)
    if not fired:
        return Result(name=name, error="The probe never fired.")
    judged = [each for each in fired if each["passed"] is not None]
    failed = [each for each in judged if not each["passed"]]
    reason = f"It saw: {failed[0]['value']}" if failed and failed[0]["value"] is not None else None
    return Result(name=name, score=float(not failed), reason=reason) if judged else Result(name=name, applies=False)
