"""An eval's saved cases: which of them still hold, and how the others go on."""

from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from cogloom.evals.playing.arms import PlannedCase
from cogloom.evals.playing.models import EvalModels
from cogloom.evals.playing.recordings import Recorder
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.suite import Suite
from cogloom.hooks.recording import Recording
from cogloom.stores.batch import Batch
from cogloom.stores.database import RUN_PATIENCE, patience
from cogloom.stores.evals import StoredEval
from cogloom.util.concurrency import set_during
from cogloom.util.errors import InputError
from cogloom.util.secrets import Secrets, secrets_in, without_secrets
from cogloom.util.values import digest, to_json

_LARGE_EVAL = 200  # Cases. In an eval of this size, a case does not wait for its own commit.
_LEASE_WAIT = 0.2  # Seconds.
Identity = dict[str, Any]  # The fields of a Case that do not come from playing it.


@dataclass(frozen=True)
class Draft:
    """A case that has been played or reused and is ready to be scored, with what is saved beside it."""

    case: Case
    recording: Recording | None  # The hook that records or replays the case's calls.
    tape: dict[str, Any] | None = None  # For a reused case, its recorded calls as they were saved.
    waiting_attempt: str | None = None  # The name of the attempt that goes on once a person has decided.
    new_attempt: str | None = None  # The name of the attempt that has just played the case. None if it is reused.
    fixture: Any = None  # The one that the new attempt ran on.


@dataclass
class SavedCases:
    """Reads and writes the rows of one eval, and says which saved cases can be reused.

    A row is a Case as JSON, with two more keys. `tape` has the case's calls, if they were recorded. `name` is the name
    of its attempt, if that waits for a person.
    """

    suite: Suite
    stored: StoredEval
    models: EvalModels
    recorder: Recorder
    resumed: Sequence[str] = ()  # The ids of the earlier evals that this one goes on from.
    rows: dict[str, dict[str, Any]] = field(default_factory=dict)  # By key, as they were when it was opened.
    batch: Batch | None = None  # Set by `batching`.
    _acting_runs: dict[str, dict[str, Any]] = field(default_factory=dict)  # By key, what ActingRuns has stored.

    @contextmanager
    def opened(self, settings: dict[str, Any] | None = None) -> Iterator[None]:
        """Stores the eval with its settings, reads its rows, and holds its lease during the work inside.

        Raises InputError if another process has the lease, and so is running this eval.
        """
        lease = self.stored.lease()
        if not lease.try_to_take(_LEASE_WAIT):
            raise InputError(f'The eval "{self.stored.eval_id}" is being run by another process.', "busy")
        try:
            self.stored.begin(self.suite.name, settings)
            self._acting_runs = self.stored.acting_runs.cases()
            self.rows = self.stored.cases()
            yield
        finally:
            lease.release()
            with suppress(OSError):  # The folder stays if a case that has not ended keeps its memory there.
                self.stored.folder.rmdir()

    @asynccontextmanager
    async def batching(self, *, case_count: int = 0) -> AsyncIterator[None]:
        """Has the cases that are saved inside share their database commits, through `self.batch`.

        A database that several machines share gets no batch, since each write there has to check its own run's lease.
        """
        database = self.stored.database
        if not database.is_shared:
            eval_ids = [self.stored.eval_id, *self.resumed]
            self.batch = Batch(database, eval_ids, is_large=case_count >= _LARGE_EVAL)
        gathering = self.batch.gathering() if self.batch else nullcontext()
        with set_during(patience, RUN_PATIENCE):  # Wait for a busy database as long as a run would.
            async with gathering:
                yield

    def case_under(self, key: str) -> Case | None:
        """Returns the case that was saved under a key when the eval was opened, if there was one."""
        if key not in self.rows:
            return None
        return Case.model_validate(self.rows[key])

    def has(self, planned: PlannedCase) -> bool:
        """Tells whether a case is saved, and its scenario's turns have not changed since."""
        return bool(self._row_of(planned).get("digest") == planned.scenario.fingerprint)

    def identity_of(self, planned: PlannedCase) -> Identity:
        """Returns the fields of a Case that are known before it is played: which case it is, and what it is asked."""
        arm = planned.arm
        scenario = planned.scenario
        given = {"input": scenario.last_input, "ground_truth": scenario.ground_truth, "metadata": scenario.metadata}
        secrets = Secrets(secrets_in(self.suite.tool_context_for(scenario)))  # They are masked in its output too.
        return {
            "id": scenario.id,
            "repeat": planned.repeat,
            "without": arm.without,
            "variant": None if arm.is_first else arm.variant,
            "digest": scenario.fingerprint,
            "fingerprint": self._fingerprint_of(planned),
            **secrets.scrub(to_json(given, str)),
        }

    def reuse_if_current(self, planned: PlannedCase, identity: Identity) -> Draft | None:
        """Returns a saved case, or None if it has to be played."""
        row = self._row_of(planned)
        if (
            row.get("fingerprint") != identity["fingerprint"]
        ):  # It is not saved, or something it depends on has changed.
            return None
        if row["error"]:  # It did not run to its end, and gets another attempt.
            return None
        if self.recorder.is_recording and not row["tape"]:  # The recording needs its calls, which were not kept.
            return None
        case = Case.model_validate(row | identity)
        if self.suite.fixture and self.models.scorer.needs_fixture_again(case, planned.scenario):
            return None
        return Draft(case, self._recording_of(planned), row["tape"])

    def reuse_as_it_is(self, planned: PlannedCase, identity: Identity) -> Draft:
        """Returns a saved case, even if it failed or its graph has changed.

        The case keeps its old fingerprint, so that a later resume still sees that it is out of date.
        """
        row = self._row_of(planned)
        case = Case.model_validate(row | identity | {"fingerprint": row["fingerprint"]})
        return Draft(case, self._recording_of(planned), row["tape"], waiting_attempt=row.get("name"))

    def name_next_attempt(self, planned: PlannedCase, identity: Identity) -> str:
        """Returns the name of a case's next attempt. One with an earlier attempt's name goes on from that one's runs.

        An attempt that waits for a person has its name saved. Any other name is a digest. An attempt that was cut short
        saved nothing, so it gets the same digest again. One that failed saved its run ids, so the next begins anew.
        """
        row = self._row_of(planned)
        waiting_attempt = row.get("name")
        if waiting_attempt and row["fingerprint"] == identity["fingerprint"]:
            return str(waiting_attempt)
        parts = [self.stored.eval_id, planned.key, identity["fingerprint"], row.get("run_ids")]
        if self.recorder.is_recording:  # Going on from an attempt that was not recorded would leave calls off the tape.
            parts.append("recorded")
        return digest(*parts)

    def runs_that_may_have_acted(self, planned: PlannedCase) -> list[str]:
        """Returns the ids of a case's earlier runs whose actions the next attempt must not repeat.

        Those are the runs of attempts that failed or were cut short. They count until the case has ended well.
        """
        noted = self._acting_runs.get(planned.key, {})
        acting_ids = []
        if noted.get("digest") == planned.scenario.fingerprint:  # A scenario with other turns is another case.
            acting_ids = list(noted["run_ids"])

        if not self.has(planned):  # No attempt got as far as saving the case.
            return acting_ids
        row = self._row_of(planned)
        if row["error"]:  # The saved attempt failed, so its runs count too.
            return list(dict.fromkeys([*acting_ids, *row["run_ids"]]))
        if set(acting_ids) & set(row["run_ids"]):  # The attempt that acted is the one that ended well.
            return []
        return acting_ids  # They were noted by a later attempt, which was cut short.

    async def save(self, planned: PlannedCase, draft: Draft, case: Case) -> None:
        """Saves a case, scored or not, with its draft's recorded calls and waiting attempt.

        If the eval is being recorded, the calls are also handed to the recorder for its file.
        """
        tape = draft.tape
        if self.recorder.is_recording and draft.recording:
            tape = self.recorder.add_tape(planned.key, planned.scenario, draft.recording, case.usage.get("seconds"))
        await self.stored.save(planned.key, planned.owner, _as_data(case, tape, draft.waiting_attempt), self.batch)

    def row_for(self, key: str, owner: str, case: Case) -> dict[str, str]:
        """Returns a case's row, for a caller that commits it. `owner` is the user with whose data the row is erased."""
        return self.stored.case_row(key, owner, _as_data(case))

    def drop_all_but(self, keys: Collection[str]) -> None:
        """Deletes the rows with any other key. They are copies of cases that only the resumed eval had."""
        self.stored.drop([key for key in self.rows if key not in keys])

    def _row_of(self, planned: PlannedCase) -> dict[str, Any]:
        """Returns a case's row, which is empty if the case is not saved."""
        return self.rows.get(planned.key, {})

    def _recording_of(self, planned: PlannedCase) -> Recording | None:
        """Returns the hook that records or replays a judge's calls when a saved case is scored again."""
        tape = self._row_of(planned)["tape"]
        if tape:  # New calls are added to those that the case has recorded.
            return Recording(replays=(), started=tape["started"], calls=tape["calls"])
        return self.recorder.recording_for(planned.key, planned.scenario)

    def _fingerprint_of(self, planned: PlannedCase) -> str:
        """Returns a digest of all that playing a case depends on. A saved case is reused only if that is the same."""
        scenario = planned.scenario
        tool_context = without_secrets(self.suite.tool_context_for(scenario))
        parts = [planned.arm.fingerprint, scenario.fingerprint, tool_context, scenario.user]
        if scenario.simulate:
            parts.append(self.models.user_model)
        if self.suite.fixture:  # A fixture is made from the whole scenario, and may read any part of it.
            parts += [self.suite.fixture.fingerprint, scenario]
        if scenario.tool_results is not None:
            parts.append(scenario.tool_results)
        return fingerprint(parts)


def _as_data(case: Case, tape: dict[str, Any] | None = None, waiting_attempt: str | None = None) -> dict[str, Any]:
    return case.model_dump(mode="json") | {"tape": tape, "name": waiting_attempt}
