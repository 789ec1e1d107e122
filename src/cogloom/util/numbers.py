"""Writes each number of a text in one form, so that "2.50", "two hundred" and "5 million" compare as numbers."""

from decimal import Decimal

import regex as re

NUMBER = r"(?:(?<![\w.])-)?\d+(?:\.\d+)*"
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ONES = {name: n for n, name in enumerate([*_SMALL.split(), "seventeen", "eighteen", "nineteen"])}
_NAMED = _ONES | {name: 10 * n for n, name in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_UNDER_100 = rf"(?:(?:{'|'.join(_TENS.split())})(?:[ -](?:{'|'.join(list(_ONES)[1:10])})\b)?|{'|'.join(_ONES)})\b"
_DIGITS = r"(?<![\d.])\d{1,20}(?:\.\d{1,20})?(?!\.?\d)"
_WRITTEN = re.compile(rf"(?:{_DIGITS}|\b{_UNDER_100})(?: (?:{'|'.join(_SCALES)})\b(?:(?: and)? {_UNDER_100})?){{0,8}}")


def with_digits(text: str) -> str:
    """Of a text in lower case. What is no quantity, such as 007 or 1.2.3, is left as it is."""
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"(?<![\d,.])(\d+),(\d\d?)(?![,.]?\d)", r"\1.\2", text)  # A decimal comma.
    return _WRITTEN.sub(_as_digits, re.sub(r"(?<![\w.])\.(?=\d)", "0.", text))


def _as_digits(found: re.Match[str]) -> str:
    if re.match(r"0\d", found[0]) or found[0].isdigit():
        return found[0]
    total = part = Decimal(0)
    for word in re.findall(r"[\d.]+|(?!and)\b[a-z]+", found[0]):
        if word == "hundred":
            part *= 100
        elif word in _SCALES:
            total, part = total + part * _SCALES[word], Decimal(0)
        else:
            part += Decimal(_NAMED.get(word, word))
    return format((total + part).normalize(), "f")
