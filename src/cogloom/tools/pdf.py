"""Reads a PDF's pages. A table there is only text in line, so it is found by where its cells stand."""

import io
import logging
import re
from dataclasses import dataclass
from pathlib import Path

from cogloom.tools.readers import MAX_FILE_BYTES
from cogloom.util import tables
from cogloom.util.files import read_bytes

Cell = re.Match[str]
_CELL = re.compile(r"\S+(?: \S+)*")
# What falls short of these could be a page of prose in columns.
_FEWEST_COLUMNS = 3
_FEWEST_ROWS = 2
_LONGEST_NAME = 30


@dataclass(frozen=True)
class _Table:
    header: list[Cell]
    rows: list[list[str]]
    end: int  # The index of the line after its last row.
    is_continued: bool = False  # Its header is on an earlier page.


@dataclass(frozen=True)
class _Layout:
    text: str | None  # None if the page has no table.
    open_header: list[Cell]  # That of a table which reaches the page's foot, and so may go on.


def read_pages(path: Path) -> list[str]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    pages = []
    open_header: list[Cell] = []
    for page in PdfReader(io.BytesIO(read_bytes(path, MAX_FILE_BYTES))).pages:
        plain = page.extract_text()
        lines = []
        if plain.strip():
            lines = [line for line in page.extract_text(extraction_mode="layout").split("\n") if line.strip()]
        layout = _label_tables(lines, open_header)
        pages.append(layout.text or plain)
        open_header = layout.open_header
    return pages


def _label_tables(lines: list[str], earlier_header: list[Cell]) -> _Layout:
    """Writes out a page with its tables labelled. `earlier_header` is the one that the page before left open."""
    cells = [list(_CELL.finditer(line)) for line in lines]
    parts = []
    has_table = False
    open_header: list[Cell] = []
    at = 0
    while at < len(lines):
        is_at_top = at < 3 and not has_table
        table = _find_table(cells, at, earlier_header if is_at_top else [])
        if table is None:
            parts.append(" ".join(lines[at].split()))
            at += 1
            continue
        rows = [[tables.Cell(text) for text in row] for row in [_texts_of(table.header), *table.rows]]
        is_labelled = tables.has_header(rows)
        if table.is_continued and not is_labelled:
            del rows[0]
        parts.append(f"\n{tables.format_table(rows)}\n")
        has_table = True
        at = table.end
        reaches_foot = at >= len(lines) - 2
        open_header = table.header if reaches_foot and is_labelled else []
    return _Layout("\n".join(parts) if has_table else None, open_header)


def _find_table(lines: list[list[Cell]], at: int, earlier_header: list[Cell]) -> _Table | None:
    """Returns the table that begins at a line. It may be the rest of the one that has `earlier_header`."""
    columns = lines[at]
    texts = _texts_of(columns)
    if len(texts) < _FEWEST_COLUMNS or max(map(len, texts)) > _LONGEST_NAME:
        return None
    if _stand_under(columns, earlier_header) and any(map(tables.is_figure, texts)):
        rows = _read_rows(lines[at:], columns)
        return _Table(earlier_header, rows, at + len(rows), is_continued=True) if rows else None
    rows = _read_rows(lines[at + 1 :], columns)
    if len(rows) < _FEWEST_ROWS:
        return None
    return _Table(columns, rows, at + 1 + len(rows))


def _stand_under(cells: list[Cell], header: list[Cell]) -> bool:
    return len(cells) == len(header) and all(map(_is_under, cells, header))


def _texts_of(cells: list[Cell]) -> list[str]:
    return [cell[0] for cell in cells]


def _read_rows(lines: list[list[Cell]], columns: list[Cell]) -> list[list[str]]:
    """Returns the lines as rows, up to the first that does not fit the columns."""
    rows = []
    for cells in lines:
        row = _place_cells(cells, columns)
        if row is None:
            break
        rows.append(row)
    return rows


def _place_cells(cells: list[Cell], columns: list[Cell]) -> list[str] | None:
    """Returns a line's text for each column, or None unless it has several cells, each under a column of its own."""
    if len(cells) < 2:
        return None
    row = [""] * len(columns)
    for cell in cells:
        above = [at for at, column in enumerate(columns) if _is_under(cell, column)]
        if len(above) != 1 or row[above[0]]:
            return None
        row[above[0]] = cell[0]
    return row


def _is_under(cell: Cell, column: Cell) -> bool:
    return cell.start() <= column.end() and column.start() <= cell.end()
