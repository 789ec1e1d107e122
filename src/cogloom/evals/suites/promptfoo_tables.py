"""Turns a row of one of promptfoo's tables into a test as its YAML files have them."""

import re

from cogloom.evals.scoring.assertions import CHECKS
from cogloom.evals.suites.scenarios import Row
from cogloom.util.errors import InputError

# TYPE, TYPE: VALUE or TYPE(THRESHOLD): VALUE. An address such as https://example.com is none of these.
_ASSERTION = re.compile(r"([A-Za-z][A-Za-z\d-]*)(?:\((\d+(?:\.\d+)?)\))?(?::(?!//)\s*(.*))?", re.S)
# The types that may stand alone. Any other lone word is the expected text.
_WITH_NO_VALUE = re.compile(r"(?:not-)?(?:(?:is|contains|context)-[\w-]+|[\w-]+-relevance|moderation|guardrails)")
_SETTING = re.compile(r"__config:(__expected\d*):(.+)")
_SIMILAR_THRESHOLD = 0.8  # In a table. It is lower in a YAML file.


def is_table_row(row: Row) -> bool:
    return any(key.startswith("__expected") for key in row) or ("__description" in row and "expected" in row)


def gather_cells(row: Row, place: str) -> Row:
    """Returns a row as a test. Columns that begin with two underscores are its settings, and the rest its `vars`."""
    if is_table_row(row) and not any(key.startswith("__expected") for key in row):
        row = {"__expected" if key == "expected" else key: cell for key, cell in row.items()}
    cells = {key: cell for key, cell in row.items() if key.startswith("__") and str(cell or "").strip()}
    assertions = {key: _parse_cell(str(cell).strip()) for key, cell in cells.items() if key.startswith("__expected")}
    variables = {key: cell for key, cell in row.items() if not key.startswith("__")}
    test: Row = {"vars": variables, "assert": list(assertions.values()), "options": {}, "metadata": {}}
    for key, cell in cells.items():
        name = key.removeprefix("__")
        if setting := _SETTING.fullmatch(key):
            _apply_setting(assertions, setting[1], setting[2], cell, place)
        elif name == "threshold":
            test["threshold"] = cell
        elif name in ("prefix", "suffix"):
            test["options"][name] = cell
        elif name.lower() == "provideroutput":
            test["providerOutput"] = cell
        elif key not in assertions:
            test["metadata"][name.removeprefix("metadata:")] = cell
    return test


def _apply_setting(assertions: dict[str, Row], column: str, name: str, cell: str, place: str) -> None:
    """Gives a setting to the assertion of one column. One for `__expected` goes to them all."""
    if name != "threshold":
        raise InputError(f'{place}: the setting "{name}" of {column} is not read. Remove its column.')
    for key, assertion in assertions.items():
        if column in ("__expected", key):
            assertion["threshold"] = cell


def _parse_cell(cell: str) -> Row:
    """Returns a cell's assertion. What looks like a type is taken for one, so that an unknown one is refused."""
    match = _ASSERTION.fullmatch(cell)
    if not match:
        return {"type": "equals", "value": cell}
    kind, threshold, value = match.groups()
    if value is None and threshold is None:
        is_a_type = bool(_WITH_NO_VALUE.fullmatch(kind))
    else:
        is_a_type = kind.islower() or kind.lower().removeprefix("not-") in CHECKS
    if not is_a_type:
        return {"type": "equals", "value": cell}
    if kind == "similar" and threshold is None:
        return {"type": kind, "value": value, "threshold": _SIMILAR_THRESHOLD}
    return {"type": kind, "value": value or None, "threshold": threshold}
