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
_BLANK = re.compile(r"\s*")
Placed = tuple[str, Any]


def json_values(text: str, path: Path) -> Iterator[Placed]:
    """Yields the one value of a JSON file, or each value of JSON Lines, with its place."""
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_repeated_keys)
    start = _skip_blanks(text, 0)
    line = 1 + text.count("\n", 0, start)
    while start < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}:{error.lineno}: this is not JSON ({error.msg}, at column {error.colno}). "
                "JSON takes straight double quotes, no comments, and no comma before a closing bracket.",
                "bad-json",
            ) from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}.", "bad-json") from None
        except RecursionError:
            raise InputError(f"{path}:{line}: it is nested too deeply.", "bad-json") from None
        yield f"{path}:{line}", value
        next_start = _skip_blanks(text, end)
        line += text.count("\n", start, next_start)
        start = next_start


def _skip_blanks(text: str, start: int) -> int:
    return _BLANK.match(text, start).end()  # type: ignore[union-attr]


def read_saved(path: Path, newest: int) -> Any:
    """Reads a JSON file that Cogloom may have written. Raises InputError if its version is above `newest`."""
    data = next((value for _, value in json_values(read_text(path, 2**30), path)), None)
    if isinstance(data, dict) and isinstance(data.get("version"), int) and data["version"] > newest:
        raise InputError(f"{path} was written by a newer Cogloom. Upgrade, or make the file again.", "bad-version")
    return data


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        names = [name for name, _ in pairs]
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f'"{repeated}" is given twice. Keep one')
    return mapping


def _column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().strip('"').strip().lower())


def _is_header(cells: Iterable[str], columns: Collection[str]) -> bool:
    """Whether a row names one of `columns`, which may be patterns.

    A pattern is held to the cell as it is written, so that input_* does not take the title "Input data".
    """
    for cell in cells:
        name = _column_name(cell)
        as_written = cell.strip(' "').lower()
        if any(name == column or fnmatchcase(as_written, column) for column in columns):
            return True
    return False


def _find_header_line(lines: list[str], columns: Collection[str]) -> int:
    for at, line in enumerate(lines[:_TITLE_ROWS]):
        if _is_header(re.split(r"[,;\t|]", line), columns):
            return at
    return 0


def csv_rows(text: str, path: Path, columns: Collection[str]) -> Iterator[Placed]:
    """Returns the rows of a CSV file, each as a dict by lower-case column name.

    The header is the first row that has one of `columns`, after any title.
    """
    lines = text.split("\n", _TITLE_ROWS)
    offset = _find_header_line(lines, columns)
    separator = max(",;\t|", key=lines[offset].count)
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    reader = csv.reader(io.StringIO("\n".join(lines[offset:])), delimiter=separator, skipinitialspace=True, strict=True)

    def number_rows() -> Iterator[tuple[int, list[str]]]:
        line = offset + 1
        try:
            for cells in reader:
                yield line, cells
                line = offset + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}:{line}: a quote is not closed, or not doubled ({error}).", "bad-csv") from None

    return _name_cells(number_rows(), path, columns, f'Put quotes around text that holds "{separator}".')


def sheet_rows(path: Path, columns: Collection[str]) -> Iterator[Placed]:
    """Returns the rows of the one sheet of a workbook whose header has one of `columns`, as `csv_rows` does."""
    try:
        sheets = {name: [list(map(_format_cell, row)) for row in rows] for name, rows in sheets_in(path)}
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not a workbook ({error}). Save it again as .xlsx, with no password.") from None
    fitting = [name for name, rows in sheets.items() if any(_is_header(row, columns) for row in rows[:_TITLE_ROWS])]
    if len(fitting) > 1:
        raise InputError(f'{path}: the sheets "{fitting[0]}" and "{fitting[1]}" could each be the one. Keep one.')
    candidates = fitting or list(sheets)
    return _name_cells(enumerate(sheets[candidates[0]], 1), path, columns, "Give its column a name.")


def sheets_in(path: Path) -> Iterator[tuple[str, Iterator[list[Any]]]]:
    """Yields each sheet's name and rows, with the values that its formulas last had."""
    from openpyxl import load_workbook

    for sheet in load_workbook(read_archive(path), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # Some programs write them wrongly.
        yield sheet.title, (list(map(_read_cell, row)) for row in sheet.iter_rows())


def _read_cell(cell: Any) -> Any:
    if isinstance(cell.value, int | float) and "%" in cell.number_format:
        return f"{cell.value * 100:.12g}%"
    return cell.value


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.15g}"
    return str(value)


def _name_cells(
    rows: Iterable[tuple[int, list[str]]], path: Path, columns: Collection[str], fix: str
) -> Iterator[Placed]:
    """Yields each row below the header as a dict by column name. `fix` is the advice for a cell that has none."""
    names = None
    has_text = False
    for line, cells in rows:
        if not any(cell.strip() for cell in cells):
            continue
        has_text = True
        place = f"{path}:{line}"
        if names is not None:
            if _has_unnamed_cell(cells, names):
                raise InputError(f"{place}: a cell has no column name. {fix}", "bad-csv")
            yield place, {name: cell.strip() for name, cell in zip(names, cells, strict=False) if name}
        elif line <= _TITLE_ROWS and _is_header(cells, columns):
            names = _read_header(cells, place)
    if names is None and has_text:
        raise InputError(f"{path} has no header row with a column named {next(iter(columns))}. Add one.", "bad-csv")


def _read_header(cells: list[str], place: str) -> list[str]:
    names = [_column_name(cell) for cell in cells]
    repeated = [name for name in names if name and names.count(name) > 1]
    if repeated:
        raise InputError(f'{place}: the column "{repeated[0]}" is there twice. Keep one.', "bad-csv")
    return names


def _has_unnamed_cell(cells: list[str], names: list[str]) -> bool:
    for at, cell in enumerate(cells):
        has_name = at < len(names) and names[at] != ""
        is_pandas_index = at == 0 and cell.isdecimal()
        if cell.strip() and not has_name and not is_pandas_index:
            return True
    return False
