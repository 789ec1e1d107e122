"""Finds the documents in a folder and cuts them into passages."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cogloom.tools import pdf
from cogloom.tools.readers import MAX_FILE_BYTES, READERS, is_code_fence
from cogloom.util.errors import InputError, describe
from cogloom.util.files import read_text
from cogloom.util.passages import split
from cogloom.util.values import shorten, well_formed

SUFFIXES = (".txt", ".text", ".rst", ".log", ".pdf", *READERS)
_LANGUAGES = "py js jsx ts tsx java kt go rs rb php c h cc cpp hpp cs swift scala lua r sql sh ps1 css tex"
_SOURCE_CODE = tuple(f".{suffix}" for suffix in _LANGUAGES.split())
_NOT_THE_USERS = ("__MACOSX", "__pycache__", "node_modules", "Thumbs.db", "desktop.ini")
_HEADING = re.compile(r"#{1,6}[ \t]+(\S.*)")


@dataclass(frozen=True)
class Chunk:
    source: str
    title: str
    text: str


@dataclass(frozen=True)
class _Section:
    heading: str
    body: str


def files_in(root: Path) -> Iterator[Path]:
    """Yields the files under a folder, except hidden ones and those that programs leave behind."""
    if root.is_file():
        yield root
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_THE_USERS)
        paths = (Path(folder, name) for name in sorted(files) if not name.startswith((".", "~$", *_NOT_THE_USERS)))
        yield from filter(Path.is_file, paths)


def is_document(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES, *_SOURCE_CODE)


def documents_in(root: Path) -> Iterator[Path]:
    return (path for path in files_in(root) if path == root or is_document(path))


def read_chunks(path: Path, source: str) -> list[Chunk]:
    """Cuts a document into passages. Raises InputError, naming the file, if it cannot be read."""
    title = well_formed(path.stem).replace("_", " ")
    suffix = path.suffix.lower()
    try:
        if suffix == ".pdf":
            return _cut_pdf(path, source, title)
        if suffix in READERS:
            sections = _split_at_headings(READERS[suffix](path))
        else:
            sections = [_Section("", read_text(path, MAX_FILE_BYTES))]
    except InputError:
        raise
    except Exception as error:  # A damaged file can make its library raise nearly anything.
        raise InputError(f"{path} is damaged or locked ({shorten(describe(error), 200)}). Save it again.") from error
    chunks = []
    for section in sections:
        for passage in split(section.body):
            if section.heading:
                chunks.append(Chunk(source, section.heading, f"{section.heading}: {passage}"))
            else:
                chunks.append(Chunk(source, title, passage))
    return chunks


def _cut_pdf(path: Path, source: str, title: str) -> list[Chunk]:
    chunks = []
    for number, page in enumerate(pdf.read_pages(path), 1):
        chunks += [Chunk(f"{source}#page={number}", title, passage) for passage in split(well_formed(page))]
    if not chunks:
        raise InputError(f"{path} holds no text. If it is a scan, run it through OCR.")
    return chunks


def _split_at_headings(markdown: str) -> list[_Section]:
    """Returns a text's sections. Headings that have no text between them are joined into one."""
    sections = []
    heading = ""
    lines: list[str] = []
    in_code = False
    for line in markdown.split("\n"):
        if is_code_fence(line):
            in_code = not in_code
        match = _HEADING.fullmatch(line.rstrip())
        if in_code or not match:
            lines.append(line)
        elif "".join(lines).strip():
            sections.append(_Section(heading, "\n".join(lines)))
            heading = match[1]
            lines = []
        elif heading:
            heading = f"{heading} - {match[1]}"
        else:
            heading = match[1]
    if "".join(lines).strip():
        sections.append(_Section(heading, "\n".join(lines)))
    else:  # A last heading with nothing under it is itself the text.
        sections.append(_Section("", heading))
    return sections
