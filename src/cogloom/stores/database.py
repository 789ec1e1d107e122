"""What the embedded database and the shared one both offer."""

import importlib
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, insert, inspect, select, update

from cogloom.stores import tables
from cogloom.stores.leases import Lease
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import StoreError

T = TypeVar("T")
FILE_NAME = "cogloom.db"
CASES = "cases"
_PAGE = 500
RUN_PATIENCE = 600
# Seconds to wait for a store that has gone away. A run waits long, and someone who is only looking does not.
patience: ContextVar[float] = ContextVar("patience", default=0)


class WouldWait(Exception):
    """Some work could not be done at once, and none of it was done."""


class Database(ABC):
    folder: Path  # For what stays on this machine.
    name: str  # For messages.
    identity: str
    is_shared = False
    before_use: list[Callable[[], None]]  # Of the embedded one: each commits what has been held back.

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]:
        """Opens a transaction in which all that is read is as of one instant."""

    @abstractmethod
    def writing(self, *, flush: bool = False, turn: str | None = "memory") -> AbstractContextManager[Connection]:
        """Opens a transaction that writes.

        Writers that name one `turn` take turns, and "alone" waits for all. `flush` waits for the disk.
        """

    def write(self, work: Callable[[Connection, bool], T], *, flush: bool = False, turn: str | None = None) -> T:
        """Calls `work` in a transaction, which may be tried again.

        `work` is told whether this is a later try, since the last one may have been committed.
        """
        with self.writing(flush=flush, turn=turn) as connection:
            return work(connection, False)

    def do_at_once(self, work: Callable[[], T], data: Any = None) -> T:
        """Calls `work`, which stores `data` in one transaction at most, if that takes only an instant.

        Raises WouldWait if the data is large, or the work would have to wait for a lock, the disk or the network.
        """
        raise WouldWait

    async def do_briefly(self, work: Callable[[], T], data: Any = None) -> T:
        """Calls `work` at once if it can, and otherwise on a thread. Handing it to a thread costs more than it does."""
        try:
            return self.do_at_once(work, data)
        except WouldWait:
            return await run_off_loop(work)

    @abstractmethod
    def lease(self, name: str) -> Lease: ...

    @abstractmethod
    def shrink(self) -> None:
        """Gives the space of deleted rows back, if it can."""

    @abstractmethod
    def scrub(self) -> None:
        """Gives the space of deleted rows back. Unlike `shrink`, it raises if it cannot."""

    def close(self) -> None:  # noqa: B027
        """Lets go of its files."""

    def discard(self) -> None:  # noqa: B027
        """Removes what a case's database has outside its folder."""

    def _require_format(self, schema: str | None = None) -> None:
        with self.reading() as connection:
            version = self._version(connection, schema)
        if version != tables.current_format():
            # One transaction, so that an upgrade which fails or is killed leaves the old format whole.
            with self.writing(turn="alone") as connection:
                version = self._version(connection, schema)
                if version is None:
                    self._create(connection)
                    connection.execute(insert(tables.store_format).values(version=0, identity=secrets.token_hex(6)))
                else:
                    for migrate in tables.MIGRATIONS[version - 1 :]:
                        migrate(connection)
                connection.execute(update(tables.store_format).values(version=tables.current_format()))
        with self.reading() as connection:
            self.identity = str(connection.scalar(select(tables.store_format.c.identity)))

    def _create(self, connection: Connection) -> None:
        tables.metadata.create_all(connection)

    def _version(self, connection: Connection, schema: str | None) -> int | None:
        """Returns the stored format's number, or None for a new database. Raises StoreError if it cannot be read."""
        names = inspect(connection).get_table_names(schema)
        if not names:
            return None
        version = None
        if "store_format" in names:
            version = connection.scalar(select(tables.store_format.c.version))
        setting = "COGLOOM_DATABASE" if self.is_shared else "COGLOOM_HOME"
        if not isinstance(version, int) or version < 1:
            raise StoreError(f"{self.name} is not a Cogloom store, or is damaged. Set {setting} to another.")
        if version > tables.current_format():
            raise StoreError(
                f"{self.name} was written by a newer Cogloom (format {version}; this one reads up to "
                f"{tables.current_format()}). It has not been touched. Upgrade Cogloom, or use another {setting}."
            )
        return version


def pages_of(ids: Collection[str]) -> Iterator[list[str]]:
    """Yields some ids in lists that are short enough for one statement."""
    listed = list(ids)
    for start in range(0, len(listed), _PAGE):
        yield listed[start : start + _PAGE]


def insert_or_keep(connection: Connection, table: Table, replacing: tuple[str, ...] = ()) -> Any:
    """An insert that leaves a row with the same key as it is, but for the columns that it is `replacing`."""
    return _inserting(connection.dialect.name, table, replacing)


@cache
def _inserting(dialect: str, table: Table, replacing: tuple[str, ...]) -> Any:
    adding = importlib.import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    if not replacing:
        return adding.on_conflict_do_nothing()
    return adding.on_conflict_do_update(
        index_elements=list(table.primary_key), set_={key: adding.excluded[key] for key in replacing}
    )
