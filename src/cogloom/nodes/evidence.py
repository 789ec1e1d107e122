"""Ties what a model says to what its tools returned, in code and by the words that they share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.core.values import as_text, digest, shorten
from cogloom.core.words import share, specifics_in, terms
from cogloom.core.work import LOW_RELEVANCE, Finding, Passage

EVIDENCE_CHARACTERS = 1000
UNSUPPORTED = "its sources do not support it"
_GAVE_UP = re.compile(
    r"\W*(unknown|not found|no (relevant )?(answer|information|results?)( was| were)?( found)?)\W*$", re.I
)


@dataclass(frozen=True)
class Outcome:
    """One tool call and what came of it."""

    tool: str
    arguments: Any
    result: Any = None
    error: str | None = None
    was_edited: bool = False

    @property
    def passages(self) -> list[Passage] | None:
        """The result as passages, if it is one or a list of {source, text}, or LangChain documents."""
        found = []
        for item in self.result if isinstance(self.result, list) else [self.result]:
            if not isinstance(item, dict):
                return None
            if "page_content" in item:
                item = {"text": item["page_content"], "source": (item.get("metadata") or {}).get("source", self.tool)}
            if not (isinstance(item.get("text"), str) and "source" in item):
                return None
            found.append(Passage(source=str(item["source"]), text=item["text"]))
        return found

    @property
    def is_empty(self) -> bool:
        return self.error is None and self.result in ([], "", {})

    def as_evidence(self, characters: int | None = None) -> list[Passage]:
        if self.error or self.is_empty:
            return []
        told = f"{self.tool}({as_text(self.arguments)}) gave {as_text(self.result)}"
        passages = self.passages or [Passage(source=self.tool, text=told)]
        return [Passage(source=passage.source, text=passage.text[:characters]) for passage in passages]

    def shown(self, characters: int) -> str:
        """What the model is told."""
        if self.error:
            text = f"Error: {self.error}"
        elif self.is_empty:
            text = "Nothing was found."
        elif isinstance(self.result, list) and (passages := self.passages) and all(len(p) == 2 for p in self.result):
            while len(passages) > 1 and len(quoted(passages)) > characters:
                passages.pop()  # The weakest.
            text = quoted(passages)
        else:
            text = as_text(self.result)
        if self.was_edited:
            text = f"A person changed the arguments to {as_text(self.arguments)}. The result: {text}"
        cut = len(text) - characters
        return text if cut <= 0 else f"{text[:characters]}\n[{cut} more characters are left out]"

    @property
    def fingerprint(self) -> str:
        return digest(self.tool, self.arguments, self.result, self.error)


def quoted(passages: Sequence[Passage]) -> str:
    """Passages come best first and are shown best last, since a small model heeds what is nearest."""
    return "\n".join(f"[{passage.source}] {passage.text}" for passage in reversed(passages))


def weigh(
    step: str, goal: str, text: str, outcomes: Sequence[Outcome], earlier: Sequence[Finding], task: str | None
) -> Finding:
    """The finding for a step that ended in `text`. With no tools to use, `task` is None and nothing is checked."""
    worked = [outcome for outcome in outcomes if outcome.error is None]
    retrieved = [passage for outcome in worked for passage in outcome.passages or ()]
    acted = [passage for each in worked if each.passages is None for passage in each.as_evidence()]
    cited = best_passages(goal, text, retrieved) + acted
    grounds = [*retrieved, *acted, *(p for f in earlier for p in [Passage(source="", text=f.text), *f.evidence])]

    relevance = None
    if worked and not acted:
        relevance = round(share(set(terms(goal)), _terms_of(*retrieved)), 2)
        relevance = relevance if retrieved else 0.0
    quality = None
    # A failed step may run again, so one that only found nothing is failed only if it cannot have done anything.
    has_only_read = all(outcome.passages is not None for outcome in worked)
    failed = False
    if outcomes and outcomes[-1].error:
        quality, failed = shorten(outcomes[-1].error, 300), True
    elif worked and not retrieved and not acted:
        quality, failed = "its tools found nothing", has_only_read
    elif _GAVE_UP.match(text):
        quality, failed, cited = "it found no answer", has_only_read, acted
    elif task is not None and not is_supported(text, f"{task} {goal}", grounds, bool(acted)):
        quality = UNSUPPORTED
    if not outcomes and not quality:
        sources = [
            source for finding in earlier if set(terms(finding.text)) & set(terms(text)) for source in finding.sources
        ]
    else:
        sources = [passage.source for passage in cited]
    return Finding(
        step=step,
        goal=goal,
        text=text,
        sources=list(dict.fromkeys(sources)),
        evidence=[Passage(source=p.source, text=p.text[:EVIDENCE_CHARACTERS]) for p in cited[:4]],
        relevance=relevance,
        quality=quality,
        failed=failed,
        calls=[outcome.fingerprint for outcome in worked],
        results=[digest(outcome.result) for outcome in worked],
    )


def bears_on(question: str, passages: Sequence[Passage]) -> bool:
    """Whether the passages have a fair part of the question's words, and of its names."""
    present = _terms_of(*passages)
    return min(share(set(terms(question)), present), share(specifics_in(question), present)) >= LOW_RELEVANCE


def is_supported(text: str, asked: str, grounds: Sequence[Passage], has_acted: bool) -> bool:
    """Whether the names and numbers that `text` adds to the question, or else its other words, are in the grounds.

    An action's result, such as "ok", shares no words with the report of it, so there only names and numbers count.
    """
    present = _terms_of(*grounds)
    given = set(terms(asked))
    if specifics := specifics_in(text) - given:
        return share(specifics, present) > 0.5
    return bool(grounds) and (has_acted or share(set(terms(text)) - given, present) >= 1 / 3)


def best_passages(question: str, answer: str, passages: Sequence[Passage]) -> list[Passage]:
    """The passage that best joins the question to the answer, and any that the answer needs besides."""
    asked = set(terms(question))
    unexplained = set(terms(answer)) - asked
    held = {passage: _terms_of(passage) for passage in passages}
    chosen: list[Passage] = []
    while held:
        best = max(held, key=lambda passage: share(unexplained, held[passage]) + share(asked, held[passage]))
        if chosen and len(unexplained & held[best]) < 2:
            break
        chosen.append(best)
        unexplained -= held.pop(best)
    return chosen


def _terms_of(*passages: Passage) -> set[str]:
    return {term for passage in passages for term in terms(f"{passage.source} {passage.text}")}
