"""Runs a suite's cases side by side. Each is reused or played, and then scored and saved."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar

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
from cogloom.util.concurrency import in_parallel
from cogloom.util.errors import InputError

T = TypeVar("T")
Progress = Callable[[Case, int, int], None]  # The case that ended, how many have, and how many there are.
Watch = Callable[[Scenario, Event], None]  # Is given each event of each case's runs.


async def map_with_progress(
    make_case: Callable[[T], Awaitable[Case]], items: Sequence[T], concurrency: int, progress: Progress | None
) -> list[Case]:
    """Makes a case from each item, `concurrency` at a time, and tells `progress` of each. Keeps the items' order."""
    ended = 0

    async def make_and_report(item: T) -> Case:
        nonlocal ended
        case = await make_case(item)
        ended += 1
        if progress:
            progress(case, ended, len(items))
        return case

    return await in_parallel(make_and_report, items, concurrency)


@dataclass
class Runner:
    """Runs the cases of one eval. Use it inside `saved.opened()`."""

    suite: Suite
    options: Options
    scorer: Scorer
    player: CasePlayer
    saved: SavedCases
    plays_nothing: bool = False  # True for a check of labels, which only scores the cases that are saved.
    reused: int = 0  # How many saved cases did not have to be played again.

    async def run_all(self, arms: Sequence[Arm], concurrency: int, progress: Progress | None = None) -> list[Case]:
        """Runs every scenario in every arm, and returns the scored cases by scenario, then repeat, then arm."""
        planned_cases = self._plan_cases(arms)
        async with self.batching(case_count=len(planned_cases)):
            cases = await map_with_progress(self.run_case, planned_cases, concurrency, progress)
        self.saved.drop_all_but({planned.key for planned in planned_cases})
        if self.player.recorder.is_recording:
            self.player.recorder.write_file()
        return cases

    @asynccontextmanager
    async def batching(self, *, case_count: int = 0) -> AsyncIterator[None]:
        """Has the cases that run inside, and their runs, share their database commits."""
        async with self.saved.batching(case_count=case_count):
            self.options = self.options.with_case(batch=self.saved.batch)
            yield

    async def run_case(self, planned: PlannedCase) -> Case:
        """Plays a case, or reuses the saved one if that still holds, and then scores and saves it.

        Call it inside `batching`.
        """
        identity = self.saved.identity_of(planned)
        async with AsyncExitStack() as teardown:  # It keeps the case's fixture until the case is scored.
            draft = self._reuse_saved(planned, identity)
            if draft is None:
                draft = await self._play(planned, identity, teardown)
            case = await self._score(draft, planned.scenario)
            await self.saved.save(planned, draft, case)
        # An attempt that waits for a person will go on later, and needs its memory then.
        if draft.new_attempt and not draft.waiting_attempt:
            await self.player.discard_memory(draft.new_attempt)
        return case

    def _plan_cases(self, arms: Sequence[Arm]) -> list[PlannedCase]:
        """Returns a case for each scenario, repeat and arm. If nothing is played, it keeps only the saved ones."""
        planned_cases = []
        for scenario in self.suite.scenarios:
            for repeat in range(1, self.suite.spec.repeats + 1):
                for arm in arms:
                    as_played = self.suite.with_tool_context(scenario, arm.tool_context)
                    planned_cases.append(PlannedCase(arm, as_played, repeat))
        if self.plays_nothing:
            planned_cases = [planned for planned in planned_cases if self.saved.has(planned)]
        main_arm = arms[0]  # The report's figures are those of this arm, so it needs a case.
        if not any(planned.arm is main_arm for planned in planned_cases):
            raise InputError("The eval has no case of this suite's scenarios, so there is nothing to check labels on.")
        return planned_cases

    def _reuse_saved(self, planned: PlannedCase, identity: Identity) -> Draft | None:
        """Returns the saved case, and counts it as reused. Returns None if the case has to be played."""
        draft: Draft | None
        if self.plays_nothing:
            draft = self.saved.reuse_as_it_is(planned, identity)
        else:
            draft = self.saved.reuse_if_current(planned, identity)
        if draft:
            self.reused += 1
        return draft

    async def _play(self, planned: PlannedCase, identity: Identity, teardown: AsyncExitStack) -> Draft:
        """Plays a case, and returns it unscored. Its fixture lasts until `teardown` is closed."""
        attempt = self._next_attempt(planned, identity)
        outcome, fixture = await self.player.play(attempt, self.options, teardown)
        case = Case(**outcome.observed, error=outcome.error, **identity)

        # A replay takes next to no time, so the case reports the time that it took when it was recorded.
        recorded_seconds = attempt.recording.seconds if attempt.recording else None
        if recorded_seconds is not None and case.usage:
            case = case.model_copy(update={"usage": case.usage | {"seconds": recorded_seconds}})

        # An attempt that stopped for a person's decision goes on in a later resume, unless that needs its fixture.
        waiting_attempt = None
        stopped_for_a_person = UNDECIDED in (case.error or "")
        if stopped_for_a_person and not self.suite.fixture:
            waiting_attempt = attempt.name
        draft = Draft(
            case, attempt.recording, waiting_attempt=waiting_attempt, new_attempt=attempt.name, fixture=fixture
        )

        # Save it unscored where it could be lost: a worker's job is removed next, and slow scoring may be interrupted.
        if self.player.remote or not self.scorer.is_instant:
            await self.saved.save(planned, draft, case)
        self.player.remove_job(attempt.name)
        return draft

    def _next_attempt(self, planned: PlannedCase, identity: Identity) -> Attempt:
        """Returns the next attempt at a case.

        An attempt's runs are named after it. So one with an earlier attempt's name finds that one's runs, and goes on.
        """
        if self.player.always_starts_afresh:
            name = secrets.token_hex(8)
        else:
            name = self.saved.name_next_attempt(planned, identity)
        recording = self.player.recorder.recording_for(planned.key, planned.scenario)
        return Attempt(planned, name, self.saved.runs_that_may_have_acted(planned), recording)

    async def _score(self, draft: Draft, scenario: Scenario) -> Case:
        """Returns the draft's case with its scores. A judge's calls are recorded or replayed as the case's own are."""
        options = self.options.with_hooks(draft.recording).with_case(fixture=draft.fixture)
        is_reused = draft.new_attempt is None  # Then any fixture went with the eval that played the case.
        case = await self.scorer.score_case(draft.case, scenario, options, is_fixture_gone=is_reused)
        if draft.recording and draft.recording.misses:  # The graph or a judge made a call that was not recorded.
            return case.model_copy(update={"is_miss": True})
        return case
