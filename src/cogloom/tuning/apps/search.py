"""The search on an app: runs it as it is, finds its texts in those runs, and has a teacher rewrite them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.core.messages import text_of
from cogloom.evals.playing.search_budget import OutOfBudget, SearchBudget
from cogloom.evals.scoring.cases import Case
from cogloom.tuning.apps.candidates import AppCandidates
from cogloom.tuning.apps.finding import AppText, Sent, find_texts
from cogloom.tuning.candidates import Changes
from cogloom.tuning.instructions import Instructions
from cogloom.tuning.split import Split
from cogloom.util.errors import InputError, suggest


@dataclass
class AppSearch:
    candidates: AppCandidates
    split: Split
    chosen: Sequence[str]  # The nodes, sub-agents and keys of the context to tune. If there are none, all are.
    teacher: Any
    tell: Callable[[str], None]
    warnings: list[str]  # It adds to them.

    async def run(self, budget: SearchBudget) -> Changes:
        """Returns the best texts that were found within a budget. Raises InputError if the app has none to tune."""
        try:
            validation = await self.candidates.run({}, self.split.validation, within=budget)
            training = await self.candidates.run({}, self.split.training, within=budget)
        except OutOfBudget:
            self.warnings.append("The budget ran out before any text was tried. Raise it.")
            return {}
        score = self.candidates.mean(validation)
        self.tell(f"As it is: {score:.2f} on the {len(self.split.validation)} scenarios to choose by.")
        if not training:  # Every scenario may hold a real user's words, as a warning has said.
            return {}

        personal = {scenario.id for scenario in self.split.validation if scenario.is_personal}
        found = self._find_texts([*training, *(case for case in validation if case.id not in personal)])
        self.candidates.texts.update({text.where: text for text in found})
        texts = {text.where: text.as_tuned_text() for text in self._choose_texts(found)}
        if score >= 1:
            return {}
        self.tell(f"Rewriting the {'; the '.join(texts)}.")
        instructions = Instructions(self.candidates, budget, self.split, {}, texts, self.teacher, causes={})
        changes = await instructions.search()
        self.warnings += instructions.warnings
        return changes

    def _find_texts(self, cases: Sequence[Case]) -> list[AppText]:
        sent = list(dict.fromkeys(message for case in cases for message in self._list_messages(case)))
        texts = find_texts(sent, self.candidates.context, self.candidates.sources.literals)
        if not texts and all(case.error for case in cases):
            raise InputError(f"The app failed on every scenario, so there is nothing to tune: {cases[0].error}")
        if not texts:
            raise InputError(
                "The app's model calls have no text of its own that can be tuned. Give it a system prompt, in which "
                "at least one sentence is the same for every case."
            )
        tuned = {node for text in texts for node in text.nodes}
        if left := sorted({message.node for message in sent} - tuned):
            self.warnings.append(f"No text of the app's own was found in the model calls of {', '.join(left)}.")
        return texts

    def _list_messages(self, case: Case) -> Iterator[Sent]:
        for call in self.candidates.model_calls_in(case):
            node = self.candidates.node_of(call)
            for position, message in enumerate(call.request["messages"]):
                if message.get("role") != "assistant":
                    is_system = message.get("role") in ("system", "developer")
                    yield Sent(case.id, node, position, text_of(message.get("content")), is_system)

    def _choose_texts(self, texts: Sequence[AppText]) -> list[AppText]:
        names = sorted({name for text in texts for name in _list_names(text)})
        for name in self.chosen:
            if name not in names:
                raise InputError(f'There is no node "{name}" that can be tuned. {suggest(name, names)}')
        return [text for text in texts if not self.chosen or set(self.chosen).intersection(_list_names(text))]


def _list_names(text: AppText) -> Iterator[str]:
    """Yields the names that choose a text: its key in the context, its nodes, and the agents that those are in."""
    if text.context_key:
        yield text.context_key
    for node in text.nodes:
        parts = node.split("/")
        for length in range(1, len(parts) + 1):
            yield "/".join(parts[:length])
