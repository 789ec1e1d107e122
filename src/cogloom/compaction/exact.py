"""Finds the values that must survive word for word: ids, paths, dates, amounts and names."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cogloom.compaction.sizes import clip_to_tokens, tokens_in
from cogloom.core.messages import Message, text_of
from cogloom.util.words import UNSPACED, terms

# The ranks of values. A lower one matters more.
ESSENTIAL = 0
USEFUL = 1
MINOR = 2

_LONGEST = 300
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_NUMBER = r"(?:\d{1,3}(?:[ .]\d{3}){1,5},\d\d?(?!\d)|\d[\d,]{0,20}(?:\.\d{1,9})?(?<!,))"
_UNIT = r"USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|dollars|euros|pounds|[mk]?g|ml|[ckm]m|[KMGT]B|ms"
_CHARACTERS = [chr(code) for code in range(0x41, 0x530)]  # Latin, Greek and Cyrillic.
_UPPER = "".join(filter(str.isupper, _CHARACTERS))
_LOWER = "".join(filter(str.islower, _CHARACTERS))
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
_ESSENTIAL_KEY = re.compile(r"(?i:(^|_)(id|code|ref|sku|number|amount|total)s?)$|Ids?$")
_STARTS_SENTENCE = re.compile(r"""(?:^|[.!?\n]|^[-*\d.]+)[\s"*(-]*$""")


@dataclass(frozen=True)
class Value:
    text: str
    label: str  # Its key in JSON, or the words before it.
    rank: int


def values_in(text: str) -> list[Value]:
    """Returns the exact values in prose or in JSON, each once and in order."""
    try:
        data = json.loads(text) if text.lstrip().startswith(("{", "[")) else None
        found = list(_values_in_prose(text) if data is None else _values_in_data(data, ""))
    except (ValueError, RecursionError):
        found = list(_values_in_prose(text))
    best: dict[str, Value] = {}
    for value in found:
        if len(value.text) > _LONGEST:
            continue
        if value.text not in best or value.rank < best[value.text].rank:
            best[value.text] = value
    return list(best.values())


def _values_in_prose(text: str, key: str | None = None) -> Iterator[Value]:
    """Yields the values in a text. Their label is `key` if that is given, or else the words before each."""
    for ours in _OUR_LISTING.finditer(text):
        yield from read_listing(ours[1] or ours[2] or "")
    text = _UNSPACED.sub(" ", _OUR_LISTING.sub(" ", text))
    for found in _VALUE.finditer(text):
        if found["token"] and found[0].isalpha() and found[0].islower():
            continue  # Most words, so it is decided first.
        before = text[max(found.start() - 40, 0) : found.start()]
        rank: int | None
        if found["exact"]:
            rank = ESSENTIAL
        elif found["time"]:
            rank = MINOR
        elif found["name"]:
            is_opening = key is None and " " not in found[0] and _STARTS_SENTENCE.search(before)
            rank = None if is_opening or not terms(found[0]) else USEFUL
        else:
            rank = _rank_token(found[0])
        if rank is not None:
            label = _last_words_of(before) if key is None else key
            yield Value(found[0], label, rank)


def _rank_token(token: str) -> int | None:
    """Returns the rank of a run of letters, digits and signs, or None if it is an ordinary word."""
    if token.replace(".", "", 1).isdigit():
        return ESSENTIAL if len(token) >= 4 else MINOR
    if re.search(r"\d", token):
        return MINOR if re.fullmatch(r"\d{1,2}(st|nd|rd|th)|[\d:+]+", token) else ESSENTIAL
    if re.search(r"@|/.*[/.]|^[~.]*/|\w\w\.[a-z]{2,4}$", token) or (token.isupper() and len(token) >= 3):
        return ESSENTIAL
    if re.search(r"\w_\w|\w{4}/\w{4}|[a-z][A-Z]|\w-\w+-\w", token):
        return USEFUL
    return None


def _last_words_of(text: str) -> str:
    """Returns the last two words that say something, from after the text's last sentence end or digit."""
    last_stretch = re.split(r"[.!?\n]\s|\d", text)[-1]
    words = re.findall(r"(?<![\w'])[A-Za-z]{2,}(?![\w'])", last_stretch)
    meaningful = [word for word in words if terms(word)]
    return " ".join(meaningful[-2:])


def _values_in_data(data: Any, key: str, depth: int = 0) -> Iterator[Value]:
    if depth > 50:
        yield from _values_in_prose(json.dumps(data, ensure_ascii=False))
    elif isinstance(data, dict):
        for name, item in data.items():
            # Some keys are ids.
            ids_in_name = [value for value in _values_in_prose(name, key) if value.rank == ESSENTIAL]
            yield from ids_in_name
            yield from _values_in_data(item, key if ids_in_name else name, depth + 1)
    elif isinstance(data, list):
        for item in data:
            yield from _values_in_data(item, key, depth + 1)
    elif isinstance(data, str) and (len(data) > 60 or len(data.split()) > 4):
        yield from _values_in_prose(data)
    elif data not in (None, ""):
        text = data if isinstance(data, str) else json.dumps(data)
        rank_of_key = ESSENTIAL if _ESSENTIAL_KEY.search(key) else MINOR
        ranks_in_text = [value.rank for value in _values_in_prose(text, key)]
        yield Value(text, key, min([rank_of_key, *ranks_in_text]))


def texts_of(message: Message) -> list[str]:
    calls = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
    return [text for text in (text_of(message.get("content")), *calls) if text]


def is_in(value: str, text: str) -> bool:
    """Says whether the text holds the value as itself: 47 is not in 1947."""
    at = text.find(value)
    while at >= 0:
        beside = text[at - 1 : at] + text[at + len(value) : at + len(value) + 1]
        if not any(map(str.isalnum, _UNSPACED.sub("", beside))):
            return True
        at = text.find(value, at + 1)
    return False


def listing(values: Iterable[Value]) -> str:
    """Writes the values under their labels, such as "id: A1, B2; city: Lyon"."""
    by_label: dict[str, list[str]] = {}
    for value in values:
        by_label.setdefault(value.label, []).append(_quote(value.text))
    parts = []
    for label, texts in by_label.items():
        plain_label = re.sub(r"[:;,«\s]+", " ", label).strip()
        listed = ", ".join(texts)
        parts.append(f"{plain_label}: {listed}" if plain_label else listed)
    return "; ".join(parts)


def _quote(text: str) -> str:
    """Puts a value between guillemets, if a listing could not be read back otherwise."""
    if not re.search(r"[:;,](\s|$)|[«\n]|^\s|\s$", text):
        return text
    words = text.replace("»", " ").split()
    return f"«{' '.join(words)}»"


def read_listing(text: str) -> list[Value]:
    values = []
    label = ""
    for found in _LISTED.finditer(text):
        new_label, quoted, plain, separator = found.groups()
        if new_label is not None:
            label = new_label
        value_text = quoted or plain or " "
        ranks = [value.rank for value in _values_in_prose(value_text, label) if value.rank < MINOR]
        values.append(Value(value_text, label, min(ranks, default=ESSENTIAL)))
        if separator != ", ":
            label = ""
    return values


def cost_of(value: Value, labels: set[str]) -> int:
    """Returns the tokens that the value adds to a listing which already has `labels`."""
    cost = tokens_in(f"{_quote(value.text)}, ")
    if value.label not in labels:
        cost += tokens_in(f"{value.label}: ")
    return cost


def choose_values(values: list[Value], room: int) -> list[Value]:
    """Returns the most important values that a listing of `room` tokens can hold, in their own order."""
    labels: set[str] = set()
    kept: set[Value] = set()
    for value in sorted(values, key=lambda value: value.rank):
        if room < 2:
            break
        cost = cost_of(value, labels)
        if cost <= room:
            room -= cost
            labels.add(value.label)
            kept.add(value)
    return [value for value in values if value in kept]


def condense(text: str, tokens: int) -> str:
    """Shortens a text to at most `tokens`: its start and its end, with the exact values of the rest between them."""
    if tokens_in(text) <= tokens:
        return text
    values = values_in(text)
    room = tokens - 12
    for_values = sum(cost_of(value, set()) for value in values if value.rank < MINOR)
    for_text = max(room - for_values, room // 4)
    start = clip_to_tokens(text, for_text * 2 // 3)
    end = clip_to_tokens(text, for_text // 3, from_end=True)
    missing = [value for value in values if value.text not in start and value.text not in end]
    listed = listing(choose_values(missing, room - tokens_in(start) - tokens_in(end)))
    gap = f"[... cut, but for: {listed} ...]" if listed else "[... cut ...]"
    return clip_to_tokens(f"{start} {gap} {end}".strip(), tokens)
