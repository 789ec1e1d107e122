"""The built-in `search_documents` tool: hybrid search of a folder, kept up to date as its files change."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from cogloom.core.inner_context import InnerContext
from cogloom.tools.documents import SUFFIXES, Chunk, documents_in, files_in, is_document, read_chunks
from cogloom.tools.function import SETTING
from cogloom.util.errors import InputError, ModelError, ToolError
from cogloom.util.frozen import value_error
from cogloom.util.values import well_formed

if TYPE_CHECKING:
    from cogloom.memory.passages import Passages
    from cogloom.memory.store import Store

_EMBEDDING_SECONDS = 20
_FEWEST_FOR_A_PROGRESS_BAR = 500
_MOST_NAMED = 20  # Files, in a warning.
_opening = threading.Lock()


def _require_documents(path: Path) -> Path:
    if not path.exists():
        raise value_error("no-file", f"there is no folder {path}. Create it, or correct the path.")
    if next(documents_in(path), None) is None:
        raise value_error("no-file", f"{path} holds no documents. Add files that end in {', '.join(SUFFIXES)}.")
    return path


def search_documents(
    query: str,
    ctx: InnerContext,
    path: Annotated[Path, AfterValidator(_require_documents), SETTING],
    k: Annotated[int, Field(ge=1, le=100), SETTING] = 4,
    cutoff: Annotated[float, Field(ge=0, le=1), SETTING] = 0,
) -> list[dict[str, str]]:
    """Search the documents. Returns the passages that match best, each with its source."""
    folder = _open_folder(path)
    chunks, passages = folder.refresh(ctx.note)
    if not query.strip():
        return []
    try:
        with folder.lock:
            store = ctx.provided("documents")
            database = store.database
            embedder = store.any_embedder()
            passages.load(database, embedder)
            passages.embed(query=query, seconds=_EMBEDDING_SECONDS)
            ranked = passages.ranked(query, k, embedder)
        missing = len(passages.missing)
        if missing:
            ctx.note(f"{missing:,} of {len(chunks):,} passages are not indexed yet, and were searched by words alone.")
    except ModelError as error:
        ctx.note(f"Searching by words alone. {error}")
        ranked = passages.ranked(query, k, None)
    close = [chunks[at] for at, score in ranked if score >= cutoff * ranked[0][1]]
    return [{"source": chunk.source, "text": chunk.text} for chunk in close]


def index_documents(path: Path, store: Store) -> None:
    """Indexes a folder before a run, so that the run's searches need not wait.

    What goes wrong here is told when the run searches.
    """
    folder = _open_folder(path)
    with suppress(ToolError, ModelError):
        _, passages = folder.refresh(lambda _: None)
        with folder.lock:
            passages.load(store.database, store.any_embedder())
            if len(passages.missing) < _FEWEST_FOR_A_PROGRESS_BAR:
                passages.embed()
            else:
                _embed_with_progress(passages, path.name)


def _embed_with_progress(passages: Passages, folder_name: str) -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as progress:
        task = progress.add_task(escape(f"Indexing {len(passages.missing):,} passages of {folder_name}"))
        progress.update(task, total=len(passages.missing))
        passages.embed(on_page=lambda count: progress.advance(task, count))


_Stamp = tuple[int, int]  # When a file was changed, and its size.


def _read_stamp(path: Path) -> _Stamp:
    stat = path.stat()
    return stat.st_mtime_ns, stat.st_size


@dataclass(frozen=True)
class _Document:
    stamp: _Stamp
    chunks: list[Chunk]


class _Folder:
    def __init__(self, root: Path) -> None:
        self.lock = threading.Lock()
        self._root = root
        self._documents: dict[Path, _Document] = {}
        self._read_errors: dict[Path, str] = {}
        self._chunks: list[Chunk] = []
        self._passages: Passages | None = None

    def refresh(self, warn: Callable[[str], None]) -> tuple[list[Chunk], Passages]:
        """Reads the files that have changed, and returns the folder's chunks and their index.

        Raises ToolError if no document can be read.
        """
        from cogloom.memory.passages import Passages

        with self.lock:
            stamps = self._scan(warn)
            known_stamps = {path: document.stamp for path, document in self._documents.items()}
            if self._passages is None or stamps != known_stamps:
                self._documents = {path: self._read_document(path, stamp) for path, stamp in stamps.items()}
                chunks = [chunk for document in self._documents.values() for chunk in document.chunks]
                self._passages = Passages([(chunk.title, chunk.text) for chunk in chunks])
                self._chunks = chunks
            for path in stamps.keys() & self._read_errors:
                warn(f"Left out of the search: {self._read_errors[path]}")
            if not self._chunks:
                raise ToolError(f"{self._root} holds no document that can be read.")
            return self._chunks, self._passages

    def _scan(self, warn: Callable[[str], None]) -> dict[Path, _Stamp]:
        """Returns the stamp of each document, and warns of the other files."""
        stamps = {}
        others = []
        for path in files_in(self._root):
            if path == self._root or is_document(path):
                stamps[path] = _read_stamp(path)
            else:
                others.append(self._name_of(path))
        if others:
            names = ", ".join(others[:_MOST_NAMED])
            if len(others) > _MOST_NAMED:
                names += f" and {len(others) - _MOST_NAMED:,} more"
            warn(f"Left out of the search, as no kind that it reads: {names}.")
        return stamps

    def _read_document(self, path: Path, stamp: _Stamp) -> _Document:
        known = self._documents.get(path)
        if known and known.stamp == stamp:
            return known
        self._read_errors.pop(path, None)
        try:
            return _Document(stamp, read_chunks(path, self._name_of(path)))
        except InputError as error:
            self._read_errors[path] = str(error)
            return _Document(stamp, [])

    def _name_of(self, path: Path) -> str:
        if path == self._root:
            return well_formed(path.name)
        return well_formed(path.relative_to(self._root).as_posix())


_folder_at = lru_cache(maxsize=8)(_Folder)


def _open_folder(path: Path) -> _Folder:
    with _opening:
        return _folder_at(path)
