"""`eval --runs`: finds a graph's runs in the record, and scores each as one case. Nothing is played."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any

from cogloom.core.items import DEFAULT_USER
from cogloom.core.run import Run
from cogloom.engine.past_run import history_of
from cogloom.evals.kept_scores import CaseRow, KeptScores
from cogloom.evals.playing.arms import case_key
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.saved_cases import SavedCases
from cogloom.evals.scoring.cases import Case, did_the_same
from cogloom.evals.scoring.expectations import Expected
from cogloom.evals.scoring.observations import input_of, start_of
from cogloom.evals.scoring.scorer import Scorer
from cogloom.evals.suites.scenarios import Scenario, fingerprint_of_input
from cogloom.evals.suites.suite import Suite
from cogloom.evals.wrapped_runs import join_parts, read_parts, went_on_in_another
from cogloom.spec.program import Program
from cogloom.stores.record import Record, RunFilter
from cogloom.util.errors import InputError, StoreError
from cogloom.util.values import as_text


@dataclass(frozen=True)
class StoredRun:
    """A run that is chosen for scoring. Its events stay in the record until then, since there may be very many runs."""

    id: str
    input: Any
    user: str | None
    match: Scenario | None  # The suite's scenario with the same id or input, which says what is expected of the run.

    @property
    def key(self) -> str:
        """The key that the run's case is saved under."""
        return case_key(self.id, repeat=1)

    @property
    def fingerprint(self) -> str:
        """A digest of the run's input. A case is compared with a baseline's only if their digests are equal."""
        return fingerprint_of_input(self.input)

    @property
    def ground_truth(self) -> Any:
        return self.expected.ground_truth

    @property
    def expected(self) -> Expected:
        """What the run is scored against."""
        if self.match is None:
            return Expected(user=self.user)
        return Expected(self.match.ground_truth, self.match.expect, self.match.metadata, self.user)


def name_for_runs(suite: Suite) -> str:
    """Returns the name of a suite's evals of stored runs. It keeps `--resume last` from mixing the two kinds."""
    return f"{suite.name}, stored runs"


class RunChooser:
    """Says which stored runs a suite scores, and what it expects of each."""

    def __init__(self, suite: Suite, wanted: RunFilter, sample: float | None) -> None:
        """Chooses the runs of the suite's graph, unless `wanted` names others. Forks only try something out."""
        graph = suite.subject.program.name if isinstance(suite.subject, LangGraphSubject) else suite.subject.name
        self.wanted = replace(wanted, graphs=list(wanted.graphs) or [graph], of_forks=False)
        self._sample = sample
        by_input = {as_text(scenario.input): scenario for scenario in suite.scenarios if not scenario.turns}
        self._scenarios = by_input | {scenario.id: scenario for scenario in suite.scenarios}  # By input, and by id.

    def is_in_sample(self, run_id: str) -> bool:
        """Tells by its id alone whether a run is in the sample. So a larger sample holds every smaller one."""
        if self._sample is None:
            return True
        place = int.from_bytes(sha256(run_id.encode()).digest()[:6]) / 2**48
        return place < self._sample

    def describe(self, run: Run) -> StoredRun:
        run_input = input_of(run)
        match = self._scenarios.get(run.run_id) or self._scenarios.get(as_text(run_input))
        return StoredRun(run.run_id, run_input, run.user, match)


def find_stored_runs(chooser: RunChooser, record: Record, warnings: list[str]) -> list[StoredRun]:
    """Returns the chosen runs, oldest first. Raises InputError if there are none.

    It leaves out runs that are still going on. A damaged run gets a warning.
    A wrapped app's run that was resumed is scored with the run that resumed it.
    """
    stored_runs = []
    for listed in record.newest(None, chooser.wanted):
        if not chooser.is_in_sample(listed.run_id):
            continue
        try:
            parts = read_parts(record, listed.run_id)
        except StoreError as error:
            warnings.append(str(error))
            continue
        if parts[-1].status != "running" and not went_on_in_another(parts[-1]):
            stored_runs.append(chooser.describe(join_parts(parts)))
    if not stored_runs:
        graphs = ", ".join(f'"{name}"' for name in chooser.wanted.graphs)
        raise InputError(f"There is no stored run of the graph {graphs} to score. See `cogloom runs list`.")
    return stored_runs[::-1]


def keep_only_scoring(suite: Suite, warnings: list[str]) -> Suite:
    """Returns a suite without the parts that are for playing: scenarios, repeats, probes, variants and the fixture.

    Its `live_tools` go too. They are safe with the suite's own data, and would act on a real run's.
    """
    if suite.probes:
        warnings.append("The probes and their gates were left out, since the runs were made without them.")
    gates = {name: gate for name, gate in suite.spec.gate.items() if name not in suite.probes}
    spec = suite.spec.model_copy(update={"repeats": 1, "gate": gates, "live_tools": []})
    return replace(suite, name=name_for_runs(suite), scenarios=[], spec=spec, probes={}, variants=[], fixture=None)


@dataclass
class StoredRunScorer:
    """Reads runs from the record and scores them, each only with the evaluators whose scores it lacks."""

    record: Record
    scorer: Scorer
    subject: Program | LangGraphSubject
    reused: int = 0  # How many runs are unchanged since the eval that is resumed scored them.

    async def score_and_save(self, saved: SavedCases, stored_run: StoredRun) -> Case:
        """Scores a run, and returns the case that it saves for an eval. Use it inside `saved.opened()`."""
        scored_before = saved.case_under(stored_run.key)
        case_row = partial(saved.row_for, stored_run.key, stored_run.user or DEFAULT_USER)
        parts = self._read_if_there(stored_run.id)
        case = await self._score(parts, stored_run, scored_before, case_row) if parts else None
        if case is None:  # Saving it would bring back words that their user has had erased.
            return Case(id=stored_run.id, error="The run was erased before it was scored.")
        if scored_before and not case.error and did_the_same(case, scored_before):
            self.reused += 1
        return case

    async def score_if_lacking(self, run_id: str, chooser: RunChooser) -> Case | None:
        """Scores a run that has stopped, and returns its case. Returns None if it needs no scores, or is gone."""
        parts = self._read_if_there(run_id)
        if not parts or parts[-1].status in ("running", "waiting"):  # It has been resumed since it was listed.
            return None
        if went_on_in_another(parts[-1]):
            return None
        run = join_parts(parts)
        stored_run = chooser.describe(run)
        if self._kept.are_current(run, stored_run.expected):
            return None
        return await self._score(parts, stored_run)

    @property
    def _kept(self) -> KeptScores:
        return KeptScores(self.record.database, self.scorer)

    def _read_if_there(self, run_id: str) -> list[Run]:
        """Returns a run's parts, or none if it has been erased or pruned."""
        try:
            return read_parts(self.record, run_id)
        except StoreError:
            if self.record.has(run_id):
                raise
            return []

    async def _score(
        self,
        parts: Sequence[Run],
        stored_run: StoredRun,
        scored_before: Case | None = None,
        case_row: CaseRow | None = None,
    ) -> Case | None:
        """Scores a run and keeps its scores. Returns None if it was erased in the meantime."""
        run = join_parts(parts)
        history = history_of(self.record, start_of(run))
        observed = {"digest": stored_run.fingerprint}
        if isinstance(self.subject, LangGraphSubject):
            of_the_app = self.subject.observe([run])
            observed |= {"path": of_the_app["path"], "edges": of_the_app["edges"]}

        score_run = partial(
            self.scorer.score_runs,
            [run],
            stored_run.expected,
            history=history,
            scored_before=scored_before,
            observed=observed,
        )
        for part in parts[:-1]:  # Its scores were of half a run.
            self._kept.remove_from(part)
        return await self._kept.score_once(run, stored_run.expected, score_run, case_row)


def scenarios_to_replay(stored_runs: Sequence[StoredRun]) -> list[Scenario]:
    """Returns a scenario for each run, which sends that run's input. `blame` needs one to play a case again."""
    scenarios = []
    for run in stored_runs:
        scenario = run.match or Scenario(input=run.input)
        from_run = {"id": run.id, "input": run.input, "turns": [], "simulate": None, "user": run.user}
        scenarios.append(scenario.model_copy(update=from_run))
    return scenarios
