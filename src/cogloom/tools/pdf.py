"""Reads a PDF's pages. A table there is only text in line, so it is found by where its cells stand."""

import io
import logging
import re
from pathlib import Path

from cogloom.tools.readers import MAX_FILE_BYTES, labelled
from cogloom.util.files import read_bytes

Cell = re.Match[str]
_CELL = re.compile(r"\S+(?: \S+)*")
_FEWEST_COLUMNS, _FEWEST_ROWS, _LONGEST_NAME = 3, 2, 30  # Less could be a page of prose in columns.


def pages_of(path: Path) -> list[str]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    pages, header = [], list[Cell]()
    for page in PdfReader(io.BytesIO(read_bytes(path, MAX_FILE_BYTES))).pages:
        plain = page.extract_text()
        lines = page.extract_text(extraction_mode="layout").split("\n") if plain.strip() else []
        with_tables, header = _with_tables([line for line in lines if line.strip()], header)
        pages.append(with_tables or plain)
    return pages


def _with_tables(lines: list[str], carried: list[Cell]) -> tuple[str | None, list[Cell]]:
    """None if the page has no table. With the header of one that reaches its foot, and so may go on."""
    cells, parts, has_table, at = [list(_CELL.finditer(line)) for line in lines], list[str](), False, 0
    last = list[Cell]()
    while at < len(lines):
        goes_on = at < 3 and not has_table and len(carried) == len(cells[at]) and _names(carried) != _names(cells[at])
        is_header = len(cells[at]) >= _FEWEST_COLUMNS and max(map(len, _names(cells[at]))) <= _LONGEST_NAME
        rows, first = list[list[str]](), at if goes_on else at + 1
        while is_header and first + len(rows) < len(lines) and (row := _placed(cells[first + len(rows)], cells[at])):
            rows.append(row)
        if len(rows) >= (1 if goes_on else _FEWEST_ROWS):
            header = carried if goes_on else cells[at]
            parts.append(f"\n{labelled([_names(header), *rows])}\n")
            at, has_table = first + len(rows), True
            last = header if at >= len(lines) - 2 else []
        else:
            parts.append(" ".join(lines[at].split()))
            at += 1
    return "\n".join(parts) if has_table else None, last


def _names(cells: list[Cell]) -> list[str]:
    return [cell[0] for cell in cells]


def _placed(cells: list[Cell], columns: list[Cell]) -> list[str] | None:
    """None unless each cell stands under a column of its own."""
    row = [""] * len(columns)
    for cell in cells:
        under = [at for at, each in enumerate(columns) if cell.start() <= each.end() and each.start() <= cell.end()]
        if len(under) != 1 or row[under[0]]:
            return None
        row[under[0]] = cell[0]
    return row if len(cells) > 1 else None
