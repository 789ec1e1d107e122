"""Feeds each partition's rows to Chroma, and asks it for the nearest.

A collection takes megabytes and four open files, so small partitions share a few. A large one has its own, since a
filter that matches much of a collection is slow.
"""

from collections.abc import Callable, Sequence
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
_BATCH = 2000
_SMALL = 2000  # The most rows of a partition that shares its collection.
_SHARED = "shared-"
_LATEST = 20


class Index:
    def __init__(self, database: Database, chroma: Chroma | ChromaServer, partition: str) -> None:
        self._database = database
        self._chroma = chroma
        self._partition = partition
        self._prefix = f"cogloom-{database.identity}-" if isinstance(chroma, ChromaServer) else ""

    def catch_up(self) -> None:
        if self._chroma.is_usable:  # Or else the rows wait in the outbox, for the next process that looks.
            self._call_with_repair(self._current_collection)

    def nearest(self, vector: Vectors, count: int, among: Sequence[str] | None) -> dict[str, float]:
        """Returns the cosines of the nearest items by id. Without Chroma, it returns those of all current items."""

        def ask_chroma() -> dict[str, float]:
            collection, label = self._current_collection()
            if collection is None:
                return {}
            ids = None
            where = None
            if among is not None:
                ids = [label + name for name in among]
            elif label:
                where = {"shelf": label}
            found = collection.query([vector], n_results=count, ids=ids, where=where, include=["distances"])
            pairs = zip(found["ids"][0], found["distances"][0], strict=True)
            return {name.removeprefix(label): 1 - distance for name, distance in pairs}

        if self._chroma.is_usable:
            cosines = self._call_with_repair(ask_chroma)
            if cosines is not None:
                return cosines
        return self._one_by_one(vector)

    def cosines_of_superseded(self, vector: Vectors) -> dict[str, float]:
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

    def _call_with_repair(self, use: Callable[[], T]) -> T | None:
        """Calls `use`, and if Chroma fails, calls it once more. Returns None if a server is away.

        Embedded Chroma is wiped in between. Whatever goes wrong in it, SQL has all that it takes to build it again.
        """
        with self._chroma.held():
            for is_last in (False, True):
                try:
                    return use()
                except (CogloomError, KeyboardInterrupt, SystemExit):
                    raise
                except BaseException as error:  # A panic in Chroma's Rust is no Exception.
                    if isinstance(self._chroma, ChromaServer):
                        if is_last or isinstance(error, TimeoutError):
                            self._chroma.note_failure(error)
                            break
                        continue
                    self._chroma.wipe()
                    if is_last:
                        raise StoreError(
                            f"The index in {self._chroma.folder} cannot be built ({shorten(describe(error), 200)}). "
                            "Check the disk and its permissions. What was stored is safe."
                        ) from error
        return None

    def _current_collection(self) -> tuple[Any, str]:
        """Brings the partition's collection up to date, and returns it with the label that its ids begin with there.

        The collection is None if nothing has been embedded.
        """
        beyond_small = select(memories.c.seq).filter_by(shelf=self._partition).offset(_SMALL).limit(1)
        with self._database.reading() as connection:
            version = version_of(connection, self._partition)
            is_large = connection.scalar(beyond_small) is not None
            model = connection.scalar(select(embedder.c.probe))
        if version is None or model is None:
            return None, ""
        token, revision = version
        shared_name = f"{self._prefix}{_SHARED}{digest(model.hex())}-{token[0]}"
        shared_label = f"{token}:"
        if is_large:
            return self._update_own_collection(self._prefix + token, revision, shared_name, shared_label), ""
        return self._update_shared_collection(shared_name, shared_label, revision), shared_label

    def _update_own_collection(self, name: str, revision: int, shared_name: str, shared_label: str) -> Any:
        """Feeds a large partition's collection, and returns it. On its first feed, it leaves the shared one."""
        collection = self._chroma.collection(name)
        # The cursor is kept with the vectors, so that an old copy of them catches up too.
        fed = collection.metadata["revision"]
        if fed > revision and self._is_database_behind(fed):
            self._chroma.client().delete_collection(name)
            raise ValueError("it is newer than the database")
        if fed < revision:
            if not fed:
                self._chroma.will_write()
                self._chroma.collection(shared_name).delete(where={"shelf": shared_label})
                self.drop_outdated(is_hurried=True)
            self._feed(collection, fed, "", revision)
            collection.modify(metadata={"revision": revision})
        return collection

    def _update_shared_collection(self, name: str, label: str, revision: int) -> Any:
        """Feeds a small partition to the collection that it shares, and returns that.

        Here the cursor is on the partition's latest items.
        """
        collection = self._chroma.collection(name)
        current = select(memories.c.id).filter_by(shelf=self._partition, superseded_by=None)
        with self._database.reading() as connection:
            query = current.where(memories.c.vector.is_not(None)).order_by(memories.c.seq.desc()).limit(_LATEST)
            latest = [label + id for id in connection.scalars(query)]
        marks = collection.get(latest, include=["metadatas"])["metadatas"] if latest else []
        fed = max((mark["revision"] for mark in marks), default=0)
        if fed > revision and self._is_database_behind(fed):
            self._chroma.will_write()
            collection.delete(where={"shelf": label})
            fed = 0
        if fed < revision:
            has_added = self._feed(collection, fed, label, revision)
            if marks and not has_added:
                collection.update(latest[:1], metadatas=[{"revision": revision}])
        return collection

    def _is_database_behind(self, fed: int) -> bool:
        """Says whether Chroma has a later revision than the database.

        The database is asked again, since another process may have fed a server in the meantime.
        """
        with self._database.reading() as connection:
            _, revision = version_of(connection, self._partition) or ("", 0)
        return fed > revision

    def drop_outdated(self, *, is_hurried: bool = False) -> None:
        """Deletes the collections that belong to no partition.

        Unless hurried, the shared ones go too, since they keep the bytes of what is deleted from them.
        """
        client = self._chroma.client()
        if is_hurried and self._prefix:
            return
        # The names are listed first, so that a partition which is made meanwhile is not taken for an old one.
        collections = client.list_collections()
        names = {collection.name for collection in collections if collection.name.startswith(self._prefix)}
        with self._database.reading() as connection:
            names -= {self._prefix + token for token in connection.scalars(select(partitions.c.token))}
        for name in names:
            if not (is_hurried and name.startswith(_SHARED)):
                client.delete_collection(name)

    def _feed(self, collection: Any, fed: int, label: str, revision: int) -> bool:
        """Writes the rows that changed after revision `fed` to the collection, and says whether it added any."""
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
            outdated = [label + row.id for row in rows if row.superseded_by]
            if outdated:
                collection.delete(ids=outdated)
            current = [row for row in rows if not row.superseded_by]
            if current:
                marks = [{"shelf": label, "revision": revision}] * len(current)
                collection.upsert(
                    ids=[label + row.id for row in current],
                    embeddings=from_bytes([row.vector for row in current]),
                    documents=[row.text for row in current],
                    metadatas=marks if label else None,
                )
                has_added = True
        return has_added
