"""Ranks the passages of documents as memory ranks facts: by meaning and by words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from sqlalchemy import select

from cogloom.core.values import digest
from cogloom.core.words import terms
from cogloom.memory.keywords import Keywords, Scores
from cogloom.memory.ranking import best, relevance
from cogloom.models.embedding import Embedder, Vectors, from_bytes, to_bytes
from cogloom.stores.database import Database, inserting
from cogloom.stores.tables import passage_vectors

ALL_EMBEDDED = 2000  # A larger folder would take minutes, so there only the best by words are embedded.
_SHORTLIST = 100
_TITLE_WEIGHT = 3
_PAGE = 200
_RELATED = 0.25  # The least cosine for a passage that shares no word with the query.


class Passages:
    def __init__(self, titled: Sequence[tuple[str, str]]) -> None:
        self._texts = [text if text.startswith(title) else f"{title}: {text}" for title, text in titled]
        self._keywords = Keywords(length_penalty=0.75)
        self._vectors: dict[Embedder, dict[int, Vectors]] = {}
        for title, text in titled:
            self._keywords.append(terms(title) * _TITLE_WEIGHT + terms(text))

    def ranked(self, query: str, count: int, database: Database, embedder: Embedder | None) -> list[tuple[int, float]]:
        """The best positions with their relevance. With no embedder, words alone count."""
        words = self._keywords.scores(terms(query))
        cosines: Scores = np.zeros(len(words))
        is_small = len(words) <= ALL_EMBEDDED
        chosen = list(range(len(words))) if is_small else best(np.where(words > 0, words, -np.inf), _SHORTLIST)
        if embedder and chosen:
            cosines[chosen] = np.maximum(self._embedded(chosen, database, embedder) @ embedder.embed([query])[0], 0)
        values = np.where((words > 0) | (cosines >= _RELATED), relevance(cosines, words), -np.inf)
        return [(at, float(values[at])) for at in best(values, count)]

    def _embedded(self, chosen: list[int], database: Database, embedder: Embedder) -> Vectors:
        known = self._vectors.setdefault(embedder, {})
        missing = [at for at in chosen if at not in known]
        model = embedder.name, np.signbit(embedder.probe[:16]).tolist(), len(embedder.probe)
        for start in range(0, len(missing), _PAGE):
            names = {at: digest(model, self._texts[at]) for at in missing[start : start + _PAGE]}
            with database.reading() as connection:
                query = select(passage_vectors).where(passage_vectors.c.digest.in_(names.values()))
                stored = {row.digest: row.vector for row in connection.execute(query)}
            if new := {name: self._texts[at] for at, name in names.items() if name not in stored}:
                stored |= dict(zip(new, to_bytes(embedder.embed(list(new.values()))), strict=True))
                with database.writing() as connection:
                    rows = [{"digest": name, "vector": stored[name]} for name in new]
                    connection.execute(inserting(connection, passage_vectors), rows)
            known |= dict(zip(names, from_bytes([stored[name] for name in names.values()]), strict=True))
        return np.stack([known[at] for at in chosen])
