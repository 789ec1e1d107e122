"""Cuts a long text into passages, and picks the part of one that bears on a question."""

import re

from cogloom.util.words import terms

PASSAGE_CHARACTERS = 900
# Where a text that is too long is best cut, in order of preference.
_SEAMS = (
    re.compile(r"\n\s*\n"),
    re.compile(r"(?<=[.!?])\s+|(?<=[。\uff01\uff1f])"),
    re.compile(r"\n"),
    re.compile(r"\s"),
)


def split(text: str, level: int = 0) -> list[str]:
    """Passages of at most PASSAGE_CHARACTERS that together hold all of the text's words, in order."""
    text = text.strip()
    if len(text) <= PASSAGE_CHARACTERS:
        return [text] if text else []
    if level == len(_SEAMS):
        return [text[start : start + PASSAGE_CHARACTERS] for start in range(0, len(text), PASSAGE_CHARACTERS)]
    passages: list[str] = []
    cuts = [seam.end() for seam in _SEAMS[level].finditer(text)]
    start = 0
    end = 0
    for cut in [*cuts, len(text)]:
        if cut - start > PASSAGE_CHARACTERS:
            passages += split(text[start:end], level + 1)
            start = end
        end = cut
    return passages + split(text[start:], level + 1)


def excerpt(text: str, question: str) -> str:
    """The whole of a short text, or else the passage that shares most words with the question, on one line."""
    wanted = set(terms(question[:2000]))
    passages = split(text)
    best = max(passages, key=lambda passage: len(wanted.intersection(terms(passage))), default="")
    return " ".join(best.split())
