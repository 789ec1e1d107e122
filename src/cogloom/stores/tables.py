"""The stored format, the JSON in its columns included. Every row has an owner, so that a user can be erased."""

import json
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    TypeDecorator,
    UnicodeText,
    bindparam,
    false,
    inspect,
    select,
    true,
    update,
)
from sqlalchemy.schema import CreateColumn


def _count_erasures(connection: Connection) -> None:
    """Format 2 also stores long lists and dicts in parts. Older rows stay as they are."""
    schema = connection.schema_for_object(store_format)
    table = f"{schema}.store_format" if schema else "store_format"
    connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN erasures BIGINT NOT NULL DEFAULT 0")


def _guard_chats_and_tasks(connection: Connection) -> None:
    """Format 3 knows which runs of the chat API belong together, and whether a task was cut off."""
    chat_turns.create(connection, checkfirst=True)
    schema = connection.schema_for_object(tasks)
    present = {column["name"] for column in inspect(connection).get_columns("tasks", schema)}
    for name in sorted({"idempotent", "is_begun"} - present):
        table = f"{schema}.tasks" if schema else "tasks"
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {name} BOOLEAN NOT NULL DEFAULT FALSE")


def _score_and_tag_runs(connection: Connection) -> None:
    """Format 4 keeps scores, tags and totals with runs. Older runs get their totals when those are first needed."""
    scores.create(connection, checkfirst=True)
    run_tags.create(connection, checkfirst=True)
    run_words.create(connection, checkfirst=True)
    schema = connection.schema_for_object(runs)
    table = f"{schema}.runs" if schema else "runs"
    present = {column["name"] for column in inspect(connection).get_columns("runs", schema)}
    for name in ("graph_version", "is_fork", "cost", "tokens", "seconds", "answer", "searched"):
        if name not in present:
            column = CreateColumn(runs.c[name]).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {column}")
    connection.exec_driver_sql(f"CREATE INDEX IF NOT EXISTS runs_by_start ON {table} (started, run_id)")
    _mark_forks(connection)
    _keep_zones_of_memories(connection)


def _keep_zones_of_memories(connection: Connection) -> None:
    schema = connection.schema_for_object(memories)
    present = {column["name"] for column in inspect(connection).get_columns("memories", schema)}
    if "utc_offset" not in present:
        table = f"{schema}.memories" if schema else "memories"
        connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN utc_offset INTEGER")


def _mark_forks(connection: Connection) -> None:
    threadless = select(runs.c.run_id).filter_by(thread=None)
    starts = select(events.c.run_id, events.c.data).filter_by(seq=1).where(events.c.run_id.in_(threadless))
    forks = []
    for run_id, data in connection.execute(starts.where(events.c.data.contains('"fork_of":{'))):
        with suppress(ValueError, LookupError, TypeError):  # A damaged run must not keep the store from opening.
            if json.loads(data)["fork_of"]:
                forks.append({"id": run_id})
    if forks:
        connection.execute(update(runs).where(runs.c.run_id == bindparam("id")).values(is_fork=True), forks)


# Each takes the format before it to its own. Add to the end, and never change one that was released.
MIGRATIONS: list[Callable[[Connection], None]] = [_count_erasures, _guard_chats_and_tasks, _score_and_tag_runs]


def current_format() -> int:
    return 1 + len(MIGRATIONS)


class Text(TypeDecorator[str]):
    """Postgres cannot store a NUL. In JSON one is escaped, so only names and messages are touched."""

    impl = UnicodeText
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value.replace("\0", "\ufffd") if isinstance(value, str) else value


metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")

store_format = Table(
    "store_format",
    metadata,
    Column("version", Integer, nullable=False),
    Column("identity", Text, nullable=False),
    Column("erasures", BigInteger, nullable=False, server_default="0"),  # What was read before one is not written back.
)

runs = Table(
    "runs",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("thread", Text),
    Column("room", Text, nullable=False),
    Column("world", Text),
    Column("eval_id", Text),
    Column("graph", Text, nullable=False),
    Column("input", Text, nullable=False),  # Its opening words, to list and search.
    Column("status", Text, nullable=False),
    Column("started", Double, nullable=False),
    Column("updated", Double, nullable=False),
    Column("tool_context", Text, nullable=False),  # Without its secrets, and in no event or export.
    Column("graph_version", Text),  # Null before format 4.
    Column("is_fork", Boolean, nullable=False, server_default=false()),
    # These four are as of its last stop, and null before its first. See `totals`.
    Column("cost", Double),  # Also null if some model has no price.
    Column("tokens", BigInteger),
    Column("seconds", Double),
    Column("answer", Text),  # Its opening words.
    Column("searched", Double),  # What `updated` was when its words were stored. See `run_words`.
    Index("runs_by_room", "room", "status"),
    Index("runs_by_owner", "owner", "started"),
    Index("runs_by_start", "started", "run_id"),
)

run_tags = Table(
    "run_tags",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("value", Text, nullable=False),
    Index("run_tags_by_value", "key", "value", "run_id"),
)

# What a search looks in. A run gets its row when it is first searched. See `run_words`.
run_words = Table(
    "run_words",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("seq", Integer, nullable=False),  # The number of the last event that was read.
    Column("text", Text, nullable=False),  # Each word once, with its case folded.
)

scores = Table(
    "scores",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("owner", Text, nullable=False),  # The run's.
    Column("score", Double),
    Column("passed", Boolean),
    Column("reason", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("stamp", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("higher_is_better", Boolean, nullable=False, server_default=true()),
    Column("embedding", LargeBinary),  # Of its reason, once failures have been grouped.
    Column("embedding_key", Text),  # A digest of the embedder and the text.
    Index("scores_by_outcome", "passed", "run_id"),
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

PARTS_OF_RUNS = (events, run_tags, run_words, scores)  # Their rows go when their run does.

texts = Table(
    "texts",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("text", Text, nullable=False),  # JSON: a string, or a part of a list or a dict. See `blobs`.
)

messages = Table(
    "messages",
    metadata,
    Column("id", _Serial, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("room", Text, nullable=False),  # The thread, with whose it is: see `threads.room_of`.
    Column("place", Text, nullable=False),  # JSON: the world, the agent and the thread that the room stands for.
    Column("run_id", Text, nullable=False),
    Column("data", Text, nullable=False),
    # If set, `data` is a list that stands for the rows up to that one and its run's. If it is negative, `data` is
    # `ThreadNotes` for a budget of so many tokens, and only models see those in the place of the rows.
    Column("replaces", BigInteger),
    Index("messages_by_room", "room", "id"),
    Index("compactions_by_room", "room", "replaces"),
    sqlite_autoincrement=True,
)

thread_values = Table(
    "thread_values",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("room", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("place", Text, nullable=False),
    Column("data", Text, nullable=False),
)

# One for each user and each world. Other tables name theirs in the column `shelf`.
partitions = Table(
    "shelves",
    metadata,
    Column("name", Text, primary_key=True),
    # Replaced when rows are removed, which outdates every copy of the partition.
    Column("token", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

memories = Table(
    "memories",
    metadata,
    Column("seq", _Serial, primary_key=True),
    Column("shelf", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),  # The partition's, when the row last changed. This is the outbox.
    Column("owner", Text, nullable=False),  # Empty for a character's knowledge.
    Column("agent", Text, nullable=False),  # Empty for what every agent may see.
    Column("id", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("type", Text),
    Column("role", Text),
    Column("speaker", Text),
    Column("thread", Text),
    Column("time", Double, nullable=False),
    Column("source", Text),
    Column("superseded_by", Text),
    Column("wording", Text),  # A digest that a repeat of it shares.
    Column("text", Text, nullable=False),
    Column("vector", LargeBinary),  # Little-endian float16. Null until it is embedded.
    Column("utc_offset", Integer),  # In seconds, of the speaker's clock. Null before format 4.
    Index("memories_by_id", "shelf", "id", unique=True),
    Index("memories_by_revision", "shelf", "revision"),
    Index("memories_by_wording", "shelf", "wording"),
    Index("memories_by_thread", "shelf", "thread", "seq"),
    sqlite_autoincrement=True,
)

embedder = Table(
    "embedder",
    metadata,
    Column("name", Text, nullable=False),
    Column("probe", LargeBinary, nullable=False),  # Its vector for a fixed text, which tells a model from its name.
)

relationships = Table(
    "relationships",
    metadata,
    Column("shelf", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("target", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("tags", Text, nullable=False),
    Column("interactions", Integer, nullable=False),
)

assessments = Table(
    "assessments",
    metadata,
    Column("seq", _Serial, primary_key=True),
    Column("shelf", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("thread", Text),
    Column("name", Text, nullable=False),
    Column("run_id", Text),
    Column("time", Double, nullable=False),
    Column("upto", Text),
    Column("result", Text, nullable=False),
    Column("error", Text),
    Index("assessments_by_thread", "shelf", "thread", "name", "seq"),
)

# A cache, so that the passages of `search_documents` are embedded once.
passage_vectors = Table(
    "passage_vectors",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)

agents = Table(
    "agents",
    metadata,
    Column("name", Text, primary_key=True),
    Column("enabled", Boolean, nullable=False),
    Column("status", Text, nullable=False),
    Column("run_id", Text),
    Column("created", Double, nullable=False),
    Column("updated", Double, nullable=False),
    Column("metadata", Text, nullable=False),
    Column("definition", Text),  # JSON: its character without the secrets, and where its files are.
)

# In these three, the owner is the user in whose run the row was made, or empty.
agent_log = Table(
    "agent_log",
    metadata,
    Column("seq", _Serial, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("source", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("is_error", Boolean, nullable=False),
    Index("agent_log_by_agent", "agent", "seq"),
)

cache = Table(
    "cache",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("value", Text, nullable=False),
    Column("expires", Double),
    Index("cache_by_expiry", "expires"),
)

tasks = Table(
    "tasks",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("worker", Text, nullable=False),
    Column("data", Text, nullable=False),
    Column("due", Double),  # Null once a one-off task has run.
    Column("every", Double),
    Column("runs", Integer, nullable=False),
    Column("result", Text, nullable=False),
    Column("error", Text),
    Column("idempotent", Boolean, nullable=False, server_default=false()),
    Column("is_begun", Boolean, nullable=False, server_default=false()),  # Its worker was called, and has not returned.
    Index("tasks_by_due", "agent", "due"),
)

evals = Table(
    "evals",
    metadata,
    Column("eval_id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("started", Double, nullable=False),
    Column("summary", Text),  # JSON: its figures, once it has ended. The cases' words are in their own rows.
)

eval_cases = Table(
    "eval_cases",
    metadata,
    Column("eval_id", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("data", Text, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("graph", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("request", Text, nullable=False),  # JSON, without secrets.
    Column("ticket", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("takeovers", Integer, nullable=False),
    Column("is_cancelled", Boolean, nullable=False),
    Column("outcome", Text),
)

# The runs of the chat API, by digests of their conversations. See `ChatTurn`.
chat_turns = Table(
    "chat_turns",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("caller", Text),
    Column("opening", Text),
    Column("turn", Text, nullable=False),
    Column("request", Text, nullable=False),
    Column("created", Double, nullable=False),
    Index("chat_turns_by_caller", "caller", "created"),
    Index("chat_turns_by_opening", "opening", "created"),
    Index("chat_turns_by_turn", "turn", "created"),
    Index("chat_turns_by_request", "request", "created"),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("id", Text, nullable=False),
    Column("owner", Text, nullable=False),  # Empty for an operator's.
    Column("created", Double, nullable=False),
)

# Used by a shared database alone.
leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("token", Text, nullable=False),
    Column("expires", Double, nullable=False),
)
