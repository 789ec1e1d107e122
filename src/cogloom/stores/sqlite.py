"""The embedded database: one SQLite file in the data folder."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import StaticPool

from cogloom.stores.database import FILE_NAME, Database
from cogloom.stores.leases import FileLease, Lease
from cogloom.util.errors import StoreError

_BUSY_SECONDS = 30


class Sqlite(Database):
    """One connection, which the threads of a process take turns on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = str(folder / FILE_NAME)
        self._lock = threading.RLock()
        self._flushes = False
        self.before_use = []
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds people's prompts.
            engine = create_engine("sqlite://", creator=self._connect, poolclass=StaticPool)
            self._connection = engine.connect()
            with self.reading() as connection:
                self._version(connection, None)  # So that a file which is not ours stays untouched.
            self._use_write_ahead_log()
            self._require_format()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.name, timeout=_BUSY_SECONDS, check_same_thread=False, isolation_level=None)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            self._connection.engine.dispose()

    def lease(self, name: str) -> Lease:
        return FileLease(self.folder, name)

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
        self._catch_up()
        with self._lock, self._explained(), self._connection.begin():
            self._driver.execute("BEGIN")
            yield self._connection

    @contextmanager
    def writing(self, *, flush: bool = False, turn: str | None = "memory") -> Iterator[Connection]:
        self._catch_up()
        with self._lock, self._explained(), self._connection.begin():
            if flush != self._flushes:
                self._driver.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
                self._flushes = flush
            # IMMEDIATE, because a reader that turns writer is refused at once if another process got there first.
            self._driver.execute("BEGIN IMMEDIATE")
            yield self._connection

    def _catch_up(self) -> None:
        for commit in list(self.before_use):
            commit()

    def shrink(self) -> None:
        with self._lock, suppress(sqlite3.OperationalError):
            self._driver.execute("VACUUM")
            self._driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def scrub(self) -> None:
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
            raise StoreError(f"{self.name} cannot be used: {cause}. {_advice(cause)}") from error


def _advice(cause: str) -> str:
    if "full" in cause or "No space" in cause or "I/O error" in cause:
        return "Free some disk space. What was already recorded is safe."
    if "malformed" in cause or "not a database" in cause:
        return "It is damaged: restore it from a backup, or move it away to start afresh."
    if "locked" in cause:
        return "Another program is holding it open for writing. Close that one."
    return "Check the folder's permissions, or set COGLOOM_HOME to another."
