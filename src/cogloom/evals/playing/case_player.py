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
from cogloom.hooks.recording import Recording
from cogloom.hooks.rehearsal import Rehearsal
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
    """Plays the attempts at one eval's cases. It neither scores nor saves them."""

    suite: Suite
    stored: StoredEval
    user_model: Any  # The model that plays a simulated user.
    recorder: Recorder
    remote: Remote | None = None  # Set if workers play the cases.
    watch: Callable[[Scenario, Event], None] | None = None  # Is given each event of each case.
    rehearse: Callable[[Scenario], Rehearsal] | None = None  # Makes the hook that keeps a case from acting.
    _has_a_case_ended_well: bool = False

    @property
    def always_starts_afresh(self) -> bool:
        """Whether a case that was cut short must begin at its start, and cannot go on from its record."""
        if self.suite.fixture:  # The new fixture lacks what the case had done to the old one.
            return True
        # A replay in this process hands out its recorded answers from the first.
        return self.recorder.replayed is not None and self.remote is None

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
            return Outcome(observed={}, error=str(error)), None

        acting_runs = self._save_acting_runs(attempt)
        if self.remote:
            outcome = await self.remote.play(attempt.name, attempt.planned.arm.without, scenario, options, acting_runs)
        else:
            outcome = await self._play_here(attempt, options, acting_runs)

        # Once a case has ended well the set-up is known to work, so such a fault is then only this case's own.
        if outcome.is_set_up_wrongly and not self._has_a_case_ended_well:
            self.remove_job(attempt.name)
            raise SetupError(str(outcome.error))
        if not outcome.error:
            self._has_a_case_ended_well = True
        return outcome, options.case.fixture

    def remove_job(self, attempt_name: str) -> None:
        """Removes an attempt's job from the database, if a worker played it."""
        if self.remote:
            self.remote.remove_job(attempt_name)

    async def discard_memory(self, attempt_name: str) -> None:
        """Deletes an attempt's folder. Most attempts have none, since they use no memory and are not recorded."""
        folder = self.stored.folder / attempt_name
        if folder.exists():
            await invoke(discard_memory, folder)

    def _save_acting_runs(self, attempt: Attempt) -> ActingRuns:
        """Returns the list of a case's runs that may have acted, to which this attempt adds its own.

        Those of earlier attempts are stored now, since this attempt will overwrite the case's row that names them.
        """
        planned = attempt.planned
        acting_runs = ActingRuns(
            self.stored.eval_id, planned.key, planned.owner, planned.scenario.fingerprint, attempt.earlier_run_ids
        )
        if acting_runs.run_ids:
            acting_runs.save()
        return acting_runs

    async def _play_here(self, attempt: Attempt, options: Options, acting_runs: ActingRuns) -> Outcome:
        """Plays an attempt in this process, with the hooks that record its calls and that guard its actions."""
        scenario = attempt.planned.scenario
        folder = self.stored.folder / attempt.name
        if attempt.recording and self.recorder.is_recording:
            attempt.recording.keep_in(folder / "calls.jsonl")  # So that the calls outlast a process that is killed.
        earlier_attempts = None
        if not self.recorder.replayed:  # A replay makes no action, so it can repeat none.
            earlier_attempts = EarlierAttempts(acting_runs, attempt.name, options.live_tools, attempt.recording)
        rehearsal = self.rehearse(scenario) if self.rehearse else None
        options = options.with_hooks(rehearsal, earlier_attempts, attempt.recording)

        trial = Trial(attempt.planned.arm.subject, scenario, options, folder, self.user_model)
        outcome = await trial.play(self.suite.spec.timeout)

        # An action that the record answered did nothing to this attempt's fixture, so scoring that is unfair.
        answered_tools = earlier_attempts.answered if earlier_attempts else []
        is_scored_on_the_fixture = any(evaluator.needs_fixture for evaluator in self.suite.evaluators)
        if answered_tools and is_scored_on_the_fixture and not outcome.error:
            return replace(outcome, error=_NOT_ON_THE_FIXTURE.format(answered_tools[0]))
        return outcome
