"""The built-in `search_documents` tool: BM25 over a folder, kept up to date as its files change."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from cogloom.core.context import Context
from cogloom.core.errors import InputError, ToolError
from cogloom.core.frozen import invalid
from cogloom.core.values import well_formed
from cogloom.core.words import terms
from cogloom.tools.documents import SUFFIXES, chunks_of, documents_in
from cogloom.tools.function import SETTING

_TITLE_WEIGHT = 3.0
_MAX_QUERY_TERMS = 200
_opening = threading.Lock()


def _has_documents(path: Path) -> Path:
    if not path.exists():
        raise invalid("no-file", f"there is no folder {path}. Create it, or correct the path.")
    if next(documents_in(path), None) is None:
        raise invalid("no-file", f"{path} holds no documents. Add files that end in {', '.join(SUFFIXES)}.")
    return path


def search_documents(
    query: str,
    ctx: Context,
    path: Annotated[Path, AfterValidator(_has_documents), SETTING],
    k: Annotated[int, Field(ge=1, le=100), SETTING] = 4,
    cutoff: Annotated[float, Field(ge=0, le=1), SETTING] = 0,
) -> list[dict[str, str]]:
    """Search the documents by keywords. Returns the passages that match best, each with its source."""
    with _opening:
        index = _index_of(path)
    return index.search(query, k, cutoff, ctx.note)


class Index:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._lock = threading.Lock()
        self._files: dict[Path, tuple[tuple[int, int], range]] = {}  # Its stamp, and its rows.
        self._next_row = 1
        self._db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        # `terms` has already split and stemmed the words, so the tokenizer only parts them at spaces.
        self._db.execute(
            "CREATE VIRTUAL TABLE passages USING fts5(title, body, source UNINDEXED, text UNINDEXED, tokenize=ascii)"
        )

    def search(self, query: str, k: int, cutoff: float, warn: Callable[[str], None]) -> list[dict[str, str]]:
        wanted = list(dict.fromkeys(terms(query)))[:_MAX_QUERY_TERMS]
        with self._lock:
            self._refresh(warn)
            if not any(rows for _, rows in self._files.values()):
                raise ToolError(f"{self._root} holds no document that can be read.")
            if not wanted:
                return []
            rows = self._db.execute(
                "SELECT source, text, -bm25(passages, ?, 1) AS score FROM passages WHERE passages MATCH ? "
                "ORDER BY score DESC, source, rowid LIMIT ?",
                (_TITLE_WEIGHT, " OR ".join(f'"{term}"' for term in wanted), k),
            ).fetchall()
        return [{"source": source, "text": text} for source, text, score in rows if score >= cutoff * rows[0][2]]

    def _refresh(self, warn: Callable[[str], None]) -> None:
        stamps = {path: (info.st_mtime_ns, info.st_size) for path in documents_in(self._root) for info in [path.stat()]}
        for path, (stamp, rows) in list(self._files.items()):
            if stamps.get(path) != stamp:
                self._db.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", (rows.start, rows.stop))
                del self._files[path]
        for path in (path for path in stamps if path not in self._files):
            source = well_formed(path.name if path == self._root else path.relative_to(self._root).as_posix())
            try:
                chunks = chunks_of(path, source)
            except InputError as error:
                chunks = []
                warn(f"Left out of the search: {error}")
            rows = range(self._next_row, self._next_row + len(chunks))
            self._db.executemany(
                "INSERT INTO passages (rowid, title, body, source, text) VALUES (?, ?, ?, ?, ?)",
                [
                    (row, " ".join(terms(chunk.title)), " ".join(terms(chunk.text)), chunk.source, chunk.text)
                    for row, chunk in zip(rows, chunks, strict=True)
                ],
            )
            self._files[path], self._next_row = (stamps[path], rows), rows.stop


_index_of = lru_cache(maxsize=8)(Index)
