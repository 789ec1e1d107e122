"""Feeds each partition's rows to Chroma, and asks it for the nearest.

A collection takes megabytes and four open files, so small partitions share a few. A large one has its own, since a
filter that matches much of a collection is slow.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import select

from cogloom.memory.chroma import Chroma
from cogloom.memory.chroma_server import ChromaServer
from cogloom.models.embeddings import Vectors, from_bytes
from cogloom.stores.database import Database
from cogloom.stores.memories import version_of
from cogloom.stores.tables import embedder, memories, partitions
from cogloom.util.errors import CogloomError, StoreError, describe
from cogloom.util.values import digest, shorten

T = TypeVar("T")
_BATCH = _SMALL = 2000
_SHARED, _LATEST = "shared-", 20


class Index:
    def __init__(self, database: Database, chroma: Chroma | ChromaServer, partition: str) -> None:
        self._database, self._chroma, self._partition = database, chroma, partition
        self._prefix = f"cogloom-{database.identity}-" if isinstance(chroma, ChromaServer) else ""

    def catch_up(self) -> None:
        if self._chroma.is_usable:  # Or else the rows wait in the outbox, for the next process that looks.
            self._mended(self._collection)

    def nearest(self, vector: Vectors, count: int, among: Sequence[str] | None) -> dict[str, float]:
        """Cosines by id."""

        def ask() -> dict[str, float]:
            collection, label = self._collection()
            if collection is None:
                return {}
            ids = None if among is None else [label + name for name in among]
            where = {"shelf": label} if label and ids is None else None
            found = collection.query([vector], n_results=count, ids=ids, where=where, include=["distances"])
            pairs = zip(found["ids"][0], found["distances"][0], strict=True)
            return {name.removeprefix(label): 1 - distance for name, distance in pairs}

        found = self._mended(ask) if self._chroma.is_usable else None
        return self._one_by_one(vector) if found is None else found

    def of_superseded(self, vector: Vectors) -> dict[str, float]:
        """Returns the cosines of superseded items by id. Chroma does not hold those."""
        return self._one_by_one(vector, is_current=False)

    def _one_by_one(self, vector: Vectors, *, is_current: bool = True) -> dict[str, float]:
        stored = select(memories.c.id, memories.c.vector).filter_by(shelf=self._partition)
        stored = stored.where(memories.c.superseded_by.is_(None) == is_current)
        found: dict[str, float] = {}
        with self._database.reading() as connection:
            for rows in connection.execute(stored.where(memories.c.vector.is_not(None))).partitions(_BATCH):
                cosines = (from_bytes([row.vector for row in rows]) * vector).sum(axis=1)
                found |= dict(zip([row.id for row in rows], cosines.tolist(), strict=True))
        return found

    def _mended(self, use: Callable[[], T]) -> T | None:
        """Whatever goes wrong in Chroma, SQL has all that it takes to build it again. None if a server is away."""
        with self._chroma.held():
            for is_last in (False, True):
                try:
                    return use()
                except (CogloomError, KeyboardInterrupt, SystemExit):
                    raise
                except BaseException as error:  # A panic in Chroma's Rust is no Exception.
                    if isinstance(self._chroma, ChromaServer):
                        if is_last or isinstance(error, TimeoutError):
                            self._chroma.has_failed(error)
                            break
                        continue
                    self._chroma.wipe()
                    if is_last:
                        raise StoreError(
                            f"The index in {self._chroma.folder} cannot be built ({shorten(describe(error), 200)}). "
                            "Check the disk and its permissions. What was stored is safe."
                        ) from error
        return None

    def _collection(self) -> tuple[Any, str]:
        """Up to date, with the label that the partition's ids begin with there."""
        beyond = select(memories.c.seq).filter_by(shelf=self._partition).offset(_SMALL).limit(1)
        with self._database.reading() as connection:
            version, is_large = version_of(connection, self._partition), connection.scalar(beyond) is not None
            model = connection.scalar(select(embedder.c.probe))
        if version is None or model is None:
            return None, ""
        token, revision = version
        shared = partial(self._chroma.collection, f"{self._prefix}{_SHARED}{digest(model.hex())}-{token[0]}")
        if not is_large:
            return self._with_small(shared(), f"{token}:", revision), f"{token}:"
        collection = self._chroma.collection(self._prefix + token)
        # The cursor is kept with the vectors, so that an old copy of them catches up too.
        if (fed := collection.metadata["revision"]) > revision and self._is_behind(fed):
            self._chroma.client().delete_collection(self._prefix + token)
            raise ValueError("it is newer than the database")
        if fed < revision:
            if not fed:
                self._chroma.will_write()
                shared().delete(where={"shelf": f"{token}:"})
                self.drop_outdated(is_hurried=True)
            self._feed(collection, fed, "", revision)
            collection.modify(metadata={"revision": revision})
        return collection, ""

    def _with_small(self, collection: Any, label: str, revision: int) -> Any:
        """Here the cursor is on the partition's latest items."""
        current = select(memories.c.id).filter_by(shelf=self._partition, superseded_by=None)
        with self._database.reading() as connection:
            query = current.where(memories.c.vector.is_not(None)).order_by(memories.c.seq.desc()).limit(_LATEST)
            latest = [label + name for name in connection.scalars(query)]
        marks = collection.get(latest, include=["metadatas"])["metadatas"] if latest else []
        if (fed := max((mark["revision"] for mark in marks), default=0)) > revision and self._is_behind(fed):
            self._chroma.will_write()
            collection.delete(where={"shelf": label})
            fed = 0
        if fed < revision and not self._feed(collection, fed, label, revision) and marks:
            collection.update(latest[:1], metadatas=[{"revision": revision}])
        return collection

    def _is_behind(self, fed: int) -> bool:
        """Asked again, since another process may have fed a server in the meantime."""
        with self._database.reading() as connection:
            return fed > (version_of(connection, self._partition) or ("", 0))[1]

    def drop_outdated(self, *, is_hurried: bool = False) -> None:
        """Unless hurried, the shared ones go too, since they keep the bytes of what is deleted from them."""
        client = self._chroma.client()
        if is_hurried and self._prefix:
            return
        # The names are listed first, so that a partition which is made meanwhile is not taken for an old one.
        names = {each.name for each in client.list_collections() if each.name.startswith(self._prefix)}
        with self._database.reading() as connection:
            names -= {self._prefix + token for token in connection.scalars(select(partitions.c.token))}
        for name in names:
            if not (is_hurried and name.startswith(_SHARED)):
                client.delete_collection(name)

    def _feed(self, collection: Any, fed: int, label: str, revision: int) -> bool:
        """Whether it added anything."""
        self._chroma.will_write()
        waiting = (memories.c.shelf == self._partition) & (memories.c.revision > fed) & memories.c.vector.is_not(None)
        with self._database.reading() as connection:
            numbers = sorted(connection.scalars(select(memories.c.seq).where(waiting)))
        has_added = False
        for start in range(0, len(numbers), _BATCH):
            columns = (memories.c.id, memories.c.text, memories.c.vector, memories.c.superseded_by)
            page = select(*columns).where(memories.c.seq.in_(numbers[start : start + _BATCH]))
            with self._database.reading() as connection:
                rows = connection.execute(page.where(memories.c.vector.is_not(None))).all()
            if outdated := [label + row.id for row in rows if row.superseded_by]:
                collection.delete(ids=outdated)
            if current := [row for row in rows if not row.superseded_by]:
                collection.upsert(
                    ids=[label + row.id for row in current],
                    embeddings=from_bytes([row.vector for row in current]),
                    documents=[row.text for row in current],
                    metadatas=[{"shelf": label, "revision": revision}] * len(current) if label else None,
                )
                has_added = True
        return has_added
