"""The search on one of our graphs: examples, then settings, then instructions. A change must score better."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cogloom.blaming.forks import FailedCase, Forks
from cogloom.blaming.inquiry import Inquiry
from cogloom.evals.playing.actions import calls_of, fixture_tools_in
from cogloom.evals.playing.models import EvalModels
from cogloom.evals.playing.search_budget import OutOfBudget, SearchBudget
from cogloom.evals.scoring.cases import Case, has_failed
from cogloom.spec.program import BoundNode
from cogloom.tuning.candidates import Changes, GraphCandidates
from cogloom.tuning.examples import TAKE_EXAMPLES, example_sets
from cogloom.tuning.instructions import Instructions
from cogloom.tuning.split import Split
from cogloom.tuning.texts import SETTINGS, text_of_node
from cogloom.util.errors import GraphError
from cogloom.util.values import as_text, digest, to_json

_CHOICES: dict[str, dict[str, Sequence[Any]]] = {
    "evaluate": {"min_confidence": (0.5, 0.7, 0.9)},
    "plan": {"strategy": ("direct",)},
}
_MOST_BLAMED = 4  # Cases.
_BLAME_TRIES = 3  # At one visit.
_BLAME_RUNS = 10  # What blaming one case is expected to cost.
_BLAME_SHARE = 0.25  # Of what is left of the budget.


@dataclass
class Search:
    candidates: GraphCandidates
    split: Split
    nodes: Mapping[str, BoundNode]
    models: EvalModels
    teacher: Any  # None for the graph's own model.
    tell: Callable[[str], None]
    warnings: list[str]  # It adds to them.
    budget: SearchBudget = field(init=False)
    _best: Changes = field(default_factory=dict)
    _best_score: float = 0

    async def run(self, budget: SearchBudget) -> Changes:
        """Returns the best changes that were found before the ideas, or its part of the tuning's budget, ran out."""
        self.budget = budget
        with suppress(OutOfBudget):
            self._best_score = await self._score_changes({})
            cases = await self.candidates.run({}, self.split.training, within=self.budget)
            self.tell(f"As it is: {self._best_score:.2f} on the {len(self.split.validation)} scenarios to choose by.")
            await self._try_examples(cases)
            for path, value in self._other_settings():
                await self._consider({path: value}, f"{path.removeprefix('nodes.')} = {value}")
            if self._best_score < 1 and cases:
                await self._try_instructions(cases)
        return self._best

    async def _score_changes(self, changes: Changes) -> float:
        cases = await self.candidates.run(changes, self.split.validation, within=self.budget)
        return self.candidates.mean(cases)

    async def _consider(self, change: Changes, label: str) -> None:
        """Adds a change to the best ones if the graph then scores better."""
        if self._best_score >= 1:
            return
        changes = {**self._best, **change}
        try:
            score = await self._score_changes(changes)
        except GraphError:
            return
        if score > self._best_score:
            self.tell(f"{label}: {score:.2f}, kept")
            self._best = changes
            self._best_score = score
        else:
            self.tell(f"{label}: {score:.2f}")

    async def _try_examples(self, cases: Sequence[Case]) -> None:
        nodes = {name: node for name, node in self.nodes.items() if node.spec.use in TAKE_EXAMPLES}
        if nodes and self.teacher is not None:
            failed_ids = {case.id for case in cases if has_failed(case)}
            hard = [scenario for scenario in self.split.training if scenario.id in failed_ids]
            teachers_cases = await self.candidates.run({}, hard, within=self.budget, model=self.teacher)
            cases = [*teachers_cases, *cases]
        for name, node in nodes.items():
            existing = node.spec.settings.get("examples") or []
            for examples in example_sets(self.candidates, name, node, cases):
                change = {f"nodes.{name}.with.examples": [*existing, *examples]}
                await self._consider(change, f"{name}, {len(examples)} examples")

    def _other_settings(self) -> Iterator[tuple[str, Any]]:
        """Yields the path and the value of each setting that is worth a try."""
        for name, node in self.nodes.items():
            for key, values in _CHOICES.get(node.spec.use, {}).items():
                if self._has_variable(name, key):
                    continue
                current = getattr(node.arguments["settings"], key)
                for value in values:
                    if value != current:
                        yield f"nodes.{name}.with.{key}", value

    def _has_variable(self, node: str, key: str) -> bool:
        """Tells whether the graph's file takes a setting, or the name of its file, from a `${VARIABLE}`.

        A new value in its place would end that.
        """
        settings = self.candidates.graph.source.data["nodes"][node].get("with") or {}
        written = settings.get(key)
        is_a_prompt = key in SETTINGS.values() and isinstance(written, str)  # No variable is filled into one.
        return not is_a_prompt and "${" in as_text(to_json(written, str))

    async def _try_instructions(self, cases: Sequence[Case]) -> None:
        texts = {}
        for name, node in self.nodes.items():
            if self._has_variable(name, SETTINGS[node.spec.use]):
                self.warnings.append(f'The instructions of "{name}" were left, since a variable names their file.')
            else:
                texts[name] = text_of_node(self.candidates, name, node, cases)
        if not texts:
            return
        causes = await self._blame_cases(cases) if len(texts) > 1 else {}
        # GEPA takes the nodes in turn, so those that are to blame come first.
        times_blamed = Counter(causes.values())
        texts = {name: texts[name] for name in sorted(texts, key=lambda name: -times_blamed[name])}
        self.tell(f"Rewriting the instructions of {', '.join(texts)}.")
        teacher = self.teacher or self.models.graph_model
        instructions = Instructions(self.candidates, self.budget, self.split, self._best, texts, teacher, causes)
        changes = await instructions.search()
        self.warnings += instructions.warnings
        if changes != self._best:
            await self._consider(changes, "New instructions")

    async def _blame_cases(self, cases: Sequence[Case]) -> dict[str, str]:
        """Returns, by scenario, the node in which each of a few failing cases went wrong."""
        budget = self.budget.share_of_rest(_BLAME_SHARE)
        scenarios = {scenario.id: scenario for scenario in self.split.training}
        record = self.candidates.record
        fixture_tools = set(self.candidates.rehearsals.fixture_tools)
        failing = []
        for case in cases:
            runs = list(map(record.run, case.run_ids))
            fixture_tools |= fixture_tools_in(calls_of(runs))
            if has_failed(case) and runs:
                failing.append(FailedCase(case, scenarios[case.id], runs))

        causes = {}
        for failed in failing[:_MOST_BLAMED]:
            if not budget.can_afford(_BLAME_RUNS * self.candidates.cost_of([failed.scenario])):
                break
            if node := await self._blame_case(failed, fixture_tools):
                causes[failed.case.id] = node
                self.tell(f"The case {failed.case.id} fails in {node}.")
        return causes

    async def _blame_case(self, failed: FailedCase, fixture_tools: set[str]) -> str | None:
        runner = self.candidates.runner
        options = runner.options.with_case(batch=None)
        forks = Forks(runner.suite, self.candidates.load({}), self.models, options, fixture_tools, failed)
        inquiry = Inquiry(forks, self.budget, _BLAME_TRIES, saved={})

        async def diagnose() -> dict[str, Any]:
            diagnosis = await inquiry.diagnose()
            return diagnosis.as_json()

        found = await self.candidates.do_once(f"blame {digest(failed.case.run_ids)}", diagnose)
        return str(found["cause"]["node"]) if found["cause"] else None
