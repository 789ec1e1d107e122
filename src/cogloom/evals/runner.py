"""Runs a suite's cases side by side, and saves each as it ends."""

from __future__ import annotations

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cogloom.core.events import Event
from cogloom.core.items import DEFAULT_USER
from cogloom.engine.options import Options
from cogloom.evals.playing.actions import ActingRuns, EarlierAttempts
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.playing.player import discard_memory, played
from cogloom.evals.playing.recordings import RecordingFile, write_recording
from cogloom.evals.playing.remote import Remote
from cogloom.evals.playing.runs import UNDECIDED
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.scorer import Scorer
from cogloom.evals.second_process import SecondProcess, Work, can_fork
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.fixtures import FixtureFailed
from cogloom.evals.suites.past_runs import Seen
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.hooks.rehearsal import Rehearsal
from cogloom.hooks.replay import Recording
from cogloom.spec.program import Program
from cogloom.spec.validation import copied
from cogloom.stores.batch import Batch
from cogloom.stores.connect import close_database, home, open_database
from cogloom.stores.database import RUN_PATIENCE, patience
from cogloom.stores.evals import StoredEval
from cogloom.util.concurrency import in_parallel, invoke, setting
from cogloom.util.errors import InputError, SetupError
from cogloom.util.secrets import without_secrets
from cogloom.util.values import digest, to_json

_LARGE = 200  # Cases.
_NOT_ON_THE_FIXTURE = (
    'An earlier attempt had called "{}", so it was not run again, and the new fixture may lack what it did. If it '
    "changes only what the fixture resets, name it under `live_tools`."
)
Progress = Callable[[Case, int, int], None]  # The case that ended, how many have, and how many there are.
Watch = Callable[[Scenario, Event], None]


@dataclass(frozen=True)
class Arm:
    """One way in which every scenario is run."""

    subject: Program | LangGraphSubject
    model: Any
    fingerprint: str  # Of all that its results depend on, but for the scenario.
    variant: str | None = None
    is_first: bool = True
    without: str | None = None

    def key(self, scenario: Scenario, repeat: int) -> str:
        return f"{scenario.id} #{repeat}" + "".join(
            f" {word} {name}" for word, name in (("without", self.without), ("as", self.variant)) if name
        )


@dataclass
class _Trial:
    """One case while it is in hand."""

    arm: Arm
    scenario: Scenario
    key: str
    saved: dict[str, Any]  # Its row from before, if the eval is resumed.
    identity: dict[str, Any]
    recording: Recording | None = None
    tape: dict[str, Any] | None = None  # The recording as it is saved.
    fixture: Any = None
    name: str | None = None  # Of its runs and its folder, once it is played.
    waits: str | None = None  # The same, if it is to go on once a person has decided.

    @property
    def owner(self) -> str:
        return self.scenario.user or DEFAULT_USER


def _is_saved(rows: Mapping[str, Any], arm: Arm, scenario: Scenario, repeat: int) -> bool:
    return bool(rows.get(arm.key(scenario, repeat), {}).get("digest") == scenario.fingerprint)


@dataclass
class Runner:
    suite: Suite
    stored: StoredEval
    options: Options
    scorer: Scorer
    user_model: Any = None
    replayed: RecordingFile | None = None
    is_recording: bool = False
    progress: Progress | None = None
    watch: Watch | None = None
    remote: Remote | None = None
    past: Seen | None = None  # Stored runs, to score in place of running anything.
    rehearse: Callable[[Scenario], Rehearsal] | None = None  # Makes the hook that keeps a case from acting.
    runs_nothing: bool = False  # It only scores the cases that are saved.
    resumed: Sequence[str] = ()  # The evals whose cases it began with.
    may_fork: bool = False
    reused: int = 0
    _batch: Batch | None = None
    _has_worked: bool = False
    _done: int = 0
    _acting_runs: dict[str, dict[str, Any]] = field(default_factory=dict)
    _recordings: dict[str, dict[str, Any]] = field(default_factory=dict)

    async def run(self, arms: Sequence[Arm], concurrency: int) -> list[Case]:
        """Runs every case, inside `opened`."""
        earlier = self.stored.cases()
        repeats = range(1, self.suite.spec.repeats + 1)
        work = [(arm, each, repeat) for each in self.suite.scenarios for repeat in repeats for arm in arms]
        if self.runs_nothing:
            work = [(arm, each, repeat) for arm, each, repeat in work if _is_saved(earlier, arm, each, repeat)]
        if not any(arm is arms[0] for arm, _, _ in work):
            raise InputError("The eval has no case of this suite's scenarios, so there is nothing to check labels on.")
        saved = [earlier.pop(arm.key(scenario, repeat), {}) for arm, scenario, repeat in work]
        cases = await self._all(lambda at: self._case(*work[at], saved[at]), len(work), concurrency)
        self.stored.drop(list(earlier))  # Copies from the eval that was resumed, of cases that this one lacks.
        if self.is_recording:
            write_recording(self.suite.recording, self._recordings)
        return cases

    async def cases(
        self, work: Sequence[tuple[Arm, Scenario, int]], saved: Mapping[str, Any], width: int
    ) -> list[Case]:
        """For one who chooses the work a piece at a time, inside `opened` and `batching`."""
        return await in_parallel(lambda each: self._case(*each, saved.get(each[0].key(*each[1:]), {})), work, width)

    @asynccontextmanager
    async def opened(self, settings: dict[str, Any] | None = None) -> AsyncIterator[None]:
        """Holds the eval's lease."""
        lease = self.stored.lease()
        if not lease.try_to_take(0.2):
            raise InputError(f'The eval "{self.stored.eval_id}" is being run by another process.', "busy")
        try:
            self.stored.begin(self.suite.name, settings)
            self._acting_runs = self.stored.acting_runs.cases()
            yield
        finally:
            lease.release()
            with suppress(OSError):
                self.stored.folder.rmdir()

    async def _all(self, make: Callable[[int], Awaitable[Case]], count: int, concurrency: int) -> list[Case]:
        async def reported(at: int) -> tuple[Case, int]:
            case, reused, self.reused = await make(at), self.reused, 0
            return case, reused

        async def one(at: int) -> Case:
            if (elsewhere := free.pop()) is None:
                case = await make(at)
            else:
                case, reused = await elsewhere(at)
                self.reused += reused
            free.append(elsewhere)
            self._done += 1
            if self.progress:
                self.progress(case, self._done, count)
            return case

        batching = partial(self.batching, is_large := count >= _LARGE)
        free: list[Work | None] = [None] * concurrency  # Where each of the cases that run at once does so.
        async with AsyncExitStack() as stack:
            if self.may_fork and is_large and concurrency > 1 and can_fork():
                close_database(home())  # SQLite forbids a connection to cross a fork.
                second = SecondProcess(reported, batching)
                free[::2] = [await stack.enter_async_context(second.connected())] * len(free[::2])
            await stack.enter_async_context(batching())
            return await in_parallel(one, range(count), concurrency)

    @asynccontextmanager
    async def batching(self, is_large: bool = False) -> AsyncIterator[None]:
        """In a shared database, each write has to check its own run's lease."""
        database = self.stored.database = open_database()
        self._batch = (
            None if database.is_shared else Batch(database, [self.stored.eval_id, *self.resumed], is_large=is_large)
        )
        self.options = self.options.with_case(batch=self._batch)
        with setting(patience, RUN_PATIENCE):
            async with self._batch.gathering() if self._batch else nullcontext():
                yield

    async def _case(self, arm: Arm, scenario: Scenario, repeat: int, saved: dict[str, Any]) -> Case:
        """Plays a case unless what is saved of it still holds, and then scores and saves it."""
        trial = _Trial(arm, scenario, arm.key(scenario, repeat), saved, self._identity(arm, scenario, repeat))
        if self.replayed:
            trial.recording = self.replayed.recording_for(trial.key, self.suite.setting_of(scenario))
        elif self.is_recording:
            trial.recording = Recording()
        async with AsyncExitStack() as stack:
            if case := self._kept(trial):
                self.reused += 1
            elif self.past:
                case = Case(**self.past[scenario.id], **trial.identity)
            else:
                case = await self._play(trial, stack)
            options = self.options.with_hooks(trial.recording).with_case(fixture=trial.fixture)
            case = await self.scorer.scored(case, scenario, options, has_fixture=trial.name is not None)
            if trial.recording and trial.recording.misses:
                case = case.model_copy(update={"is_miss": True})
            await self._save(trial, case)
        if trial.name and not trial.waits and (folder := self.stored.folder / trial.name).exists():
            await invoke(discard_memory, folder)
        return case

    def _identity(self, arm: Arm, scenario: Scenario, repeat: int) -> dict[str, Any]:
        """Returns the fields of a Case that do not come from running it."""
        parts = [arm.fingerprint, scenario.fingerprint, without_secrets(self.suite.tool_context_for(scenario))]
        parts.append(scenario.user)
        if scenario.simulate:
            parts.append(self.user_model)
        if self.suite.fixture:
            parts += [self.suite.fixture.fingerprint, scenario]
        if scenario.tool_results is not None:
            parts.append(scenario.tool_results)
        if self.past:
            parts.append(self.past[scenario.id])
        given = {"input": scenario.last_input, "ground_truth": scenario.ground_truth, "metadata": scenario.metadata}
        return {
            "id": scenario.id,
            "repeat": repeat,
            "without": arm.without,
            "variant": None if arm.is_first else arm.variant,
            "digest": scenario.fingerprint,
            "fingerprint": fingerprint(parts),
            **to_json(given, str),
        }

    def _kept(self, trial: _Trial) -> Case | None:
        """Returns the saved case, if it need not be played again."""
        saved = trial.saved
        if self.runs_nothing:
            case = Case.model_validate(saved | trial.identity | {"fingerprint": saved["fingerprint"]})
            trial.waits = saved.get("name")
        else:
            if saved.get("fingerprint") != trial.identity["fingerprint"] or saved["error"]:
                return None
            case = Case.model_validate(saved | trial.identity)
            lacks_its_calls = self.is_recording and not saved["tape"]
            if lacks_its_calls or (self.suite.fixture and self.scorer.needs_a_new_run(case, trial.scenario)):
                return None
        if tape := saved["tape"]:
            trial.recording = Recording((), tape["started"], tape["calls"])
            trial.tape = tape
        return case

    async def _play(self, trial: _Trial, stack: AsyncExitStack) -> Case:
        """The stack keeps the case's fixture until it is scored."""
        scenario, recording = trial.scenario, trial.recording
        context = self.suite.tool_context_for(scenario)
        options = replace(self.options, model=trial.arm.model, tool_context=copied(context), user=scenario.user)
        if self.watch:
            options = options.with_host(listener=partial(self.watch, scenario))
        name = trial.name = self._name_for(trial.key, trial.identity["fingerprint"], trial.saved)
        try:
            if self.suite.fixture:
                making = self.suite.fixture.made_for(scenario, self.suite.spec.timeout, context)
                trial.fixture = await stack.enter_async_context(making)
            found = await self._played(trial, name, options.with_case(fixture=trial.fixture))
        except FixtureFailed as error:
            found = {"error": str(error)}
        case = Case(**found, **trial.identity)
        if UNDECIDED in (case.error or "") and not self.suite.fixture:
            trial.waits = name
        if recording and recording.seconds is not None and case.usage:
            case = case.model_copy(update={"usage": case.usage | {"seconds": recording.seconds}})
        if self.remote or not self.scorer.is_instant:  # What was paid for is kept, whatever its scoring does.
            await self._save(trial, case)
        if self.remote:
            self.remote.forget(name)
        return case

    async def _save(self, trial: _Trial, case: Case) -> None:
        recording = trial.recording
        if self.is_recording and recording:
            trial.tape = self._recordings[trial.key] = {
                "started": recording.started,
                "setting": self.suite.setting_of(trial.scenario),
                "calls": recording.calls,
                "seconds": case.usage.get("seconds"),
                **({"scores": recording.scores} if recording.scores else {}),
            }
        data = case.model_dump(mode="json") | {"tape": trial.tape, "name": trial.waits}
        await self.stored.save(trial.key, trial.owner, data, self._batch)

    def _earlier_runs(self, trial: _Trial) -> list[str]:
        """Returns the runs of the attempts at a case since it last ended well, in which it may have acted."""
        noted = self._acting_runs.get(trial.key, {})
        run_ids = noted["run_ids"] if noted.get("digest") == trial.scenario.fingerprint else []
        if trial.saved.get("digest") != trial.scenario.fingerprint:
            return list(run_ids)
        if trial.saved["error"]:
            return list(dict.fromkeys([*run_ids, *trial.saved["run_ids"]]))
        return [] if set(run_ids) & set(trial.saved["run_ids"]) else list(run_ids)

    def _name_for(self, key: str, stamp: str, saved: dict[str, Any]) -> str:
        """A case that failed begins again. One that was cut short, or that waits for a person, goes on."""
        if self.suite.fixture or (self.replayed and not self.remote):  # Each of those begins at the start.
            return secrets.token_hex(8)
        if saved.get("name") and saved["fingerprint"] == stamp:
            return str(saved["name"])
        return digest(self.stored.eval_id, key, stamp, saved.get("run_ids"), *["recorded"] * self.is_recording)

    async def _played(self, trial: _Trial, name: str, options: Options) -> dict[str, Any]:
        runs = ActingRuns(
            self.stored.eval_id, trial.key, trial.owner, trial.scenario.fingerprint, self._earlier_runs(trial)
        )
        if runs.run_ids:
            runs.save()
        if self.remote:
            found = await self.remote.play(name, trial.arm.without, trial.scenario, options, runs)
        else:
            folder = self.stored.folder / name
            if trial.recording and self.is_recording:
                trial.recording.keep_in(folder / "calls.jsonl")
            attempts = None
            if not self.replayed:  # A replay makes no action.
                attempts = EarlierAttempts(runs, name, options.live_tools, trial.recording)
            rehearsal = self.rehearse(trial.scenario) if self.rehearse else None
            options = options.with_hooks(rehearsal, attempts, trial.recording)
            seconds = self.suite.spec.timeout
            found = await played(trial.arm.subject, trial.scenario, options, folder, seconds, self.user_model)
            if attempts and attempts.answered and any(each.needs_fixture for each in self.suite.evaluators):
                found["error"] = found["error"] or _NOT_ON_THE_FIXTURE.format(attempts.answered[0])
        if found.pop("is_set_up_wrongly") and not self._has_worked:
            if self.remote:
                self.remote.forget(name)
            raise SetupError(found["error"])  # Such as a wrong key, on which every other case would fail too.
        self._has_worked |= not found["error"]
        return found
