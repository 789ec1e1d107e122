"""An eval's saved cases: which of them still hold, and how the others go on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from cogloom.evals.playing.arms import PlannedCase
from cogloom.evals.playing.models import EvalModels
from cogloom.evals.playing.recordings import Recorder
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.past_runs import Seen
from cogloom.evals.suites.suite import Suite
from cogloom.hooks.replay import Recording
from cogloom.stores.batch import Batch
from cogloom.stores.evals import StoredEval
from cogloom.util.errors import InputError
from cogloom.util.secrets import without_secrets
from cogloom.util.values import digest, to_json

Identity = dict[str, Any]  # The fields of a Case that do not come from playing it.


@dataclass(frozen=True)
class Draft:
    """A case that is ready to be scored, with what is saved beside it."""

    case: Case
    recording: Recording | None
    tape: dict[str, Any] | None = None  # Its recording, as that was saved before.
    waiting_attempt: str | None = None  # The name of the attempt that goes on once a person has decided.
    new_attempt: str | None = None  # The name of the attempt that has just played it, if one has.
    fixture: Any = None  # Of that attempt.


@dataclass
class SavedCases:
    """The rows of one eval. Each is a Case as JSON, with its `tape`, and the `name` of an attempt that waits."""

    suite: Suite
    stored: StoredEval
    models: EvalModels
    recorder: Recorder
    resumed: Sequence[str] = ()  # The evals whose cases it began with.
    past_runs: Seen | None = None  # Stored runs, to score in place of playing anything.
    rows: dict[str, dict[str, Any]] = field(default_factory=dict)  # By key, as they were when it was opened.
    batch: Batch | None = None
    _acting_runs: dict[str, dict[str, Any]] = field(default_factory=dict)

    @contextmanager
    def opened(self, settings: dict[str, Any] | None = None) -> Iterator[None]:
        """Holds the eval's lease, and reads its rows. Raises InputError if another process has the lease."""
        lease = self.stored.lease()
        if not lease.try_to_take(0.2):
            raise InputError(f'The eval "{self.stored.eval_id}" is being run by another process.', "busy")
        try:
            self.stored.begin(self.suite.name, settings)
            self._acting_runs = self.stored.acting_runs.cases()
            self.rows = self.stored.cases()
            yield
        finally:
            lease.release()
            with suppress(OSError):
                self.stored.folder.rmdir()

    def start_batch(self, *, is_large: bool) -> Batch | None:
        """Returns the batch in which cases and their runs are committed from now on.

        A shared database gets none, since each write there has to check its own run's lease.
        """
        if not self.stored.database.is_shared:
            self.batch = Batch(self.stored.database, [self.stored.eval_id, *self.resumed], is_large=is_large)
        return self.batch

    def has(self, planned: PlannedCase) -> bool:
        """Tells whether a case is saved, and its scenario still says the same."""
        return bool(self._row_of(planned).get("digest") == planned.scenario.fingerprint)

    def identity_of(self, planned: PlannedCase) -> Identity:
        arm = planned.arm
        scenario = planned.scenario
        given = {"input": scenario.last_input, "ground_truth": scenario.ground_truth, "metadata": scenario.metadata}
        return {
            "id": scenario.id,
            "repeat": planned.repeat,
            "without": arm.without,
            "variant": None if arm.is_first else arm.variant,
            "digest": scenario.fingerprint,
            "fingerprint": self._fingerprint_of(planned),
            **to_json(given, str),
        }

    def reuse_if_current(self, planned: PlannedCase, identity: Identity) -> Draft | None:
        """Returns a saved case, unless it has to be played again."""
        row = self._row_of(planned)
        if row.get("fingerprint") != identity["fingerprint"] or row["error"]:
            return None
        case = Case.model_validate(row | identity)
        if self.recorder.is_recording and not row["tape"]:
            return None
        if self.suite.fixture and self.models.scorer.needs_a_new_run(case, planned.scenario):
            return None
        return Draft(case, self._recording_of(planned), row["tape"])

    def reuse_as_it_is(self, planned: PlannedCase, identity: Identity) -> Draft:
        """Returns a saved case, even if it failed or its graph has changed."""
        row = self._row_of(planned)
        case = Case.model_validate(row | identity | {"fingerprint": row["fingerprint"]})
        return Draft(case, self._recording_of(planned), row["tape"], waiting_attempt=row.get("name"))

    def name_next_attempt(self, planned: PlannedCase, identity: Identity) -> str:
        """Returns the name of a case's next attempt, by which that finds the runs that it goes on from.

        A case that failed begins again. One that was cut short, or that waits for a person, goes on.
        """
        row = self._row_of(planned)
        if row.get("name") and row["fingerprint"] == identity["fingerprint"]:
            return str(row["name"])
        parts = [self.stored.eval_id, planned.key, identity["fingerprint"], row.get("run_ids")]
        if self.recorder.is_recording:
            parts.append("recorded")
        return digest(*parts)

    def runs_that_may_have_acted(self, planned: PlannedCase) -> list[str]:
        """Returns the runs of the attempts at a case since it last ended well, in which it may have acted."""
        noted = self._acting_runs.get(planned.key, {})
        run_ids = list(noted["run_ids"]) if noted.get("digest") == planned.scenario.fingerprint else []
        if not self.has(planned):
            return run_ids
        row = self._row_of(planned)
        if row["error"]:
            return list(dict.fromkeys([*run_ids, *row["run_ids"]]))
        has_ended_well_since = set(run_ids) & set(row["run_ids"])
        return [] if has_ended_well_since else run_ids

    async def save(self, planned: PlannedCase, draft: Draft, case: Case) -> None:
        """Saves `case`, which is the draft's own or that one scored."""
        tape = draft.tape
        if self.recorder.is_recording and draft.recording:
            tape = self.recorder.add_tape(planned.key, planned.scenario, draft.recording, case.usage.get("seconds"))
        row = case.model_dump(mode="json") | {"tape": tape, "name": draft.waiting_attempt}
        await self.stored.save(planned.key, planned.owner, row, self.batch)

    def drop_all_but(self, cases: Sequence[PlannedCase]) -> None:
        """Drops the copies from the eval that was resumed of cases that this one lacks."""
        keys = {planned.key for planned in cases}
        self.stored.drop([key for key in self.rows if key not in keys])

    def _row_of(self, planned: PlannedCase) -> dict[str, Any]:
        return self.rows.get(planned.key, {})

    def _recording_of(self, planned: PlannedCase) -> Recording | None:
        if tape := self._row_of(planned)["tape"]:
            return Recording((), tape["started"], tape["calls"])
        return self.recorder.recording_for(planned.key, planned.scenario)

    def _fingerprint_of(self, planned: PlannedCase) -> str:
        """Returns a digest of all that playing a case depends on."""
        scenario = planned.scenario
        tool_context = without_secrets(self.suite.tool_context_for(scenario))
        parts = [planned.arm.fingerprint, scenario.fingerprint, tool_context, scenario.user]
        if scenario.simulate:
            parts.append(self.models.user_model)
        if self.suite.fixture:
            parts += [self.suite.fixture.fingerprint, scenario]
        if scenario.tool_results is not None:
            parts.append(scenario.tool_results)
        if self.past_runs:
            parts.append(self.past_runs[scenario.id])
        return fingerprint(parts)
