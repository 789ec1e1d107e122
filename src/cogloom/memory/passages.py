"""Ranks the passages of documents as memory ranks facts: by meaning and by words."""

import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from sqlalchemy import select

from cogloom.memory.keywords import Keywords, Scores
from cogloom.memory.ranking import best, relevance
from cogloom.models.embeddings import Embedder, Vectors, from_bytes, to_bytes
from cogloom.stores.database import Database, insert_or_keep
from cogloom.stores.tables import passage_vectors
from cogloom.util.values import digest
from cogloom.util.words import terms

_TITLE_WEIGHT = 3
_PAGE = 128  # Passages that are embedded at once,
_LOOKUP_PAGE = 500  # and that are looked up at once.
_RELATED = 0.25  # The least cosine for a passage that shares no word with the query.


class Passages:
    """The passages of some documents, ready to be searched.

    Vectors are stored by their text, so only a passage that is new or changed is ever embedded.
    """

    def __init__(self, titled: Sequence[tuple[str, str]]) -> None:
        self._texts = [text if text.startswith(title) else f"{title}: {text}" for title, text in titled]
        self._keywords = Keywords(length_penalty=0.75)
        self._loaded_for: tuple[Database, Embedder] | None = None
        self._digests: list[str] = []
        self._vectors: Vectors = np.empty((0, 0), np.float32)
        self.missing: set[int] = set()  # The positions that have no vector yet.
        for title, text in titled:
            self._keywords.append(terms(title) * _TITLE_WEIGHT + terms(text))

    def load(self, database: Database, embedder: Embedder) -> None:
        """Reads the vectors that are stored already. The passages that have none are then in `missing`."""
        if self._loaded_for == (database, embedder):
            return
        model = embedder.name, np.signbit(embedder.probe[:16]).tolist(), len(embedder.probe)
        self._loaded_for = None
        self._digests = [digest(model, text) for text in self._texts]
        self._vectors = np.zeros((len(self._texts), len(embedder.probe)), np.float32)
        self.missing = set(range(len(self._texts)))
        for start in range(0, len(self._digests), _LOOKUP_PAGE):
            page = range(start, min(start + _LOOKUP_PAGE, len(self._digests)))
            query = select(passage_vectors).where(passage_vectors.c.digest.in_(self._digests[start : page.stop]))
            with database.reading() as connection:
                self._take_vectors(page, {row.digest: row.vector for row in connection.execute(query)})
        self._loaded_for = database, embedder

    def embed(self, *, query: str = "", seconds: float = np.inf, on_page: Callable[[int], None] | None = None) -> None:
        """Embeds the missing passages for about `seconds`, beginning with those that share most with the query.

        Each page is stored, so work that is cut short is kept.
        """
        assert self._loaded_for
        if not self.missing:
            return
        database, embedder = self._loaded_for
        word_scores = self._keywords.scores(terms(query))
        waiting = sorted(self.missing, key=lambda at: (-word_scores[at], len(self._texts[at])))
        deadline = time.monotonic() + seconds
        for start in range(0, len(waiting), _PAGE):
            page = waiting[start : start + _PAGE]
            texts = {self._digests[at]: self._texts[at] for at in page}
            embedded = to_bytes(embedder.embed(list(texts.values())))
            vectors = dict(zip(texts, embedded, strict=True))
            with database.writing() as connection:
                rows = [{"digest": name, "vector": vector} for name, vector in vectors.items()]
                connection.execute(insert_or_keep(connection, passage_vectors), rows)
            self._take_vectors(page, vectors)
            if on_page:
                on_page(len(page))
            if time.monotonic() > deadline:
                break

    def ranked(self, query: str, count: int, embedder: Embedder | None) -> list[tuple[int, float]]:
        """Returns the best positions with their relevance. With no embedder, words alone count."""
        words = self._keywords.scores(terms(query))
        cosines: Scores = np.zeros(len(words))
        if embedder:
            cosines[:] = np.maximum(np.einsum("ij,j->i", self._vectors, embedder.embed([query])[0]), 0)
        values = np.where((words > 0) | (cosines >= _RELATED), relevance(cosines, words), -np.inf)
        return [(at, float(values[at])) for at in best(values, count)]

    def _take_vectors(self, positions: Iterable[int], stored: dict[str, bytes]) -> None:
        found = [at for at in positions if self._digests[at] in stored]
        if found:
            self._vectors[found] = from_bytes([stored[self._digests[at]] for at in found])
            self.missing.difference_update(found)
