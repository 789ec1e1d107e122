"""Reduces text to the words that carry its meaning, for searching and for comparing."""

import re
import threading
import unicodedata
from functools import cache, lru_cache
from typing import Any

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f"
_WORD = re.compile(f"[{UNSPACED}]+|[^\\W_{UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_COMMON = frozenset(
    """a about after also am an and any are as at be been before being both but by can could did do does
    for from had has have he her him his how i if in into is it its me my no not of on or our s she
    should so some such t than that the their them then there these they this those to us was we were
    what when where which while who whom whose why will with would yes you your""".split()  # noqa: SIM905
)
# Numbers, and capitalised words that do not merely open a sentence.
_SPECIFIC = re.compile(r"\w*\d[\w,]*|(?<![.!?:\n] )(?<!\n)(?<!^)\b[A-Z]\w+")
_stemming = threading.Lock()


def terms(text: str) -> list[str]:
    """Stems of the uncommon words, in order. Scripts written without spaces give overlapping pairs."""
    folded = unicodedata.normalize("NFKD", _THOUSANDS.sub("", text)).casefold()
    found: list[str] = []
    for word in _WORD.findall(unicodedata.normalize("NFC", _ACCENTS.sub("", folded))):
        if _IS_UNSPACED.match(word):
            found += [word[start : start + 2] for start in range(max(1, len(word) - 1))]
        elif word not in _COMMON:
            found.append(_stem(word))
    return found


def specifics_in(text: str) -> set[str]:
    """Returns the stems of a text's numbers and names."""
    return set(terms(" ".join(_SPECIFIC.findall(text.strip()))))


def share(wanted: set[str], present: set[str]) -> float:
    """How much of `wanted` is present. Nothing wanted is wholly present."""
    return len(wanted & present) / len(wanted) if wanted else 1.0


def same_wording(text: str) -> str:
    """A key on which two texts agree if they differ only in case, spacing and closing punctuation."""
    return " ".join(text.casefold().split()).rstrip(".?! ")


@lru_cache(maxsize=200_000)
def _stem(word: str) -> str:
    with _stemming:
        return str(_stemmer().stemWord(word))


@cache
def _stemmer() -> Any:
    import snowballstemmer

    return snowballstemmer.stemmer("english")


_YES = frozenset(
    """yes y yeah yep yup sure ok okay approve approved confirm confirmed correct right proceed ahead
    ja oui sí si sim да はい 是 是的 好 好的 네""".split()  # noqa: SIM905
)
_NO = frozenset("no n nope reject rejected cancel stop don nein non não нет いいえ 不 不要 아니요".split())  # noqa: SIM905
_POLITE = re.compile(
    r"\b(please|thanks|thank you|go|(do|run) it|that is|that\Ws|i|again|bitte|danke|por favor)\b|\Wt\b"
)


def yes_or_no(text: str) -> bool | None:
    """Returns True for a plain yes and False for a plain no. Anything that says more, such as "yes, but", is None."""
    words = set(re.findall(r"\w+", _POLITE.sub(" ", text.casefold())))
    if not words or "?" in text:
        return None
    if words <= _YES:
        return True
    if words <= _NO:
        return False
    return None
