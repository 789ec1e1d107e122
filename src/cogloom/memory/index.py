"""Feeds each shelf's rows to a Chroma collection of its own, and asks it for the nearest."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import func, select

from cogloom.core.errors import CogloomError, StoreError, describe
from cogloom.core.values import shorten
from cogloom.memory.chroma import Chroma
from cogloom.memory.chroma_server import ChromaServer
from cogloom.models.embedding import Vectors, from_bytes
from cogloom.stores.database import Database
from cogloom.stores.memories import version_of
from cogloom.stores.tables import memories, shelves

T = TypeVar("T")
_BATCH = 2000


class Index:
    def __init__(self, database: Database, chroma: Chroma | ChromaServer, shelf: str) -> None:
        self._database, self._chroma, self._shelf = database, chroma, shelf
        self._prefix = f"cogloom-{database.identity}-" if isinstance(chroma, ChromaServer) else ""

    def catch_up(self) -> None:
        if self._chroma.is_usable:  # Or else the rows wait in the outbox, for the next process that looks.
            self._mended(lambda collection: None)

    def nearest(self, vector: Vectors, count: int, among: Sequence[str] | None) -> dict[str, float]:
        """Cosines by id."""

        def ask(collection: Any) -> dict[str, float]:
            if collection is None:
                return {}
            found = collection.query(query_embeddings=[vector], n_results=count, ids=among, include=["distances"])
            return {name: 1 - distance for name, distance in zip(found["ids"][0], found["distances"][0], strict=True)}

        found = self._mended(ask) if self._chroma.is_usable else None
        return self._one_by_one(vector) if found is None else found

    def _one_by_one(self, vector: Vectors) -> dict[str, float]:
        stored = select(memories.c.id, memories.c.vector).filter_by(shelf=self._shelf, superseded_by=None)
        found: dict[str, float] = {}
        with self._database.reading() as connection:
            for rows in connection.execute(stored.where(memories.c.vector.is_not(None))).partitions(_BATCH):
                cosines = (from_bytes([row.vector for row in rows]) * vector).sum(axis=1)
                found |= dict(zip([row.id for row in rows], cosines.tolist(), strict=True))
        return found

    def _mended(self, use: Callable[[Any], T]) -> T | None:
        """Whatever goes wrong in Chroma, SQL has all that it takes to build it again. None if a server is away."""
        with self._chroma.held():
            for is_last in (False, True):
                try:
                    return use(self._collection())
                except (CogloomError, KeyboardInterrupt, SystemExit):
                    raise
                except BaseException as error:  # A panic in Chroma's Rust is no Exception.
                    if isinstance(self._chroma, ChromaServer):
                        if is_last:
                            self._chroma.has_failed()
                        continue
                    self._chroma.wipe()
                    if is_last:
                        raise StoreError(
                            f"The index in {self._chroma.folder} cannot be built ({shorten(describe(error), 200)}). "
                            "Check the disk and its permissions. What was stored is safe."
                        ) from error
        return None

    def _collection(self) -> Any:
        with self._database.reading() as connection:
            version = version_of(connection, self._shelf)
        if version is None:
            return None
        from chromadb.errors import NotFoundError

        name, client = self._prefix + version[0], self._chroma.client()
        try:
            collection = client.get_collection(name, embedding_function=None)
        except NotFoundError:
            self._chroma.will_write()
            self.drop_outdated(is_hurried=True)
            collection = client.get_or_create_collection(
                name, configuration={"hnsw": {"space": "cosine"}}, metadata={"revision": 0}, embedding_function=None
            )
        # The cursor is kept with the vectors, so that an old copy of them catches up too.
        fed, revision = collection.metadata["revision"], version[1]
        if fed > revision and self._is_behind(fed):
            client.delete_collection(name)
            raise ValueError("it is newer than the database")
        if fed < revision:
            self._chroma.will_write()
            self._feed(collection, fed)
            collection.modify(metadata={"revision": revision})
        return collection

    def _is_behind(self, fed: int) -> bool:
        """Asked again, since another process may have fed a server in the meantime."""
        with self._database.reading() as connection:
            return fed > (version_of(connection, self._shelf) or ("", 0))[1]

    def drop_outdated(self, *, is_hurried: bool = False) -> None:
        """The names are listed first, so that a shelf which is made meanwhile is not taken for an old one."""
        client = self._chroma.client()
        with self._database.reading() as connection:
            count = connection.scalar(select(func.count()).select_from(shelves)) or 0
        if is_hurried and (self._prefix or client.count_collections() < count):
            return
        names = {each.name for each in client.list_collections() if each.name.startswith(self._prefix)}
        with self._database.reading() as connection:
            names -= {self._prefix + token for token in connection.scalars(select(shelves.c.token))}
        for name in names:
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
