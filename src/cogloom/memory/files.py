"""Reads a file of things to remember."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cogloom.core.items import Assessment, Item, Relationship
from cogloom.memory.import_export import VERSION, Contents, parsed
from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.tabular import Placed, csv_rows, json_values

MAX_FILE_BYTES = 256 * 2**20
_SECTIONS: dict[str, Any] = {"items": Item, "relationships": Relationship, "assessments": Assessment}
_BULLET = re.compile(r"\s*(([-*\u2022]|\d{1,3}[.)])\s+(\[[ xX]\]\s+)?)?")


def contents_of(path: Path) -> Contents:
    text, contents = read_text(path, MAX_FILE_BYTES), Contents()
    for place, value in _values(text, path):
        if isinstance(value, dict) and value.keys() & _SECTIONS:
            _add_export(contents, value, place)
        elif isinstance(value, list):
            contents.items += [parsed(Item, item, f"{path}: item {n}") for n, item in enumerate(value, 1)]
        else:
            contents.items.append(parsed(Item, value, f"{place}: the item"))
    if contents == Contents():
        raise InputError(f"{path} holds nothing to remember. A table needs a header with a column named text.")
    return contents


def _values(text: str, path: Path) -> Iterator[Placed]:
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return json_values(text, path)
    if suffix in (".csv", ".tsv"):
        return csv_rows(text, path, ["text"])
    if suffix not in ("", ".txt", ".text", ".md"):
        raise InputError(f"{path} is of no kind that can be imported. Save it as .json, .jsonl, .csv or .txt.")
    lines = ((number, _BULLET.sub("", line, count=1)) for number, line in enumerate(text.split("\n"), 1))
    return ((f"{path}:{n}", line) for n, line in lines if line.strip() and not re.match(r"#+ |```|[-*_=\s]+$", line))


def _add_export(contents: Contents, export: dict[str, Any], place: str) -> None:
    if (version := export.get("version", VERSION)) not in range(1, VERSION + 1):
        raise InputError(f"{place}: this export has version {version}, and this Cogloom reads {VERSION}. Upgrade it.")
    for name in export.keys() - {"version"}:
        if name not in _SECTIONS or not isinstance(export[name], list):
            raise InputError(f'{place}: "{name}" is not one of the lists {", ".join(_SECTIONS)}.')
        rows = enumerate(export[name], 1)
        getattr(contents, name).extend(parsed(_SECTIONS[name], row, f"{place}: {name[:-1]} {n}") for n, row in rows)
