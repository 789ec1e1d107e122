"""JSON values: the only kind that state, tool results and the record hold."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import orjson
import pydantic_core

MAX_BITS = 13_952  # Python does not write a much longer number as text.


def to_json(value: Any, fallback: Callable[[Any], Any] | None = None) -> Any:
    """A copy of `value` as plain JSON data. Raises ValueError where that cannot be done."""
    try:
        plain = pydantic_core.to_jsonable_python(value, fallback=fallback, inf_nan_mode="null", by_alias=True)
    except (TypeError, UnicodeError) as error:
        raise ValueError(str(error)) from error
    try:
        return orjson.loads(orjson.dumps(plain))  # Many times quicker, and it too turns NaN and infinity into None.
    except orjson.JSONEncodeError:  # A lone surrogate, a number beyond 64 bits, or very deep nesting.
        return _make_storable(plain)


def json_size(value: Any) -> float:
    """Returns about how many bytes some JSON data or models take as JSON, or infinity if they cannot be written."""
    try:
        return len(pydantic_core.to_json(value))
    except ValueError:
        return math.inf


def _make_storable(value: Any) -> Any:
    """Turns NaN and infinity into None, mends text, and refuses a number that is too long to write."""
    if isinstance(value, dict):
        return {key: _make_storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_make_storable(item) for item in value]
    if isinstance(value, float) and value - value != 0:
        return None
    if isinstance(value, int) and value.bit_length() > MAX_BITS:
        raise ValueError("a number has more than 4,200 digits")
    return well_formed(value) if isinstance(value, str) else value


def is_deeper_than(value: Any, depth: int) -> bool:
    """Whether dicts and lists are nested more than `depth` deep in a value. They may even hold themselves."""
    level = [value]
    for _ in range(depth + 1):
        holders = {id(item): item for item in level if isinstance(item, Mapping | list | tuple)}
        if not holders:
            return False
        level = []
        for holder in holders.values():
            level.extend(holder.values() if isinstance(holder, Mapping) else holder)
    return True


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which come from bad bytes or escapes and which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    """A copy of JSON data with `change` applied to each string that is not a key."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def digest(*values: Any) -> str:
    """A short name that equal values share. Stored keys are made with it, so it must never change."""
    return digest_of_json(canonical_json(values))


def canonical_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def digest_of_json(text: str) -> str:
    """Returns the `digest` of some values, given the `canonical_json` of their list."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


LEFT_OUT = "characters are left out here"


def cut_middle(text: str, length: int, kept_as: str = "") -> str:
    """Cuts the middle out of a long text, and keeps about `length` characters.

    The end of a log or a listing often matters as much as its start. `kept_as` is the id under which the whole text
    can be read.
    """
    cut = len(text) - length
    if cut <= 0:
        return text
    start = length - length // 3
    place = f" (id {kept_as}, offset {start})" if kept_as else ""
    return f"{text[:start]}\n[{cut} {LEFT_OUT}]{place}\n{text[start + cut :]}"


def shorten(text: str, length: int) -> str:
    """One line of at most `length` characters, for messages."""
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
