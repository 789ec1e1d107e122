"""Writes a table of any kind of file as text, with its columns' names wherever they are certain.

A wrong name is worse than none, so a row whose header is in doubt stays as it stands.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile

_FIGURE = re.compile(r"\W*\d")
_NO_VALUE = ("", "-", "\u2013", "\u2014", "?", "n/a", "na", "nan", "null", "none", "tbd", "unknown")
_IN_PLACE_OF_A_FIGURE = ("free", "included", "unlimited", "closed")
_LONGEST_FORM = 20  # In rows.


@dataclass(frozen=True, slots=True, eq=False)
class Cell:
    """One cell. If it spans rows or columns, the same object stands in each of its places."""

    text: str = ""
    is_header: bool = False  # The file says so.
    is_bold: bool = False
    is_struck: bool = False

    @property
    def shown(self) -> str:
        """The cell as a reader is given it, in which neither a blank nor a value that is struck out is lost."""
        if not self.text:
            return "(blank)"
        return f"~~{self.text}~~" if self.is_struck else self.text


Row = list[Cell]


def format_table(rows: Iterable[Row]) -> str:
    """Returns a table as text. Each row is a paragraph, so no passage ends inside one."""
    lines = [line for table in _split_tables(rows) for line in _format_rows(table)]
    return "\n\n".join(" ".join(line.split()) for line in lines)


def has_header(rows: list[Row]) -> bool:
    return bool(_find_header(rows))


def is_figure(text: str) -> bool:
    """Whether a text begins with a number, as an amount or a date does."""
    return _FIGURE.match(text) is not None


def _has_value(text: str) -> bool:
    return text.lower() not in _NO_VALUE


def _filled_cells(row: Row) -> list[Cell]:
    return [cell for cell in dict.fromkeys(row) if cell.text]


def _has_figure(row: Row) -> bool:
    return any(is_figure(cell.text) for cell in row)


def _is_stated_header(row: Row) -> bool:
    """Whether the file says that a row is a header. A row's own label beside empty cells is none."""
    cells = _filled_cells(row)
    if cells == row[:1]:
        cells = row
    return all(cell.is_header for cell in cells)


def _is_marked(row: Row) -> bool:
    """Whether the file marks a row as a header: in so many words, or by setting several names in bold."""
    cells = _filled_cells(row)
    is_bold = len(cells) > 1 and all(cell.is_bold for cell in cells) and not _has_figure(row)
    return is_bold or _is_stated_header(row)


def _is_banner(row: Row) -> bool:
    """Whether a row is one cell that spans the table, as a title does."""
    return len(row) > 1 and row[0] is row[-1]


def _fits_columns(row: Row, width: int) -> bool:
    return len(row) == width and not _is_banner(row)


def _split_tables(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Yields the tables that stand one under another, without their blank rows."""
    table: list[Row] = []
    follows_gap = False
    for row in rows:
        if not _filled_cells(row):
            follows_gap = True
            continue
        if table and _begins_table(row, table[-1], follows_gap):
            is_inside = not follows_gap and any(len(_filled_cells(above)) > 1 for above in table)
            if is_inside and not _is_stated_header(row):  # Bold may only stress a row of the same table.
                row = [Cell(cell.text, is_struck=cell.is_struck) for cell in row]
            yield table
            table = []
        table.append(row)
        follows_gap = False
    if table:
        yield table


def _begins_table(row: Row, above: Row, follows_gap: bool) -> bool:
    if _is_marked(row) and not _is_marked(above) and not _is_banner(row):
        return True
    if not follows_gap:
        return False
    if not _has_figure(row):
        return True
    pairs = [(a.text, b.text) for a, b in zip(above, row, strict=False) if _has_value(a.text) and _has_value(b.text)]
    return _has_figure(above) and any(is_figure(a) != is_figure(b) for a, b in pairs)


def _format_rows(table: list[Row]) -> Iterator[str]:
    header = _find_header(table)
    names = _name_columns(table[header.start : header.stop])
    labelled = {at for at in range(header.stop, len(table)) if _fits_columns(table[at], len(names))}
    columns = _find_used_columns(table)
    for at, row in enumerate(table):
        if at in labelled:
            yield _label_cells(row, names)
        elif at not in header or len(labelled) < len(table) - header.stop:
            yield _join_cells(row, columns)


def _find_used_columns(table: list[Row]) -> set[int]:
    return {at for row in table for at, cell in enumerate(row) if cell.text}


def _join_cells(row: Row, columns: set[int]) -> str:
    """Writes a row as it stands. An empty cell before the last keeps its place, so that none seems to shift."""
    cells = list(dict.fromkeys(cell for at, cell in enumerate(row) if at in columns))
    while not cells[-1].text:
        cells.pop()
    return "; ".join(cell.shown for cell in cells)


def _label_cells(row: Row, names: list[str]) -> str:
    parts = []
    for cell, places in groupby(range(len(row)), key=row.__getitem__):
        name = ", ".join(dict.fromkeys(names[at] for at in places if names[at]))
        if name:
            parts.append(f"{name}: {cell.shown}")
        elif cell.text:
            parts.append(cell.shown)
    return "; ".join(parts)


def _name_columns(header: list[Row]) -> list[str]:
    """Returns each column's name. Under a header of several rows, that is its cells from the top down."""
    columns = zip(*header, strict=False)
    return [" ".join(cell.text for cell in _filled_cells(list(column))) for column in columns]


def _find_header(table: list[Row]) -> range:
    """Returns the positions of the rows that name the columns, which may be none. Titles may stand above them."""
    width = len(_find_used_columns(table))
    start = len(list(takewhile(lambda row: _is_title(row, width), table)))
    rest = table[start:]
    marked = len(list(takewhile(lambda row: _is_marked(row) and not _is_banner(row), rest)))
    if 0 < marked < len(rest) and _are_one_header(rest[:marked]):
        return range(start, start + marked)
    if not marked and len(rest) > 2 and _is_plain_header(rest[0], rest[1:]):
        return range(start, start + 1)
    return range(0)


def _is_title(row: Row, width: int) -> bool:
    if _is_banner(row):
        return True
    return len(_filled_cells(row)) <= width / 2 and not _is_stated_header(row)


def _are_one_header(rows: list[Row]) -> bool:
    """Whether marked rows make one header. Bold rows do only if merged cells group the columns below them."""
    if len({len(row) for row in rows}) > 1:
        return False
    is_stated = all(map(_is_stated_header, rows))
    return is_stated or all(len(set(row)) < len(row) for row in rows[:-1])


def _is_plain_header(row: Row, body: list[Row]) -> bool:
    """Whether a row that the file does not mark is plainly a header: distinct names, over a column of figures."""
    body = [other for other in body if _fits_columns(other, len(row))]
    columns = {at: [other[at].text for other in body] for at, cell in enumerate(row) if cell.text}
    names = [row[at].text for at in columns]
    if not body or len(set(names)) < len(names) or _has_figure(row) or not all(map(_has_value, names)):
        return False
    if any(row[at].text in texts for at, texts in columns.items()) or row[0].is_header:
        return False
    if _could_be_form(list(columns.values())):
        return False
    named = [texts for at, texts in columns.items() if row[at].text.lower() not in _IN_PLACE_OF_A_FIGURE]
    return any(is_figure(texts[0]) and _are_like_figures(texts) for texts in named)


def _are_like_figures(texts: list[str]) -> bool:
    """Whether texts are all figures with the same unit, if any."""
    values = list(filter(_has_value, texts))
    units = {re.sub(r"[\W\d]", "", value) for value in values}
    return len(values) > 1 and len(units) == 1 and all(map(is_figure, values))


def _could_be_form(columns: list[list[str]]) -> bool:
    """Whether columns could be pairs of labels and values, such as "Tenant, Ana" over "Deposit, 900"."""
    if len(columns) % 2 or len(columns[0]) > _LONGEST_FORM:
        return False
    labels = [list(filter(None, texts)) for texts in columns[::2]]
    return all(len(set(texts)) == len(texts) and not any(map(is_figure, texts)) for texts in labels)
