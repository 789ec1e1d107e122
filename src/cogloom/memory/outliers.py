"""The vectors that are least like the rest of their partition, which are compared one by one.

Chroma's search walks from neighbour to neighbour. Among thousands of items that are much alike, it misses the odd
one out about half of the time, and that is often the one that is wanted.
"""

import numpy as np
from sqlalchemy import select

from cogloom.models.embeddings import Vectors, from_bytes
from cogloom.stores.database import Database
from cogloom.stores.tables import memories

_KEPT = 2000


class Outliers:
    def __init__(self, partition: str) -> None:
        self._partition = partition
        self._revision = 0
        self._ids: list[str] = []
        self._vectors: Vectors = np.empty((0, 0), np.float32)  # With rows to spare.
        self._total: Vectors | float = 0.0

    def catch_up(self, database: Database, revision: int) -> None:
        if revision == self._revision:
            return
        changed = select(memories.c.id, memories.c.vector).filter_by(shelf=self._partition, superseded_by=None)
        changed = changed.where(memories.c.revision > self._revision, memories.c.vector.is_not(None))
        with database.reading() as connection:
            for rows in connection.execute(changed).partitions(_KEPT):
                self._add([row.id for row in rows], from_bytes([row.vector for row in rows]))
        self._revision = revision

    def _add(self, ids: list[str], vectors: Vectors) -> None:
        count = len(self._ids)
        needed = count + len(ids)
        width = vectors.shape[1]
        if needed > len(self._vectors):
            old = self._vectors
            self._vectors = np.empty((min(2 * needed, 3 * _KEPT), width), np.float32)
            self._vectors[: len(old)] = old.reshape(len(old), width)
        self._vectors[count:needed] = vectors
        self._ids = self._ids + ids
        self._total = self._total + vectors.sum(axis=0)
        if len(self._ids) > 1.5 * _KEPT:
            oddest = np.argsort(self._products(np.asarray(self._total)))[:_KEPT]
            self._vectors[:_KEPT] = self._vectors[oddest]
            self._ids = [self._ids[at] for at in oddest]

    def cosines(self, query: Vectors) -> dict[str, float]:
        if not self._ids:
            return {}
        return dict(zip(self._ids, self._products(query).tolist(), strict=True))

    def _products(self, vector: Vectors) -> Vectors:
        # Not `@`: waking BLAS's threads for so little costs more than it saves.
        return np.einsum("ij,j->i", self._vectors[: len(self._ids)], vector)  # type: ignore[no-any-return]
