"""Decides which of a reflection's claims become facts, where each came from, and what it corrects."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from cogloom.core.inner_context import InnerContext
from cogloom.core.items import FactType, Item, id_of_reflected
from cogloom.nodes.memory.assessors.corrections import SecondLook, named_in, plain_words, says_the_same
from cogloom.util.values import as_text, shorten
from cogloom.util.words import UNSPACED, share, specifics_in, terms, yes_or_no

_MAX_CLAIM = 1000
_LEAST_STATED = 1 / 3  # Of the words of a claim that quotes nobody.
_QUESTION = re.compile(r"[^.!?\n,;]*\?")
_REPORTED_QUESTION = re.compile(r"(\w+ ){1,2}ask(ed|s) (what|who|when|where|why|how|whether|if|about)\b")
_VERB = r"(?:is|has|works|lives|likes|loves|hates|enjoys|prefers|owns|drives|speaks|plays|wants|needs|keeps) "
Line = Mapping[str, Any]


@dataclass(frozen=True)
class SiftedClaims:
    facts: list[Item]  # In the order that they were said.
    dropped: list[str]  # Each other claim, with the reason.


@dataclass(frozen=True)
class _SourcedClaim:
    text: str
    source: int  # The position of the message that it came from.
    proposal: Mapping[str, Any]


async def sift_claims(
    proposals: Sequence[Any],
    lines: Sequence[Line],
    known: Sequence[Item],
    examples: str,
    tool_texts: Iterable[str],
    ctx: InnerContext,
) -> SiftedClaims:
    """Turns into facts the proposed claims that a person made and that are new."""
    is_small = ctx.model_profile.needs_help_with_facts
    terms_of_tools = {term for text in tool_texts for term in terms(text)} if proposals else set()
    claims = []
    dropped = []
    for proposed in proposals:
        try:
            for text in _split_claim(_read_claim(proposed)):
                source = _find_source(text, proposed, lines, known, examples, is_small=is_small)
                _require_own_words(text, source, lines, terms_of_tools)
                claims.append(_SourcedClaim(text, source, proposed))
        except ValueError as error:
            shown = proposed.get("claim") if isinstance(proposed, dict) else proposed
            dropped.append(f"{shorten(as_text(shown), 120)}: {error}")

    second_look = SecondLook(ctx)
    current = list(known)
    facts = []
    for claim in sorted(claims, key=lambda claim: claim.source):
        if any(says_the_same(claim.text, fact.text) for fact in current):
            dropped.append(f"{shorten(claim.text, 120)}: it is already known")
            continue
        line = lines[claim.source]
        others = [old for old in current if old.source != line["id"]]
        outdated = named_in(claim.proposal.get("supersedes"), others)
        if is_small:
            outdated = await second_look.find_outdated(claim.text, line["text"], outdated, others)
        fact = _make_fact(claim, line, outdated, ctx.turn.thread)
        if fact.superseded_by is None:
            current = [old for old in current if old not in outdated]
            current.append(fact)
        facts.append(fact)
    return SiftedClaims(facts, dropped)


def _make_fact(claim: _SourcedClaim, line: Line, outdated: Sequence[Item], thread: str) -> Item:
    """Returns a fact that supersedes the outdated ones or, if one of them was said later, is superseded by that."""
    fact = Item(
        id=id_of_reflected(line["id"], claim.text),
        text=claim.text,
        type=_type_of(claim.proposal),
        source=line["id"],
        thread=thread,
        time=line["time"],
        supersedes=[old.id for old in outdated],
    )
    # Threads are reflected on in any order, so this may be the older of the two.
    for old in outdated:
        if old.source and old.time and fact.time and old.time > fact.time:
            return fact.model_copy(update={"supersedes": [], "superseded_by": old.id})
    return fact


def _find_source(
    claim: str,
    proposed: Mapping[str, Any],
    lines: Sequence[Line],
    known: Sequence[Item],
    examples: str,
    *,
    is_small: bool,
) -> int:
    """Returns the position of the person's message that a claim came from, or raises ValueError to drop the claim."""
    if is_small and _REPORTED_QUESTION.match(claim):
        raise ValueError("a question is no fact")
    if is_small and claim.startswith("I "):
        raise ValueError("it is about the agent")
    cited = proposed.get("source")
    if not isinstance(cited, str):
        cited = ""
    at = _find_quotation(cited, claim, lines)
    if at is not None:
        return at
    if _words(cited) and not is_small:
        raise ValueError("its quotation is in no person's message")
    at = _find_correction(claim, lines, named_in(proposed.get("supersedes"), known))
    if at is not None:
        return at
    return _find_likeliest_source(claim, lines, examples)


def _read_claim(proposed: Any) -> str:
    """Returns a proposal's claim on one line, or raises ValueError to drop it."""
    claim = proposed.get("claim") if isinstance(proposed, dict) else None
    if not isinstance(claim, str) or not re.search(r"\w", claim) or len(claim) > _MAX_CLAIM:
        raise ValueError("it has no claim of a usable length")
    if _type_of(proposed) not in get_args(FactType):
        raise ValueError("its type is not fact, opinion or status")
    for flag, reason in (("already_known", "it is already known"), ("in_bio", "it is in the agent's bio")):
        if str(proposed.get(flag)).lower() == "true":
            raise ValueError(reason)
    return " ".join(claim.split())


def _split_claim(claim: str) -> list[str]:
    """Splits a claim that says several things of one subject.

    Else a correction of "Ana works at Acme and likes tea" would take the tea away too.
    """
    subject = re.match(rf"((?:[^\W_]+ ){{1,3}}?)(?:now )?{_VERB}", claim)
    first, *others = re.split(rf",? and (?={_VERB})", claim)
    if not subject or not others or re.search(r"\b(that|who|which|because|if|when)\b", claim):
        return [claim]
    parts = [first, *(subject[1] + other for other in others)]
    return [f"{part.rstrip('.')}." for part in parts]


def _type_of(proposed: Mapping[str, Any]) -> Any:
    return str(proposed.get("type") or "fact").strip().lower()


def _words(text: str) -> str:
    """Returns a text's words in one case, each between spaces. In a script without spaces, each sign is a word."""
    folded = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    words = re.findall(f"[{UNSPACED}]|[^\\W_{UNSPACED}]+", folded)
    return f" {' '.join(words)} " if words else ""


def _find_quotation(cited: str, claim: str, lines: Sequence[Line]) -> int | None:
    """Returns the position of a person's message that holds the quotation's words, whatever their case and gaps."""
    pieces = [_words(part) for part in re.split(r"\.\.\.|\u2026|(?<=[.!?])\s", cited)]
    by_people = {
        at: _words(f"{line['name']} {line['text']}") for at, line in enumerate(lines) if line["role"] == "user"
    }
    # For each piece of the quotation, the positions of the messages that hold it.
    holders = [[at for at in by_people if piece in by_people[at]] for piece in pieces if piece]
    if not holders or not all(holders):
        return None
    holding_all = [at for at in holders[-1] if all(at in positions for positions in holders)]
    at = max(holding_all or holders[-1], key=lambda at: _words(lines[at]["name"]) in _words(claim))
    says_more_than_a_name = set(terms(cited)) - set(terms(lines[at]["name"]))
    if says_more_than_a_name or _words(cited) == _words(lines[at]["text"]):
        return at
    return None


def _find_correction(claim: str, lines: Sequence[Line], outdated: Sequence[Item]) -> int | None:
    """Returns the position of a person's message that has every word by which a claim differs from what it corrects."""
    news = set(plain_words(claim)).difference(*(plain_words(old.text) for old in outdated))
    if not outdated or not news:
        return None
    for at, line in enumerate(lines):
        if line["role"] == "user" and news <= set(plain_words(_QUESTION.sub(" ", line["text"]))):
            return at
    return None


def _find_likeliest_source(claim: str, lines: Sequence[Line], examples: str) -> int:
    """Returns the position of the message that states most of a claim which has no true quotation.

    Raises ValueError unless people have stated the claim's names and numbers, and a third of its words.
    """
    people = [at for at, line in enumerate(lines) if line["role"] == "user"]
    words = set(terms(claim))
    content = _content_of(claim, lines)
    stated = {at: set(terms(_QUESTION.sub(" ", lines[at]["text"]))) for at in people}
    all_stated = {term for stated_terms in stated.values() for term in stated_terms}
    is_copied = share(content, set(terms(examples))) > share(content, all_stated)  # As a small model does.
    if not content or is_copied or share(content, all_stated) < _LEAST_STATED:
        raise ValueError("no person said it")
    if not specifics_in(claim) & content <= all_stated:
        raise ValueError("no person said it")

    def support(at: int) -> tuple[float, int]:
        is_speaker = set(terms(lines[at]["name"])) <= words
        overlap = share(content, stated[at]) + 0.1 * share(content, set(terms(lines[at]["text"])))
        score = overlap + 0.2 if is_speaker else overlap
        # Of equals, the first message that states it wins, or else the last of all.
        return score, -at if overlap else at

    return max(people, key=support)


def _require_own_words(claim: str, at: int, lines: Sequence[Line], terms_of_tools: set[str]) -> None:
    """Raises ValueError if a claim's substance comes from a tool's text, whatever message it quotes."""
    heard = {term for line in lines if line["role"] == "user" for term in terms(line["text"])}
    if at and lines[at - 1]["role"] != "user" and yes_or_no(re.split(r"[,.!]", lines[at]["text"])[0]):
        questions = _QUESTION.findall(lines[at - 1]["text"])
        if questions:
            heard.update(terms(questions[-1]))  # They said yes to that.
    content = _content_of(claim, lines)
    borrowed = (content & terms_of_tools) - heard
    if borrowed & specifics_in(claim) or len(borrowed) > len(content & heard):
        raise ValueError("it comes from a tool, and no person said it")


def _content_of(claim: str, lines: Sequence[Line]) -> set[str]:
    """Returns a claim's terms, without the speakers' names and the word that it begins with, which is its subject."""
    names = {term for line in lines for term in terms(line["name"])}
    content = set(terms(claim)) - names
    if " " in claim:
        content -= set(terms(claim.split()[0]))
    return content
