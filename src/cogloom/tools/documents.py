"""Finds the documents in a folder and cuts them into passages."""

from __future__ import annotations

import io
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cogloom.core.errors import InputError, describe
from cogloom.core.passages import split
from cogloom.core.textfiles import read_bytes, read_text
from cogloom.core.values import well_formed

SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".log", ".pdf")
MAX_FILE_BYTES = 50 * 2**20
_HEADING = re.compile(r"#{1,6}[ \t]+(\S.*)")


@dataclass(frozen=True)
class Chunk:
    source: str
    title: str
    text: str


def documents_in(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        for name in sorted(files):
            path = Path(folder, name)
            if name.lower().endswith(SUFFIXES) and not name.startswith((".", "~$")) and path.is_file():
                yield path


def chunks_of(path: Path, source: str) -> list[Chunk]:
    """Raises InputError, naming the file, if it cannot be read."""
    name = well_formed(path.stem).replace("_", " ")
    if path.suffix.lower() == ".pdf":
        pages = enumerate(_pdf_pages(path), 1)
        return [Chunk(f"{source}#page={number}", name, text) for number, page in pages for text in split(page)]
    text = read_text(path, MAX_FILE_BYTES)
    sections = _sections(text) if path.suffix.lower().startswith(".m") else [("", text)]
    return [
        Chunk(source, heading or name, f"{heading}: {passage}" if heading else passage)
        for heading, body in sections
        for passage in split(body)
    ]


def _sections(markdown: str) -> Iterator[tuple[str, str]]:
    heading, lines, in_code = "", list[str](), False
    for line in markdown.split("\n"):
        in_code ^= line.lstrip().startswith(("```", "~~~"))
        if in_code or not (found := _HEADING.fullmatch(line.rstrip())):
            lines.append(line)
        elif "".join(lines).strip():
            yield heading, "\n".join(lines)
            heading, lines = found[1], []
        else:
            heading = f"{heading} - {found[1]}" if heading else found[1]
    yield (heading, "\n".join(lines)) if "".join(lines).strip() else ("", heading)


def _pdf_pages(path: Path) -> list[str]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    data = read_bytes(path, MAX_FILE_BYTES)
    try:
        pages = [well_formed(page.extract_text()) for page in PdfReader(io.BytesIO(data)).pages]
    except Exception as error:  # A damaged PDF can raise nearly anything.
        raise InputError(f"{path} is damaged or locked ({describe(error)}). Save it again.") from error
    if not "".join(pages).strip():
        raise InputError(f"{path} holds no text. If it is a scan, run it through OCR.")
    return pages
