"""Runs a suite's cases side by side, and saves each as it ends."""

from __future__ import annotations

import secrets
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from cogloom.core.concurrency import in_parallel, invoke, time_limit
from cogloom.core.errors import InputError, StoreError, describe
from cogloom.core.events import Event
from cogloom.core.items import DEFAULT_USER
from cogloom.core.run import Run
from cogloom.core.secrets import Secrets, secrets_in, without_secrets
from cogloom.core.tape import Tape
from cogloom.core.values import to_json, well_formed
from cogloom.evals.cases import Case
from cogloom.evals.fingerprints import fingerprint
from cogloom.evals.foreign import Foreign
from cogloom.evals.playing import observed, play
from cogloom.evals.recordings import Recording, write_recording
from cogloom.evals.scenarios import Scenario
from cogloom.evals.scoring import Scorer
from cogloom.evals.suites import Suite
from cogloom.graphs.parsing import copied
from cogloom.graphs.program import Program
from cogloom.graphs.session import Options, prepare_models
from cogloom.stores.evals import StoredEval
from cogloom.stores.leases import Lease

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
        lease = Lease(self.stored.database.path.parent, f"eval {self.stored.eval_id}")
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

            cases = await in_parallel(one, work, concurrency)
            self.stored.drop(list(earlier))  # Of scenarios that the suite no longer has.
        finally:
            lease.release()
            if "_scratch" in vars(self):
                shutil.rmtree(self._scratch, ignore_errors=True)
        if self.is_recording:
            write_recording(self.suite.recording, self._tapes)
        return cases

    @cached_property
    def _scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="cogloom-eval-"))

    async def _case(self, variant: _Variant, scenario: Scenario, repeat: int, earlier: dict[str, Any]) -> Case:
        key = f"{scenario.id} #{repeat}{f' without {variant.without}' if variant.without else ''}"
        context = self.suite.spec.tool_context if scenario.tool_context is None else scenario.tool_context
        stamp = fingerprint([variant.fingerprint, scenario.fingerprint, without_secrets(context), scenario.user])
        known = {"id": scenario.id, "repeat": repeat, "without": variant.without, "asked": scenario.fingerprint}
        known |= to_json(
            {"input": scenario.last_input, "ground_truth": scenario.ground_truth, "metadata": scenario.metadata}, str
        )
        setting = fingerprint([without_secrets(context), scenario.user])
        saved, owner = earlier.pop(key, {}), scenario.user or DEFAULT_USER
        tape = self.replayed.tape_for(key, setting) if self.replayed else Tape() if self.is_recording else None

        def save(case: Case) -> Case:
            if self.is_recording and tape:
                self._tapes[key] = {
                    "started": tape.started,
                    "setting": setting,
                    "calls": tape.calls,
                    "seconds": case.usage.get("seconds"),
                }
            self.stored.save(key, owner, case.model_dump(mode="json") | {"tape": self._tapes.get(key)})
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
            case = Case(**await self._played(variant.subject, scenario, options), **known, fingerprint=stamp)
            if tape and tape.seconds is not None and case.usage:
                case = case.model_copy(update={"usage": case.usage | {"seconds": tape.seconds}})
            if not self.scorer.is_instant:  # What was paid for is kept, whatever becomes of its scoring.
                save(case)
        case = await self.scorer.scored(case, scenario, tape)
        return save(case.model_copy(update={"is_miss": True}) if tape and tape.misses else case)

    async def _played(self, subject: Program | Foreign, scenario: Scenario, options: Options) -> dict[str, Any]:
        runs, seen, trouble = list[Run](), dict[str, Any](), None
        name = secrets.token_hex(6)
        folder = self._scratch / name
        thread = f"eval-{name}" if len(scenario.script) > 1 else None
        try:
            if isinstance(subject, Program):
                await prepare_models(subject, options)  # Loading one is no part of a case's time.
            async with time_limit(self.suite.spec.timeout):
                if isinstance(subject, Foreign):
                    seen = await subject.play(scenario.script, f"eval-{name}", options.tool_context)
                else:
                    await play(subject, scenario.script, replace(options, thread=thread, memory_folder=folder), runs)
            self._has_worked = True
        except StoreError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, InputError) and not self._has_worked and not (options.tape and options.tape.misses):
                raise  # Such as a wrong key, on which every other case would fail too.
            trouble = describe(error)
        finally:
            if folder.exists():
                await invoke(_discard, folder)
        trouble = options.tape.misses[0] if options.tape and options.tape.misses else trouble
        scrub = Secrets(secrets_in(options.tool_context or {})).scrub
        return dict(scrub(to_json(seen or observed(runs), str) | {"error": trouble and well_formed(trouble)}))


def _discard(folder: Path) -> None:
    from cogloom.memory.chroma import chroma_at

    chroma_at(folder).close()
    shutil.rmtree(folder, ignore_errors=True)


def usual_concurrency(models: Sequence[Any]) -> int:
    """The embedded model answers one request at a time."""
    return 1 if any(str(getattr(model, "model", "")).startswith("local:") for model in models) else 8
