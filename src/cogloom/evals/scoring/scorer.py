"""Scores a case with a suite's evaluators and probes, and again only with those that have changed."""

from dataclasses import replace
from functools import partial

from cogloom.engine.models import prepare_models
from cogloom.engine.one_node import OneNodeFailed, OneNodeGraph
from cogloom.engine.options import Options
from cogloom.evals.scoring.cases import Case, Result
from cogloom.evals.scoring.evaluators import Evaluator
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.hooks.replay import Recording
from cogloom.models.spec import ModelSpec
from cogloom.util.values import digest

_AGAIN = "Run the suite live, or record it again."


class Scorer:
    def __init__(self, suite: Suite, judge: ModelSpec, options: Options) -> None:
        self._suite, self._judge = suite, fingerprint(judge)
        self._options = replace(options, model=judge)
        self._graph = OneNodeGraph("judge")
        self.unchecked: set[str] = set()  # Evaluators that may have missed what replayed tools would have done.

    @property
    def is_instant(self) -> bool:
        return all(evaluator.is_quick for evaluator in self._suite.evaluators)

    @property
    def needs_judge(self) -> bool:
        return any(evaluator.needs_judge for evaluator in self._suite.evaluators)

    async def prepare(self) -> None:
        """So that a judge which is set up wrongly is found out before the agent is paid for."""
        if self.needs_judge:
            await prepare_models(self._graph.program, self._options)

    def is_current(self, case: Case, scenario: Scenario) -> bool:
        """Whether it was scored by these very evaluators."""
        stamps = {result.fingerprint for result in case.results} - {""}  # A probe's has none.
        return stamps == {each.fingerprint_for(scenario, self._judge) for each in self._suite.evaluators}

    def needs_a_new_run(self, case: Case, scenario: Scenario) -> bool:
        """Whether a case would have to be scored again on its fixture, which is gone."""
        kept = {result.fingerprint for result in case.results if not result.error}
        return any(
            e.needs_fixture and e.fingerprint_for(scenario, self._judge) not in kept for e in self._suite.evaluators
        )

    async def scored(self, case: Case, scenario: Scenario, options: Options, *, has_fixture: bool = True) -> Case:
        """`options` bring the case's fixture and hooks. Without `has_fixture`, the fixture is gone."""
        recording = options.hook(Recording)
        earlier, results = {result.fingerprint: result for result in case.results if not result.error}, []
        for evaluator in self._suite.evaluators:
            stamp = evaluator.fingerprint_for(scenario, self._judge)
            if evaluator.only_if_expected and evaluator.name not in scenario.expect:
                made = Result(name=evaluator.name, applies=False)
            elif case.error:
                made = Result(name=evaluator.name, error="The case did not run to its end.")
            elif evaluator.needs_fixture and self._suite.fixture is None:
                made = Result(name=evaluator.name, error="A stored run has no fixture.")
            elif evaluator.needs_fixture and not has_fixture and stamp not in earlier:
                made = Result(name=evaluator.name, error="Its fixture is gone. Run the suite again to score it.")
            else:
                made = earlier.get(stamp) or await self._result(evaluator, case, scenario, options)
            if recording and made.score is not None and not evaluator.built_in:
                made = self._held_to(recording, evaluator, made, digest(stamp, case.output, case.tool_calls))
            passed = None if made.score is None else evaluator.passes(made.score)
            results.append(made.model_copy(update={"name": evaluator.name, "passed": passed, "fingerprint": stamp}))
        results += [_of_probe(name, case) for name, is_scored in self._suite.probes.items() if is_scored]
        return case.model_copy(update={"results": results})

    async def _result(self, evaluator: Evaluator, case: Case, scenario: Scenario, options: Options) -> Result:
        work = partial(evaluator.score, case, scenario, options.case.fixture, self._suite.spec.timeout)
        if not evaluator.needs_judge:
            return await work(None)
        label = f"{evaluator.name} on {case.id} #{case.repeat} {case.without or case.variant or ''}"
        try:
            own = replace(self._options, user=scenario.user, case=options.case, hooks=options.hooks)
            return await self._graph.run(label, work, own)
        except OneNodeFailed as error:
            return Result(name=evaluator.name, error=str(error))

    def _held_to(self, recording: Recording, evaluator: Evaluator, made: Result, stamp: str) -> Result:
        """An evaluator of the user's may look at what tools have done, and a replay runs few tools or none."""
        assert made.score is not None
        if not recording.replays:
            recording.scores[stamp] = made.score
        recorded, why = recording.scores.get(stamp), None
        if evaluator.needs_fixture and recording.diverged:
            why = f'On this fixture "{recording.diverged[0]}" gave another result than the recorded one. {_AGAIN}'
        elif recording.skipped and recorded not in (None, made.score) and not evaluator.needs_judge:
            why = (
                f"It gave {recorded:g} when the case was recorded and {made.score:g} now, so it may read what the "
                f"tools would have changed. Keep that state in a `fixture`. {_AGAIN}"
            )
        elif recorded is None and recording.skipped and evaluator.needs_fixture:
            why = f'"{min(recording.skipped)}" was replayed and not run, since it did not use ctx.fixture. {_AGAIN}'
        elif recorded is None and recording.skipped:
            self.unchecked.add(evaluator.name)
        return Result(name=evaluator.name, error=why) if why else made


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
