"""Decides which of a reflection's claims become facts, where each came from, and what it corrects."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from cogloom.core.inner_context import InnerContext
from cogloom.core.items import FactType, Item
from cogloom.nodes.memory.assessors.corrections import SecondLook, named_in, says_the_same
from cogloom.util.values import as_text, digest, shorten
from cogloom.util.words import share, terms

_MAX_CLAIM = 1000
_QUESTION = re.compile(r"[^.!?\n,;]*\?")
_REPORTED_QUESTION = re.compile(r"(\w+ ){1,2}ask(ed|s) (what|who|when|where|why|how|whether|if|about)\b")
_VERB = r"(?:is|has|works|lives|likes|loves|hates|enjoys|prefers|owns|drives|speaks|plays|wants|needs|keeps) "
Line = Mapping[str, Any]


async def accepted_facts(
    proposals: Sequence[Any], lines: Sequence[Line], known: Sequence[Item], examples: str, ctx: InnerContext
) -> tuple[list[Item], list[str]]:
    """The facts in the order that they were said, and why each other claim was dropped."""
    sourced, dropped, is_small = [], [], ctx.profile == "small"
    must_quote, second_look = not is_small and not ctx.replays_first_release, SecondLook(ctx)
    for proposed in proposals:
        try:
            for claim in _parts(_claim(proposed)):
                if is_small and _REPORTED_QUESTION.match(claim):
                    raise ValueError("a question is no fact")
                if is_small and claim.startswith("I "):
                    raise ValueError("it is about the agent")
                cited = proposed.get("source") if isinstance(proposed.get("source"), str) else ""
                at = _quoted(cited, claim, lines)
                if at is None and must_quote and _letters(cited):
                    raise ValueError("its quotation is in no person's message")
                sourced.append((_likeliest(claim, lines, examples, bool(cited)) if at is None else at, claim, proposed))
        except ValueError as error:
            shown = proposed.get("claim") if isinstance(proposed, dict) else proposed
            dropped.append(f"{shorten(as_text(shown), 120)}: {error}")
    current, facts = list(known), []
    for at, claim, proposed in sorted(sourced, key=lambda entry: entry[0]):
        line = lines[at]
        if any(says_the_same(claim, fact.text) for fact in current):
            dropped.append(f"{shorten(claim, 120)}: it is already known")
            continue
        others = [old for old in current if old.source != line["id"]]
        outdated = named_in(proposed.get("supersedes"), others)
        if is_small:
            outdated = await second_look.outdated(claim, line["text"], outdated, others)
        fact = Item(
            id=digest(line["id"], claim)[:12],
            text=claim,
            type=_type(proposed),
            source=line["id"],
            thread=ctx.turn.thread,
            time=line["time"],
            supersedes=[old.id for old in outdated],
        )
        # Threads are reflected on in any order, so this may be the older of the two.
        if later := [old for old in outdated if old.source and old.time and fact.time and old.time > fact.time]:
            fact = fact.model_copy(update={"supersedes": [], "superseded_by": later[0].id})
        else:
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


def _parts(claim: str) -> list[str]:
    """Else a correction of "Ana works at Acme and likes tea" would take the tea away too."""
    subject = re.match(rf"((?:[^\W_]+ ){{1,3}}?)(?:now )?{_VERB}", claim)
    first, *others = re.split(rf",? and (?={_VERB})", claim)
    if not subject or not others or re.search(r"\b(that|who|which|because|if|when)\b", claim):
        return [claim]
    return [f"{part.rstrip('.')}." for part in (first, *(subject[1] + other for other in others))]


def _type(proposed: Mapping[str, Any]) -> Any:
    return str(proposed.get("type") or "fact").strip().lower()


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def _quoted(cited: str, claim: str, lines: Sequence[Line]) -> int | None:
    """The position of a person's message that holds the quotation, whatever its case, punctuation and gaps."""
    pieces = [piece for part in re.split(r"\.\.\.|\u2026|(?<=[.!?])\s", cited) if (piece := _letters(part))]
    said = {at: _letters(f"{line['name']} {line['text']}") for at, line in enumerate(lines) if line["role"] == "user"}
    holders = [[at for at in said if piece in said[at]] for piece in pieces]
    if not holders or not all(holders):
        return None
    whole = [at for at in holders[-1] if all(at in each for each in holders)]
    return max(whole or holders[-1], key=lambda at: _letters(lines[at]["name"]) in _letters(claim))


def _likeliest(claim: str, lines: Sequence[Line], examples: str, is_misquoted: bool) -> int:
    """For a claim with no true quotation, the position of the message that shares most words with it."""
    people = [at for at, line in enumerate(lines) if line["role"] == "user"]
    words = set(terms(claim))
    content = words - {term for line in lines for term in terms(line["name"])}
    stated = {at: set(terms(_QUESTION.sub(" ", lines[at]["text"]))) for at in people}
    heard = {term for at in people for term in terms(lines[at]["text"])}
    echoed = {term for line in lines if line["role"] != "user" for term in terms(line["text"])}
    echoed |= content if content and share(content, set(terms(examples))) > 0.5 else set()
    # The agent repeats what it recalls and sometimes invents, and a small model copies the examples.
    is_suspect = is_misquoted or (content - heard) & echoed
    if not people or (is_suspect and not any(content & said for said in stated.values())):
        raise ValueError("no person said it")

    def support(at: int) -> tuple[float, int]:
        is_speaker = set(terms(lines[at]["name"])) <= words
        overlap = share(content, stated[at]) + 0.1 * share(content, set(terms(lines[at]["text"])))
        return overlap + 0.2 * is_speaker, -at if overlap else at

    return max(people, key=support)
