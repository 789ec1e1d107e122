"""Reads a file of things to remember."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cogloom.core.items import Assessment, Item, Relationship
from cogloom.memory.import_export import VERSION, Contents, parse_row
from cogloom.util import markdown
from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.tables import Row
from cogloom.util.tabular import Placed, csv_rows, json_values, name_cells

MAX_FILE_BYTES = 256 * 2**20
_SECTIONS: dict[str, Any] = {"items": Item, "relationships": Relationship, "assessments": Assessment}
_PROSE = ("paragraph", "heading", "code_block", "html_block")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"')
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
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON.match(text):
        return json_values(text, path)
    if suffix in (".csv", ".tsv"):
        return csv_rows(text, path, ["text"])
    if suffix not in ("", ".txt", ".text", ".md", ".markdown"):
        raise InputError(f"{path} is of no kind that can be imported. Save it as .json, .jsonl, .csv or .txt.")
    return _read_prose(text, path)


def _read_prose(text: str, path: Path) -> Iterator[Placed]:
    """Yields each line without its bullet, and each row of a table. Headings, fences and rules are passed over."""
    lines = text.split("\n")
    blocks = list(markdown.parse_blocks(text))
    for block in blocks:
        place = markdown.lines_of(block)
        if block.type == "table":
            yield from _read_table(list(markdown.read_table(block, lines)), path)
        elif block.type == "fence":
            content = "\n" * (place.start + 1) + block.content
            yield from _read_fence(content, block.info.strip().lower(), path, is_alone=len(blocks) == 1)
        elif block.type in _PROSE and not (block.type == "heading" and _is_title(lines, place)):
            yield from _read_lines(lines, place, path)


def _is_title(lines: list[str], place: range) -> bool:
    """Whether what Markdown takes for a heading is one, and not facts with a short rule after them."""
    return len(place) == 1 or (len(place) == 2 and len(lines[place[1]]) >= len(lines[place[0]].strip()))


def _read_lines(lines: list[str], place: range, path: Path) -> Iterator[Placed]:
    for at in place:
        line = _BULLET.sub("", lines[at], count=1)
        if not re.fullmatch(r"[-*_=\s]*|<!--.*-->\s*", line):
            yield f"{path}:{at + 1}", line


def _read_table(rows: list[tuple[int, Row]], path: Path) -> Iterator[Placed]:
    _, header = rows[0]
    for line, row in rows:
        if len(row) != len(header):
            raise InputError(f'{path}:{line}: the row has too many cells. Write a "|" inside a cell as "\\|".')
    return name_cells(rows, path, ["text"], "Give its column a name.")


def _read_fence(content: str, language: str, path: Path, *, is_alone: bool) -> Iterator[Placed]:
    is_json = language.startswith("json") or _JSON.match(content)
    is_csv = language in ("csv", "tsv")
    if (is_json or is_csv) and not is_alone:
        raise InputError(f"{path} has both text and a fence of data, and either could be the facts. Keep one.")
    if is_json:
        return json_values(content, path)
    if is_csv:
        return csv_rows(content, path, ["text"])
    if language not in ("", "text", "txt", "plaintext", "md", "markdown"):
        raise InputError(f"{path} has a fence of {language}, which cannot be imported. Use JSON, CSV or plain lines.")
    return _read_prose(content, path)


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
