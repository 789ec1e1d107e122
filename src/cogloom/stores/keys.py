"""The keys of the HTTP API. Only their digests are stored."""

import hashlib
import secrets
import time
from typing import Any

from sqlalchemy import delete, insert, select

from cogloom.stores.database import Database
from cogloom.stores.tables import api_keys
from cogloom.util.errors import InputError


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def add(database: Database, user: str | None) -> tuple[str, str]:
    """Makes a key. Returns its id, and the key itself, which cannot be had again."""
    id = secrets.token_hex(4)
    key = f"cgl-{id}-{secrets.token_urlsafe(32)}"
    with database.writing() as connection:
        connection.execute(insert(api_keys).values(id=id, digest=_digest(key), owner=user or "", created=time.time()))
    return id, key


def listed(database: Database) -> list[dict[str, Any]]:
    with database.reading() as connection:
        rows = connection.execute(select(api_keys).order_by(api_keys.c.created))
        return [{"id": row.id, "user": row.owner or None, "created": row.created} for row in rows]


def remove(database: Database, id: str) -> None:
    with database.writing() as connection:
        if not connection.execute(delete(api_keys).filter_by(id=id)).rowcount:
            raise InputError(f'There is no key "{id}". `cogloom keys list` shows their ids.')


def any_exist(database: Database) -> bool:
    with database.reading() as connection:
        return connection.scalar(select(api_keys.c.id).limit(1)) is not None


def owner_of(database: Database, key: str) -> str | None:
    """Returns a key's user: an empty name for an operator's key, and None for no key of ours."""
    with database.reading() as connection:
        owner: str | None = connection.scalar(select(api_keys.c.owner).filter_by(digest=_digest(key)))
        return owner
