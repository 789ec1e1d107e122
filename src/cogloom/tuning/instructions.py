"""Searches for better texts with GEPA, in which a model reflects on what went wrong."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import text_of
from cogloom.engine.one_node import OneNodeFailed, OneNodeGraph
from cogloom.evals.playing.search_budget import OutOfBudget, SearchBudget
from cogloom.evals.reports.comparisons import by_scenario
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.scenarios import Scenario
from cogloom.models.factory import override
from cogloom.nodes.prompt_settings import data_file
from cogloom.tuning.candidates import Candidates, Changes
from cogloom.tuning.placeholders import PlaceholderLost
from cogloom.tuning.split import Split
from cogloom.tuning.texts import TunedText
from cogloom.util.concurrency import invoke
from cogloom.util.errors import CogloomError, GraphError
from cogloom.util.templates import Template
from cogloom.util.values import as_text, cut_middle, digest, shorten

_MINIBATCH = 4  # Scenarios that the teacher learns from in one round.
_MOST_ROUNDS = 40
_MOST_FAILURES = 3  # Of the teacher.
_SHOWN = 1500  # Characters of one text that the teacher sees.
Texts = dict[str, str]  # By name.


@dataclass
class Instructions:
    """GEPA's adapter, whose `evaluate`, `make_reflective_dataset` and `log` GEPA calls.

    GEPA blocks, so it runs in a thread, and has its work done on the loop.
    """

    candidates: Candidates
    budget: SearchBudget
    split: Split
    base: Changes  # The changes that are kept already.
    texts: Mapping[str, TunedText]  # By name, in the order to take them in.
    teacher: Any
    causes: Mapping[str, str]  # By scenario, the node that `blame` named.
    propose_new_texts = None
    _teacher_failures: list[str] = field(default_factory=list)
    _lost: dict[str, str] = field(default_factory=dict)  # By a text's name, a placeholder that the teacher left out.
    _best: Texts = field(default_factory=dict)
    _best_score: float = -1
    _rounds: int = 0
    _is_stopped: bool = False

    @property
    def warnings(self) -> list[str]:
        """What the teacher failed at."""
        warnings = self._teacher_failures[:1]
        for name, part in self._lost.items():
            warnings.append(f"The teacher left {shorten(part, 60)} out of a text for {name}, so that was not tried.")
        return warnings

    async def search(self) -> Changes:
        """Returns the base changes with the best texts found."""
        from gepa.api import optimize

        self._loop = asyncio.get_running_loop()
        self._teacher_graph = OneNodeGraph("teacher")
        minibatch = self.split.training[:_MINIBATCH]
        # A round runs a minibatch on the old text and the new, asks the teacher once, and validates.
        cost_of_a_round = self.candidates.cost_of([*self.split.validation, *minibatch, *minibatch]) + 1

        def is_over(state: Any) -> bool:
            is_long = state.i >= _MOST_ROUNDS or len(self._teacher_failures) >= _MOST_FAILURES
            return is_long or self._best_score >= 1 or not self.budget.can_afford(cost_of_a_round)

        try:
            with suppress(OutOfBudget):
                await invoke(
                    optimize,
                    seed_candidate={name: text.before for name, text in self.texts.items()},
                    trainset=self.split.training,
                    valset=self.split.validation,
                    adapter=self,
                    reflection_lm=self._ask_teacher,
                    reflection_prompt_template={name: self._teacher_template(name) for name in self.texts},
                    reflection_minibatch_size=len(minibatch),
                    stop_callbacks=is_over,
                    logger=self,
                )
        finally:
            self._is_stopped = True
        return self._changes_for(self._best)

    def evaluate(self, batch: list[Scenario], candidate: Texts, capture_traces: bool = False) -> Any:
        from gepa.core.adapter import EvaluationBatch

        try:
            cases = self._run_on_loop(self.candidates.run(self._changes_for(candidate), batch, within=self.budget))
        except (GraphError, PlaceholderLost):  # The graph cannot use the text.
            return EvaluationBatch([None] * len(batch), [0.0] * len(batch), [None] * len(batch))
        repeats = by_scenario(cases, lambda case: case)
        scores = [self.candidates.mean(repeats[scenario.id]) for scenario in batch]
        is_validation = {scenario.id for scenario in batch} == {scenario.id for scenario in self.split.validation}
        if is_validation and sum(scores) / len(batch) > self._best_score:
            self._best = dict(candidate)
            self._best_score = sum(scores) / len(batch)
        worst = [min(repeats[scenario.id], key=self.candidates.score) for scenario in batch]
        return EvaluationBatch([case.output for case in worst], scores, worst)

    def make_reflective_dataset(self, candidate: Texts, batch: Any, names: list[str]) -> dict[str, list[Any]]:
        cases = [case for case in batch.trajectories if case]
        return {name: [self._lesson_from(case, self.texts[name]) for case in cases] for name in names}

    def log(self, message: str) -> None:
        """Drops a message that GEPA would otherwise print."""

    def _changes_for(self, candidate: Texts) -> Changes:
        """Returns the base changes with the texts that differ from the graph's. Raises PlaceholderLost.

        A teacher that fails gives an empty text, which is no change.
        """
        changes = dict(self.base)
        for name, rewritten in candidate.items():
            text = self.texts[name]
            if rewritten.strip() in ("", text.before.strip()):
                continue
            try:
                changes[text.key] = text.placeholders.restore(rewritten.strip())
            except PlaceholderLost as lost:
                self._lost[name] = str(lost)
                raise
        return changes

    def _teacher_template(self, name: str) -> str:
        """Returns the teacher's prompt for a text, which shows what its model is told besides."""
        text = self.texts[name]
        return Template(data_file("teacher")["prompt"]).render(
            {},
            node=", ".join(text.nodes),
            system=cut_middle(text.told_besides, 3 * _SHOWN),
            placeholders=list(dict.fromkeys(text.placeholders.parts)),
        )

    def _lesson_from(self, case: Case, text: TunedText) -> dict[str, str]:
        given = as_text(case.input)
        reply = "It was not reached."
        if calls := self.candidates.model_calls_in(case, text.nodes):
            last = calls[-1]
            assert last.reply
            given = text_of(last.request["messages"][-1]["content"])
            reply = last.reply.text
        lesson = {
            "What the step was given": given,
            "What it replied": reply,
            "The agent's output": as_text(case.output),
            "Feedback": self._feedback_on(case, text),
        }
        return {key: cut_middle(value, _SHOWN) for key, value in lesson.items()}

    def _feedback_on(self, case: Case, text: TunedText) -> str:
        lines = []
        if case.error:
            lines.append(f"The case failed: {case.error}")
        for result in case.results:
            if result.score is not None:
                lines.append(f"{result.name} scored {result.score:.2f}. {result.reason or ''}".strip())
        if case.ground_truth is not None:
            lines.append(f"The right output is: {as_text(case.ground_truth)}")
        cause = self.causes.get(case.id)
        if cause in text.nodes:
            lines.append("The failure began in this step.")
        elif cause:
            lines.append(f'The failure began in "{cause}", not here.')
        return "\n".join(lines)

    def _ask_teacher(self, prompt: Any) -> str:
        async def ask(ctx: InnerContext) -> str:
            return str(await ctx.model(prompt))

        self._rounds += 1
        options = replace(self.candidates.runner.options, model=self.teacher)
        key = f"teacher {digest(prompt, self._rounds, fingerprint(override(self.teacher)))}"
        asking = self.candidates.do_once(key, lambda: self._teacher_graph.run("teacher", ask, options))
        try:
            return str(self._run_on_loop(asking))
        except OneNodeFailed as error:  # Such as a reply that was cut off. The next round has other cases to go by.
            if self.budget.is_spent:
                raise OutOfBudget from None
            self.budget.charge(1)
            self._teacher_failures.append(f"The teacher failed to write some instructions: {error}")
            return ""

    def _run_on_loop(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Has the event loop do some work, and waits for it in GEPA's thread."""
        if self._is_stopped:
            work.close()
            raise CogloomError("The search was stopped.")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
