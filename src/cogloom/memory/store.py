"""A data folder's memory: SQL for the truth, Chroma for meaning and a partition in this process for words."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import get_args

import numpy as np
from sqlalchemy import func, select

from cogloom.core.items import Filter, Hit, Item, Kind, Scope
from cogloom.memory import cues, vectors
from cogloom.memory.chroma import chroma_at
from cogloom.memory.chroma_server import ChromaServer, chroma_server
from cogloom.memory.index import Index
from cogloom.memory.partition import Mask, Partition
from cogloom.memory.ranking import as_score
from cogloom.models.embeddings import Embedder, Vectors, open_embedder
from cogloom.models.spec import ModelSpec
from cogloom.stores import memories, tables
from cogloom.stores.connect import home, open_database
from cogloom.stores.database import Database
from cogloom.util.errors import Unavailable, describe
from cogloom.util.values import shorten

_NEAREST = 200
_FEW = 2000  # Up to this many ids, Chroma is quick to search among them.


@lru_cache(maxsize=64)
def _partition(folder: Path, name: str, process: int) -> Partition:
    return Partition(name)


class Store:
    def __init__(self, folder: Path, embedder: ModelSpec) -> None:
        self.folder = folder
        self._embedder = embedder

    @property
    def database(self) -> Database:
        return open_database(self.folder)

    def require_embedder_name(self) -> None:
        with self.database.reading() as connection:
            vectors.require_name(connection, str(self._embedder.model))

    def embedder(self) -> Embedder:
        """Returns the embedder, or raises SetupError unless it is the one that the stored vectors came from."""
        self.require_embedder_name()
        embedder = self.any_embedder()
        with self.database.reading() as connection:
            vectors.require_same(connection, embedder)
        return embedder

    def any_embedder(self) -> Embedder:
        embedder = open_embedder(self._embedder)
        assert embedder.probe.size  # Worked out now, and not inside a transaction.
        return embedder

    @contextmanager
    def partition(self, name: str) -> Iterator[Partition]:
        partition = _partition(self.folder, name, os.getpid())
        with partition.lock:
            partition.refresh(self.database)
            yield partition

    @property
    def _server(self) -> ChromaServer | None:
        return chroma_server() if self.folder == home() else None

    def index(self, partition: str) -> Index:
        return Index(self.database, self._server or chroma_at(self.folder), partition)

    def add(self, batches: Sequence[tuple[Scope, Sequence[Item]]]) -> list[str]:
        """Stores all of the items or none, and returns their ids. When it returns, the items are in Chroma."""
        embedder = self.embedder()
        embedded = [vectors.vectors_for(embedder, items) for _, items in batches]
        ids: list[str] = []
        with self.database.writing() as connection:
            vectors.claim(connection, embedder)
            for (scope, items), item_vectors in zip(batches, embedded, strict=True):
                ids += memories.add(connection, scope, items, item_vectors)
        for partition in dict.fromkeys(scope.partition for scope, _ in batches):
            self.index(partition).catch_up()
        return ids

    def publish(self, name: str) -> None:
        """Embeds what was stored without a vector, and brings Chroma up to date."""
        with self.partition(name) as partition:
            self._embed_missing(partition)
        self.index(name).catch_up()

    def _embed_missing(self, partition: Partition) -> None:
        if missing := partition.unembedded:
            vectors.embed_rows(self.database, self.embedder(), partition.name, missing)
            partition.refresh(self.database)

    def search(self, scope: Scope, query: str, wanted: Filter, count: int) -> list[Hit]:
        self.require_embedder_name()
        with self.partition(scope.partition) as partition:
            if not query.strip() or not partition.allowed(scope, wanted).any():
                return []
            embedder = self.embedder()
            named = cues.named_in(query, partition.speakers)
            vector = embedder.embed([cues.remove_names(named, query)])[0]
            self._embed_missing(partition)
            allowed = partition.allowed(scope, wanted)
            nearest = self._find_nearest(partition, vector, allowed, count, with_superseded=wanted.superseded)
            cosines = partition.cosines(self.database, vector, nearest)
            return [
                Hit.model_construct(**memories.fields_of(partition.rows[at]), score=round(as_score(relevance), 6))
                for at, relevance in partition.ranked(query, cosines, allowed, count)
            ]

    def _find_nearest(
        self, partition: Partition, vector: Vectors, allowed: Mask, count: int, *, with_superseded: bool
    ) -> dict[str, float]:
        """Returns the cosines of the nearest rows by id, enough of them to rank `count` that are allowed."""
        index = self.index(partition.name)
        chosen = np.flatnonzero(allowed)
        wanted = max(_NEAREST, count)
        if len(chosen) < min(_FEW, len(allowed) / 2):
            among = [partition.rows[at].id for at in chosen if not partition.rows[at].superseded_by]
            nearest = index.nearest(vector, wanted, among) if among else {}
        else:
            rows_per_allowed = len(allowed) / max(len(chosen), 1)
            nearest = index.nearest(vector, int(wanted * rows_per_allowed), None)
        if with_superseded and any(partition.rows[at].superseded_by for at in chosen):
            nearest |= index.cosines_of_superseded(vector)
        return nearest

    def listed(self, scope: Scope, wanted: Filter) -> list[Item]:
        with self.partition(scope.partition) as partition:
            chosen = np.flatnonzero(partition.allowed(scope, wanted))
            return [memories.item_of(partition.rows[at]) for at in chosen]

    def find_stored_messages(self, scope: Scope, texts: Sequence[str]) -> set[str]:
        """Returns those of the texts that the scope's agent has stored as messages."""
        with self.partition(scope.partition) as partition:
            return {text for text in texts if (scope.agent or "", text) in partition.message_texts}

    def versions(self, scope: Scope, id: str | None) -> list[Item]:
        with self.partition(scope.partition) as partition:
            allowed = partition.allowed(scope, Filter(kind=list(get_args(Kind)), superseded=True))
            return [memories.item_of(partition.rows[at]) for at in partition.versions(id) if allowed[at]]

    def reindex(self) -> int:
        vectors.start_again(self.database, self.any_embedder())
        self.wipe_index()
        for name in self.partition_names():
            self.publish(name)
        with self.database.reading() as connection:
            return connection.scalar(select(func.count()).select_from(tables.memories)) or 0

    def partition_names(self) -> list[str]:
        with self.database.reading() as connection:
            return list(connection.scalars(select(tables.partitions.c.name)))

    def erase_traces(self) -> None:
        """Removes what is left of deleted rows from this process, from Chroma and from the database's files.

        Chroma keeps deleted bytes, so all of it goes, to be built again when it is used. It is not built now: it pads
        new files with uncleared memory, which in this process may hold what was just erased.
        """
        _partition.cache_clear()
        self.wipe_index()
        self.database.scrub()

    def wipe_index(self) -> None:
        chroma = chroma_at(self.folder)
        with chroma.held():
            chroma.wipe()
        try:
            if self._server:
                self.index("").drop_outdated()
        except Exception as error:
            raise Unavailable(
                f"The database is done, and {self._server and self._server.name} still has old copies "
                f"({shorten(describe(error), 100)}). When it is back, run `cogloom memory reindex`."
            ) from error

    def close(self) -> None:
        chroma_at(self.folder).close()
