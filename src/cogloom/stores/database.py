"""Opens the data folder's SQLite database, and turns its failures into plain errors."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import Connection, create_engine, insert, inspect, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import StaticPool

from cogloom.core.errors import StoreError
from cogloom.stores import tables

FILE_NAME = "cogloom.db"
_BUSY_SECONDS = 30


def home() -> Path:
    return Path(os.environ.get("COGLOOM_HOME") or ".cogloom").expanduser().absolute()


class Database:
    """One connection, which the threads of a process take turns on."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._lock = threading.RLock()
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds people's prompts.
            engine = create_engine("sqlite://", creator=self._connect, poolclass=StaticPool)
            self._connection = engine.connect()
            self._require_format()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=_BUSY_SECONDS, check_same_thread=False, isolation_level=None)

    def _require_format(self) -> None:
        with self.reading() as connection:
            version = _version(connection)
        if version is not None and version > tables.FORMAT:
            raise StoreError(
                f"{self.path} was written by a newer Cogloom (format {version}; this one reads up to "
                f"{tables.FORMAT}). It has not been touched. Upgrade Cogloom, or set COGLOOM_HOME to another folder."
            )
        self._use_write_ahead_log()
        if version is None:
            with self.writing() as connection:
                if _version(connection) is None:
                    tables.metadata.create_all(connection)
                    connection.execute(insert(tables.store_format).values(version=tables.FORMAT))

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
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self._lock, self._explained(), self._connection.begin():
            self._driver.execute(begin)
            yield self._connection

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[Connection]:
        # IMMEDIATE, because a reader that turns writer is refused at once if another process got there first.
        return self._transaction("BEGIN IMMEDIATE")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, sqlite3.Error, OSError) as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error)
            raise StoreError(f"{self.path} cannot be used: {cause}. {_advice(cause)}") from error


def _version(connection: Connection) -> int | None:
    if not inspect(connection).has_table(tables.store_format.name):
        return None
    version: int | None = connection.scalar(select(tables.store_format.c.version))
    return version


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


def open_database() -> Database:
    """The data folder's database, opened again if the file was replaced or this process is a fork."""
    folder = home()

    def identity() -> tuple[int, int]:
        path = folder / FILE_NAME
        return os.getpid(), path.stat().st_ino if path.exists() else -1

    with _opening:
        if folder not in _open or _open[folder][0] != identity():
            database = Database(folder)
            _open.clear()
            _open[folder] = identity(), database
        return _open[folder][1]
