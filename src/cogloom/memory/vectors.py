"""Keeps all of a data folder's vectors from one embedder."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from cogloom.memory.partition import searched_part
from cogloom.models.embeddings import Embedder, from_bytes, to_bytes
from cogloom.stores import tables
from cogloom.stores.database import Database
from cogloom.stores.memories import new_token, next_revision
from cogloom.stores.tables import memories, partitions, passage_vectors
from cogloom.util.errors import SetupError

_SAME_MODEL = 0.97  # Quantised arithmetic differs a little from one processor to another.
_PAGE = 1000


def require_name(connection: Connection, name: str) -> None:
    """Raises SetupError if the stored vectors came from an embedder of another name.

    It needs no model, so it can be said before anything is loaded.
    """
    stored = connection.scalar(select(tables.embedder.c.name))
    if stored not in (None, name):
        raise SetupError(
            f"This memory was embedded with {stored}, and the embedder is now {name}. Go back to the first with "
            f"COGLOOM_EMBEDDER, or embed it all again with `cogloom memory reindex --embedder {name}`.",
            "embedder-changed",
        )


def require_same(connection: Connection, embedder: Embedder) -> bool:
    """Raises SetupError if the stored vectors came from another model. Returns False if nothing is embedded yet."""
    require_name(connection, embedder.name)
    stored = connection.scalar(select(tables.embedder.c.probe))
    if stored is None:
        return False
    probe = from_bytes([stored])[0]
    if probe.shape != embedder.probe.shape or probe @ embedder.probe < _SAME_MODEL:
        raise SetupError(
            f"{embedder.name} is not the model that it was when this memory was embedded. Go back to that one, "
            f"or embed it all again with `cogloom memory reindex --embedder {embedder.name}`.",
            "embedder-changed",
        )
    return True


def claim(connection: Connection, embedder: Embedder) -> None:
    """Records the embedder as the folder's, or checks that it is. Call it in each transaction that writes vectors."""
    if not require_same(connection, embedder):
        probe = to_bytes(embedder.probe[None])[0]
        connection.execute(insert(tables.embedder).values(name=embedder.name, probe=probe))


def vectors_for(embedder: Embedder, items: Sequence[Any]) -> list[bytes]:
    vectors: list[bytes] = []
    for start in range(0, len(items), _PAGE):
        texts = [searched_part(item) for item in items[start : start + _PAGE]]
        vectors += to_bytes(embedder.embed(texts))
    return vectors


def embed_rows(database: Database, embedder: Embedder, partition: str, rows: Sequence[Any]) -> None:
    """Embeds the rows and stores their vectors, a page at a time, so that work which is interrupted is kept."""
    change = update(memories).where(memories.c.seq == bindparam("number"))
    for start in range(0, len(rows), _PAGE):
        page = rows[start : start + _PAGE]
        vectors = vectors_for(embedder, page)
        values = [{"number": row.seq, "vector": vector} for row, vector in zip(page, vectors, strict=True)]
        with database.writing() as connection:
            claim(connection, embedder)
            connection.execute(change.values(revision=next_revision(connection, partition)), values)


def start_again(database: Database, embedder: Embedder) -> None:
    """Drops every vector. The texts stay, and are embedded again as they are needed."""
    with database.writing() as connection:
        for table in (tables.embedder, passage_vectors):
            connection.execute(delete(table))
        connection.execute(update(memories).values(vector=None))
        for name in connection.scalars(select(partitions.c.name)).all():
            connection.execute(update(partitions).filter_by(name=name).values(token=new_token()))
        claim(connection, embedder)
