"""Reads each kind of document as its headings and the text between them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cogloom.util import markdown
from cogloom.util.files import decode_text, read_bytes, read_text
from cogloom.util.tables import Cell, Row, format_table
from cogloom.util.tabular import find_separator, split_csv
from cogloom.util.workbooks import read_sheets

_AMOUNT = re.compile(r"\W{0,3}(?!(?:19|20)\d\d\b)\d[\d.,]*+(?!-).*")  # Not a year, nor "1-year lease".
MAX_FILE_BYTES = 50 * 2**20


@dataclass(frozen=True)
class Heading:
    text: str


Blocks = Iterator[Heading | str]


def read_plain(path: Path) -> Blocks:
    yield read_text(path, MAX_FILE_BYTES)


def read_log(path: Path) -> Blocks:
    data = re.sub(rb"\0{8,}", b"", read_bytes(path, MAX_FILE_BYTES))  # Rotating a log leaves such a run in it.
    yield decode_text(data, path)


def read_markdown(path: Path) -> Blocks:
    text = read_text(path, MAX_FILE_BYTES)
    lines = text.split("\n")
    done = 0
    for block in markdown.parse_blocks(text):
        replacement: list[Heading | str]
        if block.type == "heading":
            replacement = [Heading(block.children[0].content)]
        elif block.type == "table":
            replacement = [format_table(_doubt_header([row for _, row in markdown.read_table(block, lines)]))]
        elif block.type == "html_block" and re.search(r"(?is)<table\b.*</table>", block.content):
            replacement = list(_read_markup(block.content))
        else:
            continue
        place = markdown.lines_of(block)
        yield "\n".join(lines[done : place.start])
        yield from replacement
        done = place.stop
    yield "\n".join(lines[done:])


def _doubt_header(rows: list[Row]) -> list[Row]:
    """Makes a first row such as "Notice | 30 days" a plain one, since Markdown has no table without a header."""
    first, *rest = rows
    if len(first) == 2 and _AMOUNT.fullmatch(first[1].text):
        return [[Cell(cell.text) for cell in first], *rest]
    return rows


def read_html(path: Path) -> Blocks:
    return _read_markup(read_text(path, MAX_FILE_BYTES))


def _read_markup(markup: str) -> Blocks:
    from cogloom.tools import html

    return _split_at_marks(html.convert_page(html.parse_html(markup)), html.HEADING_MARK)


def read_word(path: Path) -> Blocks:
    from cogloom.tools import html, word

    return _split_at_marks(html.convert_page(word.read_as_html(path)), html.HEADING_MARK)


def _split_at_marks(text: str, mark: str) -> Blocks:
    for at, part in enumerate(text.split(mark)):
        yield Heading(part) if at % 2 else part


def read_csv(path: Path) -> Blocks:
    text = re.sub(r"\Asep=.\n", "\n", markdown.remove_fence(read_text(path, MAX_FILE_BYTES)))
    separator = find_separator(text, path)
    yield format_table(row for _, row in split_csv(text, separator, path))


def read_workbook(path: Path) -> Blocks:
    for sheet in read_sheets(path):
        if table := format_table(sheet.rows):
            yield Heading(sheet.name)
            yield table


READERS: dict[str, Callable[[Path], Blocks]] = {
    **dict.fromkeys([".txt", ".text", ".rst"], read_plain),
    ".log": read_log,
    **dict.fromkeys([".md", ".markdown", ".mdx"], read_markdown),
    **dict.fromkeys([".html", ".htm"], read_html),
    **dict.fromkeys([".csv", ".tsv"], read_csv),
    ".xlsx": read_workbook,
    ".docx": read_word,
}
