"""Plays an eval's cases: sets each one up, and has its trial played here or on a worker."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cogloom.core.events import Event
from cogloom.engine.options import Options
from cogloom.evals.playing.actions import ActingRuns, EarlierAttempts
from cogloom.evals.playing.arms import PlannedCase
from cogloom.evals.playing.program_subject import discard_memory
from cogloom.evals.playing.recordings import Recorder
from cogloom.evals.playing.remote import Remote
from cogloom.evals.playing.setting_up import set_up_case
from cogloom.evals.playing.trial import Outcome, Trial
from cogloom.evals.suites.fixtures import FixtureFailed
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.hooks.rehearsal import Rehearsal
from cogloom.hooks.replay import Recording
from cogloom.stores.evals import StoredEval
from cogloom.util.concurrency import invoke
from cogloom.util.errors import SetupError

_NOT_ON_THE_FIXTURE = (
    'An earlier attempt had called "{}", so it was not run again, and the new fixture may lack what it did. If it '
    "changes only what the fixture resets, name it under `live_tools`."
)


@dataclass(frozen=True)
class Attempt:
    """One attempt at a case. A case has several if it fails or is cut short, and its eval is resumed."""

    planned: PlannedCase
    name: str  # Of its runs and its folder.
    earlier_run_ids: list[str]  # The runs in which earlier attempts may have acted.
    recording: Recording | None


@dataclass
class CasePlayer:
    suite: Suite
    stored: StoredEval
    user_model: Any
    recorder: Recorder
    remote: Remote | None = None
    watch: Callable[[Scenario, Event], None] | None = None
    rehearse: Callable[[Scenario], Rehearsal] | None = None  # Makes the hook that keeps a case from acting.
    _has_worked: bool = False  # Whether any case has run to its end.

    @property
    def always_starts_afresh(self) -> bool:
        """Whether a case that was cut short must begin at its start, and cannot go on from its record."""
        return bool(self.suite.fixture or (self.recorder.replayed and not self.remote))

    async def play(self, attempt: Attempt, options: Options, teardown: AsyncExitStack) -> tuple[Outcome, Any]:
        """Plays an attempt, and returns its outcome and its fixture, which lasts until `teardown` is closed.

        Raises SetupError for a fault such as a wrong key, on which every other case would fail too.
        """
        scenario = attempt.planned.scenario
        options = replace(options, model=attempt.planned.arm.model)
        if self.watch:
            options = options.with_host(listener=partial(self.watch, scenario))
        try:
            options = await set_up_case(self.suite, scenario, options, teardown)
        except FixtureFailed as error:
            return Outcome({}, str(error)), None

        acting_runs = self._save_acting_runs(attempt)
        if self.remote:
            outcome = await self.remote.play(attempt.name, attempt.planned.arm.without, scenario, options, acting_runs)
        else:
            outcome = await self._play_here(attempt, options, acting_runs)

        if outcome.is_set_up_wrongly and not self._has_worked:
            self.forget_job(attempt.name)
            raise SetupError(str(outcome.error))
        if not outcome.error:
            self._has_worked = True
        return outcome, options.case.fixture

    def forget_job(self, name: str) -> None:
        """Removes the job of the attempt `name`, if a worker played it."""
        if self.remote:
            self.remote.forget(name)

    async def discard_memory(self, name: str) -> None:
        folder = self.stored.folder / name
        if folder.exists():
            await invoke(discard_memory, folder)

    def _save_acting_runs(self, attempt: Attempt) -> ActingRuns:
        planned = attempt.planned
        acting_runs = ActingRuns(
            self.stored.eval_id, planned.key, planned.owner, planned.scenario.fingerprint, attempt.earlier_run_ids
        )
        if acting_runs.run_ids:
            acting_runs.save()
        return acting_runs

    async def _play_here(self, attempt: Attempt, options: Options, acting_runs: ActingRuns) -> Outcome:
        scenario = attempt.planned.scenario
        folder = self.stored.folder / attempt.name
        if attempt.recording and self.recorder.is_recording:
            attempt.recording.keep_in(folder / "calls.jsonl")
        earlier = None
        if not self.recorder.replayed:  # A replay makes no action.
            earlier = EarlierAttempts(acting_runs, attempt.name, options.live_tools, attempt.recording)
        rehearsal = self.rehearse(scenario) if self.rehearse else None
        options = options.with_hooks(rehearsal, earlier, attempt.recording)

        trial = Trial(attempt.planned.arm.subject, scenario, options, folder, self.user_model)
        outcome = await trial.play(self.suite.spec.timeout)

        if earlier and earlier.answered and any(evaluator.needs_fixture for evaluator in self.suite.evaluators):
            return replace(outcome, error=outcome.error or _NOT_ON_THE_FIXTURE.format(earlier.answered[0]))
        return outcome
