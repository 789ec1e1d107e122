"""Reads rows from JSON, JSON Lines and CSV text, each with its place in the file."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from cogloom.util.errors import InputError
from cogloom.util.files import read_text

_TITLE_ROWS = 20
Placed = tuple[str, Any]


def json_values(text: str, path: Path) -> Iterator[Placed]:
    """One value for a JSON file, and one a line for JSON Lines."""
    decoder, blank = json.JSONDecoder(object_pairs_hook=_without_repeats), re.compile(r"\s*")
    at = counted = 0
    line = 1
    while (at := blank.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}:{error.lineno}: this is not JSON ({error.msg}, at column {error.colno}). "
                "JSON takes straight double quotes, no comments, and no comma before a closing bracket.",
                "bad-json",
            ) from None
        except (ValueError, RecursionError) as error:
            reason = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise InputError(f"{path}:{line}: {reason}.", "bad-json") from None
        yield f"{path}:{line}", value


def read_saved(path: Path, newest: int) -> Any:
    """A JSON file that Cogloom may have written, unless a newer Cogloom did."""
    data = next((value for _, value in json_values(read_text(path, 2**30), path)), None)
    if isinstance(data, dict) and isinstance(data.get("version"), int) and data["version"] > newest:
        raise InputError(f"{path} was written by a newer Cogloom. Upgrade, or make the file again.", "bad-version")
    return data


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f'"{next(name for name in names if names.count(name) > 1)}" is given twice. Keep one')
    return found


def _column(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().strip('"').strip().lower())


def csv_rows(text: str, path: Path, columns: Collection[str]) -> Iterator[Placed]:
    """By lower-case column name. The header is the first row that has one of `columns`, after any title."""
    lines = text.split("\n", _TITLE_ROWS)
    starts = (
        at for at, line in enumerate(lines[:_TITLE_ROWS]) if {*map(_column, re.split(r"[,;\t|]", line))} & {*columns}
    )
    if (offset := next(starts, None)) is None:
        if not text.strip():
            return
        raise InputError(f"{path} has no header row with a column named {next(iter(columns))}. Add one.", "bad-csv")
    body, header = "\n".join(lines[offset:]), lines[offset]
    separator = max(",;\t|", key=header.count)
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    line = offset + 1
    try:
        names = [_column(name) for name in next(reader, [])]
        if repeated := [name for name in names if name and names.count(name) > 1]:
            raise InputError(f'{path}:{line}: the column "{repeated[0]}" is there twice. Keep one.', "bad-csv")
        line = offset + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for at, cell in enumerate(cells) if at >= len(names) or not names[at]):
                message = f'a cell has no column name. Put quotes around text that holds "{separator}".'
                raise InputError(f"{path}:{line}: {message}", "bad-csv")
            if any(cell.strip() for cell in cells):
                yield f"{path}:{line}", {name: cell.strip() for name, cell in zip(names, cells, strict=False) if name}
            line = offset + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: a quote is not closed, or not doubled ({error}).", "bad-csv") from None
