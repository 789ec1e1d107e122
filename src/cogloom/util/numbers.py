"""Writes each number of a text in one form, so that "2.50", "two hundred" and "5 million" compare as numbers."""

from decimal import Decimal
from functools import cache

import regex as re

compiled = cache(re.compile)  # The module's own cache is slow to look in.
NUMBER = r"(?:(?<![\p{Latin}\p{Cyrillic}\p{Greek}\d.)])-)?\d+(?:\.\d+)*"
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ONES = {name: n for n, name in enumerate([*_SMALL.split(), "seventeen", "eighteen", "nineteen"])}
_NAMED = _ONES | {name: 10 * n for n, name in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SCALES |= dict.fromkeys(("millionen", "millions", "millones", "млн"), 10**6) | {"万": 10**4, "亿": 10**8, "億": 10**8}
_SHORT = {"k": "thousand", "K": "thousand", "M": "million", "bn": "billion"}
_ANY_TEN = "|".join(_TENS.split())
_ONE_TO_NINE = "|".join(list(_ONES)[1:10])
_UNDER_20 = "|".join(_ONES)
_UNDER_100 = rf"(?:(?:{_ANY_TEN})(?:[ -](?:{_ONE_TO_NINE})\b)?|{_UNDER_20})\b"
_DIGITS = r"(?<![\d.])\d{1,20}(?:\.\d{1,20})?(?!\.?\d)"
_WRITTEN = re.compile(rf"(?:{_DIGITS}|\b{_UNDER_100})(?: (?:{'|'.join(_SCALES)})\b(?:(?: and)? {_UNDER_100})?){{0,8}}")


def with_digits(text: str) -> str:
    """Returns a text in lower case, with each of its numbers in digits.

    Digits alone are left as they are, since 007 and 1.10 may be no quantities.
    """
    text = compiled(r"(?<=\d)(?:(?:[kKM]|bn)\b|[万亿億])").sub(_spell_scale, text).casefold()
    text = compiled(r"(?<=\d)(?:,(?=\d{3}(?!\d))|\.(?=(?:\d{3}\.)*\d{3},\d)| (?=000\b))").sub("", text)  # Thousands.
    text = compiled(r"(?<![\d,.(\[])(\d+),(\d\d?)(?![,.]?\d|[)\]])").sub(r"\1.\2", text)  # A decimal comma.
    text = compiled(r"(?<![\p{L}\d.])\.(?=\d)").sub("0.", text)  # .5 is 0.5.
    return _WRITTEN.sub(_as_digits, text)


def shortest(word: str) -> str:
    """Drops the zeros that end a decimal, so that 2.50 is 2.5. Any other word is left as it is."""
    if word.count(".") == 1 and word[-1] == "0":
        return word.rstrip("0").rstrip(".")
    return word


def _spell_scale(suffix: re.Match[str]) -> str:
    return f" {_SHORT.get(suffix[0], suffix[0])} "


def _as_digits(found: re.Match[str]) -> str:
    if compiled(r"0\d").match(found[0]) or found[0].replace(".", "").isdigit():
        return found[0]
    total = Decimal(0)
    part = Decimal(0)  # What the next scale multiplies.
    for word in compiled(r"[\d.]+|(?!and)\b\p{L}+").findall(found[0]):
        if word == "hundred":
            part *= 100
        elif word in _SCALES:
            total += part * _SCALES[word]
            part = Decimal(0)
        else:
            part += Decimal(_NAMED.get(word, word))
    return format((total + part).normalize(), "f")
