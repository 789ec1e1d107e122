"""Runs a suite's cases side by side, and saves each as it ends."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cogloom.core.events import Event
from cogloom.core.items import DEFAULT_USER
from cogloom.core.recording import Recording
from cogloom.engine.options import Options
from cogloom.evals.cases import Case
from cogloom.evals.fingerprints import fingerprint
from cogloom.evals.langgraph_subject import LangGraphSubject
from cogloom.evals.player import UNDECIDED, discard_memory, played
from cogloom.evals.recordings import RecordingFile, write_recording
from cogloom.evals.remote import Remote
from cogloom.evals.scenarios import Scenario
from cogloom.evals.scorer import Scorer
from cogloom.evals.suites import Suite
from cogloom.spec.program import Program
from cogloom.spec.validation import copied
from cogloom.stores.database import RUN_PATIENCE, patience
from cogloom.stores.evals import StoredEval
from cogloom.util.concurrency import in_parallel, invoke, setting
from cogloom.util.errors import InputError, SetupError
from cogloom.util.secrets import without_secrets
from cogloom.util.values import digest, to_json

Progress = Callable[[Case, int, int], None]  # The case that ended, how many have, and how many there are.
Watch = Callable[[Scenario, Event], None]


@dataclass(frozen=True)
class _Variant:
    without: str | None
    subject: Program | LangGraphSubject
    fingerprint: str


@dataclass
class Runner:
    suite: Suite
    stored: StoredEval
    options: Options
    scorer: Scorer
    replayed: RecordingFile | None = None
    is_recording: bool = False
    progress: Progress | None = None
    watch: Watch | None = None
    remote: Remote | None = None
    reused: int = 0
    _has_worked: bool = False
    _done: int = 0
    _recordings: dict[str, dict[str, Any]] = field(default_factory=dict)

    async def run(self, ablations: dict[str, Program | LangGraphSubject], concurrency: int, model: Any) -> list[Case]:
        subjects: dict[str | None, Program | LangGraphSubject] = {None: self.suite.subject, **ablations}  # type: ignore[dict-item]
        how = [model, self.is_recording, self.replayed and self.replayed.fingerprint]
        variants = [
            _Variant(name, each, fingerprint([getattr(each, "code", each), how])) for name, each in subjects.items()
        ]
        repeats = range(1, self.suite.spec.repeats + 1)
        work = [(variant, each, repeat) for each in self.suite.scenarios for repeat in repeats for variant in variants]
        lease = self.stored.lease()
        if not lease.try_to_take(0.2):
            raise InputError(f'The eval "{self.stored.eval_id}" is being run by another process.', "busy")
        try:
            self.stored.begin(self.suite.name)
            earlier = self.stored.cases()

            async def one(task: tuple[_Variant, Scenario, int]) -> Case:
                case = await self._case(*task, earlier)
                self._done += 1
                if self.progress:
                    self.progress(case, self._done, len(work))
                return case

            with setting(patience, RUN_PATIENCE):
                cases = await in_parallel(one, work, concurrency)
            self.stored.drop(list(earlier))  # Of scenarios that the suite no longer has.
        finally:
            lease.release()
            with suppress(OSError):
                self.stored.folder.rmdir()
        if self.is_recording:
            write_recording(self.suite.recording, self._recordings)
        return cases

    async def _case(self, variant: _Variant, scenario: Scenario, repeat: int, earlier: dict[str, Any]) -> Case:
        key = f"{scenario.id} #{repeat}{f' without {variant.without}' if variant.without else ''}"
        context = self.suite.spec.tool_context if scenario.tool_context is None else scenario.tool_context
        stamp = fingerprint([variant.fingerprint, scenario.fingerprint, without_secrets(context), scenario.user])
        known = {"id": scenario.id, "repeat": repeat, "without": variant.without, "digest": scenario.fingerprint}
        known |= to_json(
            {"input": scenario.last_input, "ground_truth": scenario.ground_truth, "metadata": scenario.metadata}, str
        )
        given = fingerprint([without_secrets(context), scenario.user])
        name = waits = None
        saved, owner = earlier.pop(key, {}), scenario.user or DEFAULT_USER
        recording = (
            self.replayed.recording_for(key, given) if self.replayed else Recording() if self.is_recording else None
        )

        def save(case: Case) -> Case:
            if self.is_recording and recording:
                self._recordings[key] = {
                    "started": recording.started,
                    "setting": given,
                    "calls": recording.calls,
                    "seconds": case.usage.get("seconds"),
                }
            self.stored.save(
                key, owner, case.model_dump(mode="json") | {"tape": self._recordings.get(key), "name": waits}
            )
            return case

        if saved.get("fingerprint") == stamp and not saved["error"]:
            case, recording = (
                Case.model_validate(saved | known),
                Recording((), saved["tape"]["started"], saved["tape"]["calls"]) if saved["tape"] else recording,
            )
            self.reused += 1
        else:
            options = replace(self.options, tool_context=copied(context), user=scenario.user).with_case(
                recording=recording
            )
            options = options.with_host(listener=partial(self.watch, scenario)) if self.watch else options
            # A case that failed is run afresh. One that was cut short, or that waits for a person, goes on.
            name = saved["name"] if saved.get("name") and saved["fingerprint"] == stamp else None
            name = name or digest(self.stored.eval_id, key, stamp, saved.get("run_ids"))
            if self.replayed and not self.remote:  # It has no side effects, and its recording begins at the start.
                name = secrets.token_hex(8)
            case = Case(**await self._played(variant, scenario, options, name), **known, fingerprint=stamp)
            waits = name if UNDECIDED in (case.error or "") else None
            if recording and recording.seconds is not None and case.usage:
                case = case.model_copy(update={"usage": case.usage | {"seconds": recording.seconds}})
            if self.remote or not self.scorer.is_instant:  # What was paid for is kept, whatever becomes of its scoring.
                save(case)
            if self.remote:
                self.remote.forget(name)
        case = await self.scorer.scored(case, scenario, recording)
        case = save(case.model_copy(update={"is_miss": True}) if recording and recording.misses else case)
        if name and not waits and (folder := self.stored.folder / name).exists():
            await invoke(discard_memory, folder)
        return case

    async def _played(self, variant: _Variant, scenario: Scenario, options: Options, name: str) -> dict[str, Any]:
        if self.remote:
            found = await self.remote.play(name, variant.without, scenario, options)
        else:
            folder, seconds = self.stored.folder / name, self.suite.spec.timeout
            if options.case.recording and self.is_recording:
                options.case.recording.keep_in(folder / "calls.jsonl")
            found = await played(variant.subject, scenario, options, folder, seconds)
        if found.pop("is_set_up_wrongly") and not self._has_worked:
            if self.remote:
                self.remote.forget(name)
            raise SetupError(found["error"])  # Such as a wrong key, on which every other case would fail too.
        self._has_worked |= not found["error"]
        return found


def usual_concurrency(models: Sequence[Any]) -> int:
    """The embedded model answers one request at a time."""
    return 1 if any(str(getattr(model, "model", "")).startswith("local:") for model in models) else 8
