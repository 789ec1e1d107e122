"""Finds the documents in a folder and cuts them into passages."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cogloom.tools import pdf
from cogloom.tools.readers import MAX_FILE_BYTES, READERS
from cogloom.util.errors import InputError, describe
from cogloom.util.files import read_text
from cogloom.util.passages import split
from cogloom.util.values import shorten, well_formed

SUFFIXES = (".txt", ".text", ".rst", ".log", ".pdf", *READERS)
_SOURCE_CODE = tuple(
    f".{suffix}"
    for group in ("py js jsx ts tsx java kt go rs rb php c h cc cpp hpp cs swift", "scala lua r sql sh ps1 css tex")
    for suffix in group.split()
)
_NOT_THE_USERS = ("__MACOSX", "__pycache__", "node_modules", "Thumbs.db", "desktop.ini")
_HEADING = re.compile(r"#{1,6}[ \t]+(\S.*)")


@dataclass(frozen=True)
class Chunk:
    source: str
    title: str
    text: str


def files_in(root: Path) -> Iterator[Path]:
    """All but hidden ones, and those that programs leave behind."""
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


def chunks_of(path: Path, source: str) -> list[Chunk]:
    """Raises InputError, naming the file, if it cannot be read."""
    name, suffix = well_formed(path.stem).replace("_", " "), path.suffix.lower()
    try:
        if suffix == ".pdf":
            pages = enumerate(map(well_formed, pdf.pages_of(path)), 1)
            chunks = [Chunk(f"{source}#page={number}", name, text) for number, page in pages for text in split(page)]
            if not chunks:
                raise InputError(f"{path} holds no text. If it is a scan, run it through OCR.")
            return chunks
        sections = _sections(READERS[suffix](path)) if suffix in READERS else [("", read_text(path, MAX_FILE_BYTES))]
    except InputError:
        raise
    except Exception as error:  # A damaged file can make its library raise nearly anything.
        raise InputError(f"{path} is damaged or locked ({shorten(describe(error), 200)}). Save it again.") from error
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
