"""Scores runs with evaluators and probes, and scores a case again only with the evaluators that have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cogloom.core.run import Run
from cogloom.engine.models import prepare_models
from cogloom.engine.one_node import OneNodeFailed, OneNodeGraph
from cogloom.engine.options import Options
from cogloom.engine.unseen import describe_unseen
from cogloom.evals.scoring.cases import Case, Result, did_the_same
from cogloom.evals.scoring.evaluators import Evaluator
from cogloom.evals.scoring.expectations import Expectation, Expected
from cogloom.evals.scoring.observations import case_of
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.hooks.recording import Recording
from cogloom.models.factory import override
from cogloom.models.spec import ModelSpec
from cogloom.stores.record import Record
from cogloom.util.secrets import MASK
from cogloom.util.values import digest, to_json

_TRUTH_IS_SECRET = (
    "Its ground truth holds a secret of the tool context, which is masked in any output. "
    "If that value is no secret, rename its key."
)

_RUN_OR_RECORD_AGAIN = "Run the suite live, or record it again."


class Scorer:
    """Holds some evaluators and their judge, and scores runs or cases with them. It needs no suite.

    Make one and use it for many runs. `score_runs` takes runs as they are in the record, and `score_case` takes a case
    that has been read from its runs already.
    """

    def __init__(
        self,
        evaluators: Sequence[Evaluator],
        judge_options: Options,
        *,
        probes: Sequence[str] = (),
        seconds: float = 900,
        has_fixtures: bool = False,
    ) -> None:
        """Takes the evaluators, and the options for the judge's runs, whose model is the judge.

        `probes` names the probes that give a score. `seconds` is the time that one evaluator has for one case.
        `has_fixtures` says whether the cases are played on fixtures, which evaluators may then look at.
        """
        self._evaluators = evaluators
        self._judge_options = judge_options
        self._judge_fingerprint = fingerprint(judge_options.model)
        self._judge_graph = OneNodeGraph("judge")
        self._probes = probes
        self._seconds = seconds
        self._has_fixtures = has_fixtures
        self.is_instant = all(evaluator.is_quick for evaluator in evaluators)  # No model and no user's code is called.
        self.higher_is_better = {evaluator.name: evaluator.higher_is_better for evaluator in evaluators}
        self.needs_judge = any(evaluator.needs_judge for evaluator in evaluators)
        # The evaluators that scored a case whose tools were not run, with no recorded score to check theirs against.
        self.unverified_in_replay: set[str] = set()

    @property
    def judge(self) -> ModelSpec | None:
        """The model that judges, or None if no evaluator needs one."""
        return override(self._judge_options.model) if self.needs_judge else None

    async def prepare(self) -> None:
        """Loads the judge, so that one which is set up wrongly is found out before the agent is paid for."""
        if self.needs_judge:
            await prepare_models(self._judge_graph.program, self._judge_options)

    async def score_runs(
        self,
        runs: Sequence[Run],
        expectation: Expectation | None = None,
        *,
        history: Sequence[Any] = (),
        scored_before: Case | None = None,
        observed: Mapping[str, Any] | None = None,
        kept: Sequence[Result] = (),
        judge_record: Record | None = None,
    ) -> Case:
        """Scores one run, or several that are the turns of one conversation, and returns them as a case with results.

        `history` has their thread's earlier messages, which a judge is shown. `scored_before` is what an earlier call
        returned for these runs. Its results are kept where neither the runs nor the evaluator have changed.
        `observed` has fields of the case that the caller knows better, such as the path inside an app.
        `kept` has results that were given to the runs as they now are. `judge_record` takes the judge's own runs.
        """
        if expectation is None:
            expectation = Expected(user=runs[-1].user)
        expected = {"ground_truth": expectation.ground_truth, "metadata": dict(expectation.metadata)}
        case = case_of(runs, history).model_copy(update={**to_json(expected, str), **(observed or {})})
        results = list(kept)
        if scored_before and did_the_same(case, scored_before):
            results += scored_before.results
        options = self._judge_options.with_case(batch=judge_record)
        return await self.score_case(case.model_copy(update={"results": results}), expectation, options)

    async def score_case(
        self, case: Case, expectation: Expectation, options: Options, *, is_fixture_gone: bool = False
    ) -> Case:
        """Returns the case with a result for each evaluator and probe.

        `options` bring the case's fixture, and the hook that records or replays it. `is_fixture_gone` is for a saved
        case, whose fixture was torn down after it was played.
        """
        recording = options.hook(Recording)
        results = []
        for evaluator in self._evaluators:
            result_fingerprint = self._fingerprint_result(evaluator, expectation)
            result = self._settle_without_running(evaluator, case, expectation, result_fingerprint, is_fixture_gone)
            if result is None:
                result = await self._run_evaluator(evaluator, case, expectation, options)

            # A user's own evaluator may look at what tools have changed, and a replay runs few tools or none.
            if recording and result.score is not None and not evaluator.built_in:
                score_key = digest(result_fingerprint, case.output, case.tool_calls)
                if not recording.replays:  # It is being recorded. Later replays check their scores against this one.
                    recording.scores[score_key] = result.score
                doubt = self._doubt_replayed_score(recording, evaluator, result.score, score_key)
                if doubt:
                    result = Result(name=evaluator.name, error=doubt)

            # A result that is kept may be from before its evaluator got another name or threshold.
            passed = None if result.score is None else evaluator.passes(result.score)
            current = {"name": evaluator.name, "passed": passed, "fingerprint": result_fingerprint}
            results.append(result.model_copy(update=current))
        results += [_score_probe(name, case) for name in self._probes]
        return case.model_copy(update={"results": results})

    def is_current(self, case: Case, expectation: Expectation) -> bool:
        """Tells whether a case's results came from exactly these evaluators, with this expectation and this judge."""
        saved = {result.fingerprint for result in case.results if result.fingerprint}  # A probe's result has none.
        current = {self._fingerprint_result(evaluator, expectation) for evaluator in self._evaluators}
        return saved == current

    def has_all(self, results: Sequence[Result], expectation: Expectation) -> bool:
        """Tells whether some results hold one from each evaluator as it now is, with its name and its threshold."""
        by_name = {(result.name, result.fingerprint): result for result in results}
        for evaluator in self._evaluators:
            result = by_name.get((evaluator.name, self._fingerprint_result(evaluator, expectation)))
            if result is None or (result.score is not None and result.passed != evaluator.passes(result.score)):
                return False
        return True

    def needs_fixture_again(self, case: Case, expectation: Expectation) -> bool:
        """Tells whether a saved case lacks a current result from some evaluator that looks at the fixture.

        The case's fixture is gone, so only playing the case again can give that result.
        """
        saved = _reusable_results(case)
        for evaluator in self._evaluators:
            if evaluator.needs_fixture and self._fingerprint_result(evaluator, expectation) not in saved:
                return True
        return False

    def _fingerprint_result(self, evaluator: Evaluator, expectation: Expectation) -> str:
        """Returns a digest of all that an evaluator's result depends on, apart from what the case did."""
        return evaluator.fingerprint_for(expectation, self._judge_fingerprint)

    def _settle_without_running(
        self, evaluator: Evaluator, case: Case, expectation: Expectation, result_fingerprint: str, is_fixture_gone: bool
    ) -> Result | None:
        """Returns an evaluator's result where the evaluator need not or cannot run, and None where it has to run."""
        if evaluator.only_if_expected and evaluator.name not in expectation.expect:  # Only other scenarios ask for it.
            return Result(name=evaluator.name, applies=False)
        has_a_failed_run = case.status == "failed" and bool(case.run_ids) and not case.is_miss
        if case.error and not (has_a_failed_run and evaluator.built_in == "completed"):
            return Result(name=evaluator.name, error="The case did not run to its end.")
        if evaluator.needs_fixture and not self._has_fixtures:
            return Result(name=evaluator.name, error="A stored run has no fixture.")
        is_truth_masked = MASK in str(case.ground_truth) and MASK not in str(expectation.ground_truth)
        if evaluator.reads_ground_truth and is_truth_masked:
            return Result(name=evaluator.name, error=_TRUTH_IS_SECRET)
        earlier_result = _reusable_results(case).get(result_fingerprint)
        if earlier_result:  # Nothing that went into it has changed.
            return earlier_result
        if evaluator.needs_fixture and is_fixture_gone:
            return Result(name=evaluator.name, error="Its fixture is gone. Run the suite again to score it.")
        return None

    async def _run_evaluator(
        self, evaluator: Evaluator, case: Case, expectation: Expectation, options: Options
    ) -> Result:
        """Calls an evaluator on a case.

        One that needs a judge is called inside a run of its own. That run gives it a `ctx`, whose model is the judge
        and whose calls are retried, recorded and replayed as any others.
        """
        score_with_ctx = partial(evaluator.score, case, expectation, options.case.fixture, self._seconds)
        if not evaluator.needs_judge:
            return await score_with_ctx(None)
        arm_name = case.without or case.variant or ""
        run_label = f"{evaluator.name} on {case.id} #{case.repeat} {arm_name}"
        judge_options = replace(self._judge_options, user=expectation.user, case=options.case, hooks=options.hooks)
        runs: list[Run] = []
        try:
            result = await self._judge_graph.run(run_label, score_with_ctx, judge_options, runs)
        except OneNodeFailed as error:
            return Result(name=evaluator.name, error=str(error))
        unseen = describe_unseen(runs[0].events)
        if unseen:
            return Result(name=evaluator.name, error=f"{unseen[0]} So there is no score. Use a judge that takes it.")
        return result

    def _doubt_replayed_score(
        self, recording: Recording, evaluator: Evaluator, score: float, score_key: str
    ) -> str | None:
        """Returns why the score that a user's evaluator gave in a replay cannot be trusted, or None if it can.

        The evaluator may look at what tools have changed. So the score is in doubt if a tool did something else on the
        fixture than was recorded, or was not run. If there is no way to tell, the evaluator is noted for a warning.
        """
        if evaluator.needs_fixture and recording.diverged:
            tool = recording.diverged[0]
            return f'On this fixture "{tool}" gave another result than the recorded one. {_RUN_OR_RECORD_AGAIN}'
        if not recording.skipped:  # Every tool really ran.
            return None

        recorded_score = recording.scores.get(score_key)
        if recorded_score is None:  # The evaluator or the output has changed since the recording.
            if evaluator.needs_fixture:
                tool = min(recording.skipped)
                return f'"{tool}" was replayed and not run, since it did not use ctx.fixture. {_RUN_OR_RECORD_AGAIN}'
            self.unverified_in_replay.add(evaluator.name)
            return None
        if recorded_score != score and not evaluator.needs_judge:  # A judge's scores may vary by themselves.
            return (
                f"It gave {recorded_score:g} when the case was recorded and {score:g} now, so it may read what the "
                f"tools would have changed. Keep that state in a `fixture`. {_RUN_OR_RECORD_AGAIN}"
            )
        return None


def _reusable_results(case: Case) -> dict[str, Result]:
    """Returns a case's results by their fingerprints. One with an error is left out, so that it is tried again."""
    return {result.fingerprint: result for result in case.results if not result.error}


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
    if not judged:  # It only watched, and checked nothing.
        return Result(name=name, applies=False)
    failed = [firing for firing in judged if not firing["passed"]]
    if not failed:
        return Result(name=name, score=1.0, passed=True)
    value = failed[0]["value"]
    reason = None if value is None else f"It saw: {value}"
    return Result(name=name, score=0.0, passed=False, reason=reason)
