"""What an English question says about who and when, and what a message looks like it holds."""

import re
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cogloom.util.words import terms

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = re.compile(rf"\b(?:(?i:{'|'.join(name for name in _MONTHS if name != 'may')})|(?<!^)May)\b")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_ISO_MONTH = re.compile(r"\b\d{4}-(0[1-9]|1[0-2])\b")
ASKS_WHEN = re.compile(r"\b(when|how long|(what|which) (year|month|day|date|time))\b", re.I)
TELLS_WHEN = re.compile(
    r"\b(yesterday|today|tonight|tomorrow|ago|recently|(last|next|this) (night|week|weekend|month|year|summer|winter)"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day|(years|months|weeks)|(19|20)\d\d)\b",
    re.I,
)
OF_ONESELF = re.compile(r"\b(I|my|we|our)\b", re.I)


@lru_cache(maxsize=4096)
def _pattern(name: str) -> re.Pattern[str]:
    """Returns a pattern for a name. One that is also a common word, such as Will, counts only with its capital."""
    return re.compile(rf"(?<!\w){re.escape(name)}(['\u2019]s)?(?!\w)", re.I if terms(name) else 0)


def named_in(query: str, speakers: Iterable[str]) -> list[str]:
    folded = query.casefold()
    return [name for name in speakers if name.casefold() in folded and _pattern(name).search(query)]


def remove_names(names: Iterable[str], query: str) -> str:
    """Returns the query without the names, unless nothing else in it says anything.

    People address each other by name, so a name finds the messages to a person and not those by them.
    """
    rest = query
    for name in names:
        rest = _pattern(name).sub("", rest)
    return " ".join(rest.split()) if terms(rest) else query


def is_about(name: str, text: str) -> bool:
    """Whether the text speaks of a person, as in "Bob has moved", and not only to them, as in "Thanks, Bob!"."""
    return any(found[1] or re.match(r" \w", text[found.end() :]) for found in _pattern(name).finditer(text))


def in_period(query: str, times: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Returns which times fall in the months and years that the query names. All, if it names none."""
    months = [_MONTHS.index(name.lower()) for name in _MONTH.findall(query)]
    months += [int(number) - 1 for number in _ISO_MONTH.findall(query)]
    years = [int(year) - 1970 for year in _YEAR.findall(query)]
    fits = np.ones(len(times), bool)
    if months or years:
        months_since_1970 = times.astype("datetime64[s]").astype("datetime64[M]").astype(int)
        if months:
            fits &= np.isin(months_since_1970 % 12, months)
        if years:
            fits &= np.isin(months_since_1970 // 12, years)
    return fits
