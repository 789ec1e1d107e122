"""Reads scenarios, or other rows, from a file as other tools and spreadsheets write it."""

import ast
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cogloom.evals.suites.peers import is_conversation, translate_row
from cogloom.evals.suites.promptfoo_files import read_config
from cogloom.evals.suites.scenarios import COLUMN_SPELLINGS, Scenario, parse_scenarios
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError
from cogloom.util.files import read_text
from cogloom.util.tabular import Placed, csv_rows, json_values, sheet_rows

MAX_FILE_BYTES = 256 * 2**20
_HEADERS = (*COLUMN_SPELLINGS["input"], "turns", "simulate", "input_*", "__expected*")
_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_AS_JSON = ("turns", "tool_context", "tool_results", "expect")


def read_scenarios(path: Path, keys: Collection[str] = (), notes: list[str] | None = None) -> list[Scenario]:
    """Reads a file of scenarios.

    `keys` are the graph's state keys. `notes` is given each choice that the user should know of.
    """
    first_places: dict[str, str] = {}  # By note.
    placed = read_config(path, lambda table: rows_in(table, _HEADERS)) or rows_in(path, _HEADERS)
    rows = ((place, translate_row(row, place, keys, first_places, path.parent)) for place, row in placed)
    scenarios = parse_scenarios(rows, is_from_file=True)
    if notes is not None:
        notes += [f"{place}: {note}" for note, place in first_places.items()]
    return scenarios


def rows_in(path: Path, headers: Collection[str], *, may_be_one: bool = False) -> Iterator[Placed]:
    """Reads a file's rows, each with its place. A table's header is the first row that has one of `headers`."""
    match path.suffix.lower():
        case ".yaml" | ".yml":
            return _yaml_rows(path, may_be_one)
        case ".json" | ".jsonl" | ".ndjson":
            values = json_values(read_text(path, MAX_FILE_BYTES), path)
            return (row for place, value in values for row in _json_rows(place, value))
        case ".csv" | ".tsv" | ".txt":
            return map(_parse_cells, csv_rows(read_text(path, MAX_FILE_BYTES), path, headers))
        case ".xlsx":
            return map(_parse_cells, sheet_rows(path, headers))
    raise InputError(f"{path} is of no kind that rows are read from. Save it as .csv, .xlsx, .jsonl, .json or .yaml.")


def _find_rows_key(document: Any) -> str | None:
    """Returns the key under which a document lists its rows, if it has one."""
    if not isinstance(document, dict):
        return None
    keys = ["cases", "scenarios"]
    if document.keys().isdisjoint(COLUMN_SPELLINGS["input"]):  # Else they are a row's own.
        keys.append("tests")
    return next((key for key in keys if isinstance(document.get(key), list)), None)


def _json_rows(place: str, document: Any) -> Iterator[Placed]:
    key = _find_rows_key(document)
    rows = document[key] if key else document
    if isinstance(rows, list) and not is_conversation(rows):
        file = place.rpartition(":")[0]
        for number, row in enumerate(rows, 1):
            yield f"{file}: scenario {number}", row
    else:
        yield place, rows


def _yaml_rows(path: Path, may_be_one: bool) -> Iterator[Placed]:
    source = read_source(path, read_text)
    if source.problems:
        raise GraphError(source.problems)
    rows = source.data or []
    at: tuple[str, ...] = ()
    if key := _find_rows_key(source.data):
        rows = source.data[key]
        at = (key,)
    if may_be_one and isinstance(rows, dict):
        yield str(path), rows
        return
    if not isinstance(rows, list):
        raise InputError(f"{path} should hold a list of rows, or one under `scenarios`, `cases` or `tests`.")
    for index, row in enumerate(rows):
        yield f"{path}:{source.lines[*at, index]}", row


def _parse_cells(placed: Placed) -> Placed:
    """Parses a row's lists of texts, and its columns that hold data. Other cells, such as 007 and NA, stay text."""
    place, row = placed
    for key, cell in row.items():
        if key in _AS_JSON or key == "metadata" or (key == "simulate" and cell.startswith("{")):
            try:
                row[key] = _parse_data(cell) if cell else cell
            except ValueError as error:
                raise InputError(f'{place}: the cell under "{key}" is not JSON ({error}).') from None
        elif re.match(r"\[\s*['\"]", cell) and key not in (*COLUMN_SPELLINGS["input"], "output"):
            with suppress(ValueError):
                row[key] = cell if _is_one_answer(key, cell) else _parse_data(cell)
    return place, row


def _is_one_answer(key: str, cell: str) -> bool:
    """Tells whether a cell that holds a list is the answer as a whole, and not several of which any is right.

    That is so for JSON, unless its column's name is plural. Python puts double quotes only around an apostrophe.
    """
    if key.startswith("__"):  # One of promptfoo's, whose cells are never lists.
        return True
    if key == "ground_truths" or key not in COLUMN_SPELLINGS["ground_truth"]:
        return False
    return "'" not in re.sub(r'"(?:[^"\\]|\\.)*"', "", cell) and cell != repr(_parse_data(cell))


def _parse_data(cell: str) -> Any:
    """Parses JSON, or Python as pandas writes it."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, RecursionError):
            return json.loads(re.sub("[\u201c\u201d]", '"', cell))
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if re.fullmatch(rf"\[(?:\s*(?:{_TEXT})){{2,}}\s*\]", cell):  # NumPy writes no commas.
                cell = f"[{','.join(re.findall(_TEXT, cell))}]"
            return ast.literal_eval(cell)
        raise ValueError(str(error)) from None
