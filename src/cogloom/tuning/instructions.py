"""Searches for nodes' instructions with GEPA, in which a model reflects on what went wrong."""

import asyncio
import re
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import text_of
from cogloom.engine.one_node import OneNodeFailed, OneNodeGraph
from cogloom.evals.playing.allowance import OutOfBudget
from cogloom.evals.reports.comparisons import by_scenario
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.scenarios import Scenario
from cogloom.models.factory import override
from cogloom.nodes.prompt_settings import data_file
from cogloom.spec.program import BoundNode
from cogloom.stores.record import Record
from cogloom.tuning.examples import calls_of
from cogloom.tuning.split import Split
from cogloom.tuning.trials import Changes, Trials
from cogloom.util.concurrency import invoke
from cogloom.util.errors import CogloomError, GraphError
from cogloom.util.templates import Template
from cogloom.util.values import as_text, both_ends, digest

# For each built-in node that asks a model, the setting that is tuned.
SETTINGS = dict.fromkeys(("plan", "execute", "evaluate", "respond", "classify"), "instructions") | {"prompt": "system"}
_MINIBATCH, _MOST_ROUNDS, _MOST_FAILURES, _SHOWN = 4, 40, 3, 1500
Texts = dict[str, str]  # By node.


def text_now(node: BoundNode) -> str:
    own = getattr(node.arguments["settings"], SETTINGS[node.spec.use])
    return str(own.source) if own else ""


@dataclass
class Instructions:
    """GEPA's adapter. GEPA blocks, so it runs in a thread, and has its work done on the loop."""

    trials: Trials
    base: Changes
    nodes: Mapping[str, BoundNode]
    teacher: Any
    causes: Mapping[str, str]  # By scenario, the node that `blame` named.
    propose_new_texts = None
    _best: tuple[float, Texts] = field(default_factory=lambda: (-1, {}))
    _rounds: int = 0
    _is_stopped: bool = False

    async def search(self, split: Split, cases: Sequence[Case]) -> Changes:
        """`cases` show what each node is told already."""
        from gepa.api import optimize

        self._loop, self._validation = asyncio.get_running_loop(), split.validation
        self._record, self._teaching = Record(self.trials.runner.stored.database), OneNodeGraph("teacher")
        a_round = self.trials.cost_of([*split.validation, *split.training[:_MINIBATCH] * 2]) + 1

        def is_over(state: Any) -> bool:
            is_long = state.i >= _MOST_ROUNDS or len(self.trials.failures) >= _MOST_FAILURES
            return is_long or self._best[0] >= 1 or not self.trials.can_afford(a_round)

        try:
            with suppress(OutOfBudget):
                await invoke(
                    optimize,
                    seed_candidate={name: text_now(node) for name, node in self.nodes.items()},
                    trainset=split.training,
                    valset=split.validation,
                    adapter=self,
                    reflection_lm=self._reflect,
                    reflection_prompt_template={name: self._template(name, cases) for name in self.nodes},
                    reflection_minibatch_size=min(_MINIBATCH, len(split.training)),
                    stop_callbacks=is_over,
                    logger=self,
                )
        finally:
            self._is_stopped = True
        return self._changes(self._best[1])

    def evaluate(self, batch: list[Scenario], candidate: Texts, capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        try:
            tries = by_scenario(self._waited(self.trials.run(self._changes(candidate), batch)), lambda case: case)
        except GraphError:  # The text is no template that the graph can use.
            return EvaluationBatch([None] * len(batch), [0.0] * len(batch), [None] * len(batch))
        scores = [self.trials.mean(tries[scenario.id]) for scenario in batch]
        if {each.id for each in batch} == {each.id for each in self._validation} and sum(scores) / len(
            batch
        ) > self._best[0]:
            self._best = sum(scores) / len(batch), dict(candidate)
        worst = [min(tries[scenario.id], key=self.trials.score) for scenario in batch]
        return EvaluationBatch([case.output for case in worst], scores, worst)

    def make_reflective_dataset(self, candidate: Texts, batch: Any, nodes: list[str]) -> dict[str, list[Any]]:
        return {node: [self._lesson(case, node) for case in batch.trajectories if case] for node in nodes}

    def log(self, message: str) -> None:
        """GEPA would print it."""

    def _changes(self, texts: Texts) -> Changes:
        """A teacher's braces stay text, unless the text that it was given was a template."""
        changes = dict(self.base)
        for name, text in texts.items():
            if text.strip() != (before := text_now(self.nodes[name])).strip():
                plain = text if re.search(r"\{[{%]", before) else re.sub(r"\{(?=[{%#])", '{{ "{" }}', text)
                changes[f"nodes.{name}.with.{SETTINGS[self.nodes[name].spec.use]}"] = plain.strip()
        return changes

    def _template(self, node: str, cases: Sequence[Case]) -> str:
        calls = (call for case in cases for call in calls_of(self._record, case, node))
        first: dict[str, Any] = next((call.request["messages"][0] for call in calls), {})
        system = text_of(first["content"]) if first.get("role") == "system" else ""
        fixed = system.replace(text_now(self.nodes[node]).strip(), "").strip()
        return Template(data_file("teacher")["prompt"]).render({}, node=node, system=both_ends(fixed, 3 * _SHOWN))

    def _lesson(self, case: Case, node: str) -> dict[str, str]:
        said = [f"The case failed: {case.error}"] if case.error else []
        said += [
            f"{r.name} scored {r.score:.2f}. {r.reason or ''}".strip() for r in case.results if r.score is not None
        ]
        said += [f"The right output is: {as_text(case.ground_truth)}"] * (case.ground_truth is not None)
        if cause := self.causes.get(case.id):
            said.append(
                "The failure began in this step." if cause == node else f'The failure began in "{cause}", not here.'
            )
        calls = calls_of(self._record, case, node)
        parts = {
            "What the step was given": text_of(calls[-1].request["messages"][-1]["content"])
            if calls
            else as_text(case.input),
            "What it replied": calls[-1].reply.text if calls and calls[-1].reply else "It was not reached.",
            "The agent's output": as_text(case.output),
            "Feedback": "\n".join(said),
        }
        return {key: both_ends(text, _SHOWN) for key, text in parts.items()}

    def _reflect(self, prompt: Any) -> str:
        async def work(ctx: InnerContext) -> str:
            return str(await ctx.model(prompt))

        options, self._rounds = replace(self.trials.runner.options, model=self.teacher), self._rounds + 1
        key = f"teacher {digest(prompt, self._rounds, fingerprint(override(self.teacher)))}"
        try:
            return str(self._waited(self.trials.once(key, lambda: self._teaching.run("teacher", work, options))))
        except OneNodeFailed as error:  # Such as a reply that was cut off. The next round has other cases to go by.
            if self.trials.allowance.is_spent:
                raise OutOfBudget from None
            self.trials.spent += 1
            self.trials.failures.append(f"The teacher failed to write some instructions: {error}")
            return ""

    def _waited(self, work: Coroutine[Any, Any, Any]) -> Any:
        if self._is_stopped:
            work.close()
            raise CogloomError("The search was stopped.")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
