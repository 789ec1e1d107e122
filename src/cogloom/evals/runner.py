"""Runs a suite's cases side by side, and saves each as it ends."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cogloom.core.events import Event
from cogloom.core.items import DEFAULT_USER
from cogloom.core.recording import Recording
from cogloom.engine.options import Options
from cogloom.evals.cases import Case
from cogloom.evals.fingerprints import fingerprint
from cogloom.evals.fixtures import FixtureFailed
from cogloom.evals.langgraph_subject import LangGraphSubject
from cogloom.evals.past_runs import Seen
from cogloom.evals.player import UNDECIDED, discard_memory, played
from cogloom.evals.recordings import RecordingFile, write_recording
from cogloom.evals.remote import Remote
from cogloom.evals.scenarios import Scenario
from cogloom.evals.scorer import Scorer
from cogloom.evals.second_process import SecondProcess, Work, can_fork
from cogloom.evals.suites import Suite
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
    may_fork: bool = False
    reused: int = 0
    _batch: Batch | None = None
    _has_worked: bool = False
    _done: int = 0
    _recordings: dict[str, dict[str, Any]] = field(default_factory=dict)

    async def run(self, arms: Sequence[Arm], concurrency: int) -> list[Case]:
        repeats = range(1, self.suite.spec.repeats + 1)
        work = [(arm, each, repeat) for each in self.suite.scenarios for repeat in repeats for arm in arms]
        async with self.opened() as earlier:
            saved = [earlier.pop(arm.key(scenario, repeat), {}) for arm, scenario, repeat in work]
            cases = await self._all(lambda at: self._case(*work[at], saved[at]), len(work), concurrency)
            self.stored.drop(list(earlier))  # Of scenarios that the suite no longer has.
        if self.is_recording:
            write_recording(self.suite.recording, self._recordings)
        return cases

    async def cases(
        self, work: Sequence[tuple[Arm, Scenario, int]], saved: Mapping[str, Any], width: int
    ) -> list[Case]:
        """For one who chooses the work a piece at a time, inside `opened` and `batching`."""
        return await in_parallel(lambda each: self._case(*each, saved.get(each[0].key(*each[1:]), {})), work, width)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[dict[str, Any]]:
        """Holds the eval's lease, and gives what it has saved."""
        lease = self.stored.lease()
        if not lease.try_to_take(0.2):
            raise InputError(f'The eval "{self.stored.eval_id}" is being run by another process.', "busy")
        try:
            self.stored.begin(self.suite.name)
            yield self.stored.cases()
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
        self._batch = None if database.is_shared else Batch(database, self.stored.eval_id, is_large=is_large)
        self.options = self.options.with_case(batch=self._batch)
        with setting(patience, RUN_PATIENCE):
            async with self._batch.gathering() if self._batch else nullcontext():
                yield

    async def _case(self, arm: Arm, scenario: Scenario, repeat: int, saved: dict[str, Any]) -> Case:
        key, fixture = arm.key(scenario, repeat), self.suite.fixture
        context = self.suite.tool_context_for(scenario)
        given = fingerprint([without_secrets(context), scenario.user])
        parts = [arm.fingerprint, scenario.fingerprint, without_secrets(context), scenario.user]
        parts += [self.user_model] * bool(scenario.simulate) + ([fixture.fingerprint, scenario] if fixture else [])
        stamp = fingerprint([*parts, self.past[scenario.id]] if self.past else parts)
        known = {
            "id": scenario.id,
            "repeat": repeat,
            "without": arm.without,
            "variant": None if arm.is_first else arm.variant,
        }
        known |= {"digest": scenario.fingerprint, "fingerprint": stamp} | to_json(
            {"input": scenario.last_input, "ground_truth": scenario.ground_truth, "metadata": scenario.metadata}, str
        )
        name = waits = None
        recording = (
            self.replayed.recording_for(key, given) if self.replayed else Recording() if self.is_recording else None
        )

        async def save(case: Case) -> Case:
            if self.is_recording and recording:
                tape = {"started": recording.started, "setting": given, "calls": recording.calls}
                self._recordings[key] = tape | {"seconds": case.usage.get("seconds")}
                self._recordings[key] |= {"scores": recording.scores} if recording.scores else {}
            data = case.model_dump(mode="json") | {
                "tape": self._recordings.get(key) or (kept and saved["tape"]),
                "name": waits,
            }
            await self.stored.save(key, scenario.user or DEFAULT_USER, data, self._batch)
            return case

        holds = saved.get("fingerprint") == stamp and not saved["error"] and (saved["tape"] or not self.is_recording)
        kept = Case.model_validate(saved | known) if holds else None
        async with AsyncExitStack() as stack:
            made = None
            if kept and not (fixture and self.scorer.needs_a_new_run(kept, scenario)):
                case, self.reused = kept, self.reused + 1
                recording = Recording((), tape["started"], tape["calls"]) if (tape := saved["tape"]) else recording
            elif self.past:
                case = Case(**self.past[scenario.id], **known)
            else:
                options = replace(self.options, model=arm.model, tool_context=copied(context), user=scenario.user)
                options = options.with_host(listener=partial(self.watch, scenario)) if self.watch else options
                name = self._name_for(key, stamp, saved)
                try:
                    if fixture:
                        making = fixture.made_for(scenario, self.suite.spec.timeout, context)
                        made = await stack.enter_async_context(making)
                    found = await self._played(
                        arm, scenario, options.with_case(recording=recording, fixture=made), name
                    )
                except FixtureFailed as error:
                    found = {"error": str(error)}
                case = Case(**found, **known)
                waits = name if UNDECIDED in (case.error or "") and not fixture else None
                if recording and recording.seconds is not None and case.usage:
                    case = case.model_copy(update={"usage": case.usage | {"seconds": recording.seconds}})
                if self.remote or not self.scorer.is_instant:  # What was paid for is kept, whatever its scoring does.
                    await save(case)
                if self.remote:
                    self.remote.forget(name)
            case = await self.scorer.scored(
                case, scenario, replace(self.options.case, recording=recording, fixture=made)
            )
            case = await save(case.model_copy(update={"is_miss": True}) if recording and recording.misses else case)
        if name and not waits and (folder := self.stored.folder / name).exists():
            await invoke(discard_memory, folder)
        return case

    def _name_for(self, key: str, stamp: str, saved: dict[str, Any]) -> str:
        """A case that failed is run afresh. One that was cut short, or that waits for a person, goes on."""
        if self.suite.fixture or (self.replayed and not self.remote):  # Each of those begins at the start.
            return secrets.token_hex(8)
        if saved.get("name") and saved["fingerprint"] == stamp:
            return str(saved["name"])
        return digest(self.stored.eval_id, key, stamp, saved.get("run_ids"), *["recorded"] * self.is_recording)

    async def _played(self, arm: Arm, scenario: Scenario, options: Options, name: str) -> dict[str, Any]:
        if self.remote:
            found = await self.remote.play(name, arm.without, scenario, options)
        else:
            folder, seconds = self.stored.folder / name, self.suite.spec.timeout
            if recording := options.case.recording:
                recording.has_fixture = options.case.fixture is not None
                if self.is_recording:
                    recording.keep_in(folder / "calls.jsonl")
            found = await played(arm.subject, scenario, options, folder, seconds, self.user_model)
        if found.pop("is_set_up_wrongly") and not self._has_worked:
            if self.remote:
                self.remote.forget(name)
            raise SetupError(found["error"])  # Such as a wrong key, on which every other case would fail too.
        self._has_worked |= not found["error"]
        return found
