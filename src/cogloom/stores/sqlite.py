"""The embedded database: one SQLite file in the data folder."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import StaticPool

from cogloom.stores.database import FILE_NAME, Database, WouldWait
from cogloom.stores.leases import FileLease, Lease
from cogloom.util.errors import StoreError
from cogloom.util.values import json_size

T = TypeVar("T")
_BUSY_SECONDS = 30
_SMALL = 50_000  # Bytes of JSON that take about a millisecond to store.
_LOG_PAGES = 1000  # SQLite's default: a commit that leaves its log so long moves the log into the database.
_WRITES_AT_ONCE = 40  # After so many in a row, one is made to wait, so that the log is moved.


class Sqlite(Database):
    """One connection, which the threads of a process take turns on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = str(folder / FILE_NAME)
        self._lock = threading.RLock()
        self._flushes = False
        self._may_wait = True  # Whether the work in hand may.
        self._is_set_to_wait = True  # Whether the connection does.
        self._writes_at_once = 0
        self.before_use = []
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds people's prompts.
            self._driver = self._connect()
            engine = create_engine("sqlite://", creator=lambda: self._driver, poolclass=StaticPool)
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

    def do_at_once(self, work: Callable[[], T], data: Any = None) -> T:
        is_due_to_wait = self.before_use or self._writes_at_once >= _WRITES_AT_ONCE
        if is_due_to_wait or json_size(data) > _SMALL or not self._lock.acquire(blocking=False):
            raise WouldWait
        self._may_wait = False
        try:
            return work()
        finally:
            self._may_wait = True
            self._lock.release()

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction(self._begin_reading)

    def writing(self, *, flush: bool = False, turn: str | None = "memory") -> AbstractContextManager[Connection]:
        return self._transaction(partial(self._begin_writing, flush))

    @contextmanager
    def _transaction(self, begin: Callable[[], None]) -> Iterator[Connection]:
        self._catch_up()
        with self._lock, self._explained(), self._connection.begin():
            self._set_waiting(self._may_wait)
            begin()
            yield self._connection

    def _begin_reading(self) -> None:
        self._driver.execute("BEGIN")

    def _begin_writing(self, flush: bool) -> None:
        if flush and not self._may_wait:
            raise WouldWait
        if flush != self._flushes:
            self._driver.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
            self._flushes = flush
        try:
            # IMMEDIATE, because a reader that turns writer is refused at once if another process got there first.
            self._driver.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            if self._may_wait:
                raise
            raise WouldWait from None
        self._writes_at_once = 0 if self._may_wait else self._writes_at_once + 1

    def _set_waiting(self, may_wait: bool) -> None:
        """Sets whether the connection waits for other processes, and for the disk as it moves its log."""
        if may_wait != self._is_set_to_wait:
            self._driver.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000 if may_wait else 0}")
            self._driver.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES if may_wait else 0}")
            self._is_set_to_wait = may_wait

    def _catch_up(self) -> None:
        for commit in list(self.before_use):
            commit()

    def shrink(self) -> None:
        with self._lock, suppress(sqlite3.OperationalError):
            self._set_waiting(True)
            self._driver.execute("VACUUM")
            self._driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def scrub(self) -> None:
        with self._lock, self._explained():
            self._set_waiting(True)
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
