"""Reads a workbook's cells as the spreadsheet shows them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from cogloom.util.errors import InputError, describe
from cogloom.util.files import read_archive
from cogloom.util.tables import Cell, Row

_MOST_PLACES = 20_000_000
_CORRECTED_FORMATS = {
    # These two stand for the reader's own way to write a date, which the file does not hold.
    "mm-dd-yy": "yyyy-mm-dd",
    "m/d/yy h:mm": "yyyy-mm-dd hh:mm",
    # openpyxl misspells these two of the built-in formats.
    "mmss.0": "mm:ss.0",
    r'_("$"* #,##0.00_)_("$"* \(#,##0.00\)_("$"* "-"??_)_(@_)': '"$"#,##0.00;"$"(#,##0.00);"$"-',
}
_EAST_ASIAN_DATES = (*range(27, 37), *range(50, 59))  # The ids of built-in formats that openpyxl takes for General.
_DOT_IN_DATE = re.compile(r'("[^"]*"|\\.)|\.(?!0)')
_CONTROL = re.compile("_x000[9AD]_")  # As Excel saves a tab or a line end. openpyxl leaves it so.
_Place = tuple[int, int]  # A row and a column, from 1.


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: list[Row]  # From the sheet's first row and column.
    is_hidden: bool
    uncalculated: list[str]  # The addresses of formulas that were saved with no value. Their cells show the formula.


def read_sheets(path: Path) -> list[Sheet]:
    """Returns a workbook's sheets. Raises InputError if it is damaged or too large."""
    from openpyxl import load_workbook

    try:
        archive = read_archive(path)
        values = load_workbook(archive, data_only=True)
        formulas = load_workbook(archive, read_only=True)
        return [_read_sheet(sheet, formulas[sheet.title], path) for sheet in values.worksheets]
    except InputError:
        raise
    except Exception as error:  # A damaged file can make openpyxl raise nearly anything.
        fix = "Save it again as .xlsx, with no password."
        raise InputError(f"{path} is not a workbook ({describe(error)}). {fix}") from error


def _read_sheet(sheet: Any, formulas: Any, path: Path) -> Sheet:
    stored: dict[_Place, Any] = sheet._cells  # `iter_rows` would make a cell for each place up to the last styled one.
    headers = set(_find_header_places(sheet))
    cells = {place: _read_cell(cell, place in headers) for place, cell in stored.items() if cell.value is not None}
    uncalculated = []
    for cell in _find_uncalculated(stored, formulas):
        cells[cell.row, cell.column] = Cell(str(getattr(cell.value, "text", cell.value)))
        uncalculated.append(cell.coordinate)
    for merged in sheet.merged_cells.ranges:
        if first := cells.get((merged.min_row, merged.min_col)):
            cells.update(dict.fromkeys(merged.cells, first))
    height = max((row for row, _ in cells), default=0)
    width = max((column for _, column in cells), default=0)
    if height * width > _MOST_PLACES:
        raise InputError(f'{path}: the sheet "{sheet.title}" has {height:,} rows of {width:,} cells. Split it.')
    rows = [[cells.get((y, x)) or Cell() for x in range(1, width + 1)] for y in range(1, height + 1)]
    return Sheet(sheet.title, rows, sheet.sheet_state != "visible", uncalculated)


def _read_cell(cell: Any, is_header: bool) -> Cell:
    font = cell.font
    return Cell(_show_value(cell), is_header, is_bold=bool(font.b), is_struck=bool(font.strike))


def _find_header_places(sheet: Any) -> Iterator[_Place]:
    """Yields the places of the first row of each of a sheet's tables, and of its filter."""
    from openpyxl.worksheet.cell_range import CellRange

    ranges = [table.ref for table in sheet.tables.values() if table.headerRowCount != 0]
    for cells in filter(None, [*ranges, sheet.auto_filter.ref]):
        if cells[-1].isdigit():  # A filter of whole columns names no row.
            yield from CellRange(cells).top


def _find_uncalculated(stored: dict[_Place, Any], formulas: Any) -> Iterator[Any]:
    empty = {place for place, cell in stored.items() if cell.value is None and cell.data_type == "n"}
    if not empty:
        return
    formulas.reset_dimensions()  # Some programs write them wrongly.
    for row in formulas.iter_rows():
        yield from (cell for cell in row if cell.data_type == "f" and (cell.row, cell.column) in empty)


def _show_value(cell: Any) -> str:
    from openpyxl.utils.datetime import from_excel
    from openpyxl.utils.escape import unescape
    from xlfmt import format_value

    value = cell.value
    code = _CORRECTED_FORMATS.get(cell.number_format, cell.number_format)
    if isinstance(value, str):
        return _CONTROL.sub(lambda match: unescape(match[0]), value).replace("\r\n", "\n").strip()
    if type(value) in (int, float) and code == "General" and cell._style.numFmtId in _EAST_ASIAN_DATES:
        return str(from_excel(value, cell.base_date)).removesuffix(" 00:00:00")
    if type(value) in (int, float) and code in ("General", "@"):
        digits = f"{value:.15g}"  # How many are shown depends on the column's width.
        return f"{Decimal(digits):f}" if 1e-9 <= abs(value) < 1 else digits
    if isinstance(value, datetime) and (value.year < 1900 or code == "General"):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, timedelta):
        value /= timedelta(days=1)
    if cell.is_date:
        code = _DOT_IN_DATE.sub(lambda match: match[1] or r"\.", code)  # Else xlfmt drops it.
    return str(format_value(value, code)).strip()
