"""Decides which of a reflection's claims become facts, where each came from, and what it corrects."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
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


async def accepted_facts(
    proposals: Sequence[Any],
    lines: Sequence[Line],
    known: Sequence[Item],
    examples: str,
    tool_texts: Iterable[str],
    ctx: InnerContext,
) -> tuple[list[Item], list[str]]:
    """The facts in the order that they were said, and why each other claim was dropped."""
    sourced, dropped, is_small = [], [], ctx.profile == "small"
    second_look = SecondLook(ctx)
    of_tools = {term for text in tool_texts for term in terms(text)} if proposals else set()
    for proposed in proposals:
        try:
            for claim in _parts(_claim(proposed)):
                if is_small and _REPORTED_QUESTION.match(claim):
                    raise ValueError("a question is no fact")
                if is_small and claim.startswith("I "):
                    raise ValueError("it is about the agent")
                cited = proposed.get("source") if isinstance(proposed.get("source"), str) else ""
                at = _quoted(cited, claim, lines)
                if at is None and _words(cited) and not is_small:
                    raise ValueError("its quotation is in no person's message")
                if at is None:
                    at = _correcting(claim, lines, named_in(proposed.get("supersedes"), known))
                if at is None:
                    at = _likeliest(claim, lines, examples)
                _require_own_words(claim, at, lines, of_tools)
                sourced.append((at, claim, proposed))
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
            id=id_of_reflected(line["id"], claim),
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


def _words(text: str) -> str:
    """Returns a text's words in one case, each between spaces. In a script without spaces, each sign is a word."""
    folded = re.sub("['\u2019]", "", unicodedata.normalize("NFKC", text).casefold())
    words = re.findall(f"[{UNSPACED}]|[^\\W_{UNSPACED}]+", folded)
    return f" {' '.join(words)} " if words else ""


def _quoted(cited: str, claim: str, lines: Sequence[Line]) -> int | None:
    """Returns the position of a person's message that holds the quotation's words, whatever their case and gaps."""
    pieces = [piece for part in re.split(r"\.\.\.|\u2026|(?<=[.!?])\s", cited) if (piece := _words(part))]
    said = {at: _words(f"{line['name']} {line['text']}") for at, line in enumerate(lines) if line["role"] == "user"}
    holders = [[at for at in said if piece in said[at]] for piece in pieces]
    if not holders or not all(holders):
        return None
    whole = [at for at in holders[-1] if all(at in each for each in holders)]
    at = max(whole or holders[-1], key=lambda at: _words(lines[at]["name"]) in _words(claim))
    says_something = set(terms(cited)) - set(terms(lines[at]["name"])) or _words(cited) == _words(lines[at]["text"])
    return at if says_something else None


def _correcting(claim: str, lines: Sequence[Line], outdated: Sequence[Item]) -> int | None:
    """Returns the position of a person's message that has every word by which a claim differs from what it corrects."""
    news = set(plain_words(claim)).difference(*(plain_words(old.text) for old in outdated))
    for at, line in enumerate(lines) if outdated and news else ():
        if line["role"] == "user" and news <= set(plain_words(_QUESTION.sub(" ", line["text"]))):
            return at
    return None


def _likeliest(claim: str, lines: Sequence[Line], examples: str) -> int:
    """Returns the position of the message that states most of a claim which has no true quotation.

    Raises ValueError if no message states enough of it.
    """
    people = [at for at, line in enumerate(lines) if line["role"] == "user"]
    words = set(terms(claim))
    content = _content_of(claim, lines)
    stated = {at: set(terms(_QUESTION.sub(" ", lines[at]["text"]))) for at in people}
    all_stated = {term for each in stated.values() for term in each}
    is_copied = share(content, set(terms(examples))) > share(content, all_stated)  # As a small model does.
    if not content or is_copied or share(content, all_stated) < _LEAST_STATED:
        raise ValueError("no person said it")
    if not specifics_in(claim) & content <= all_stated:
        raise ValueError("no person said it")

    def support(at: int) -> tuple[float, int]:
        is_speaker = set(terms(lines[at]["name"])) <= words
        overlap = share(content, stated[at]) + 0.1 * share(content, set(terms(lines[at]["text"])))
        return overlap + 0.2 * is_speaker, -at if overlap else at

    return max(people, key=support)


def _require_own_words(claim: str, at: int, lines: Sequence[Line], of_tools: set[str]) -> None:
    """Raises ValueError if a claim's substance comes from a tool's text, whatever message it quotes."""
    heard = {term for line in lines if line["role"] == "user" for term in terms(line["text"])}
    if at and lines[at - 1]["role"] != "user" and yes_or_no(re.split(r"[,.!]", lines[at]["text"])[0]):
        heard.update(terms(" ".join(_QUESTION.findall(lines[at - 1]["text"])[-1:])))  # They said yes to that.
    content = _content_of(claim, lines)
    borrowed = (content & of_tools) - heard
    if borrowed & specifics_in(claim) or len(borrowed) > len(content & heard):
        raise ValueError("it comes from a tool, and no person said it")


def _content_of(claim: str, lines: Sequence[Line]) -> set[str]:
    """Returns a claim's terms, without the speakers' names and the word that it begins with, which is its subject."""
    names = {term for line in lines for term in terms(line["name"])}
    return set(terms(claim)) - names - set(terms(claim.split()[0]) if " " in claim else ())
