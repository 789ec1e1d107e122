"""`read_record`, the tool by which a model reads what was cut from a result, or compacted away."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cogloom.core.messages import ToolInfo
from cogloom.core.tool_result import id_of
from cogloom.util.errors import ToolError

READ_RECORD = ToolInfo(
    "read_record",
    "Reads what is left out of a result, or was compacted out of this conversation. Give `find` to search all "
    "earlier calls, results and messages for exact words, `id` and `offset` to read on from there, or `id` and `find`.",
    {
        "type": "object",
        "properties": {
            "find": {"type": "string"},
            "id": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0},
        },
        "additionalProperties": False,
    },
    idempotent=True,
    read_only=True,
)
_AROUND = 200  # Characters on each side of a match.
_FOR_REMARKS = 150


@dataclass(frozen=True)
class KeptText:
    """A whole result or message."""

    heading: str  # The call, or who said it.
    text: str


def read_kept(kept: Sequence[KeptText], characters: int, find: str = "", id: str = "", offset: int = 0) -> str:
    """Returns at most so many characters: a page of one text, or the places that have some words, newest first."""
    room = max(characters - _FOR_REMARKS, _FOR_REMARKS)
    if id:
        kept = [each for each in kept if id_of(each.text) == id][-1:]
        if not kept:
            raise ToolError(f'nothing has the id "{id}". Search with `find` alone.')
    if find:
        return _matches(kept, find, offset if id else 0, room)
    if not id:
        raise ToolError("give `find`, `id` or both.")
    text = kept[0].text
    end = offset + room
    if end < len(text):
        return f"{text[offset:end]}\n[It goes on at offset {end} of {len(text)}]"
    return text[offset:] or f"It ends at offset {len(text)}."


def _matches(kept: Sequence[KeptText], find: str, offset: int, room: int) -> str:
    pattern = re.compile(re.escape(find), re.IGNORECASE)
    pieces: list[str] = []
    for each in dict.fromkeys(reversed(kept)):
        for start, end in _places(each, pattern, offset):
            piece = f"[{each.heading}: id {id_of(each.text)}, offset {start}]\n{each.text[start:end]}\n"
            if len(piece) > room:
                return "".join(pieces or [piece[:room]]) + "[There is more. Search for something narrower.]"
            pieces.append(piece)
            room -= len(piece)
    return "".join(pieces) or "Nothing in the record has those exact words."


def _places(kept: KeptText, pattern: re.Pattern[str], offset: int) -> list[tuple[int, int]]:
    places: list[tuple[int, int]] = []
    for match in pattern.finditer(kept.text, offset):
        if not places or match.end() > places[-1][1]:
            places.append((max(match.start() - _AROUND, 0), match.end() + _AROUND))
    if not places and pattern.search(kept.heading):
        return [(0, 2 * _AROUND)]
    return places
