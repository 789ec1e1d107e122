"""Scores a case with a suite's evaluators and probes, and again only with those that have changed."""

from dataclasses import replace
from functools import partial

from cogloom.core.recording import Recording
from cogloom.engine.models import prepare_models
from cogloom.engine.one_node import OneNodeFailed, OneNodeGraph
from cogloom.engine.options import Options
from cogloom.evals.cases import Case, Result
from cogloom.evals.evaluators import Evaluator
from cogloom.evals.fingerprints import fingerprint
from cogloom.evals.scenarios import Scenario
from cogloom.evals.suites import Suite
from cogloom.models.spec import ModelSpec


class Scorer:
    def __init__(self, suite: Suite, judge: ModelSpec, options: Options) -> None:
        self._suite, self._judge = suite, fingerprint(judge)
        self._options = replace(options, model=judge)
        self._graph = OneNodeGraph("judge")

    @property
    def is_instant(self) -> bool:
        return all(evaluator.is_quick for evaluator in self._suite.evaluators)

    @property
    def needs_judge(self) -> bool:
        return any(evaluator.needs_judge for evaluator in self._suite.evaluators)

    async def prepare(self, recording: Recording | None) -> None:
        """So that a judge which is set up wrongly is found out before the agent is paid for."""
        if self.needs_judge:
            await prepare_models(self._graph.program, self._options.with_case(recording=recording))

    async def scored(self, case: Case, scenario: Scenario, recording: Recording | None) -> Case:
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
                made = await self._judged(evaluator, case, scenario, recording)
            else:
                made = await evaluator.score(case, scenario, None, self._suite.spec.timeout)
            passed = None if made.score is None else evaluator.passes(made.score)
            results.append(made.model_copy(update={"name": evaluator.name, "passed": passed, "fingerprint": stamp}))
        results += [_of_probe(name, case) for name, is_scored in self._suite.probes.items() if is_scored]
        return case.model_copy(update={"results": results})

    async def _judged(
        self, evaluator: Evaluator, case: Case, scenario: Scenario, recording: Recording | None
    ) -> Result:
        label = f"{evaluator.name} on {case.id} #{case.repeat} {case.without or ''}"
        work = partial(evaluator.score, case, scenario, seconds=self._suite.spec.timeout)
        try:
            return await self._graph.run(
                label, work, replace(self._options, user=scenario.user).with_case(recording=recording)
            )
        except OneNodeFailed as error:
            return Result(name=evaluator.name, error=str(error))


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
    if not judged:
        return Result(name=name, applies=False)
    return Result(name=name, score=float(not failed), passed=not failed, reason=reason)
