"""Finds what a model meant to say among what it wrote."""

import json
import re
from typing import Any

from cogloom.util.values import to_json

_THINK_TAGS = ("think", "thinking", "reasoning")
_OPENING = re.compile(rf"\s*<({'|'.join(_THINK_TAGS)})>")
_CLOSING = re.compile(r"^</think>[ \t]*\n\s*", re.M)
_OBJECT_START = re.compile(r'\{\s*["}]')
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}]', re.S)
_MAX_CANDIDATES = 2000


def without_thinking(text: str) -> str:
    """Drops a leading think block. Tags further in are content, and stay."""
    if opened := _OPENING.match(text):
        return text[opened.end() :].partition(f"</{opened[1]}>")[2].lstrip()
    if "<think>" in text:
        return text
    # Some chat templates open the block themselves, so that the reply only closes it.
    return _CLOSING.split(text, maxsplit=1)[-1]


def may_be_thinking(text: str) -> bool:
    """Tells whether a reply that begins with this text could still turn out to open with a think block."""
    return any(f"<{tag}>".startswith(text.lstrip()) for tag in _THINK_TAGS)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")


_decoder = json.JSONDecoder(strict=False, parse_constant=_refuse)


def final_object(text: str) -> dict[str, Any]:
    """Returns the last whole JSON object in a text, be it bare, fenced or in prose. Raises ValueError if none is."""
    found: dict[str, Any] | None = None
    fault = "there is no JSON object in it"
    position = 0
    for _ in range(_MAX_CANDIDATES):
        start = _OBJECT_START.search(text, position)
        if not start:
            break
        try:
            latest, position = _decoder.raw_decode(text, start.start())
            found = latest or found or {}  # A bare {} in the prose that follows is no correction.
        except (ValueError, RecursionError) as error:
            # An object inside a broken one, or a draft before it, must not pass for the answer.
            found = None
            fault = f"its JSON is broken ({error})"
            position = _end_of_braces(text, start.start())
    else:
        raise ValueError("it holds too many JSON objects")
    if found is None:
        raise ValueError(fault)
    return dict(to_json(found))


def whole_value(text: str) -> Any:
    """Reads a text as one JSON value of any kind, bare or fenced. Raises ValueError if it is anything more."""
    unfenced = re.sub(r"\A```\w*\n(.*)```\Z", r"\1", text.strip(), flags=re.S)
    try:
        return to_json(_decoder.decode(unfenced))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _end_of_braces(text: str, start: int) -> int:
    depth = 0
    for token in _STRING_OR_BRACE.finditer(text, start):
        if token[0] == "{":
            depth += 1
        elif token[0] == "}":
            depth -= 1
        if depth == 0:
            return token.end()
    return len(text)
