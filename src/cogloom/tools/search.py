"""The built-in `search_documents` tool: hybrid search of a folder, kept up to date as its files change."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from cogloom.core.inner_context import InnerContext
from cogloom.tools.documents import SUFFIXES, Chunk, chunks_of, documents_in, files_in, is_document
from cogloom.tools.function import SETTING
from cogloom.util.errors import InputError, ModelError, ToolError
from cogloom.util.frozen import invalid
from cogloom.util.values import well_formed

if TYPE_CHECKING:
    from cogloom.memory.passages import Passages
    from cogloom.memory.store import Store

_EMBEDDING_SECONDS, _FEW, _NAMED = 20, 500, 20
_opening = threading.Lock()


def _has_documents(path: Path) -> Path:
    if not path.exists():
        raise invalid("no-file", f"there is no folder {path}. Create it, or correct the path.")
    if next(documents_in(path), None) is None:
        raise invalid("no-file", f"{path} holds no documents. Add files that end in {', '.join(SUFFIXES)}.")
    return path


def search_documents(
    query: str,
    ctx: InnerContext,
    path: Annotated[Path, AfterValidator(_has_documents), SETTING],
    k: Annotated[int, Field(ge=1, le=100), SETTING] = 4,
    cutoff: Annotated[float, Field(ge=0, le=1), SETTING] = 0,
) -> list[dict[str, str]]:
    """Search the documents. Returns the passages that match best, each with its source."""
    with _opening:
        folder = _folder_at(path)
    chunks, passages = folder.current(ctx.note)
    if not query.strip():
        return []
    try:
        with folder.lock:
            store = ctx.provided("documents")
            passages.load(store.database, embedder := store.any_embedder())
            passages.embed(query=query, seconds=_EMBEDDING_SECONDS)
            ranked = passages.ranked(query, k, embedder)
        if missing := len(passages.missing):
            ctx.note(f"{missing:,} of {len(chunks):,} passages are not indexed yet, and were searched by words alone.")
    except ModelError as error:
        ctx.note(f"Searching by words alone. {error}")
        ranked = passages.ranked(query, k, None)
    close = [chunks[at] for at, value in ranked if value >= cutoff * ranked[0][1]]
    return [{"source": chunk.source, "text": chunk.text} for chunk in close]


def index_documents(path: Path, store: Store) -> None:
    """Before a run, so that its searches need not wait. What goes wrong here is told when it searches."""
    with _opening:
        folder = _folder_at(path)
    with suppress(ToolError, ModelError):
        _, passages = folder.current(lambda _: None)
        with folder.lock:
            passages.load(store.database, store.any_embedder())
            if len(passages.missing) < _FEW:
                return passages.embed()
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as progress:
                task = progress.add_task(escape(f"Indexing {len(passages.missing):,} passages of {path.name}"))
                progress.update(task, total=len(passages.missing))
                passages.embed(on_page=lambda count: progress.advance(task, count))
    return None


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root, self.lock = root, threading.Lock()
        self._files: dict[Path, tuple[tuple[int, int], list[Chunk]]] = {}  # Its stamp, and its passages.
        self._unread: dict[Path, str] = {}  # Why not.
        self._current: tuple[list[Chunk], Passages] | None = None

    def current(self, warn: Callable[[str], None]) -> tuple[list[Chunk], Passages]:
        from cogloom.memory.passages import Passages

        with self.lock:
            files = {path: path == self._root or is_document(path) for path in files_in(self._root)}
            stamps = {path: (stat.st_mtime_ns, stat.st_size) for path in files if files[path] for stat in [path.stat()]}
            if others := [well_formed(path.relative_to(self._root).as_posix()) for path in files if not files[path]]:
                more = f" and {len(others) - _NAMED:,} more" if len(others) > _NAMED else ""
                warn(f"Left out of the search, as no kind that it reads: {', '.join(others[:_NAMED])}{more}.")
            if self._current is None or stamps != {path: stamp for path, (stamp, _) in self._files.items()}:
                self._files = {path: (stamp, self._chunks(path, stamp)) for path, stamp in stamps.items()}
                chunks = [chunk for _, each in self._files.values() for chunk in each]
                self._current = chunks, Passages([(chunk.title, chunk.text) for chunk in chunks])
            for path in stamps.keys() & self._unread:
                warn(f"Left out of the search: {self._unread[path]}")
            if not self._current[0]:
                raise ToolError(f"{self._root} holds no document that can be read.")
            return self._current

    def _chunks(self, path: Path, stamp: tuple[int, int]) -> list[Chunk]:
        if path in self._files and self._files[path][0] == stamp:
            return self._files[path][1]
        source = well_formed(path.name if path == self._root else path.relative_to(self._root).as_posix())
        self._unread.pop(path, None)
        try:
            return chunks_of(path, source)
        except InputError as error:
            self._unread[path] = str(error)
            return []


_folder_at = lru_cache(maxsize=8)(_Folder)
