"""Reads rows from JSON, JSON Lines, CSV and workbooks, each with its place in the file."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from cogloom.util.errors import InputError
from cogloom.util.files import read_archive, read_text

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


def _is_header(cells: Iterable[str], columns: Collection[str]) -> bool:
    """A pattern is held to the cell as it is written, so that input_* does not take the title "Input data"."""
    return any(
        _column(cell) == name or fnmatchcase(cell.strip(' "').lower(), name) for cell in cells for name in columns
    )


def csv_rows(text: str, path: Path, columns: Collection[str]) -> Iterator[Placed]:
    """By lower-case column name. The header is the first row that has one of `columns`, after any title."""
    lines = text.split("\n", _TITLE_ROWS)
    starts = (at for at, line in enumerate(lines[:_TITLE_ROWS]) if _is_header(re.split(r"[,;\t|]", line), columns))
    offset = next(starts, 0)
    separator = max(",;\t|", key=lines[offset].count)
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    reader = csv.reader(io.StringIO("\n".join(lines[offset:])), delimiter=separator, skipinitialspace=True, strict=True)

    def numbered() -> Iterator[tuple[int, list[str]]]:
        line = offset + 1
        try:
            for cells in reader:
                yield line, cells
                line = offset + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}:{line}: a quote is not closed, or not doubled ({error}).", "bad-csv") from None

    return _named(numbered(), path, columns, f'Put quotes around text that holds "{separator}".')


def sheet_rows(path: Path, columns: Collection[str]) -> Iterator[Placed]:
    """The same, of the one sheet in a workbook that has such a header."""
    try:
        sheets = {name: [list(map(_as_shown, row)) for row in rows] for name, rows in sheets_in(path)}
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not a workbook ({error}). Save it again as .xlsx, with no password.") from None
    fitting = [name for name, rows in sheets.items() if any(_is_header(row, columns) for row in rows[:_TITLE_ROWS])]
    if len(fitting) > 1:
        raise InputError(f'{path}: the sheets "{fitting[0]}" and "{fitting[1]}" could each be the one. Keep one.')
    return _named(enumerate(sheets[(fitting or list(sheets))[0]], 1), path, columns, "Give its column a name.")


def sheets_in(path: Path) -> Iterator[tuple[str, Iterator[list[Any]]]]:
    """Each sheet's name and rows, with the values that its formulas last had."""
    from openpyxl import load_workbook

    def value(cell: Any) -> Any:
        is_share = isinstance(cell.value, int | float) and "%" in cell.number_format
        return f"{cell.value * 100:.12g}%" if is_share else cell.value

    for sheet in load_workbook(read_archive(path), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # Some programs write them wrongly.
        yield sheet.title, (list(map(value, row)) for row in sheet.iter_rows())


def _as_shown(value: Any) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def _named(rows: Iterable[tuple[int, list[str]]], path: Path, columns: Collection[str], fix: str) -> Iterator[Placed]:
    names, has_text = None, False
    for line, cells in rows:
        if not any(cell.strip() for cell in cells):
            continue
        has_text = True
        if names is None and line <= _TITLE_ROWS and _is_header(cells, columns):
            names = [_column(name) for name in cells]
            if repeated := [name for name in names if name and names.count(name) > 1]:
                raise InputError(f'{path}:{line}: the column "{repeated[0]}" is there twice. Keep one.', "bad-csv")
        elif names is not None:
            unnamed = [(at, cell) for at, cell in enumerate(cells) if cell.strip() and not "".join(names[at : at + 1])]
            if any(at or not cell.isdecimal() for at, cell in unnamed):  # But for the index that pandas writes.
                raise InputError(f"{path}:{line}: a cell has no column name. {fix}", "bad-csv")
            yield f"{path}:{line}", {name: cell.strip() for name, cell in zip(names, cells, strict=False) if name}
    if names is None and has_text:
        raise InputError(f"{path} has no header row with a column named {next(iter(columns))}. Add one.", "bad-csv")
