"""Scores runs with evaluators and probes, and scores a case again only with the evaluators that have changed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cogloom.core.run import Run
from cogloom.engine.models import prepare_models
from cogloom.engine.one_node import OneNodeFailed, OneNodeGraph
from cogloom.engine.options import Options
from cogloom.evals.scoring.cases import Case, Result
from cogloom.evals.scoring.evaluators import Evaluator
from cogloom.evals.scoring.expectations import Expectation, Expected
from cogloom.evals.scoring.observations import case_of
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.hooks.replay import Recording
from cogloom.util.values import digest, to_json

_AGAIN = "Run the suite live, or record it again."


class Scorer:
    def __init__(
        self,
        evaluators: Sequence[Evaluator],
        judge_options: Options,
        *,
        probes: Sequence[str] = (),
        seconds: float = 900,
        has_fixtures: bool = False,
    ) -> None:
        """`judge_options` are for the judge's runs, and their model is the judge.

        `probes` names those that give a score. `seconds` is the time that one evaluator has for one case.
        """
        self._evaluators = evaluators
        self._judge_options = judge_options
        self._judge_fingerprint = fingerprint(judge_options.model)
        self._judge_graph = OneNodeGraph("judge")
        self._probes = probes
        self._seconds = seconds
        self._has_fixtures = has_fixtures
        self.is_instant = all(evaluator.is_quick for evaluator in evaluators)
        self.needs_judge = any(evaluator.needs_judge for evaluator in evaluators)
        self.unchecked: set[str] = set()  # Evaluators that may have missed what replayed tools would have done.

    async def prepare(self) -> None:
        """Loads the judge, so that one which is set up wrongly is found out before the agent is paid for."""
        if self.needs_judge:
            await prepare_models(self._judge_graph.program, self._judge_options)

    async def score_runs(self, runs: Sequence[Run], expectation: Expectation | None = None) -> Case:
        """Scores one or more runs that had no scenario, as the turns of one case."""
        expectation = expectation or Expected(user=runs[-1].user)
        given = {"ground_truth": expectation.ground_truth, "metadata": dict(expectation.metadata)}
        case = case_of(runs).model_copy(update=to_json(given, str))
        return await self.score_case(case, expectation, self._judge_options)

    async def score_case(
        self, case: Case, expectation: Expectation, options: Options, *, is_fixture_gone: bool = False
    ) -> Case:
        """Returns the case with a result for each evaluator and probe. `options` bring its fixture and its hooks.

        A result that the case has already is kept, if nothing that went into it has changed.
        """
        recording = options.hook(Recording)
        earlier = {result.fingerprint: result for result in case.results if not result.error}
        results = []
        for evaluator in self._evaluators:
            stamp = self._stamp_of(evaluator, expectation)
            if evaluator.only_if_expected and evaluator.name not in expectation.expect:
                result = Result(name=evaluator.name, applies=False)
            elif case.error:
                result = Result(name=evaluator.name, error="The case did not run to its end.")
            elif evaluator.needs_fixture and not self._has_fixtures:
                result = Result(name=evaluator.name, error="A stored run has no fixture.")
            elif stamp in earlier:
                result = earlier[stamp]
            elif evaluator.needs_fixture and is_fixture_gone:
                result = Result(name=evaluator.name, error="Its fixture is gone. Run the suite again to score it.")
            else:
                result = await self._run_evaluator(evaluator, case, expectation, options)

            if recording and result.score is not None and not evaluator.built_in:
                score_key = digest(stamp, case.output, case.tool_calls)
                if doubt := self._check_against_recording(recording, evaluator, result.score, score_key):
                    result = Result(name=evaluator.name, error=doubt)
            passed = None if result.score is None else evaluator.passes(result.score)
            results.append(result.model_copy(update={"name": evaluator.name, "passed": passed, "fingerprint": stamp}))
        results += [_score_probe(name, case) for name in self._probes]
        return case.model_copy(update={"results": results})

    def is_current(self, case: Case, expectation: Expectation) -> bool:
        """Tells whether a case was scored by these very evaluators."""
        stamps = {result.fingerprint for result in case.results} - {""}  # A probe's has none.
        return stamps == {self._stamp_of(evaluator, expectation) for evaluator in self._evaluators}

    def needs_a_new_run(self, case: Case, expectation: Expectation) -> bool:
        """Tells whether a case would have to be scored again on its fixture, which is gone."""
        stamps = {result.fingerprint for result in case.results if not result.error}
        on_the_fixture = [evaluator for evaluator in self._evaluators if evaluator.needs_fixture]
        return any(self._stamp_of(evaluator, expectation) not in stamps for evaluator in on_the_fixture)

    def _stamp_of(self, evaluator: Evaluator, expectation: Expectation) -> str:
        return evaluator.fingerprint_for(expectation, self._judge_fingerprint)

    async def _run_evaluator(
        self, evaluator: Evaluator, case: Case, expectation: Expectation, options: Options
    ) -> Result:
        score = partial(evaluator.score, case, expectation, options.case.fixture, self._seconds)
        if not evaluator.needs_judge:
            return await score(None)
        label = f"{evaluator.name} on {case.id} #{case.repeat} {case.without or case.variant or ''}"
        judge_options = replace(self._judge_options, user=expectation.user, case=options.case, hooks=options.hooks)
        try:
            return await self._judge_graph.run(label, score, judge_options)
        except OneNodeFailed as error:
            return Result(name=evaluator.name, error=str(error))

    def _check_against_recording(
        self, recording: Recording, evaluator: Evaluator, score: float, key: str
    ) -> str | None:
        """Records a score under `key` or, in a replay, returns why it cannot be trusted.

        An evaluator of the user's may look at what tools have done, and a replay runs few tools or none.
        """
        if not recording.replays:
            recording.scores[key] = score
        recorded = recording.scores.get(key)
        if evaluator.needs_fixture and recording.diverged:
            return f'On this fixture "{recording.diverged[0]}" gave another result than the recorded one. {_AGAIN}'
        if not recording.skipped:
            return None
        if recorded is None and evaluator.needs_fixture:
            return f'"{min(recording.skipped)}" was replayed and not run, since it did not use ctx.fixture. {_AGAIN}'
        if recorded is None:
            self.unchecked.add(evaluator.name)
        elif recorded != score and not evaluator.needs_judge:
            return (
                f"It gave {recorded:g} when the case was recorded and {score:g} now, so it may read what the "
                f"tools would have changed. Keep that state in a `fixture`. {_AGAIN}"
            )
        return None


def _score_probe(name: str, case: Case) -> Result:
    """Returns a probe's result. A probe passes if it did so each time that it fired."""
    if case.error:
        return Result(name=name, error=case.error)
    firings = [firing for firing in case.probes if firing["probe"] == name]
    if not firings:
        return Result(name=name, error="The probe never fired.")
    for firing in firings:
        if firing["error"]:
            return Result(name=name, error=firing["error"])
    judged = [firing for firing in firings if firing["passed"] is not None]
    if not judged:
        return Result(name=name, applies=False)
    failed = [firing for firing in judged if not firing["passed"]]
    if not failed:
        return Result(name=name, score=1.0, passed=True)
    value = failed[0]["value"]
    reason = None if value is None else f"It saw: {value}"
    return Result(name=name, score=0.0, passed=False, reason=reason)
