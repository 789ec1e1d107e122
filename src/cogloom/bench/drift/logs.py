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


def _format_line(line: Mapping[str, Any]) -> str:
    return well_formed(json.dumps(line)) + "\n"


def write(path: Path, lines: Sequence[Line]) -> None:
    write_file(path, "".join(map(_format_line, lines)))


def append(path: Path, line: Line) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(_format_line(line))


def read(path: Path) -> list[list[Line]]:
    """Returns the lines of each conversation in a file, which may be several logs joined."""
    text = _drop_half_line(read_text(path, 2**30))
    conversations: list[list[Line]] = [[]]
    for place, value in json_values(text, path):
        line = _parse_line(value, place)
        if line["event"] == "start":
            conversations.append([])
        conversations[-1].append(line)
        if line["event"] == "summary":
            _check_totals(place, line, of_kind(conversations[-1], "probe"))
            conversations.append([])
    logs = [lines for lines in conversations if _has_known_event(lines)]
    if not logs:
        raise InputError(f"{path} has no line of a drift log. Name a log that `cogloom bench drift` wrote.")
    return logs


def _drop_half_line(text: str) -> str:
    """Drops a last line that a kill left half written."""
    earlier, _, last = text.rpartition("\n")
    if earlier and last.startswith("{") and not last.rstrip().endswith("}"):
        return earlier
    return text


def _parse_line(value: Any, place: str) -> Line:
    if not isinstance(value, dict) or not isinstance(value.get("event"), str):
        raise InputError(f'{place}: this is not a drift log, in which each line is an object with an "event".')
    try:
        line = _SHAPES.get(value["event"], _Event).model_validate(value).model_dump()
    except ValidationError as error:
        raise InputError(f"{place}: this {value['event']} line is wrong: {summarise(error)}.") from None
    if line["event"] == "start" and line["version"] > VERSION:
        raise InputError(f"{place}: a newer Cogloom wrote this log. Upgrade.")
    return line


def _has_known_event(lines: Sequence[Line]) -> bool:
    return any(line["event"] in (*_SHAPES, "turn") for line in lines)


def _check_totals(place: str, summary: Line, probes: Sequence[Line]) -> None:
    correct = sum(probe["correct"] for probe in probes)
    if summary["totalCorrect"] != correct or summary["totalProbes"] != len(probes):
        raise InputError(
            f"{place}: the summary has {summary['totalCorrect']} of {summary['totalProbes']} right, "
            f"and the probe lines have {correct} of {len(probes)}. "
            "The log has been changed. Remove the summary to score the lines that are there."
        )
