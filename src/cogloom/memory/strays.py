"""The vectors that are least like the rest of their shelf, which are compared one by one.

Chroma's search walks from neighbour to neighbour. Among thousands of items that are much alike, it misses the odd
one out about half of the time, and that is often the one that is wanted.
"""

from __future__ import annotations

import numpy as np
from sqlalchemy import select

from cogloom.models.embedding import Vectors, from_bytes
from cogloom.stores.database import Database
from cogloom.stores.tables import memories

_KEPT = 2000


class Strays:
    def __init__(self, shelf: str) -> None:
        self._shelf, self._revision = shelf, 0
        self._vectors: dict[str, Vectors] = {}
        self._total: Vectors | float = 0.0
        self._matrix: Vectors | None = None

    def catch_up(self, database: Database, revision: int) -> None:
        if revision == self._revision:
            return
        changed = select(memories.c.id, memories.c.vector).filter_by(shelf=self._shelf, superseded_by=None)
        changed = changed.where(memories.c.revision > self._revision, memories.c.vector.is_not(None))
        with database.reading() as connection:
            for rows in connection.execute(changed).partitions(_KEPT):
                self._add([row.id for row in rows], from_bytes([row.vector for row in rows]))
        self._revision = revision

    def _add(self, ids: list[str], vectors: Vectors) -> None:
        self._total, self._matrix = self._total + vectors.sum(axis=0), None
        self._vectors |= {name: vector.copy() for name, vector in zip(ids, vectors, strict=True)}
        if len(self._vectors) > 1.5 * _KEPT:
            names, likeness = list(self._vectors), np.stack(list(self._vectors.values())) @ np.asarray(self._total)
            self._vectors = {names[at]: self._vectors[names[at]] for at in np.argsort(likeness)[:_KEPT]}

    def cosines(self, query: Vectors) -> dict[str, float]:
        if not self._vectors:
            return {}
        if self._matrix is None:
            self._matrix = np.stack(list(self._vectors.values()))
        # Not `@`: waking BLAS's threads for so little costs more than it saves.
        return dict(zip(self._vectors, np.einsum("ij,j->i", self._matrix, query).tolist(), strict=True))
