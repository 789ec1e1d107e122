"""When a new fact repeats or replaces an old one. Nearness of meaning cannot tell: opposites are nearest of all."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from cogloom.core.items import Item
from cogloom.core.words import same_wording, share, terms

_NOT = re.compile(r"\b(not|cannot|no|never|anymore|any more|used to|stopped|quit)\b|n['\u2019]t\b", re.I)
_CHANGE = re.compile(
    r"\b(actually|now|instead|correction|sorry|meant|mistake|wrong|changed|switched|moved|left|these days|wait)\b", re.I
)
_ADDITION = re.compile(r"\b(also|too|as well|another|second|both)\b", re.I)
_LONG_AGO = re.compile(r"\b((19|20)\d\d|years ago|as a (child|student)|once|when)\b", re.I)
_FILLER = frozenset(terms("now currently actually still longer anymore more really doesn don isn didn cannot"))
_OPEN_TO_MANY = frozenset(terms("likes loves enjoys hates dislikes wants needs speaks plays owns knows visited"))
_ONE_AT_A_TIME = {
    "employer": r"(works?|working|employed) (at|for|by)|employer is",
    "trade": r"(works?|working) as|job is",
    "home": r"(lives?|living|based) in|moved to",
    "name": r"is (called|named)|name is",
    "age": r"is(?= \d{1,3}( years old|\.?$))",
    "day": r"is on(?= (\w+day\b|(the )?\d))",
    "car": r"drives? an?",
    "favourite": r"(?<=s )favou?rite \w+ is",
}


def _gist(text: str) -> list[str]:
    return [term for term in terms(text) if term not in _FILLER]


def says_the_same(claim: str, known: str) -> bool:
    def plain(text: str) -> list[str]:
        return [
            word
            for word in re.findall(r"\w+|[-+#%$€£<>]", text.casefold())
            if word not in ("a", "an", "the", "now", "still")
        ]

    return plain(claim) == plain(known)


def corrected_by(claim: str, said: str, named: Any, current: Sequence[Item], message: str) -> list[Item]:
    """The facts that the model names, and those that the speaker plainly took back."""
    references = [str(each) for each in (named if isinstance(named, list) else [named]) if each]
    by_model = [old for reference in references if (old := _meant(reference, current))]
    return [
        old
        for old in current
        if old.source != message
        and (_is_taken_back(claim, said, old.text) or (old in by_model and not _can_both_hold(claim, said, old.text)))
    ]


def _meant(reference: str, current: Sequence[Item]) -> Item | None:
    def likeness(fact: Item) -> float:
        if reference == fact.id or same_wording(reference) == same_wording(fact.text):
            return 2
        ours, theirs = set(terms(reference)), set(terms(fact.text))
        return min(share(ours, theirs), share(theirs, ours))

    nearest = max(current, key=likeness, default=None)
    return nearest if nearest and likeness(nearest) >= 0.75 else None


def _slot(text: str) -> tuple[str, list[str], list[str]] | None:
    """For a claim about something that a person has one of: which it is, whose, and its value."""
    for name, pattern in _ONE_AT_A_TIME.items():
        if found := re.search(rf"\b(?:{pattern})\b", text, re.I):
            which = found[0].split()[1].lower() if name == "favourite" else ""
            return name + which, _gist(text[: found.start()]), _gist(text[found.end() :])
    return None


def _is_taken_back(claim: str, said: str, old: str) -> bool:
    if _gist(claim) == _gist(old) and len(_gist(old)) > 1:
        return bool(_NOT.search(claim)) != bool(_NOT.search(old))
    ours, theirs = _slot(claim), _slot(old)
    if not ours or not theirs or ours[:2] != theirs[:2] or ours[2] == theirs[2]:
        return False
    # A word of change counts if it comes before the end of the clause that gives the new value.
    clauses = re.split(r"(?<=[.,;!?])\s", said)
    last = max((at for at, clause in enumerate(clauses) if set(ours[2]) & set(terms(clause))), default=len(clauses))
    has_changed = _CHANGE.search(" ".join(clauses[: last + 1])) or re.search(r"\bnow\b", claim)
    return bool(has_changed) and not (
        _ADDITION.search(said) or _NOT.search(f"{claim} {old}") or _LONG_AGO.search(claim)
    )


def _can_both_hold(claim: str, said: str, old: str) -> bool:
    """A weak model will say that liking jazz replaces liking tea."""
    has_changed = _NOT.search(f"{said} {claim}") or _CHANGE.search(f"{said} {claim}")
    return not has_changed and bool(_OPEN_TO_MANY.intersection(_gist(old)) or _ADDITION.search(said))
