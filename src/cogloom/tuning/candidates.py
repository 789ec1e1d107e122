"""Runs the suite's scenarios on changed graphs, within the budget. What was run once is not run again."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Any

from cogloom.core.events import ModelCalled
from cogloom.core.items import DEFAULT_USER
from cogloom.evals.playing.arms import Arm, PlannedCase
from cogloom.evals.playing.search_budget import OutOfBudget, SearchBudget
from cogloom.evals.reports.comparisons import merit
from cogloom.evals.runner import Runner
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.variants import with_changes
from cogloom.models.factory import override
from cogloom.spec.loader import load_program, variant_of
from cogloom.spec.program import Program
from cogloom.stores.record import Record
from cogloom.tuning.rehearsals import Rehearsals
from cogloom.util.concurrency import in_parallel
from cogloom.util.values import digest

Changes = Mapping[str, Any]  # For a graph, by dotted path, as in a variant's `set`. For an app, by a text's `where`.


@dataclass
class Candidates(ABC):
    """Scores candidates for the tuned graph. Each is the graph with some changes."""

    runner: Runner
    concurrency: int
    budget: SearchBudget  # The whole tuning's.
    rehearsals: Rehearsals
    _cases: dict[str, Case] = field(default_factory=dict, init=False)

    @property
    def owner(self) -> str:
        """The user who owns the rows that are about no one scenario."""
        return self.runner.suite.scenarios[0].user or DEFAULT_USER

    @property
    def record(self) -> Record:
        return Record(self.runner.saved.stored.database)

    def model_calls_in(self, case: Case, nodes: Collection[str] | None = None) -> list[ModelCalled]:
        """Returns the calls of a case that a model replied to, or only those that some nodes made."""
        events = (event for run_id in case.run_ids for event in self.record.events(run_id))
        calls = [event for event in events if isinstance(event, ModelCalled) and event.reply]
        return [call for call in calls if nodes is None or self.node_of(call) in nodes]

    def node_of(self, call: ModelCalled) -> str:
        """Returns the user's name for the node that made a call."""
        return str(call.node)

    def cost_of(self, scenarios: Sequence[Scenario]) -> float:
        """Returns the model calls that running some scenarios will take, going by the cases so far."""
        calls_a_case = fmean(map(self._model_calls_of, self._cases.values())) if self._cases else 1.0
        return len(scenarios) * self.runner.suite.spec.repeats * calls_a_case

    async def run(
        self,
        changes: Changes,
        scenarios: Sequence[Scenario],
        *,
        within: SearchBudget | None = None,
        without: str | None = None,
        model: Any = None,
    ) -> list[Case]:
        """Returns the scored cases of a changed graph.

        Raises OutOfBudget if the budget runs out. With a budget to stay `within`, it does so before it runs anything,
        if the cases are not likely to fit.
        """
        arm = self._make_arm(changes, without, model or self.runner.options.model)
        repeats = range(1, self.runner.suite.spec.repeats + 1)
        by_id = {scenario.id: scenario for scenario in scenarios}  # GEPA pads a minibatch by repeating some.
        work = [PlannedCase(arm, scenario, repeat) for scenario in by_id.values() for repeat in repeats]
        new = [planned for planned in work if planned.key not in self._cases]
        if within and not within.can_afford(self.cost_of([planned.scenario for planned in new]) / len(repeats)):
            raise OutOfBudget

        cases = await in_parallel(partial(self._run_case, changes), new, self.concurrency)
        self.rehearsals.end_batch()
        by_key = {planned.key: case for planned, case in zip(new, cases, strict=True)}
        if self.budget.is_spent:  # Those that it cut short must not pass for results.
            self.runner.saved.stored.drop([key for key, case in by_key.items() if case.status == "limit"])
            raise OutOfBudget
        self._cases |= by_key
        self.budget.charge(sum(map(self._model_calls_of, cases)))
        return [self._cases[planned.key] for planned in work]

    async def do_once(self, key: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """Does other work that calls models and gives JSON, unless its result is saved under `key`."""
        saved = self.runner.saved
        if key not in saved.rows:
            sent_before = self.budget.sent
            result = await work()
            saved.rows[key] = {"made": result, "calls": self.budget.sent - sent_before}
            await saved.stored.save(key, self.owner, saved.rows[key])
        self.budget.charge(saved.rows[key]["calls"])
        return saved.rows[key]["made"]

    def score(self, case: Case) -> float:
        """Returns a case's scores as one, from 0 to 1. A case that failed to run counts as 0."""
        return max(merit(case, self.runner.suite.directions), 0)

    def mean(self, cases: Sequence[Case]) -> float:
        return fmean(map(self.score, cases))

    @abstractmethod
    def _make_arm(self, changes: Changes, without: str | None, model: Any) -> Arm:
        """Returns the arm whose cases are saved as those of one candidate."""

    async def _run_case(self, changes: Changes, planned: PlannedCase) -> Case:
        return await self.runner.run_case(planned)

    def _model_calls_of(self, case: Case) -> float:
        of_user = case.simulation["usage"]["model_calls"] if case.simulation else 0
        of_judges = sum(evaluator.needs_judge for evaluator in self.runner.suite.evaluators)
        return float((case.usage.get("model_calls") or 0) + of_user + of_judges)


@dataclass
class GraphCandidates(Candidates):
    """The candidates for one of our own graphs, each of which is loaded from its changed file."""

    graph: Program

    def load(self, changes: Changes, without: str | None = None) -> Program:
        """Returns the changed graph with the suite's probes, and perhaps without one node."""
        suite = self.runner.suite
        bare = replace(load_program(with_changes(self.graph.source, changes)), override=self.graph.override)
        if suite.spec.probes or without:
            return variant_of(bare, suite.source, suite.spec.probes, without)
        return bare

    def _make_arm(self, changes: Changes, without: str | None, model: Any) -> Arm:
        program = self.load(changes, without)
        stamp = fingerprint([program, override(model)])
        return Arm(program, model, stamp, variant=digest(stamp)[:12], is_first=False)
