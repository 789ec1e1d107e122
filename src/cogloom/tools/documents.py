"""Finds the documents in a folder and cuts them into passages."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cogloom.tools import pdf
from cogloom.tools.readers import READERS, Blocks, Heading, read_plain
from cogloom.util.errors import InputError, describe
from cogloom.util.passages import split
from cogloom.util.values import shorten, well_formed

SUFFIXES = (*READERS, ".pdf")
_LANGUAGES = "py js jsx ts tsx java kt go rs rb php c h cc cpp hpp cs swift scala lua r sql sh ps1 css tex"
_SOURCE_CODE = tuple(f".{suffix}" for suffix in _LANGUAGES.split())
_NOT_THE_USERS = ("__MACOSX", "__pycache__", "node_modules", "Thumbs.db", "desktop.ini")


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
        sections = _split_at_headings(READERS.get(suffix, read_plain)(path))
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


def _split_at_headings(blocks: Blocks) -> list[_Section]:
    """Returns a document's sections. Headings that have no text between them are joined into one."""
    sections = []
    heading = ""
    texts: list[str] = []
    for block in blocks:
        if not isinstance(block, Heading):
            if block.strip():
                texts.append(block.strip("\n"))
        elif texts:
            sections.append(_Section(heading, "\n\n".join(texts)))
            heading = block.text
            texts = []
        else:
            heading = " - ".join(filter(None, [heading, block.text]))
    if texts:
        sections.append(_Section(heading, "\n\n".join(texts)))
    else:  # A last heading with nothing under it is itself the text.
        sections.append(_Section("", heading))
    return sections
