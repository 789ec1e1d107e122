"""Decides which of a reflection's claims become facts, where each came from, and what it corrects."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from cogloom.core.items import FactType, Item
from cogloom.core.values import as_text, digest, shorten
from cogloom.core.words import same_wording, share, terms
from cogloom.nodes.assessors.corrections import corrected_by, says_the_same

_MAX_CLAIM = 1000
_QUESTION = re.compile(r"[^.!?\n,;]*\?")
Line = Mapping[str, Any]


def accepted_facts(
    proposals: Sequence[Any], lines: Sequence[Line], known: Sequence[Item], examples: str, thread: str
) -> tuple[list[Item], list[str]]:
    """The facts in the order that they were said, and why each other claim was dropped."""
    sourced, dropped = [], []
    for proposed in proposals:
        try:
            claim = _claim(proposed)
            sourced.append((_source(claim, proposed.get("source"), lines, examples), claim, proposed))
        except ValueError as error:
            shown = proposed.get("claim") if isinstance(proposed, dict) else proposed
            dropped.append(f"{shorten(as_text(shown), 120)}: {error}")
    current, facts = list(known), []
    for at, claim, proposed in sorted(sourced, key=lambda entry: entry[0]):
        line = lines[at]
        if any(says_the_same(claim, fact.text) for fact in current):
            dropped.append(f"{shorten(claim, 120)}: it is already known")
            continue
        outdated = corrected_by(claim, line["text"], proposed.get("supersedes"), current, line["id"])
        fact = Item(
            id=digest(line["id"], claim)[:12],
            text=claim,
            type=_type(proposed),
            source=line["id"],
            thread=thread,
            time=line["time"],
            supersedes=[old.id for old in outdated],
        )
        current = [*(old for old in current if old not in outdated), fact]
        facts.append(fact)
    return facts, dropped


def _claim(proposed: Any) -> str:
    claim = proposed.get("claim") if isinstance(proposed, dict) else None
    if not isinstance(claim, str) or not re.search(r"\w", claim) or len(claim) > _MAX_CLAIM:
        raise ValueError("it has no claim of a usable length")
    if _type(proposed) not in get_args(FactType):
        raise ValueError("its type is not fact, opinion or status")
    for flag, reason in (("already_known", "it is already known"), ("in_bio", "it is in the agent's bio")):
        if str(proposed.get(flag)).lower() == "true":
            raise ValueError(reason)
    return " ".join(claim.split())


def _type(proposed: Mapping[str, Any]) -> Any:
    return str(proposed.get("type") or "fact").strip().lower()


def _source(claim: str, cited: Any, lines: Sequence[Line], examples: str) -> int:
    """The position of the message that best supports the claim."""
    people = [at for at, line in enumerate(lines) if line["role"] == "user"]
    words = set(terms(claim))
    content = words - {term for line in lines for term in terms(line["name"])}
    stated = {at: set(terms(_QUESTION.sub(" ", lines[at]["text"]))) for at in people}
    heard = {term for at in people for term in terms(lines[at]["text"])}
    echoed = set(terms(" ".join([examples, *(line["text"] for line in lines if line["role"] != "user")])))
    # The agent repeats what it recalls and sometimes invents, and a small model copies the examples.
    if not people or ((content - heard) & echoed and not any(content & said for said in stated.values())):
        raise ValueError("no person said it")

    def support(at: int) -> tuple[bool, float, int]:
        is_speaker = set(terms(lines[at]["name"])) <= words
        overlap = share(content, stated[at]) + 0.1 * share(content, set(terms(lines[at]["text"])))
        is_cited = isinstance(cited, str) and len(cited) > 3 and same_wording(cited) in same_wording(lines[at]["text"])
        return is_cited, overlap + 0.2 * is_speaker, -at if overlap else at

    return max(people, key=support)
