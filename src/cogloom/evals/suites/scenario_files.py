"""Reads scenarios, or other rows, from a file as other tools and spreadsheets write it."""

import ast
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cogloom.evals.suites.peers import is_conversation, translated
from cogloom.evals.suites.scenarios import NAMES, Scenario, scenarios_in
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError
from cogloom.util.files import read_text
from cogloom.util.tabular import Placed, csv_rows, json_values, sheet_rows

MAX_FILE_BYTES = 256 * 2**20
_HEADERS = (*NAMES["input"], "turns", "simulate", "input_*", "__expected*")
_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_AS_JSON = ("turns", "tool_context", "tool_results", "expect")


def read_scenarios(path: Path, keys: Collection[str] = (), notes: list[str] | None = None) -> list[Scenario]:
    """`keys` are the graph's own. `notes` is told of each choice that the user should know of."""
    told = dict[str, str]()  # Each with the first place where it holds.
    rows = ((place, translated(row, place, keys, told)) for place, row in rows_in(path, _HEADERS))
    found = scenarios_in(rows, is_from_file=True)
    if notes is not None:
        notes += [f"{place}: {note}" for note, place in told.items()]
    return found


def rows_in(path: Path, headers: Collection[str], *, may_be_one: bool = False) -> Iterator[Placed]:
    """A table's header is the first row that has one of `headers`."""
    match path.suffix.lower():
        case ".yaml" | ".yml":
            return _yaml_rows(path, may_be_one)
        case ".json" | ".jsonl" | ".ndjson":
            values = json_values(read_text(path, MAX_FILE_BYTES), path)
            return (row for place, value in values for row in _listed(place, value))
        case ".csv" | ".tsv" | ".txt":
            return map(_from_cells, csv_rows(read_text(path, MAX_FILE_BYTES), path, headers))
        case ".xlsx":
            return map(_from_cells, sheet_rows(path, headers))
    raise InputError(f"{path} is of no kind that rows are read from. Save it as .csv, .xlsx, .jsonl, .json or .yaml.")


def _section(value: Any) -> str | None:
    if not isinstance(value, dict):
        return None
    keys = ("cases", "scenarios", *["tests"] * value.keys().isdisjoint(NAMES["input"]))  # Else they are a row's own.
    return next((key for key in keys if isinstance(value.get(key), list)), None)


def _with_defaults(row: Any, whole: Any) -> Any:
    """As promptfoo's `defaultTest` gives them."""
    usual = whole.get("defaultTest") if isinstance(whole, dict) else None
    if not (isinstance(usual, dict) and isinstance(row, dict)):
        return row
    variables = {**(usual.get("vars") or {}), **(row.get("vars") or {})}
    return row | {"vars": variables, "assert": [*(usual.get("assert") or ()), *(row.get("assert") or ())]}


def _listed(place: str, whole: Any) -> Iterator[Placed]:
    rows = whole[key] if (key := _section(whole)) else whole
    if isinstance(rows, list) and not is_conversation(rows):
        for number, row in enumerate(rows, 1):
            yield f"{place.rpartition(':')[0]}: scenario {number}", _with_defaults(row, whole)
    else:
        yield place, rows


def _yaml_rows(path: Path, may_be_one: bool) -> Iterator[Placed]:
    source = read_source(path, read_text)
    if source.problems:
        raise GraphError(source.problems)
    at = (key,) if (key := _section(source.data)) else ()
    rows = source.data[key] if key else source.data or []
    if may_be_one and isinstance(rows, dict):
        yield str(path), rows
        return
    if not isinstance(rows, list):
        raise InputError(f"{path} should hold a list of rows, or one under `scenarios`, `cases` or `tests`.")
    yield from ((f"{path}:{source.lines[*at, n]}", _with_defaults(row, source.data)) for n, row in enumerate(rows))


def _from_cells(placed: Placed) -> Placed:
    """Cells are text, so that 007 and NA stay as they are, but for lists of texts and the columns that hold data."""
    place, row = placed
    for key, cell in row.items():
        if key in _AS_JSON or key == "metadata" or (key == "simulate" and cell.startswith("{")):
            try:
                row[key] = _data(cell) if cell else cell
            except ValueError as error:
                raise InputError(f'{place}: the cell under "{key}" is not JSON ({error}).') from None
        elif re.match(r"\[\s*['\"]", cell) and key not in (*NAMES["input"], "output"):
            with suppress(ValueError):
                row[key] = _data(cell)
    return place, row


def _data(cell: str) -> Any:
    """JSON, or Python as pandas writes it."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, RecursionError):
            return json.loads(re.sub("[\u201c\u201d]", '"', cell))
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            is_numpys = re.fullmatch(rf"\[(?:\s*(?:{_TEXT})){{2,}}\s*\]", cell)  # It writes no commas.
            return ast.literal_eval(f"[{','.join(re.findall(_TEXT, cell))}]" if is_numpys else cell)
        raise ValueError(str(error)) from None
