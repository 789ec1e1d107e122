"""Reads rows from JSON, JSON Lines, CSV and workbooks, each with its place in the file."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any

from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.markdown import remove_fence
from cogloom.util.tables import Cell, Row
from cogloom.util.workbooks import read_sheets

_TITLE_ROWS = 20
_SEPARATORS = "\t;,|"
_BLANK = re.compile(r"\s*")
Placed = tuple[str, Any]


def json_values(text: str, path: Path) -> Iterator[Placed]:
    """Yields the one value of a JSON file, or each value of JSON Lines, with its place."""
    text = remove_fence(text)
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


def find_separator(text: str, path: Path) -> str:
    """Returns the separator that cuts most of a CSV text's first rows into the same number of cells."""

    def count_even_rows(separator: str) -> tuple[int, int]:
        rows = csv.reader(io.StringIO(text[:50_000]), delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    scores = {separator: count_even_rows(separator) for separator in _SEPARATORS}
    if path.suffix.lower() == ".tsv" and "\t" in text[:50_000]:
        return "\t"
    if max(scores.values()) == (0, 0):
        return "\t" if path.suffix.lower() == ".tsv" else ","
    if scores[";"][0] >= max(scores.values())[0] and scores[";"][0] > 1:
        return ";"  # The commas beside it are decimal.
    return max(scores, key=scores.__getitem__)


def split_csv(text: str, separator: str, path: Path) -> Iterator[tuple[int, Row]]:
    """Yields each row of a CSV text with the number of its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [Cell(cell.strip()) for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}:{line}: a quote is not closed, or not doubled ({error}).", "bad-csv") from None


def csv_rows(text: str, path: Path, columns: Collection[str]) -> Iterator[Placed]:
    """Returns the rows of a CSV file, each as a dict by lower-case column name.

    The header is the first row that has one of `columns`, after any title.
    """
    lines = remove_fence(text).split("\n", _TITLE_ROWS)
    headers = (at for at, line in enumerate(lines[:_TITLE_ROWS]) if _is_header(re.split(r"[,;\t|]", line), columns))
    start = next(headers, 0)
    separator = find_separator(lines[start], path)
    rows = split_csv("\n" * start + "\n".join(lines[start:]), separator, path)
    return name_cells(rows, path, columns, f'Put quotes around text that holds "{separator}".')


def sheet_rows(path: Path, columns: Collection[str]) -> Iterator[Placed]:
    """Returns the rows of the one sheet of a workbook whose header has one of `columns`, as `csv_rows` does."""
    sheets = [sheet for sheet in read_sheets(path) if not sheet.is_hidden]
    fitting = [sheet for sheet in sheets if _has_header(sheet.rows, columns)]
    if not fitting:
        raise _no_header_error(path, columns)
    if len(fitting) > 1:
        first, second = fitting[:2]
        raise InputError(f'{path}: the sheets "{first.name}" and "{second.name}" could each be the one. Keep one.')
    sheet = fitting[0]
    if sheet.uncalculated:
        fix = "Open the file in a spreadsheet and save it."
        raise InputError(f"{path}: the formula in {sheet.uncalculated[0]} was saved with no value. {fix}")
    return name_cells(enumerate(sheet.rows, 1), path, columns, "Give its column a name.")


def name_cells(rows: Iterable[tuple[int, Row]], path: Path, columns: Collection[str], fix: str) -> Iterator[Placed]:
    """Yields each row below the header as a dict by column name. `fix` is the advice for a cell that has none."""
    names = None
    has_text = False
    for line, row in rows:
        cells = _texts_of(row)
        if not any(cells):
            continue
        has_text = True
        place = f"{path}:{line}"
        if names is None:
            if _is_header(cells, columns):
                names = _read_header(cells, place)
        elif _has_unnamed_cell(cells, names):
            raise InputError(f"{place}: a cell has no column name. {fix}", "bad-csv")
        elif any(cell is after for cell, after in pairwise(row)):
            raise InputError(f"{place}: a cell is merged across columns. Unmerge it, or delete the row.", "bad-csv")
        elif list(map(_column_name, cells)) != names:  # Files that were joined repeat their header.
            yield place, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    if names is None and has_text:
        raise _no_header_error(path, columns)


def _has_header(rows: list[Row], columns: Collection[str]) -> bool:
    return any(_is_header(_texts_of(row), columns) for row in rows[:_TITLE_ROWS])


def _texts_of(row: Row) -> list[str]:
    return [cell.text for cell in row]


def _no_header_error(path: Path, columns: Collection[str]) -> InputError:
    return InputError(f"{path} has no header row with a column named {next(iter(columns))}. Add one.", "bad-csv")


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
