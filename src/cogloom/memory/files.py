"""Reads a file of things to remember."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cogloom.core.items import Assessment, Item, Relationship
from cogloom.memory.import_export import VERSION, Contents, parse_row
from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.tabular import Placed, csv_rows, json_values

MAX_FILE_BYTES = 256 * 2**20
_SECTIONS: dict[str, Any] = {"items": Item, "relationships": Relationship, "assessments": Assessment}
_BULLET = re.compile(r"\s*(([-*\u2022]|\d{1,3}[.)])\s+(\[[ xX]\]\s+)?)?")


def read_contents(path: Path) -> Contents:
    text = read_text(path, MAX_FILE_BYTES)
    contents = Contents()
    for place, value in _read_values(text, path):
        if isinstance(value, dict) and value.keys() & _SECTIONS:
            _add_export(contents, value, place)
        elif isinstance(value, list):
            contents.items += [parse_row(Item, item, f"{path}: item {n}") for n, item in enumerate(value, 1)]
        else:
            contents.items.append(parse_row(Item, value, f"{place}: the item"))
    if contents == Contents():
        raise InputError(f"{path} holds nothing to remember. A table needs a header with a column named text.")
    return contents


def _read_values(text: str, path: Path) -> Iterator[Placed]:
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return json_values(text, path)
    if suffix in (".csv", ".tsv"):
        return csv_rows(text, path, ["text"])
    if suffix not in ("", ".txt", ".text", ".md"):
        raise InputError(f"{path} is of no kind that can be imported. Save it as .json, .jsonl, .csv or .txt.")
    return _lines_of_prose(text, path)


def _lines_of_prose(text: str, path: Path) -> Iterator[Placed]:
    """Yields each line without its bullet. Headings, fences and rules are passed over."""
    for number, written in enumerate(text.split("\n"), 1):
        line = _BULLET.sub("", written, count=1)
        if line.strip() and not re.match(r"#+ |```|[-*_=\s]+$", line):
            yield f"{path}:{number}", line


def _add_export(contents: Contents, export: dict[str, Any], place: str) -> None:
    version = export.get("version", VERSION)
    if version not in range(1, VERSION + 1):
        raise InputError(f"{place}: this export has version {version}, and this Cogloom reads {VERSION}. Upgrade it.")
    for name in export.keys() - {"version"}:
        if name not in _SECTIONS or not isinstance(export[name], list):
            raise InputError(f'{place}: "{name}" is not one of the lists {", ".join(_SECTIONS)}.')
        section = getattr(contents, name)
        for number, row in enumerate(export[name], 1):
            section.append(parse_row(_SECTIONS[name], row, f"{place}: {name[:-1]} {number}"))
