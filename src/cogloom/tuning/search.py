"""The search itself: examples, then settings, then instructions. Each keeps a change only if it scores better."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cogloom.blaming.forks import Forks, calls_of
from cogloom.blaming.inquiry import Inquiry, has_failed
from cogloom.evals.playing.actions import fixture_tools_in
from cogloom.evals.playing.allowance import OutOfBudget
from cogloom.evals.playing.models import EvalModels
from cogloom.evals.scoring.cases import Case
from cogloom.spec.program import BoundNode
from cogloom.stores.record import Record
from cogloom.tuning.examples import TAKE_EXAMPLES, example_sets
from cogloom.tuning.instructions import Instructions
from cogloom.tuning.split import Split
from cogloom.tuning.trials import Changes, Trials
from cogloom.util.errors import GraphError
from cogloom.util.values import digest

_CHOICES: dict[str, dict[str, Sequence[Any]]] = {
    "evaluate": {"min_confidence": (0.5, 0.7, 0.9)},
    "plan": {"strategy": ("direct",)},
}
_BLAMED, _BLAME_TRIES, _BLAME_SHARE = 4, 3, 0.25


@dataclass
class Search:
    trials: Trials
    split: Split
    nodes: Mapping[str, BoundNode]
    cast: EvalModels
    teacher: Any  # None for the graph's own model.
    tell: Callable[[str], None]
    best: Changes = field(default_factory=dict)
    _score: float = 0

    async def run(self) -> Changes:
        trials = self.trials
        self._record = Record(trials.runner.stored.database)
        with suppress(OutOfBudget):
            self._score = trials.mean(await trials.run({}, self.split.validation))
            cases = await trials.run({}, self.split.training)
            self.tell(f"As it is: {self._score:.2f} on the {len(self.split.validation)} scenarios to choose by.")
            await self._examples(cases)
            for path, value in self._settings():
                await self._consider({path: value}, f"{path.removeprefix('nodes.')} = {value}")
            if self._score < 1 and cases:
                await self._instructions(cases)
        return self.best

    async def _consider(self, change: Changes, what: str) -> None:
        with suppress(GraphError):
            if self._score < 1:
                score = self.trials.mean(await self.trials.run({**self.best, **change}, self.split.validation))
                self.tell(f"{what}: {score:.2f}{', kept' * (score > self._score)}")
                if score > self._score:
                    self.best, self._score = {**self.best, **change}, score

    async def _examples(self, cases: Sequence[Case]) -> None:
        takers = {name: node for name, node in self.nodes.items() if node.spec.use in TAKE_EXAMPLES}
        if takers and self.teacher is not None:
            failed = {case.id for case in cases if has_failed(case)}
            hard = [scenario for scenario in self.split.training if scenario.id in failed]
            cases = [*await self.trials.run({}, hard, model=self.teacher), *cases]
        for name, node in takers.items():
            own = node.spec.settings.get("examples") or []
            for found in example_sets(self._record, name, node, cases):
                await self._consider({f"nodes.{name}.with.examples": [*own, *found]}, f"{name}, {len(found)} examples")

    def _settings(self) -> Iterator[tuple[str, Any]]:
        for name, node in self.nodes.items():
            for key, values in _CHOICES.get(node.spec.use, {}).items():
                now = getattr(node.arguments["settings"], key)
                yield from ((f"nodes.{name}.with.{key}", value) for value in values if value != now)

    async def _instructions(self, cases: Sequence[Case]) -> None:
        causes = await self._causes(cases) if len(self.nodes) > 1 else {}
        # GEPA takes the nodes in turn, so those that are to blame come first.
        nodes = dict(sorted(self.nodes.items(), key=lambda each: -list(causes.values()).count(each[0])))
        self.tell(f"Rewriting the instructions of {', '.join(nodes)}.")
        search = Instructions(self.trials, self.best, nodes, self.teacher or self.cast.own, causes)
        if (found := await search.search(self.split, cases)) != self.best:
            await self._consider(found, "New instructions")

    async def _causes(self, cases: Sequence[Case]) -> dict[str, str]:
        trials, runner, causes = self.trials, self.trials.runner, {}
        scenarios, last = (
            {each.id: each for each in self.split.training},
            trials.spent + _BLAME_SHARE * (trials.limit - trials.spent),
        )
        runs = {(case.id, case.repeat): list(map(self._record.run, case.run_ids)) for case in cases}
        seen = calls_of([run for its in runs.values() for run in its])
        fixture_tools = trials.rehearsals.fixture_tools | fixture_tools_in(seen)
        for case in [case for case in cases if has_failed(case) and case.run_ids][:_BLAMED]:
            if trials.spent + 10 * trials.cost_of([scenarios[case.id]]) > last:
                break
            options = runner.options.with_case(batch=None)
            forks = Forks(
                runner.suite,
                trials.program({}),
                self.cast,
                options,
                fixture_tools,
                scenarios[case.id],
                case,
                runs[case.id, case.repeat],
            )
            inquiry = Inquiry(forks, _BLAME_TRIES, {})
            if cause := (await trials.once(f"blame {digest(case.run_ids)}", inquiry.outcome))["cause"]:
                causes[case.id] = cause["node"]
                self.tell(f"The case {case.id} fails in {cause['node']}.")
        return causes
