"""The SQL behind memory's items, which is the truth that every index is built from."""

import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, insert, select, true, update

from cogloom.core.items import Assessment, Item, Scope
from cogloom.stores.tables import memories, partitions
from cogloom.util.errors import InputError
from cogloom.util.values import digest, shorten
from cogloom.util.words import same_wording

WITHOUT_VECTOR = [column for column in memories.c if column.name not in ("vector", "wording")]
StoredRow = Row[*tuple[Any, ...]]
_PAGE = 500


def new_token() -> str:
    return secrets.token_hex(12)


def version_of(connection: Connection, partition: str) -> tuple[str, int] | None:
    """The partition's token and revision, or None if nothing was ever put in it."""
    row = connection.execute(select(partitions).filter_by(name=partition)).first()
    return (row.token, row.revision) if row else None


def next_revision(connection: Connection, partition: str) -> int:
    if not connection.execute(
        update(partitions).filter_by(name=partition).values(revision=partitions.c.revision + 1)
    ).rowcount:
        connection.execute(insert(partitions).values(name=partition, token=new_token(), revision=1))
    return int(connection.scalar(select(partitions.c.revision).filter_by(name=partition)) or 0)


def in_reach(table: Table, scope: Scope) -> ColumnElement[bool]:
    return (table.c.shelf == scope.partition) & (
        true() if scope.agent is None else table.c.agent.in_(["", scope.agent])
    )


def whose(row: StoredRow) -> dict[str, str | None]:
    kind, _, name = row.shelf.partition(":")
    return {"user": row.owner or None, "agent": row.agent or None, "world": name if kind == "world" else None}


def fields_of(row: StoredRow) -> dict[str, Any]:
    named = {key: value for key, value in row._mapping.items() if key in Item.model_fields}
    return named | whose(row) | {"time": datetime.fromtimestamp(row.time, UTC)}


def item_of(row: StoredRow) -> Item:
    return Item.model_construct(**fields_of(row))


def said_after(
    connection: Connection, scope: Scope, thread: str, last: Assessment | None, limit: int, oldest: bool
) -> list[Item]:
    """The oldest or else the newest of the thread's messages since an assessment, in order."""
    after = connection.scalar(select(memories.c.seq).filter_by(shelf=scope.partition, id=last.upto)) if last else None
    query = select(*WITHOUT_VECTOR).filter_by(thread=thread, kind="message").where(in_reach(memories, scope))
    if last and last.upto and after is None:  # The last message that it saw has been erased.
        query = query.where(memories.c.time > last.time.timestamp())
    query = query.where(memories.c.seq > (after or 0)).order_by(memories.c.seq if oldest else memories.c.seq.desc())
    return [item_of(row) for row in sorted(connection.execute(query.limit(limit)), key=lambda row: row.seq)]


def add(connection: Connection, scope: Scope, items: Sequence[Item], vectors: Sequence[bytes] = ()) -> list[str]:
    """The id of each item. A repeat is not stored again, and has the id of what it repeats."""
    wordings = [_wording(item, scope.user) for item in items]
    named = [name for item in items for name in (item.id, *item.supersedes) if name]
    known = {found["id"]: found for found in _found(connection, scope, memories.c.id, named)}
    for found in _found(connection, scope, memories.c.wording, [wording for wording in wordings if wording]):
        known.setdefault(found["id"], found)
    current = {row["wording"]: row for row in known.values() if not row["superseded_by"] and _is_seen(row, scope)}
    successors = {item.superseded_by for item in items}  # These keep their ids, or a history would break.
    ids, new, outdated = [], list[dict[str, Any]](), {}
    for index, (item, wording) in enumerate(zip(items, wordings, strict=True)):
        row = known.get(item.id)
        if row and (same_wording(row["text"]) != same_wording(item.text) or not _is_seen(row, scope)):
            raise InputError(
                f'The id "{item.id}" of "{shorten(item.text, 50)}" is taken. '
                f'Give it another, with "supersedes": "{item.id}" if it is a correction. Nothing was added.'
            )
        if row is None and wording and not item.superseded_by and item.id not in successors:
            row = current.get(wording)
        if row is None or (row["superseded_by"] and row["id"] != item.id):
            row = _row(scope, item, wording, vectors[index] if vectors else None)
            new.append(known.setdefault(row["id"], row))
            if not item.superseded_by:
                current[wording] = row
        if item.superseded_by and row["id"] == item.id and not row["superseded_by"]:  # From a later export.
            row["superseded_by"] = outdated[row["id"]] = item.superseded_by
        for old in (_old(known, name, scope) for name in item.supersedes):
            if old is not row and not old["superseded_by"] and not row["superseded_by"]:
                old["superseded_by"] = outdated[old["id"]] = row["id"]
                if not old["agent"] and "shelf" in row:  # What replaces a common fact is common too.
                    row["agent"] = ""
        ids.append(row["id"])
    if new or outdated:
        revision = next_revision(connection, scope.partition)
        if new:
            connection.execute(insert(memories).values(revision=revision), new)
        for name, successor in outdated.items():
            change = update(memories).filter_by(shelf=scope.partition, id=name)
            connection.execute(change.values(superseded_by=successor, revision=revision))
    return ids


def _wording(item: Item, owner: str) -> str | None:
    """Messages may repeat, unless they are dated alike. Anything else that is worded alike is the same thing."""
    if item.kind == "entity" and item.id:
        return None
    if item.kind == "message":
        return digest(item.text, item.speaker, item.thread, str(item.time)) if item.time and not item.id else None
    return digest(owner, item.kind, item.speaker, same_wording(item.text))


def _found(connection: Connection, scope: Scope, column: Any, values: list[str]) -> list[dict[str, Any]]:
    columns = [memories.c[name] for name in ("id", "agent", "text", "wording", "superseded_by")]
    query = select(*columns).filter_by(shelf=scope.partition)
    pages = (values[start : start + _PAGE] for start in range(0, len(values), _PAGE))
    return [dict(row) for page in pages for row in connection.execute(query.where(column.in_(page))).mappings()]


def _is_seen(row: dict[str, Any], scope: Scope) -> bool:
    return row["agent"] in ("", scope.agent or "")


def _old(known: dict[str, dict[str, Any]], name: str, scope: Scope) -> dict[str, Any]:
    if name not in known or (scope.agent is not None and not _is_seen(known[name], scope)):
        raise InputError(f'There is no item "{name}" to supersede. `cogloom memory list` shows ids. Nothing was added.')
    return known[name]


def _row(scope: Scope, item: Item, wording: str | None, vector: bytes | None) -> dict[str, Any]:
    return item.model_dump(include={"kind", "speaker", "thread", "source", "superseded_by", "text"}) | {
        "shelf": scope.partition,
        "owner": scope.user,
        "agent": scope.agent or "",
        "id": item.id or secrets.token_hex(6),
        "type": (item.type or "fact") if item.kind == "fact" else None,
        "role": (item.role or "user") if item.kind == "message" else None,
        "time": item.time.timestamp() if item.time else time.time(),
        "wording": wording,
        "vector": vector,
    }
