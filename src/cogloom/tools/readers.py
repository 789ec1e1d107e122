"""Reads each kind of document as Markdown, in which every row of a table has the names of its columns."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

from cogloom.util.files import read_archive, read_text
from cogloom.util.tabular import sheets_in

MAX_FILE_BYTES = 50 * 2**20
_RULE = re.compile(r"\s*\|?\s*:?-+:?\s*(\|\s*:?-+:?\s*)*\|?\s*")


def label_rows(rows: Iterable[Sequence[Any]]) -> str:
    """Writes a table as text, with its column's name before each cell.

    The names are in the first row that is not a title. Each row is a paragraph, so no passage ends inside one.
    """
    formatted = (list(map(_format_cell, row)) for row in rows)
    table = [row for row in formatted if any(row)]
    header = _find_header(table)
    if len(table) > header + 2 and _groups_columns(*table[header : header + 3]):
        header += 1
    if len(table) < header + 2:
        return "\n\n".join("; ".join(filter(None, row)) for row in table)
    titles = [" ".join(filter(None, row)) for row in table[:header]]
    labelled = [_label_cells(table[header], row) for row in table[header + 1 :]]
    return "\n\n".join(titles + labelled)


def _label_cells(names: list[str], row: list[str]) -> str:
    parts = []
    for name, cell in zip_longest(names, row, fillvalue=""):
        if name:
            parts.append(f"{name}: {cell or '(blank)'}")
        elif cell:
            parts.append(cell)
    return "; ".join(parts)


def _find_header(table: list[list[str]]) -> int:
    """Returns the index of the first row that has too many cells to be a title."""
    if table and not table[0][0] and all(len(row) == 2 for row in table[:20]):
        return 0  # As pandas saves one column with its index.
    widest = max(map(_count_filled, table[:20]), default=0)
    enough = min(widest, max(2, widest / 2))
    for at, row in enumerate(table):
        if _count_filled(row) >= enough:
            return at
    return 0


def _count_filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _groups_columns(first: list[str], second: list[str], third: list[str]) -> bool:
    """Whether merged cells stand over the columns' names: they leave gaps, and the figures begin a row later."""
    has_gap = any(name and not after for name, after in pairwise(first))
    is_names = all(second) and not any(cell[0].isdigit() for cell in second)
    return has_gap and is_names and any(cell[:1].isdigit() for cell in third)


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return " ".join(str(value).split())


def read_markdown(path: Path) -> str:
    return _label_tables(read_text(path, MAX_FILE_BYTES))


def is_code_fence(line: str) -> bool:
    return line.lstrip().startswith(("```", "~~~"))


def _label_tables(markdown: str) -> str:
    lines = markdown.split("\n")
    output = []
    in_code = False
    at = 0
    while at < len(lines):
        if is_code_fence(lines[at]):
            in_code = not in_code
        if in_code or not _starts_table(lines, at):
            output.append(lines[at])
            at += 1
            continue
        rows = [_split_row(lines[at])]
        at += 2  # Past the header and the rule under it.
        while at < len(lines) and "|" in lines[at]:
            rows.append(_split_row(lines[at]))
            at += 1
        output += ["", label_rows(rows), ""]
    return "\n".join(output)


def _starts_table(lines: list[str], at: int) -> bool:
    if at + 1 >= len(lines) or "|" not in lines[at]:
        return False
    below = lines[at + 1]
    return "|" in below and _RULE.fullmatch(below[:2000]) is not None


def _split_row(line: str) -> list[str]:
    inside = line.strip().removeprefix("|").removesuffix("|")
    return [cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inside)]


def read_html(path: Path) -> str:
    from markdownify import markdownify

    markdown = markdownify(
        read_text(path, MAX_FILE_BYTES),
        strip=["a", "img"],
        heading_style="ATX",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    return _label_tables(markdown)


def read_csv(path: Path) -> str:
    text = re.sub(r"\Asep=.\n", "", read_text(path, MAX_FILE_BYTES))
    separator = "\t" if path.suffix.lower() == ".tsv" else max(",;\t|", key=text[:10_000].count)
    with suppress(csv.Error):
        separator = csv.Sniffer().sniff(text[:10_000], ",;\t|").delimiter
    return label_rows(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True))


def read_workbook(path: Path) -> str:
    sections = []
    for name, rows in sheets_in(path):
        table = label_rows(rows)
        if table:
            sections.append(f"# {name}\n{table}")
    return "\n".join(sections)


def read_word(path: Path) -> str:
    from docx import Document
    from docx.table import Table

    def read_blocks(holder: Any) -> Iterator[str]:
        for block in holder.iter_inner_content():
            if isinstance(block, Table):
                yield label_rows([" ".join(read_blocks(cell)) for cell in row.cells] for row in block.rows)
            elif block.style is not None and str(block.style.name).startswith(("Heading", "Title")):
                yield f"# {_read_paragraph(block)}"
            else:
                yield _read_paragraph(block)

    return "\n\n".join(read_blocks(Document(read_archive(path))))


def _read_paragraph(paragraph: Any) -> str:
    """Returns a Word paragraph's text with its tracked insertions, which `paragraph.text` leaves out."""
    parts = paragraph._p.xpath(".//w:r/w:t | .//w:r/w:tab | .//w:r/w:br")
    return "".join(part.text or " " for part in parts)


READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys([".md", ".markdown", ".mdx"], read_markdown),
    **dict.fromkeys([".html", ".htm"], read_html),
    **dict.fromkeys([".csv", ".tsv"], read_csv),
    ".xlsx": read_workbook,
    ".docx": read_word,
}
