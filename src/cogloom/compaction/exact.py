"""Finds the values that must survive word for word: ids, paths, dates, amounts and names."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from cogloom.compaction.sizes import clipped, tokens_in
from cogloom.core.messages import Message, text_of
from cogloom.util.words import UNSPACED, terms

ESSENTIAL, USEFUL, MINOR = 0, 1, 2
_LONGEST = 300
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_NUMBER = r"(?:\d{1,3}(?:[ .]\d{3}){1,5},\d\d?(?!\d)|\d[\d,]{0,20}(?:\.\d{1,9})?(?<!,))"
_UNIT = r"USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|dollars|euros|pounds|[mk]?g|ml|[ckm]m|[KMGT]B|ms"
_UPPER, _LOWER = ("".join(filter(kind, map(chr, range(0x41, 0x530)))) for kind in (str.isupper, str.islower))
_UNSPACED = re.compile(f"[{UNSPACED}\u3000-\u303f\uff00-\uffef]")  # They end a value.
_VALUE = re.compile(
    rf"""(?<![\w])(?:
      (?P<exact>
          [a-z]{{2,9}}://[^\s"'<>)\]]{{1,300}}(?<![.,;:!?]) | [A-Za-z]:\\[^\s"'<>]{{1,300}}(?<![.,;:!?])
        | ~?(?:/[\w.-]{{1,60}}(?:\ [\w.-]{{1,40}})?){{2,12}}(?<=\w)\.[a-z]{{2,4}}\b(?!/)
        | -?[$€£¥]\s?-?{_NUMBER}(?:\s(?:million|billion|thousand)|[kKmM]\b)?
        | -?{_NUMBER}\s?(?:%|€|(?:{_UNIT})\b)
        | {_MONTH}\ {_DAY}\b(?:,?\ \d{{4}})? | {_DAY}\ (?:of\ )?{_MONTH}(?<!\.)\b(?:,?\ \d{{4}})?
        | -?\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?(?!\w) | -\d{{2,20}}(?:\.\d+)?(?![\w-])
        | \+\d[\d\ ()-]{{6,18}}\d | \(\d{{3}}\)\ ?\d{{3}}-\d{{4}} | \d{{1,5}}(?:\ [A-Z][a-z]{{2,20}}){{2,3}}\b)
    | (?P<time>\d\d?:\d\d(?::\d\d)?(?:\ ?[AaPp][Mm]\b)?(?![\w:]))
    | (?P<name>[{_UPPER}][{_LOWER}]{{1,30}}(?:(?:[ '-]?|\ (?:of|de|van|von)\ )[{_UPPER}][{_LOWER}]{{1,30}}){{0,3}}
        (?![\w@/]|[-.]\w)
        (?:\ \d{{1,4}}\b(?![-.,:/]\w))?)
    | (?P<token>(?:~?/|\.\.?/|\#)?\w(?:[\w.@/+:=-]{{0,300}}\w)?)
    )""",
    re.X,
)
_LISTED = re.compile(r"(?:([^:;,«\n]*): )?(?:«([^»]*)»|([^«\n]+?))(, |; |$)")
# Stored threads hold these words, so they are part of the stored format.
_OUR_LISTING = re.compile(r"\[Masked\. It held: (.*)\]$|\[\.\.\. cut, but for: (.*?) \.\.\.\]")
_STARTS_SENTENCE = re.compile(r"""(?:^|[.!?\n]|^[-*\d.]+)[\s"*(-]*$""")


@dataclass(frozen=True)
class Value:
    text: str
    label: str  # Its key in JSON, or the words before it.
    rank: int


def _rank(token: str) -> int | None:
    if token.replace(".", "", 1).isdigit():
        return ESSENTIAL if len(token) >= 4 else MINOR
    if re.search(r"\d", token):
        return MINOR if re.fullmatch(r"\d{1,2}(st|nd|rd|th)|[\d:+]+", token) else ESSENTIAL
    if re.search(r"@|/.*[/.]|^[~.]*/|\w\w\.[a-z]{2,4}$", token) or (token.isupper() and len(token) >= 3):
        return ESSENTIAL
    return USEFUL if re.search(r"\w_\w|\w{4}/\w{4}|[a-z][A-Z]|\w-\w+-\w", token) else None


def _in_prose(text: str, key: str | None = None) -> Iterator[Value]:
    for ours in _OUR_LISTING.finditer(text):
        yield from read_listing(ours[1] or ours[2] or "")
    text = _UNSPACED.sub(" ", _OUR_LISTING.sub(" ", text))
    for found in _VALUE.finditer(text):
        if found["token"] and found[0].isalpha() and found[0].islower():
            continue  # Most words, so it is decided first.
        before = text[max(found.start() - 40, 0) : found.start()]
        rank: int | None = MINOR if found["time"] else ESSENTIAL if found["exact"] else None
        if found["name"]:
            is_opening = key is None and " " not in found[0] and _STARTS_SENTENCE.search(before)
            rank = None if is_opening or not terms(found[0]) else USEFUL
        elif found["token"]:
            rank = _rank(found[0])
        if rank is not None:
            words = re.findall(r"(?<![\w'])[A-Za-z]{2,}(?![\w'])", re.split(r"[.!?\n]\s|\d", before)[-1])
            yield Value(found[0], " ".join([word for word in words if terms(word)][-2:]) if key is None else key, rank)


def _in_data(data: Any, key: str, depth: int = 0) -> Iterator[Value]:
    if depth > 50:
        yield from _in_prose(json.dumps(data, ensure_ascii=False))
    elif isinstance(data, dict):
        for name, item in data.items():
            own = [value for value in _in_prose(name, key) if value.rank == ESSENTIAL]  # Some keys are ids.
            yield from own
            yield from _in_data(item, key if own else name, depth + 1)
    elif isinstance(data, list):
        for item in data:
            yield from _in_data(item, key, depth + 1)
    elif isinstance(data, str) and (len(data) > 60 or len(data.split()) > 4):
        yield from _in_prose(data)
    elif data not in (None, ""):
        text = data if isinstance(data, str) else json.dumps(data)
        least = ESSENTIAL if re.search(r"(?i:(^|_)(id|code|ref|sku|number|amount|total)s?)$|Ids?$", key) else MINOR
        yield Value(text, key, min([least, *(value.rank for value in _in_prose(text, key))]))


def values_in(text: str) -> list[Value]:
    """Each once, in order."""
    try:
        data = json.loads(text) if text.lstrip().startswith(("{", "[")) else None
        found = list(_in_prose(text) if data is None else _in_data(data, ""))
    except (ValueError, RecursionError):
        found = list(_in_prose(text))
    best: dict[str, Value] = {}
    for value in found:
        if len(value.text) <= _LONGEST and value.rank < best.setdefault(value.text, value).rank:
            best[value.text] = value
    return list(best.values())


def texts_of(message: Message) -> list[str]:
    calls = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    return [text for text in (text_of(message.get("content")), *calls) if text]


def is_in(value: str, text: str) -> bool:
    """As itself: 47 is not in 1947."""
    at = text.find(value)
    while at >= 0:
        beside = text[at - 1 : at] + text[at + len(value) : at + len(value) + 1]
        if not any(map(str.isalnum, _UNSPACED.sub("", beside))):
            return True
        at = text.find(value, at + 1)
    return False


def listing(values: Iterable[Value]) -> str:
    """Such as "id: A1, B2; city: Lyon"."""
    values = list(values)
    first = {value.label: at for at, value in reversed(list(enumerate(values)))}
    groups = groupby(sorted(values, key=lambda value: first[value.label]), lambda value: value.label)
    parts = [
        (re.sub(r"[:;,«\s]+", " ", label).strip(), ", ".join(_quoted(v.text) for v in each)) for label, each in groups
    ]
    return "; ".join(f"{label}: {listed}" if label else listed for label, listed in parts)


def _quoted(text: str) -> str:
    return f"«{' '.join(text.replace('»', ' ').split())}»" if re.search(r"[:;,](\s|$)|[«\n]|^\s|\s$", text) else text


def read_listing(text: str) -> list[Value]:
    values, label = [], ""
    for found in _LISTED.finditer(text):
        label, own = label if found[1] is None else found[1], found[2] or found[3] or " "
        ranks = [value.rank for value in _in_prose(own, label) if value.rank < MINOR]
        values.append(Value(own, label, min(ranks, default=ESSENTIAL)))
        label = label if found[4] == ", " else ""
    return values


def cost_of(value: Value, labels: set[str]) -> int:
    """What it adds to a listing that has those labels."""
    return tokens_in(f"{_quoted(value.text)}, ") + (0 if value.label in labels else tokens_in(f"{value.label}: "))


def chosen(values: list[Value], room: int) -> list[Value]:
    """The most important that fit, in their own order."""
    labels, kept = set[str](), set[Value]()
    for value in sorted(values, key=lambda value: value.rank):
        if room < 2:
            break
        if (cost := cost_of(value, labels)) <= room:
            room -= cost
            labels.add(value.label)
            kept.add(value)
    return [value for value in values if value in kept]


def condensed(text: str, tokens: int) -> str:
    """Its start and its end, with the exact values of the rest between them, in at most `tokens`."""
    if tokens_in(text) <= tokens:
        return text
    values, room = values_in(text), tokens - 12
    listed = sum(cost_of(value, set()) for value in values if value.rank < MINOR)
    for_text = max(room - listed, room // 4)
    start, end = clipped(text, for_text * 2 // 3), clipped(text, for_text // 3, from_end=True)
    missing = [value for value in values if value.text not in start and value.text not in end]
    middle = listing(chosen(missing, room - tokens_in(start) - tokens_in(end)))
    return clipped(f"{start} [... cut{f', but for: {middle}' if middle else ''} ...] {end}".strip(), tokens)
