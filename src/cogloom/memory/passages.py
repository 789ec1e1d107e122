"""Ranks the passages of documents as memory ranks facts: by meaning and by words."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from sqlalchemy import select

from cogloom.memory.keywords import Keywords, Scores
from cogloom.memory.ranking import best, relevance
from cogloom.models.embeddings import Embedder, Vectors, from_bytes, to_bytes
from cogloom.stores.database import Database, inserting
from cogloom.stores.tables import passage_vectors
from cogloom.util.values import digest
from cogloom.util.words import terms

_TITLE_WEIGHT = 3
_PAGE = 128
_RELATED = 0.25  # The least cosine for a passage that shares no word with the query.


class Passages:
    """Vectors are stored by their text, so only a passage that is new or changed is ever embedded."""

    def __init__(self, titled: Sequence[tuple[str, str]]) -> None:
        self._texts = [text if text.startswith(title) else f"{title}: {text}" for title, text in titled]
        self._keywords = Keywords(length_penalty=0.75)
        self._for: tuple[Database, Embedder] | None = None
        self._names: list[str] = []
        self._vectors: Vectors = np.empty((0, 0), np.float32)
        self.missing: set[int] = set()  # The positions that have no vector yet.
        for title, text in titled:
            self._keywords.append(terms(title) * _TITLE_WEIGHT + terms(text))

    def load(self, database: Database, embedder: Embedder) -> None:
        if self._for == (database, embedder):
            return
        model = embedder.name, np.signbit(embedder.probe[:16]).tolist(), len(embedder.probe)
        self._for, self._names = None, [digest(model, text) for text in self._texts]
        self._vectors = np.zeros((len(self._texts), len(embedder.probe)), np.float32)
        self.missing = set(range(len(self._texts)))
        for start in range(0, len(self._names), 500):
            page = range(start, min(start + 500, len(self._names)))
            query = select(passage_vectors).where(passage_vectors.c.digest.in_(self._names[start : page.stop]))
            with database.reading() as connection:
                self._take(page, {row.digest: row.vector for row in connection.execute(query)})
        self._for = database, embedder

    def embed(self, *, query: str = "", seconds: float = np.inf, on_page: Callable[[int], None] | None = None) -> None:
        """Those that share most with the query go first. Each page is stored, so work that is cut short is kept."""
        assert self._for
        if not self.missing:
            return
        (database, embedder), words = self._for, self._keywords.scores(terms(query))
        waiting = sorted(self.missing, key=lambda at: (-words[at], len(self._texts[at])))
        deadline = time.monotonic() + seconds
        for page in (waiting[start : start + _PAGE] for start in range(0, len(waiting), _PAGE)):
            new = {self._names[at]: self._texts[at] for at in page}
            made = dict(zip(new, to_bytes(embedder.embed(list(new.values()))), strict=True))
            with database.writing() as connection:
                rows = [{"digest": name, "vector": vector} for name, vector in made.items()]
                connection.execute(inserting(connection, passage_vectors), rows)
            self._take(page, made)
            if on_page:
                on_page(len(page))
            if time.monotonic() > deadline:
                break

    def ranked(self, query: str, count: int, embedder: Embedder | None) -> list[tuple[int, float]]:
        """The best positions with their relevance. With no embedder, words alone count."""
        words = self._keywords.scores(terms(query))
        cosines: Scores = np.zeros(len(words))
        if embedder:
            cosines[:] = np.maximum(np.einsum("ij,j->i", self._vectors, embedder.embed([query])[0]), 0)
        values = np.where((words > 0) | (cosines >= _RELATED), relevance(cosines, words), -np.inf)
        return [(at, float(values[at])) for at in best(values, count)]

    def _take(self, positions: Iterable[int], stored: dict[str, bytes]) -> None:
        if found := [at for at in positions if self._names[at] in stored]:
            self._vectors[found] = from_bytes([stored[self._names[at]] for at in found])
            self.missing.difference_update(found)
