"""The SQL behind memory's items, which is the truth that every index is built from."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, insert, select, true, update

from cogloom.core.items import Assessment, Item, Scope
from cogloom.stores.tables import memories, partitions
from cogloom.util.errors import InputError
from cogloom.util.values import digest, shorten
from cogloom.util.words import same_wording

WITHOUT_VECTOR = [column for column in memories.c if column.name not in ("vector", "wording")]
StoredRow = Row[*tuple[Any, ...]]
_RowValues = dict[str, Any]
_PAGE = 500


def new_token() -> str:
    return secrets.token_hex(12)


def version_of(connection: Connection, partition: str) -> tuple[str, int] | None:
    """Returns a partition's token and revision, or None if nothing was ever put in it."""
    row = connection.execute(select(partitions).filter_by(name=partition)).first()
    return (row.token, row.revision) if row else None


def next_revision(connection: Connection, partition: str) -> int:
    increment = update(partitions).filter_by(name=partition).values(revision=partitions.c.revision + 1)
    if not connection.execute(increment).rowcount:
        connection.execute(insert(partitions).values(name=partition, token=new_token(), revision=1))
    return int(connection.scalar(select(partitions.c.revision).filter_by(name=partition)) or 0)


def in_reach(table: Table, scope: Scope) -> ColumnElement[bool]:
    """Returns the condition for the rows of a table that a scope may see."""
    of_agent = true() if scope.agent is None else table.c.agent.in_(["", scope.agent])
    return (table.c.shelf == scope.partition) & of_agent


def whose(row: StoredRow) -> dict[str, str | None]:
    kind, _, name = row.shelf.partition(":")
    return {"user": row.owner or None, "agent": row.agent or None, "world": name if kind == "world" else None}


def fields_of(row: StoredRow) -> dict[str, Any]:
    named = {key: value for key, value in row._mapping.items() if key in Item.model_fields}
    return named | whose(row) | {"time": time_of(row)}


def time_of(row: StoredRow) -> datetime:
    """Returns the time of a row on its speaker's clock.

    Older formats kept no zone. There, a time in whole seconds was written by someone, and is read as UTC. Any other
    came from the machine's clock.
    """
    if row.utc_offset is not None:
        return datetime.fromtimestamp(row.time, timezone(timedelta(seconds=row.utc_offset)))
    in_utc = datetime.fromtimestamp(row.time, UTC)
    return in_utc.astimezone() if in_utc.microsecond else in_utc


def item_of(row: StoredRow) -> Item:
    return Item.model_construct(**fields_of(row))


def messages_since(
    connection: Connection, scope: Scope, thread: str, last: Assessment | None, limit: int, oldest: bool
) -> list[Item]:
    """Returns, in order, the oldest or else the newest of a thread's messages since an assessment."""
    after = None
    if last:
        after = connection.scalar(select(memories.c.seq).filter_by(shelf=scope.partition, id=last.upto))
    query = select(*WITHOUT_VECTOR).filter_by(thread=thread, kind="message").where(in_reach(memories, scope))
    if last and last.upto and after is None:  # The last message that it saw has been erased.
        query = query.where(memories.c.time > last.time.timestamp())
    query = query.where(memories.c.seq > (after or 0)).order_by(memories.c.seq if oldest else memories.c.seq.desc())
    return [item_of(row) for row in sorted(connection.execute(query.limit(limit)), key=lambda row: row.seq)]


def add(connection: Connection, scope: Scope, items: Sequence[Item], vectors: Sequence[bytes] = ()) -> list[str]:
    """Stores items, and returns the id of each. A repeat is not stored again, and has the id of what it repeats."""
    wordings = [_wording(item, scope.user) for item in items]
    changes = _Changes(scope, items, _related_rows(connection, scope, items, wordings))
    ids = []
    for index, (item, wording) in enumerate(zip(items, wordings, strict=True)):
        row = changes.find_repeated(item, wording)
        if row is None:
            row = _new_row(scope, item, wording, vectors[index] if vectors else None)
            changes.add(row)
        changes.link_versions(item, row)
        ids.append(row["id"])
    changes.write(connection)
    return ids


class _Changes:
    """The rows that some items add and supersede. Nothing is written until every item has been accepted."""

    def __init__(self, scope: Scope, items: Sequence[Item], known: dict[str, _RowValues]) -> None:
        self._scope = scope
        self._known = known  # By id.
        self._current_by_wording = {
            row["wording"]: row for row in known.values() if not row["superseded_by"] and _is_seen(row, scope)
        }
        self._successors = {item.superseded_by for item in items}  # These keep their ids, or a history would break.
        self._new: list[_RowValues] = []
        self._outdated: dict[str, str] = {}  # Each one's successor, by id.

    def find_repeated(self, item: Item, wording: str | None) -> _RowValues | None:
        """Returns the row that an item repeats, or None. Raises InputError if its id is another item's."""
        row = self._known.get(item.id)
        if row and (same_wording(row["text"]) != same_wording(item.text) or not _is_seen(row, self._scope)):
            raise InputError(
                f'The id "{item.id}" of "{shorten(item.text, 50)}" is taken. '
                f'Give it another, with "supersedes": "{item.id}" if it is a correction. Nothing was added.'
            )
        if row is None and wording and not item.superseded_by and item.id not in self._successors:
            row = self._current_by_wording.get(wording)
        if row and row["superseded_by"] and row["id"] != item.id:
            return None
        return row

    def add(self, row: _RowValues) -> None:
        self._new.append(self._known.setdefault(row["id"], row))
        if not row["superseded_by"]:
            self._current_by_wording[row["wording"]] = row

    def link_versions(self, item: Item, row: _RowValues) -> None:
        """Notes what supersedes an item's row, and which rows it supersedes."""
        if item.superseded_by and row["id"] == item.id and not row["superseded_by"]:  # From a later export.
            self._supersede(row, item.superseded_by)
        for id in item.supersedes:
            old = self._row_to_supersede(id)
            if old is not row and not old["superseded_by"] and not row["superseded_by"]:
                self._supersede(old, row["id"])
                is_new = "shelf" in row
                if not old["agent"] and is_new:  # What replaces a common fact is common too.
                    row["agent"] = ""

    def _supersede(self, row: _RowValues, successor: str) -> None:
        row["superseded_by"] = successor
        self._outdated[row["id"]] = successor

    def _row_to_supersede(self, id: str) -> _RowValues:
        row = self._known.get(id)
        if row is None or (self._scope.agent is not None and not _is_seen(row, self._scope)):
            raise InputError(
                f'There is no item "{id}" to supersede. `cogloom memory list` shows ids. Nothing was added.'
            )
        return row

    def write(self, connection: Connection) -> None:
        if not self._new and not self._outdated:
            return
        revision = next_revision(connection, self._scope.partition)
        if self._new:
            connection.execute(insert(memories).values(revision=revision), self._new)
        for id, successor in self._outdated.items():
            change = update(memories).filter_by(shelf=self._scope.partition, id=id)
            connection.execute(change.values(superseded_by=successor, revision=revision))


def _wording(item: Item, owner: str) -> str | None:
    """Returns a digest that an item's repeats share, or None if it has no repeats.

    Messages may recur, unless they are dated alike. Anything else that is worded alike is the same thing.
    """
    if item.kind == "entity" and item.id:
        return None
    if item.kind != "message":
        return digest(owner, item.kind, item.speaker, same_wording(item.text))
    if item.time and not item.id:
        return digest(item.text, item.speaker, item.thread, str(item.time.astimezone(UTC)))
    return None


def _related_rows(
    connection: Connection, scope: Scope, items: Sequence[Item], wordings: Sequence[str | None]
) -> dict[str, _RowValues]:
    """Returns, by id, the stored rows that the items name or are worded like."""
    ids = [id for item in items for id in (item.id, *item.supersedes) if id]
    related = {row["id"]: row for row in _rows_with(connection, scope, memories.c.id, ids)}
    for row in _rows_with(connection, scope, memories.c.wording, [wording for wording in wordings if wording]):
        related.setdefault(row["id"], row)
    return related


def _rows_with(connection: Connection, scope: Scope, column: Any, values: list[str]) -> list[_RowValues]:
    columns = [memories.c[name] for name in ("id", "agent", "text", "wording", "superseded_by")]
    query = select(*columns).filter_by(shelf=scope.partition)
    rows: list[_RowValues] = []
    for start in range(0, len(values), _PAGE):
        page = values[start : start + _PAGE]
        rows += [dict(row) for row in connection.execute(query.where(column.in_(page))).mappings()]
    return rows


def _is_seen(row: _RowValues, scope: Scope) -> bool:
    return row["agent"] in ("", scope.agent or "")


def _new_row(scope: Scope, item: Item, wording: str | None, vector: bytes | None) -> _RowValues:
    time = item.time or datetime.now().astimezone()
    offset = time.utcoffset() or timedelta()
    return item.model_dump(include={"kind", "speaker", "thread", "source", "superseded_by", "text"}) | {
        "shelf": scope.partition,
        "owner": scope.user,
        "agent": scope.agent or "",
        "id": item.id or secrets.token_hex(6),
        "type": (item.type or "fact") if item.kind == "fact" else None,
        "role": (item.role or "user") if item.kind == "message" else None,
        "time": time.timestamp(),
        "utc_offset": int(offset.total_seconds()),
        "wording": wording,
        "vector": vector,
    }
