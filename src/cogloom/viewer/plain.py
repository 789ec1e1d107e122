"""Writes values, reasons and figures for a row of a list, where JSON and advice for the terminal are only noise."""

import json
import re
from typing import Any

from cogloom.viewer.blocks import write_number

_SENTENCE_END = re.compile(r"(?<=[.!?]) ")
_FLAG = re.compile(r"(?<!\S)--[a-z]")


def write_plainly(value: Any) -> str:
    """Writes a value on one line, as in "order: 7, items: lamp; desk"."""
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_write_inner(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "; ".join(map(write_plainly, value))
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)


def _write_inner(value: Any) -> str:
    text = write_plainly(value) or "none"
    return f"({text})" if value and isinstance(value, dict) else text


def without_flags(reason: str) -> str:
    """Leaves out of a reason any later sentence that advises a command-line flag."""
    first, *others = _SENTENCE_END.split(reason)
    return " ".join([first, *(sentence for sentence in others if not _FLAG.search(sentence))])


def write_cost(cost: float | None) -> str:
    if cost is None:
        return write_number(None)
    if 0 < cost < 0.00005:
        return "<$0.0001"
    return f"${write_number(cost, ',.2f' if cost >= 1 else '.4f')}"


def write_seconds(seconds: float | None) -> str:
    if seconds is None:
        return write_number(None)
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
