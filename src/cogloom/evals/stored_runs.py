"""`eval --runs`: finds a graph's runs in the record, and scores each as one case. Nothing is played."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cogloom.core.events import Event, RunFinished, VisitFinished, VisitStarted
from cogloom.core.items import DEFAULT_USER
from cogloom.core.run import Run
from cogloom.engine.past_run import history_of
from cogloom.evals.playing.arms import case_key
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.saved_cases import SavedCases
from cogloom.evals.scoring.cases import Case, did_the_same
from cogloom.evals.scoring.expectations import Expected
from cogloom.evals.scoring.observations import input_of, start_of
from cogloom.evals.scoring.scorer import Scorer
from cogloom.evals.suites.scenarios import Scenario, fingerprint_of_input
from cogloom.evals.suites.suite import Suite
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


def find_stored_runs(
    suite: Suite, record: Record, user: str | None, since: float, warnings: list[str]
) -> list[StoredRun]:
    """Returns the stored runs of a suite's graph, oldest first. Raises InputError if there are none.

    It leaves out forks, which only try something out, and runs that are still going on. A damaged run gets a warning.
    A wrapped app's run that was resumed is scored with the run that resumed it.
    """
    graph = suite.subject.program.name if isinstance(suite.subject, LangGraphSubject) else suite.subject.name
    scenarios_by_input = {as_text(scenario.input): scenario for scenario in suite.scenarios if not scenario.turns}
    scenarios_by_id_or_input = scenarios_by_input | {scenario.id: scenario for scenario in suite.scenarios}

    stored_runs = []
    newest_first = record.newest(None, RunFilter(user, graphs=[graph], since=since))
    resumed: set[str] = set()
    for listed in newest_first:
        if listed.run_id in resumed:
            continue
        try:
            parts = _read_parts(record, listed.run_id)
        except StoreError as error:
            warnings.append(str(error))
            continue
        resumed.update(part.run_id for part in parts)
        run = _join_parts(parts)
        if run.fork_of or run.status == "running":
            continue
        run_input = input_of(run)
        match = scenarios_by_id_or_input.get(run.run_id) or scenarios_by_id_or_input.get(as_text(run_input))
        stored_runs.append(StoredRun(run.run_id, run_input, run.user, match))
    if not stored_runs:
        raise InputError(f'There is no stored run of the graph "{graph}" to score. See `cogloom runs list`.')
    return stored_runs[::-1]


def _read_parts(record: Record, run_id: str) -> list[Run]:
    """Returns a run, after any runs of a wrapped app that it has resumed and that are still stored."""
    parts = [record.run(run_id)]
    while (earlier := start_of(parts[0]).resumes) and record.has(earlier):
        parts.insert(0, record.run(earlier))
    return parts


def _join_parts(parts: Sequence[Run]) -> Run:
    """Returns the parts as one run with the last one's id. A visit that an interrupt stopped is in it once."""
    *earlier, last = parts
    if not earlier:
        return last
    events: list[Event] = [start_of(parts[0]).model_copy(update={"run_id": last.run_id})]
    for part in earlier:
        finished = {event.scope for event in part.events if isinstance(event, VisitFinished)}
        for event in part.events[1:]:
            is_stopped_visit = isinstance(event, VisitStarted) and event.scope not in finished
            if not is_stopped_visit and not isinstance(event, RunFinished):
                events.append(event)
    joined = Run.of([*events, *last.events[1:]])
    usage = joined.usage.model_copy(update={"seconds": sum(part.usage.seconds for part in parts)})
    return joined.model_copy(update={"status": last.status, "reason": last.reason, "usage": usage})


def keep_only_scoring(suite: Suite, warnings: list[str]) -> Suite:
    """Returns a suite without the parts that are for playing: scenarios, repeats, probes, variants and the fixture."""
    if suite.probes:
        warnings.append("The probes and their gates were left out, since the runs were made without them.")
    gates = {name: gate for name, gate in suite.spec.gate.items() if name not in suite.probes}
    spec = suite.spec.model_copy(update={"repeats": 1, "gate": gates})
    return replace(suite, name=name_for_runs(suite), scenarios=[], spec=spec, probes={}, variants=[], fixture=None)


@dataclass
class StoredRunScorer:
    """Scores the stored runs of one eval, and saves each as a case. Use it inside `saved.opened()`."""

    record: Record
    scorer: Scorer
    saved: SavedCases
    subject: Program | LangGraphSubject
    reused: int = 0  # How many runs are unchanged since the eval that is resumed scored them.

    async def score_and_save(self, stored_run: StoredRun) -> Case:
        """Reads a run from the record, scores it, and returns the case that it saves."""
        if not self.record.has(stored_run.id):  # Saving it would bring back words that their user has had erased.
            return Case(id=stored_run.id, error="The run was erased before it was scored.")
        run = _join_parts(_read_parts(self.record, stored_run.id))
        history = history_of(self.record, start_of(run))
        scored_before = self.saved.case_under(stored_run.key)

        observed = {}
        if isinstance(self.subject, LangGraphSubject):
            of_the_app = self.subject.observe([run])
            observed = {"path": of_the_app["path"], "edges": of_the_app["edges"]}

        case = await self.scorer.score_runs(
            [run], stored_run.expected, history=history, scored_before=scored_before, observed=observed
        )

        if scored_before and not case.error and did_the_same(case, scored_before):
            self.reused += 1
        case = case.model_copy(update={"digest": stored_run.fingerprint})
        await self.saved.save_row(stored_run.key, stored_run.user or DEFAULT_USER, case)
        return case


def scenarios_to_replay(stored_runs: Sequence[StoredRun]) -> list[Scenario]:
    """Returns a scenario for each run, which sends that run's input. `blame` needs one to play a case again."""
    scenarios = []
    for run in stored_runs:
        scenario = run.match or Scenario(input=run.input)
        from_run = {"id": run.id, "input": run.input, "turns": [], "simulate": None, "user": run.user}
        scenarios.append(scenario.model_copy(update=from_run))
    return scenarios
