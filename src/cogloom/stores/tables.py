"""The stored format. Every row has an owner, so that a user can be erased."""

from __future__ import annotations

from collections.abc import Callable

from sqlalchemy import BigInteger, Column, Connection, Double, Index, Integer, MetaData, Table, Text

# Each takes the format before it to its own. Add to the end, and never change one that was released.
MIGRATIONS: list[Callable[[Connection], None]] = []


def current_format() -> int:
    return 1 + len(MIGRATIONS)


metadata = MetaData()

store_format = Table("store_format", metadata, Column("version", Integer, nullable=False))

runs = Table(
    "runs",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("thread", Text),
    Column("graph", Text, nullable=False),
    Column("input", Text, nullable=False),  # Its opening words, for lists.
    Column("status", Text, nullable=False),
    Column("started", Double, nullable=False),
    Column("updated", Double, nullable=False),
    Column("tool_context", Text, nullable=False),  # Without its secrets, and in no event or export.
    Index("runs_by_thread", "owner", "thread", "status"),
    Index("runs_by_owner", "owner", "started"),
)

events = Table(
    "events",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    Column("owner", Text, nullable=False),
    Column("type", Text, nullable=False),
    Column("data", Text, nullable=False),  # JSON, in which long strings are references to `texts`.
)

texts = Table(
    "texts",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("text", Text, nullable=False),  # A JSON string, since not every database can store a NUL.
)

messages = Table(
    "messages",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("owner", Text, nullable=False),
    Column("thread", Text, nullable=False),
    Column("run_id", Text, nullable=False),
    Column("data", Text, nullable=False),
    Index("messages_by_thread", "owner", "thread", "id"),
)

thread_values = Table(
    "thread_values",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("thread", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("data", Text, nullable=False),
)
