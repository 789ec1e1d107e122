"""Finds the texts of an app that can be tuned, in the messages that its runs sent to models."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from cogloom.tuning.apps.context import choose_instructions
from cogloom.tuning.apps.sources import Literal, cut_framework_text
from cogloom.tuning.apps.wording import Wording
from cogloom.tuning.texts import TunedText
from cogloom.util.secrets import MASK

_FEWEST_WORDS = 3  # Of a text with placeholders. One with fewer would match prompts that were not made from it.
_SENTENCE = re.compile(r".+?(?:[.!?]\s+|\n\s*|\Z)", re.DOTALL)
_TIME = re.compile(r"\b(\d{1,2}:\d\d|(19|20)\d\d|\d{1,2}/\d{1,2}/\d\d|\d{10}|[Tt]oday is)")


@dataclass(frozen=True)
class Sent:
    """A message that an app sent to a model."""

    scenario: str
    node: str
    position: int  # Among the messages of its call.
    text: str
    is_system: bool


@dataclass
class AppText:
    """One of an app's texts, which is a value of its context or else a part of a system prompt."""

    wording: Wording
    told_besides: str
    context_key: str | None = None
    place: str | None = None  # Its file and line, if they are known.
    nodes: list[str] = field(default_factory=list)

    @property
    def where(self) -> str:
        nodes = ", ".join(self.nodes)
        where = f"context {self.context_key}, in {nodes}" if self.context_key else f"system prompt of {nodes}"
        return f"{where} ({self.place})" if self.place else where

    def as_tuned_text(self) -> TunedText:
        return TunedText(self.where, self.wording.text, self.wording.placeholders, self.nodes, self.told_besides)


def find_texts(sent: Sequence[Sent], context: Mapping[str, Any], literals: Sequence[Literal]) -> list[AppText]:
    """Returns the texts of the context that reached a model, and then the user's own part of each system prompt.

    That part is a text in the user's files, with its placeholders. Failing that, it is the longest passage that a
    node sent in every case.
    """
    texts = list(_find_context_texts(sent, context, literals))
    from_context = [text.wording for text in texts]
    by_wording: dict[str, AppText] = {}

    def note(wording: Wording, message: Sent, place: str | None = None) -> None:
        text = by_wording.setdefault(wording.text, AppText(wording, _cut_out(wording, message.text), place=place))
        if message.node not in text.nodes:
            text.nodes.append(message.node)

    unexplained = defaultdict(list)
    for message in sent:
        if not message.is_system:
            continue
        rest = message.text
        for wording in from_context:
            rest = _cut_out(wording, rest)
        if literal := _find_literal(rest, literals):
            note(literal.wording, message, literal.place)
        elif rest == message.text.strip() or not from_context:
            unexplained[message.node, message.position].append(message)
    for messages in unexplained.values():
        if passage := _find_fixed_passage(messages, context.values()):
            note(Wording(passage), messages[0])
    return [*texts, *by_wording.values()]


def _find_context_texts(
    sent: Sequence[Sent], context: Mapping[str, Any], literals: Sequence[Literal]
) -> Iterator[AppText]:
    for key, value in choose_instructions(context).items():
        wording = Wording.parse(value)
        messages = [message for message in sent if wording.find_in(message.text)]
        if not messages:
            continue
        told_besides = _cut_out(wording, messages[0].text) if messages[0].is_system else ""
        place = next((literal.place for literal in literals if literal.wording.text == wording.text), None)
        yield AppText(wording, told_besides, key, place, list(dict.fromkeys(message.node for message in messages)))


def _find_literal(prompt: str, literals: Sequence[Literal]) -> Literal | None:
    """Returns the longest of the user's texts that makes up whole sentences or lines of a prompt."""
    found = []
    for literal in literals:
        wording = literal.wording
        if wording.fields and len(wording.fixed_words) < _FEWEST_WORDS:
            continue
        match = wording.find_in(prompt)
        if match and _is_boundary(prompt, match.start()) and _is_boundary(prompt, match.end()):
            found.append(literal)
    return max(found, key=lambda literal: len(literal.wording.fixed_words), default=None)


def _is_boundary(prompt: str, at: int) -> bool:
    """Tells whether a place in a prompt is between two sentences or lines, or at either end."""
    before = prompt[:at].rstrip()
    after = prompt[at:].lstrip()
    gap = prompt[len(before) : len(prompt) - len(after)]
    if not before or not after or "\n" in gap:
        return True
    return bool(gap) and before.endswith((".", "!", "?"))


def _find_fixed_passage(messages: Sequence[Sent], context_values: Iterable[Any]) -> str:
    """Returns the longest run of sentences that all of a node's system prompts have, or "" if there is none.

    A sentence that holds a time, a secret or a value of the context may be another in production, so it ends the run.
    """
    if len({message.scenario for message in messages}) < 2:  # One case does not show what varies.
        return ""
    values = [value for value in context_values if isinstance(value, str) and value.strip()]

    sentences_by_prompt = [set(map(str.strip, _SENTENCE.findall(message.text))) for message in messages]

    def is_fixed(sentence: str) -> bool:
        holds_a_value = any(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", sentence) for value in values)
        if holds_a_value or MASK in sentence or _TIME.search(sentence):
            return False
        return all(sentence.strip() in sentences for sentences in sentences_by_prompt)

    def is_in_all(passage: str) -> bool:
        return all(passage.strip() in message.text for message in messages)

    own = _SENTENCE.findall(cut_framework_text(messages[0].text))
    passages = ["".join(run).strip() for is_kept, run in groupby(own, is_fixed) if is_kept]
    return max(filter(is_in_all, passages), key=len, default="")


def _cut_out(wording: Wording, prompt: str) -> str:
    match = wording.find_in(prompt)
    if match is None:
        return prompt.strip()
    return f"{prompt[: match.start()]}\n{prompt[match.end() :]}".strip()
