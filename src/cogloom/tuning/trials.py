"""Runs the suite's scenarios on changed graphs, within the budget. What was run once is not run again."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from cogloom.core.items import DEFAULT_USER
from cogloom.evals.playing.allowance import Allowance, OutOfBudget
from cogloom.evals.reports.comparisons import merit
from cogloom.evals.runner import Arm, Runner
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.variants import with_changes
from cogloom.models.factory import override
from cogloom.spec.loader import load_program, variant_of
from cogloom.spec.program import Program
from cogloom.tuning.rehearsals import Rehearsals
from cogloom.util.values import digest

Changes = Mapping[str, Any]  # By dotted path, as in a variant's `set`.


@dataclass
class Trials:
    """`spent` also counts what an earlier try at the same search paid for, so that this one makes the same choices."""

    runner: Runner
    graph: Program
    concurrency: int
    allowance: Allowance
    rehearsals: Rehearsals
    saved: dict[str, Any]
    limit: float = float("inf")
    spent: float = 0
    failures: list[str] = field(default_factory=list)  # Of the teacher.
    _cases: dict[str, Case] = field(default_factory=dict)

    @property
    def owner(self) -> str:
        """Of the rows that are about no one scenario."""
        return self.runner.suite.scenarios[0].user or DEFAULT_USER

    def program(self, changes: Changes, without: str | None = None) -> Program:
        suite = self.runner.suite
        bare = replace(load_program(with_changes(self.graph.source, changes)), override=self.graph.override)
        return variant_of(bare, suite.source, suite.spec.probes, without) if suite.spec.probes or without else bare

    def cost_of(self, scenarios: Sequence[Scenario]) -> float:
        """In model calls, going by the cases so far."""
        return (
            len(scenarios)
            * self.runner.suite.spec.repeats
            * fmean(map(self._calls, self._cases.values()) if self._cases else [1])
        )

    def can_afford(self, calls: float) -> bool:
        return self.spent + calls <= self.limit

    async def run(
        self, changes: Changes, scenarios: Sequence[Scenario], *, without: str | None = None, model: Any = None
    ) -> list[Case]:
        model, program = model or self.runner.options.model, self.program(changes, without)
        arm = Arm(program, model, stamp := fingerprint([program, override(model)]), digest(stamp)[:12], False)
        repeats = range(1, self.runner.suite.spec.repeats + 1)
        work = {arm.key(scenario, repeat): (arm, scenario, repeat) for scenario in scenarios for repeat in repeats}
        new = [key for key in work if key not in self._cases]
        if not self.can_afford(self.cost_of([work[key][1] for key in new]) / len(repeats)):
            raise OutOfBudget
        made = await self.runner.cases([work[key] for key in new], self.saved, self.concurrency)
        self.rehearsals.end_batch()
        if self.allowance.is_spent:  # Those that it cut short must not pass for results.
            self.runner.stored.drop([key for key, case in zip(new, made, strict=True) if case.status == "limit"])
            raise OutOfBudget
        self._cases |= dict(zip(new, made, strict=True))
        self.spent += sum(map(self._calls, made))
        return [self._cases[key] for key in work]

    async def once(self, key: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """For other work that calls models, and gives JSON."""
        if key not in self.saved:
            before, made = self.allowance.model_calls, await work()
            self.saved[key] = {"made": made, "calls": self.allowance.model_calls - before}
            await self.runner.stored.save(key, self.owner, self.saved[key])
        self.spent += self.saved[key]["calls"]
        return self.saved[key]["made"]

    def score(self, case: Case) -> float:
        return max(merit(case, self.runner.suite.directions), 0)

    def mean(self, cases: Sequence[Case]) -> float:
        return fmean(map(self.score, cases))

    def _calls(self, case: Case) -> float:
        user = case.simulation["usage"]["model_calls"] if case.simulation else 0
        judges = sum(each.needs_judge for each in self.runner.suite.evaluators)
        return float((case.usage.get("model_calls") or 0) + user + judges)
