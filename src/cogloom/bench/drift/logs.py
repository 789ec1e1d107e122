"""The JSONL log of one conversation: written as it goes, and read back, ours or ElizaOS's."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cogloom.util.errors import InputError
from cogloom.util.files import read_text, write_file
from cogloom.util.frozen import summarise
from cogloom.util.tabular import json_values
from cogloom.util.values import well_formed

VERSION = 1
Line = dict[str, Any]


class _Event(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, allow_inf_nan=False)


class _Start(_Event):
    version: int
    strategy: str


class _Compact(_Event):
    atTurn: int
    strategy: str
    originalTokens: int
    compactedTokens: int
    unavailable: bool = False


class _Asked(_Event):
    atTurn: int
    factId: str
    phase: Literal["pre-compact", "post-compact", "final"]


class _Probe(_Asked):
    kind: str | None = None
    expected: str
    correct: bool
    inPrompt: bool | None = None
    lost: str | None = None


class _Failed(_Asked):
    error: str


class _Summary(_Event):
    strategy: str
    totalProbes: int = Field(ge=0)
    totalCorrect: int = Field(ge=0)


_SHAPES: dict[str, type[_Event]] = {
    "start": _Start,
    "compact": _Compact,
    "probe": _Probe,
    "pre_probe": _Probe,
    "probe_error": _Failed,
    "summary": _Summary,
}


def of_kind(lines: Sequence[Line], event: str) -> list[Line]:
    return [line for line in lines if line["event"] == event]


def _text(line: Mapping[str, Any]) -> str:
    return well_formed(json.dumps(line)) + "\n"


def write(path: Path, lines: Sequence[Line]) -> None:
    write_file(path, "".join(map(_text, lines)))


def append(path: Path, line: Line) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(_text(line))


def read(path: Path) -> list[list[Line]]:
    """Its conversations, since logs may have been joined. A last line that a kill left half written is ignored."""
    text = read_text(path, 2**30)
    whole, _, last = text.rpartition("\n")
    if whole and last.startswith("{") and not last.rstrip().endswith("}"):
        text = whole
    found: list[list[Line]] = [[]]
    for place, value in json_values(text, path):
        if not isinstance(value, dict) or not isinstance(value.get("event"), str):
            raise InputError(f'{place}: this is not a drift log, in which each line is an object with an "event".')
        try:
            line = _SHAPES.get(value["event"], _Event).model_validate(value).model_dump()
        except ValidationError as error:
            raise InputError(f"{place}: this {value['event']} line is wrong: {summarise(error)}.") from None
        if line["event"] == "start" and line["version"] > VERSION:
            raise InputError(f"{place}: a newer Cogloom wrote this log. Upgrade.")
        found += [[]] if line["event"] == "start" else []
        found[-1].append(line)
        if line["event"] == "summary":
            _check_totals(place, line, of_kind(found[-1], "probe"))
            found.append([])
    if not (logs := [lines for lines in found if any(line["event"] in (*_SHAPES, "turn") for line in lines)]):
        raise InputError(f"{path} has no line of a drift log. Name a log that `cogloom bench drift` wrote.")
    return logs


def _check_totals(place: str, summary: Line, probes: Sequence[Line]) -> None:
    said, found = (summary["totalCorrect"], summary["totalProbes"]), (sum(p["correct"] for p in probes), len(probes))
    if said != found:
        raise InputError(
            f"{place}: the summary has {said[0]} of {said[1]} right, and the probe lines have {found[0]} of "
            f"{found[1]}. The log has been changed. Remove the summary to score the lines that are there."
        )
