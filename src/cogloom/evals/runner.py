"""Runs a suite's cases side by side. Each is reused or played, and then scored and saved."""

import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass

from cogloom.core.events import Event
from cogloom.engine.options import Options
from cogloom.evals.playing.arms import Arm, PlannedCase
from cogloom.evals.playing.case_player import Attempt, CasePlayer
from cogloom.evals.playing.trial import UNDECIDED
from cogloom.evals.saved_cases import Draft, Identity, SavedCases
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.scorer import Scorer
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.stores.database import RUN_PATIENCE, patience
from cogloom.util.concurrency import in_parallel, set_during
from cogloom.util.errors import InputError

_LARGE = 200  # Cases. In an eval of this size, a case does not wait for its own commit.
Progress = Callable[[Case, int, int], None]  # The case that ended, how many have, and how many there are.
Watch = Callable[[Scenario, Event], None]


@dataclass
class Runner:
    """Runs the cases of one eval. Use it inside `saved.opened()`."""

    suite: Suite
    options: Options
    scorer: Scorer
    player: CasePlayer
    saved: SavedCases
    plays_nothing: bool = False  # It only scores the cases that are saved.
    reused: int = 0

    async def run_all(self, arms: Sequence[Arm], concurrency: int, progress: Progress | None = None) -> list[Case]:
        """Runs every scenario in every arm, and returns the cases in that order."""
        work = self._plan_cases(arms)
        done = 0

        async def run_and_report(planned: PlannedCase) -> Case:
            nonlocal done
            case = await self.run_case(planned)
            done += 1
            if progress:
                progress(case, done, len(work))
            return case

        async with self.batching(is_large=len(work) >= _LARGE):
            cases = await in_parallel(run_and_report, work, concurrency)
        self.saved.drop_all_but(work)
        if self.player.recorder.is_recording:
            self.player.recorder.write_file()
        return cases

    @asynccontextmanager
    async def batching(self, *, is_large: bool = False) -> AsyncIterator[None]:
        """Has the cases that run inside share their commits, where the database allows that."""
        batch = self.saved.start_batch(is_large=is_large)
        self.options = self.options.with_case(batch=batch)
        gathering = batch.gathering() if batch else nullcontext()
        with set_during(patience, RUN_PATIENCE):
            async with gathering:
                yield

    async def run_case(self, planned: PlannedCase) -> Case:
        """Plays a case unless what is saved of it still holds, and then scores and saves it. Use it in `batching`."""
        identity = self.saved.identity_of(planned)
        async with AsyncExitStack() as teardown:  # It keeps the case's fixture until the case is scored.
            draft = self._reuse(planned, identity)
            if draft is None:
                draft = await self._play(planned, identity, teardown)
            case = await self._score(draft, planned.scenario)
            await self.saved.save(planned, draft, case)
        if draft.new_attempt and not draft.waiting_attempt:
            await self.player.discard_memory(draft.new_attempt)
        return case

    def _plan_cases(self, arms: Sequence[Arm]) -> list[PlannedCase]:
        work = []
        for scenario in self.suite.scenarios:
            for repeat in range(1, self.suite.spec.repeats + 1):
                work += [PlannedCase(arm, scenario, repeat) for arm in arms]
        if self.plays_nothing:
            work = [planned for planned in work if self.saved.has(planned)]
        if not any(planned.arm is arms[0] for planned in work):
            raise InputError("The eval has no case of this suite's scenarios, so there is nothing to check labels on.")
        return work

    def _reuse(self, planned: PlannedCase, identity: Identity) -> Draft | None:
        """Returns a case that need not be played: one that is saved, or a stored run."""
        reuse = self.saved.reuse_as_it_is if self.plays_nothing else self.saved.reuse_if_current
        if draft := reuse(planned, identity):
            self.reused += 1
            return draft
        if self.saved.past_runs:
            case = Case(**self.saved.past_runs[planned.scenario.id], **identity)
            return Draft(case, self.player.recorder.recording_for(planned.key, planned.scenario))
        return None

    async def _play(self, planned: PlannedCase, identity: Identity, teardown: AsyncExitStack) -> Draft:
        attempt = self._next_attempt(planned, identity)
        outcome, fixture = await self.player.play(attempt, self.options, teardown)
        case = Case(**outcome.observed, error=outcome.error, **identity)
        recording = attempt.recording
        if recording and recording.seconds is not None and case.usage:
            case = case.model_copy(update={"usage": case.usage | {"seconds": recording.seconds}})
        waits_for_a_person = UNDECIDED in (case.error or "") and not self.suite.fixture
        waiting_attempt = attempt.name if waits_for_a_person else None
        draft = Draft(case, recording, waiting_attempt=waiting_attempt, new_attempt=attempt.name, fixture=fixture)

        if self.player.remote or not self.scorer.is_instant:  # What was paid for is kept, whatever its scoring does.
            await self.saved.save(planned, draft, case)
        self.player.forget_job(attempt.name)
        return draft

    def _next_attempt(self, planned: PlannedCase, identity: Identity) -> Attempt:
        if self.player.always_starts_afresh:
            name = secrets.token_hex(8)
        else:
            name = self.saved.name_next_attempt(planned, identity)
        recording = self.player.recorder.recording_for(planned.key, planned.scenario)
        return Attempt(planned, name, self.saved.runs_that_may_have_acted(planned), recording)

    async def _score(self, draft: Draft, scenario: Scenario) -> Case:
        options = self.options.with_hooks(draft.recording).with_case(fixture=draft.fixture)
        case = await self.scorer.score_case(draft.case, scenario, options, is_fixture_gone=draft.new_attempt is None)
        if draft.recording and draft.recording.misses:
            return case.model_copy(update={"is_miss": True})
        return case
