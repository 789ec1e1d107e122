"""Reads HTML as text, with its tables' rows in full."""

import re
from itertools import count
from typing import Any

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from cogloom.util.tables import Cell, Row, format_table

HEADING_MARK = "\0"  # Stands before and after each heading. No text that was read holds it.
_WIDEST_SPAN = 1000  # As in a browser.
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none", re.IGNORECASE)


def parse_html(html: str) -> BeautifulSoup:
    return BeautifulSoup(html, "lxml")


def convert_page(page: BeautifulSoup) -> str:
    """Returns a page's text, with HEADING_MARK around each heading."""
    for table in page.find_all("table"):
        if _is_layout(table):
            for part in [table, *_own_parts(table, ["tr", "td", "th"])]:
                part.name = "div"
    for span in page.select("td span, th span"):  # Such as the key that a column is sorted by.
        if _is_hidden(span):
            span.extract()
    for field in page.find_all(["input", "select"]):  # Such as a form's token.
        if any(map(_is_hidden, [field, *field.parents])):
            field.extract()
    for struck in page.find_all("strike"):
        struck.name = "s"
    strip = ["a", "img", "b", "strong", "i", "em"]
    return str(_Converter(strip=strip, escape_asterisks=False, escape_underscores=False).convert_soup(page))


def _is_hidden(element: Tag) -> bool:
    return element.has_attr("hidden") or bool(_NOT_DISPLAYED.search(str(element.get("style", ""))))


def _own_parts(table: Tag, names: list[str]) -> list[Tag]:
    """Returns the parts of a table that are not those of a table inside it."""
    return [part for part in table.find_all(names) if part.find_parent("table") is table]


def _is_layout(table: Tag) -> bool:
    """Whether a table with no header only places a page's headings and other tables."""
    return not _own_parts(table, ["th"]) and table.find(["table", "h1"]) is not None


class _Converter(MarkdownConverter):
    def process_tag(self, node: Tag, parent_tags: set[str] | None = None) -> Any:
        if node.name != "table":
            return super().process_tag(node, parent_tags)  # type: ignore[misc]
        captions = [self._read_text(caption) for caption in _own_parts(node, ["caption"])]
        return "\n\n".join(["", *captions, format_table(self._read_rows(node)), ""])

    def convert_hN(self, level: int, element: Tag, text: str, parent_tags: set[str]) -> str:
        if "_inline" in parent_tags:
            return f" {text} "
        return f"\n\n{HEADING_MARK}{' '.join(text.split())}{HEADING_MARK}\n\n"

    def convert_sup(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        is_number = text.lstrip("-\u2212").isdigit()
        return f"^{text}" if is_number else text

    def convert_input(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        kind = element.get("type", "text")
        if kind in ("checkbox", "radio"):
            return "[x]" if element.has_attr("checked") else "[ ]"
        if kind in ("text", "number", "date", "time", "email", "tel", "url"):
            return f" {element.get('value', '')} "
        return text

    def convert_select(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        options = element.select("option[selected]") or element.select("option")
        return f" {' / '.join(option.get_text().strip() for option in options)} "

    def _read_text(self, element: Tag) -> str:
        return " ".join(self.process_tag(element, {"_inline"}).split())

    def convert_td(self, element: Tag, text: str, parent_tags: set[str]) -> str:
        return text

    convert_th = convert_td

    def _read_rows(self, table: Tag) -> list[Row]:
        elements = _own_parts(table, ["tr"])
        grid: list[dict[int, Cell]] = [{} for _ in elements]
        for at, row in enumerate(elements):
            free_columns = (column for column in count() if column not in grid[at])
            for element in row.find_all(["td", "th"]):
                if element.find_parent("tr") is not row:
                    continue
                cell = self._read_cell(element, row)
                first = next(free_columns)
                columns = range(first, first + min(_read_span(element, "colspan") or 1, _WIDEST_SPAN))
                for below in range(at, min(at + (_read_span(element, "rowspan") or len(grid)), len(grid))):
                    if elements[below].parent is row.parent:  # A span ends with its group of rows.
                        grid[below].update(dict.fromkeys(columns, cell))
        return [[cells.get(column) or Cell() for column in range(max(cells, default=-1) + 1)] for cells in grid]

    def _read_cell(self, element: Tag, row: Tag) -> Cell:
        group = row.parent.name if row.parent else None
        is_header = group == "thead" or (element.name == "th" and group != "tfoot")
        texts = [text for text in element.strings if text.strip()]
        is_bold = all(text.find_parent(["b", "strong"]) for text in texts)
        return Cell(self._read_text(element) or _name_images(element), is_header, is_bold)


def _name_images(cell: Tag) -> str:
    """Returns what stands for a cell's pictures, such as a tick, so that the cell is not taken for a blank."""
    names = []
    for image in cell.find_all(["img", "svg"]):
        if description := image.get("alt") or image.get("aria-label") or image.get("title"):
            names.append(f"[image: {description}]")
        elif not image.has_attr("alt"):  # An empty one marks an ornament.
            names.append("[image]")
    return " ".join(names)


def _read_span(element: Tag, name: str) -> int:
    value = str(element.get(name, "")).strip()
    return int(value) if value.isdecimal() else 1
