"""Opens the data folder's SQLite database, and turns its failures into plain errors."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, create_engine, delete, insert, inspect, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import StaticPool

from cogloom.core.errors import InputError, StoreError
from cogloom.stores import tables

FILE_NAME = "cogloom.db"
_BUSY_SECONDS = 30
_KEPT_OPEN = 8


def home() -> Path:
    return Path(os.environ.get("COGLOOM_HOME") or ".cogloom").expanduser().absolute()


class Database:
    """One connection, which the threads of a process take turns on."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._lock = threading.RLock()
        self._flushes = False
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds people's prompts.
            engine = create_engine("sqlite://", creator=self._connect, poolclass=StaticPool)
            self._connection = engine.connect()
            self._require_format()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=_BUSY_SECONDS, check_same_thread=False, isolation_level=None)

    def _require_format(self) -> None:
        with self.reading() as connection:
            version = self._version(connection)
        self._use_write_ahead_log()
        if version == tables.current_format():
            return
        # One transaction, so that an upgrade which fails or is killed leaves the old format whole.
        with self.writing() as connection:
            version = self._version(connection)
            if version is None:
                tables.metadata.create_all(connection)
            else:
                for migrate in tables.MIGRATIONS[version - 1 :]:
                    migrate(connection)
            connection.execute(delete(tables.store_format))
            connection.execute(insert(tables.store_format).values(version=tables.current_format()))

    def _version(self, connection: Connection) -> int | None:
        """None for a new database."""
        names = inspect(connection).get_table_names()
        if not names:
            return None
        version = (
            connection.scalar(select(tables.store_format.c.version)) if tables.store_format.name in names else None
        )
        if not isinstance(version, int) or version < 1:
            raise StoreError(f"{self.path} is not a Cogloom store, or is damaged. Set COGLOOM_HOME to another folder.")
        if version > tables.current_format():
            raise StoreError(
                f"{self.path} was written by a newer Cogloom (format {version}; this one reads up to "
                f"{tables.current_format()}). It has not been touched. Upgrade Cogloom, or use another COGLOOM_HOME."
            )
        return version

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait its turn for this switch, and processes may open a new folder together.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._driver.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)
        self._driver.execute("PRAGMA synchronous = NORMAL")

    @property
    def _driver(self) -> sqlite3.Connection:
        driver = self._connection.connection.driver_connection
        assert isinstance(driver, sqlite3.Connection)
        return driver

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._lock, self._explained(), self._connection.begin():
            self._driver.execute("BEGIN")
            yield self._connection

    @contextmanager
    def writing(self, *, flush: bool = False) -> Iterator[Connection]:
        """With `flush`, the commit waits for the disk."""
        with self._lock, self._explained(), self._connection.begin():
            if flush != self._flushes:
                self._driver.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
                self._flushes = flush
            # IMMEDIATE, because a reader that turns writer is refused at once if another process got there first.
            self._driver.execute("BEGIN IMMEDIATE")
            yield self._connection

    def shrink(self) -> None:
        """Gives the space of deleted rows back to the disk, if there is room and no other process objects."""
        with self._lock, suppress(sqlite3.OperationalError):
            self._driver.execute("VACUUM")
            self._driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def scrub(self) -> None:
        """As `shrink`, but it is an error if deleted bytes could be left in the files."""
        with self._lock, self._explained():
            self._driver.execute("VACUUM")
            if self._driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise sqlite3.OperationalError("database is locked")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error, OSError) as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error)
            raise StoreError(f"{self.path} cannot be used: {cause}. {_advice(cause)}") from error


def _advice(cause: str) -> str:
    if "full" in cause or "No space" in cause or "I/O error" in cause:
        return "Free some disk space. What was already recorded is safe."
    if "malformed" in cause or "not a database" in cause:
        return "It is damaged: restore it from a backup, or move it away to start afresh."
    if "locked" in cause:
        return "Another program is holding it open for writing. Close that one."
    return "Check the folder's permissions, or set COGLOOM_HOME to another."


_open: dict[Path, tuple[tuple[int, int], Database]] = {}
_opening = threading.Lock()


def open_database(folder: Path | None = None) -> Database:
    """The data folder's database, opened again if the file was replaced or this process is a fork."""
    folder = folder or home()

    def identity() -> tuple[int, int]:
        path = folder / FILE_NAME
        return os.getpid(), path.stat().st_ino if path.exists() else -1

    with _opening:
        if folder not in _open or _open[folder][0] != identity():
            database = Database(folder)
            if len(_open) >= _KEPT_OPEN:
                del _open[next(iter(_open))]
            _open[folder] = identity(), database
        return _open[folder][1]


def has_database() -> bool:
    return (home() / FILE_NAME).exists()


def existing_database(run: str) -> Database:
    """For looking a run up, which should not leave a new data folder behind."""
    if not has_database():
        raise InputError(f'There is no run "{run}": nothing is recorded in {home()}. COGLOOM_HOME names the folder.')
    return open_database()
