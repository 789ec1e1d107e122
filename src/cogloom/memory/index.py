"""Feeds each shelf's rows to a Chroma collection of its own, and asks it for the nearest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import select

from cogloom.core.errors import CogloomError, StoreError, describe
from cogloom.core.values import shorten
from cogloom.memory.chroma import Chroma, is_usable
from cogloom.models.embedding import Vectors, from_bytes
from cogloom.stores.database import Database
from cogloom.stores.memories import version_of
from cogloom.stores.tables import memories, shelves

T = TypeVar("T")
_BATCH = 2000


class Index:
    def __init__(self, database: Database, chroma: Chroma, shelf: str) -> None:
        self._database, self._chroma, self._shelf = database, chroma, shelf

    def catch_up(self) -> None:
        if is_usable():  # Or else the rows wait in the outbox, for the next process that looks.
            self._mended(lambda collection: None)

    def nearest(self, vector: Vectors, count: int, among: Sequence[str] | None) -> dict[str, float]:
        """Cosines by id."""

        def ask(collection: Any) -> dict[str, float]:
            if collection is None:
                return {}
            found = collection.query(query_embeddings=[vector], n_results=count, ids=among, include=["distances"])
            return {name: 1 - distance for name, distance in zip(found["ids"][0], found["distances"][0], strict=True)}

        return self._mended(ask) if is_usable() else self._one_by_one(vector)

    def _one_by_one(self, vector: Vectors) -> dict[str, float]:
        stored = select(memories.c.id, memories.c.vector).filter_by(shelf=self._shelf, superseded_by=None)
        found: dict[str, float] = {}
        with self._database.reading() as connection:
            for rows in connection.execute(stored.where(memories.c.vector.is_not(None))).partitions(_BATCH):
                cosines = (from_bytes([row.vector for row in rows]) * vector).sum(axis=1)
                found |= dict(zip([row.id for row in rows], cosines.tolist(), strict=True))
        return found

    def _mended(self, use: Callable[[Any], T]) -> T:
        """Whatever goes wrong in Chroma, SQL has all that it takes to build it again."""
        with self._chroma.held():
            for is_last in (False, True):
                try:
                    return use(self._collection())
                except (CogloomError, KeyboardInterrupt, SystemExit):
                    raise
                except BaseException as error:  # A panic in Chroma's Rust is no Exception.
                    self._chroma.wipe()
                    if is_last:
                        raise StoreError(
                            f"The index in {self._chroma.folder} cannot be built ({shorten(describe(error), 200)}). "
                            "Check the disk and its permissions. What was stored is safe."
                        ) from error
        raise AssertionError

    def _collection(self) -> Any:
        with self._database.reading() as connection:
            version = version_of(connection, self._shelf)
        if version is None:
            return None
        from chromadb.errors import NotFoundError

        (token, revision), client = version, self._chroma.client()
        try:
            collection = client.get_collection(token, embedding_function=None)
        except NotFoundError:
            self._chroma.will_write()
            self._drop_outdated(client)
            collection = client.create_collection(
                token, configuration={"hnsw": {"space": "cosine"}}, metadata={"revision": 0}, embedding_function=None
            )
        # The cursor is kept with the vectors, so that an old copy of them catches up too.
        if (fed := collection.metadata["revision"]) > revision:
            raise ValueError("it is newer than the database")
        if fed < revision:
            self._chroma.will_write()
            self._feed(collection, fed)
            collection.modify(metadata={"revision": revision})
        return collection

    def _drop_outdated(self, client: Any) -> None:
        with self._database.reading() as connection:
            tokens = set(connection.scalars(select(shelves.c.token)))
        if client.count_collections() >= len(tokens):
            for name in {collection.name for collection in client.list_collections()} - tokens:
                client.delete_collection(name)

    def _feed(self, collection: Any, fed: int) -> None:
        waiting = (memories.c.shelf == self._shelf) & (memories.c.revision > fed) & memories.c.vector.is_not(None)
        with self._database.reading() as connection:
            numbers = sorted(connection.scalars(select(memories.c.seq).where(waiting)))
        for start in range(0, len(numbers), _BATCH):
            columns = (memories.c.id, memories.c.text, memories.c.vector, memories.c.superseded_by)
            page = select(*columns).where(memories.c.seq.in_(numbers[start : start + _BATCH]))
            with self._database.reading() as connection:
                rows = connection.execute(page.where(memories.c.vector.is_not(None))).all()
            if current := [row for row in rows if not row.superseded_by]:
                collection.upsert(
                    ids=[row.id for row in current],
                    embeddings=from_bytes([row.vector for row in current]),
                    documents=[row.text for row in current],
                )
            if outdated := [row.id for row in rows if row.superseded_by]:
                collection.delete(ids=outdated)
