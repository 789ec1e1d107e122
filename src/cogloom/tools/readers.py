"""Reads each kind of document as Markdown, in which every row of a table has the names of its columns."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import pairwise
from pathlib import Path
from typing import Any

from cogloom.util.files import read_archive, read_text
from cogloom.util.tabular import sheets_in

MAX_FILE_BYTES = 50 * 2**20
_RULE = re.compile(r"\s*\|?\s*:?-+:?\s*(\|\s*:?-+:?\s*)*\|?\s*")


def labelled(rows: Iterable[Sequence[Any]]) -> str:
    """The names are in the first row that is not a title. Each row is a paragraph, so no passage ends inside one."""
    table = [cells for row in rows if any(cells := list(map(_cell, row)))]
    at = _after_titles(table)
    if len(table) > at + 2 and _groups_columns(*table[at : at + 3]):
        at += 1
    if len(table) < at + 2:
        return "\n\n".join("; ".join(filter(None, row)) for row in table)
    lines = [" ".join(filter(None, row)) for row in table[:at]]
    for row in table[at + 1 :]:
        width = max(len(row), len(table[at]))
        pairs = zip([*table[at], *[""] * width][:width], [*row, *[""] * width], strict=False)
        lines.append(
            "; ".join(f"{name}: {cell or '(blank)'}" if name else cell for name, cell in pairs if name or cell)
        )
    return "\n\n".join(lines)


def _after_titles(table: list[list[str]]) -> int:
    if all(len(row) == 2 for row in table[:20]) and table and not table[0][0]:
        return 0  # As pandas saves one column with its index.
    widest = max((sum(map(bool, row)) for row in table[:20]), default=0)
    return next((at for at, row in enumerate(table) if sum(map(bool, row)) >= min(widest, max(2, widest / 2))), 0)


def _groups_columns(first: list[str], second: list[str], third: list[str]) -> bool:
    """Whether merged cells stand over the columns' names: they leave gaps, and the figures begin a row later."""
    has_gap = any(name and not after for name, after in pairwise(first))
    is_names = all(second) and not any(cell[0].isdigit() for cell in second)
    return has_gap and is_names and any(cell[:1].isdigit() for cell in third)


def _cell(value: Any) -> str:
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return "" if value is None else " ".join((f"{value:.15g}" if isinstance(value, float) else str(value)).split())


def markdown(path: Path) -> str:
    return _with_labelled_tables(read_text(path, MAX_FILE_BYTES))


def _with_labelled_tables(text: str) -> str:
    lines, kept, at, in_code = text.split("\n"), list[str](), 0, False
    while at < len(lines):
        in_code ^= lines[at].lstrip().startswith(("```", "~~~"))
        if in_code or not (
            at + 1 < len(lines) and "|" in lines[at] and "|" in lines[at + 1] and _RULE.fullmatch(lines[at + 1][:2000])
        ):
            kept.append(lines[at])
            at += 1
            continue
        end = next((end for end in range(at + 2, len(lines)) if "|" not in lines[end]), len(lines))
        rows = (line.strip().removeprefix("|").removesuffix("|") for line in [lines[at], *lines[at + 2 : end]])
        kept += ["", labelled([cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row)] for row in rows), ""]
        at = end
    return "\n".join(kept)


def html(path: Path) -> str:
    from markdownify import markdownify

    how = {"heading_style": "ATX", "escape_asterisks": False, "escape_underscores": False, "table_infer_header": True}
    return _with_labelled_tables(markdownify(read_text(path, MAX_FILE_BYTES), strip=["a", "img"], **how))  # type: ignore[arg-type]


def separated(path: Path) -> str:
    text = re.sub(r"\Asep=.\n", "", read_text(path, MAX_FILE_BYTES))
    separator = "\t" if path.suffix.lower() == ".tsv" else max(",;\t|", key=text[:10_000].count)
    with suppress(csv.Error):
        separator = csv.Sniffer().sniff(text[:10_000], ",;\t|").delimiter
    return labelled(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True))


def workbook(path: Path) -> str:
    return "\n".join(f"# {name}\n{table}" for name, rows in sheets_in(path) if (table := labelled(rows)))


def word(path: Path) -> str:
    from docx import Document
    from docx.table import Table

    def text_of(paragraph: Any) -> str:
        """With tracked insertions, which `paragraph.text` leaves out."""
        parts = paragraph._p.xpath(".//w:r/w:t | .//w:r/w:tab | .//w:r/w:br")
        return "".join(part.text or " " for part in parts)

    def blocks(holder: Any) -> Iterator[str]:
        for block in holder.iter_inner_content():
            if isinstance(block, Table):
                yield labelled([" ".join(blocks(cell)) for cell in row.cells] for row in block.rows)
            else:
                is_heading = block.style is not None and str(block.style.name).startswith(("Heading", "Title"))
                yield "# " * is_heading + text_of(block)

    return "\n\n".join(blocks(Document(read_archive(path))))


READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys([".md", ".markdown", ".mdx"], markdown),
    **dict.fromkeys([".html", ".htm"], html),
    **dict.fromkeys([".csv", ".tsv"], separated),
    ".xlsx": workbook,
    ".docx": word,
}
