"""Scores a stored run once: its scores are kept with it, and hold until an evaluator changes or the run goes on."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from cogloom.core.run import Run
from cogloom.core.scores import FEEDBACK, LABEL, Score
from cogloom.evals.scoring.cases import Case, Result
from cogloom.evals.scoring.expectations import Expectation
from cogloom.evals.scoring.observations import start_of
from cogloom.evals.scoring.scorer import Scorer
from cogloom.stores.database import RUN_PATIENCE, Database, patience
from cogloom.stores.record import Record
from cogloom.stores.run_scoring import RunScoring
from cogloom.stores.scores import Scores
from cogloom.util.concurrency import invoke, run_off_loop, set_during
from cogloom.util.values import digest

_LEASE_WAIT = 0.1  # Seconds between tries.
_KEPT_NAMES = {name: f"{name}_evaluator" for name in (FEEDBACK, LABEL)}  # Those two are for what people have said.
CaseRow = Callable[[Case], dict[str, str]]


class ScoreRun(Protocol):
    """`Scorer.score_runs`, with the run and all else about it given."""

    def __call__(self, *, kept: Sequence[Result], judge_record: Record) -> Awaitable[Case]: ...


@dataclass(frozen=True)
class KeptScores:
    """The scores that one suite's evaluators keep with stored runs."""

    database: Database
    scorer: Scorer

    def are_current(self, run: Run, expectation: Expectation) -> bool:
        """Tells whether a run, as it now is, has a result from each evaluator as it now is."""
        results = _results_that_hold(self._read(run), run)
        return self.scorer.has_all(results, expectation)

    async def score_once(
        self, run: Run, expectation: Expectation, score_run: ScoreRun, case_row: CaseRow | None = None
    ) -> Case | None:
        """Has `score_run` fill in what a run's scores lack, and stores them. Returns None if the run was erased.

        If another process is scoring the run, it waits for that one's scores. `case_row` makes the row of an eval's
        case, which is stored in the same commit.
        """
        is_free = self.scorer.is_instant or self.are_current(run, expectation)
        async with self._turn_at(run.run_id, is_needed=not is_free):
            kept = self._read(run)
            scoring = RunScoring(self.database, run.run_id, start_of(run).user)
            case = await score_run(kept=_results_that_hold(kept, run), judge_record=scoring)
            scores = [_as_score(result, run, self.scorer.higher_is_better[result.name]) for result in case.results]
            changed = [score for score in scores if not _is_same(score, kept.get(score.name))]
            with set_during(patience, RUN_PATIENCE):  # They are paid for, so a store that is away is waited for.
                is_stored = await invoke(scoring.commit, changed, case_row(case) if case_row else None)
        return case if is_stored else None

    def remove_from(self, run: Run) -> None:
        """Removes the evaluators' scores from a run."""
        for score in self._read(run).values():
            if score.source == "evaluator":
                Scores(self.database).remove(run.run_id, score.name)

    def _read(self, run: Run) -> dict[str, Score]:
        return Scores(self.database).of_runs([run.run_id])[run.run_id]

    @asynccontextmanager
    async def _turn_at(self, run_id: str, *, is_needed: bool) -> AsyncIterator[None]:
        """Holds the lease on scoring a run. That is not the run's own lease, so the run can still be resumed."""
        lease = self.database.lease(f"scoring {run_id}")
        try:
            while is_needed and not await run_off_loop(lease.try_to_take):
                await asyncio.sleep(_LEASE_WAIT)
            yield
        finally:
            await run_off_loop(lease.release)


def _progress_of(run: Run) -> str:
    """Returns a digest that changes whenever a run goes on."""
    return digest(len(run.events), run.events[-1].time)


def _results_that_hold(scores: Mapping[str, Score], run: Run) -> list[Result]:
    """Returns as results those scores that were given to a run as it now is."""
    evaluator_names = {kept: name for name, kept in _KEPT_NAMES.items()}
    results = []
    for score in scores.values():
        fingerprint, _, progress = score.stamp.partition("@")
        if progress != _progress_of(run):
            continue
        result = Result(
            name=evaluator_names.get(score.name, score.name),
            score=score.score,
            passed=score.passed,
            reason=score.reason or None,
            applies=score.score is not None,
            fingerprint=fingerprint,
        )
        results.append(result)
    return results


def _as_score(result: Result, run: Run, higher_is_better: bool) -> Score:
    """Returns a result as it is kept. One with an error has no stamp, and so is tried again."""
    name = _KEPT_NAMES.get(result.name, result.name)
    stamp = "" if result.error else f"{result.fingerprint}@{_progress_of(run)}"
    reason = result.error or result.reason or ""
    return Score(run.run_id, name, result.score, result.passed, reason, stamp=stamp, higher_is_better=higher_is_better)


def _is_same(score: Score, kept: Score | None) -> bool:
    return kept is not None and replace(score, time=kept.time) == kept
