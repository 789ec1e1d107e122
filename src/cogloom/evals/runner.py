"""Runs a suite's cases side by side, and saves each as it ends."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cogloom.core.acting import setting
from cogloom.core.concurrency import in_parallel, invoke
from cogloom.core.errors import InputError, SetupError
from cogloom.core.events import Event
from cogloom.core.items import DEFAULT_USER
from cogloom.core.secrets import without_secrets
from cogloom.core.tape import Tape
from cogloom.core.values import digest, to_json
from cogloom.evals.cases import Case
from cogloom.evals.fingerprints import fingerprint
from cogloom.evals.foreign import Foreign
from cogloom.evals.playing import UNDECIDED, discard_memory, played
from cogloom.evals.recordings import Recording, write_recording
from cogloom.evals.remote import Remote
from cogloom.evals.scenarios import Scenario
from cogloom.evals.scoring import Scorer
from cogloom.evals.suites import Suite
from cogloom.graphs.parsing import copied
from cogloom.graphs.program import Program
from cogloom.graphs.session import Options
from cogloom.stores.database import RUN_PATIENCE, patience
from cogloom.stores.evals import StoredEval

Progress = Callable[[Case, int, int], None]  # The case that ended, how many have, and how many there are.
Watch = Callable[[Scenario, Event], None]


@dataclass(frozen=True)
class _Variant:
    without: str | None
    subject: Program | Foreign
    fingerprint: str


@dataclass
class Runner:
    suite: Suite
    stored: StoredEval
    options: Options
    scorer: Scorer
    replayed: Recording | None = None
    is_recording: bool = False
    progress: Progress | None = None
    watch: Watch | None = None
    remote: Remote | None = None
    reused: int = 0
    _has_worked: bool = False
    _done: int = 0
    _tapes: dict[str, dict[str, Any]] = field(default_factory=dict)

    async def run(self, ablations: dict[str, Program], concurrency: int, model: Any) -> list[Case]:
        subjects: dict[str | None, Program | Foreign] = {None: self.suite.subject, **ablations}  # type: ignore[dict-item]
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
            write_recording(self.suite.recording, self._tapes)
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
        tape = self.replayed.tape_for(key, given) if self.replayed else Tape() if self.is_recording else None

        def save(case: Case) -> Case:
            if self.is_recording and tape:
                self._tapes[key] = {
                    "started": tape.started,
                    "setting": given,
                    "calls": tape.calls,
                    "seconds": case.usage.get("seconds"),
                }
            self.stored.save(key, owner, case.model_dump(mode="json") | {"tape": self._tapes.get(key), "name": waits})
            return case

        if saved.get("fingerprint") == stamp and not saved["error"]:
            case, tape = (
                Case.model_validate(saved | known),
                Tape((), saved["tape"]["started"], saved["tape"]["calls"]) if saved["tape"] else tape,
            )
            self.reused += 1
        else:
            options = replace(self.options, tool_context=copied(context), user=scenario.user, tape=tape)
            options = replace(options, listener=partial(self.watch, scenario)) if self.watch else options
            # A case that failed is run afresh. One that was cut short, or that waits for a person, goes on.
            name = saved["name"] if saved.get("name") and saved["fingerprint"] == stamp else None
            name = name or digest(self.stored.eval_id, key, stamp, saved.get("run_ids"))
            if self.replayed and not self.remote:  # It has no side effects, and its tape begins at the start.
                name = secrets.token_hex(8)
            case = Case(**await self._played(variant, scenario, options, name), **known, fingerprint=stamp)
            waits = name if UNDECIDED in (case.error or "") else None
            if tape and tape.seconds is not None and case.usage:
                case = case.model_copy(update={"usage": case.usage | {"seconds": tape.seconds}})
            if self.remote or not self.scorer.is_instant:  # What was paid for is kept, whatever becomes of its scoring.
                save(case)
            if self.remote:
                self.remote.forget(name)
        case = await self.scorer.scored(case, scenario, tape)
        case = save(case.model_copy(update={"is_miss": True}) if tape and tape.misses else case)
        if name and not waits and (folder := self.stored.folder / name).exists():
            await invoke(discard_memory, folder)
        return case

    async def _played(self, variant: _Variant, scenario: Scenario, options: Options, name: str) -> dict[str, Any]:
        if self.remote:
            found = await self.remote.play(name, variant.without, scenario, options)
        else:
            folder, seconds = self.stored.folder / name, self.suite.spec.timeout
            if options.tape and self.is_recording:
                options.tape.keep_in(folder / "calls.jsonl")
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
