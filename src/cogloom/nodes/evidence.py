"""What tools returned: as a model is shown it, and as the evidence of a finding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.compaction.sizes import tokens_in
from cogloom.core.chat import Profile
from cogloom.core.values import as_text, both_ends, digest, shorten
from cogloom.core.words import same_wording, share, terms
from cogloom.core.work import Finding, Passage

TOKENS: dict[Profile, int] = {"general": 60_000, "small": 2_500}
NO_ANSWER = "unknown"  # What the prompts tell a model to say.
NOTHING = "Nothing was found."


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

    def line(self, characters: int) -> str:
        """The call and its result. Passages are only named."""
        call = f"{self.tool}({both_ends(as_text(self.arguments), characters)})"
        if self.error:
            return f"{call} failed: {both_ends(self.error, characters)}"
        if passages := self.passages:
            return f"{call} gave passages from {', '.join(dict.fromkeys(each.source for each in passages))}"
        return f"{call} gave {'nothing' if self.is_empty else both_ends(as_text(self.result), characters)}"

    def as_evidence(self, characters: int) -> list[Passage]:
        if self.error or self.is_empty:
            return []
        if passages := self.passages:
            return [Passage(source=each.source, text=both_ends(each.text, characters)) for each in passages]
        return [Passage(source=self.tool, text=self.line(characters))]

    def shown(self, characters: int) -> str:
        """What the model is told."""
        left_out = ""
        if self.error:
            text = f"Error: {self.error}"
        elif self.is_empty:
            text = NOTHING
        elif isinstance(self.result, list) and (passages := self.passages) and all(len(p) == 2 for p in self.result):
            while len(passages) > 1 and len(quoted(passages)) > characters:
                passages.pop()
                left_out = f"[{len(self.result) - len(passages)} weaker passages are left out]\n"
            text = quoted(passages)
        else:
            text = as_text(self.result)
        if self.was_edited:
            text = f"A person changed the arguments to {as_text(self.arguments)}. The result: {text}"
        return left_out + both_ends(text, characters)

    @property
    def fingerprint(self) -> str:
        return digest(self.tool, self.arguments, self.result, self.error)


def quoted(passages: Sequence[Passage]) -> str:
    """Passages come best first and are shown best last, since a model heeds what is nearest."""
    return "\n".join(f"[{passage.source}] {passage.text}" for passage in reversed(passages))


def fair_length(texts: Sequence[str], tokens: int) -> int:
    """The length to cut the longest texts to, so that all of them fit."""
    room = sum(map(len, texts)) * tokens // max(sum(map(tokens_in, texts)), 1)
    lengths = sorted(map(len, texts))
    for at, length in enumerate(lengths):
        if length > (fair := room // (len(lengths) - at)):
            return fair
        room -= length
    return max(lengths, default=0)


def finding_of(
    step: str, goal: str, text: str, outcomes: Sequence[Outcome], needed: Sequence[Finding], characters: int
) -> Finding:
    """The finding of a step that ended in `text`, marked with what code can know is wrong. The rest is judged later."""
    worked = [outcome for outcome in outcomes if outcome.error is None]
    read = [passage for each in worked if each.passages for passage in each.as_evidence(characters)]
    acted = [passage for each in worked if each.passages is None for passage in each.as_evidence(characters)]
    cited = drawn_on(goal, text, read) or read
    sources = [passage.source for passage in (*cited, *acted)]
    quality, failed = None, False
    if outcomes and outcomes[-1].error:
        quality, failed = shorten(outcomes[-1].error, 300), True
    elif same_wording(text).strip('"*') == NO_ANSWER:
        # A failed step may run again, so this one is failed only if it cannot have done anything.
        quality, failed = "it found no answer", all(outcome.passages is not None for outcome in worked)
        cited, read, sources = [], [], [passage.source for passage in acted]
    elif not outcomes:
        sources = [source for finding in needed for source in finding.sources]
    return Finding(
        step=step,
        goal=goal,
        text=text,
        sources=list(dict.fromkeys(sources)),
        evidence=list(dict.fromkeys([*cited, *read, *acted])),
        quality=quality,
        failed=failed,
        log=[outcome.line(characters) for outcome in outcomes],
        calls=[outcome.fingerprint for outcome in worked],
        results=[digest(outcome.result) for outcome in worked],
    )


def drawn_on(question: str, answer: str, passages: Sequence[Passage]) -> list[Passage]:
    """The passage that holds all that the answer adds to the question, if one does. It only narrows what is cited."""
    asked = set(terms(question))
    added = set(terms(answer)) - asked
    held = {passage: set(terms(f"{passage.source} {passage.text}")) for passage in passages}
    holders = [passage for passage in held if added and added <= held[passage]]
    return [max(holders, key=lambda passage: share(asked, held[passage]))] if holders else []
