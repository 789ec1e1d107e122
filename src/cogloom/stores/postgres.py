"""The shared database: a schema of our own in Postgres."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, Engine, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.schema import CreateSchema, DropSchema

from cogloom.stores.database import Database, patience
from cogloom.stores.leases import Lease, fences
from cogloom.stores.timed_leases import TimedLease, lease_seconds
from cogloom.util.errors import InputError, StoreError, Unavailable
from cogloom.util.values import digest, shorten

T = TypeVar("T")
SCHEMA = "cogloom"
_PASSING = ("08", "40", "53", "57", "25P03")  # SQLSTATEs: a lost connection, a deadlock, overload or a shutdown.
# A frozen process must not keep its locks for longer than it keeps its leases.
_IDLE = "SELECT set_config('idle_in_transaction_session_timeout', '{}', true)"
_TURN = "pg_advisory_xact_lock_shared(:everyone), pg_advisory_xact_lock(CAST(:turn AS bigint))"
_ALONE = "pg_advisory_xact_lock(:everyone)"


@cache
def _engine(address: str, process: int) -> Engine:
    try:
        url = make_url(address)
        if url.get_backend_name() not in ("postgres", "postgresql"):
            raise ValueError
        # Nothing is set or prepared for the session, since behind a pooler each transaction may have another.
        settings = {"connect_timeout": 5, "tcp_user_timeout": 30_000, "keepalives_idle": 10, "prepare_threshold": None}
        url = url.set(drivername="postgresql+psycopg")
        return create_engine(url, connect_args=settings, pool_size=5, max_overflow=5, hide_parameters=True)
    except (ArgumentError, ValueError):
        raise InputError("COGLOOM_DATABASE is not an address like postgresql://user:password@host:5432/name.") from None
    except ImportError:
        raise InputError(
            'COGLOOM_DATABASE needs the `postgres` extra: pip install ".[postgres]" in the clone.'
        ) from None


class Postgres(Database):
    is_shared = True

    def __init__(self, address: str, folder: Path, case: str | None) -> None:
        """A case of an eval has a schema of its own, so that its memory outlives the worker that began it."""
        engine = _engine(address, os.getpid())
        self._schema = f"{SCHEMA}_case_{digest(case)}" if case else SCHEMA
        self.folder = folder
        self.name = f"Postgres at {engine.url.host}:{engine.url.port or 5432}/{engine.url.database}"
        self._engine = engine.execution_options(schema_translate_map={None: self._schema})
        self._idle = _IDLE.format(int(lease_seconds() * 1000))
        self._turn = text(f"{self._idle}, {_TURN}")
        self._alone = text(f"{self._idle}, {_ALONE}")
        if case:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # The sign that there is something to discard.
        self._require_format(self._schema)

    def _create(self, connection: Connection) -> None:
        connection.execute(CreateSchema(self._schema, if_not_exists=True))
        super()._create(connection)

    def discard(self) -> None:
        if self._schema != SCHEMA:
            self.write(lambda connection, _: connection.execute(DropSchema(self._schema, cascade=True, if_exists=True)))

    def lease(self, name: str) -> Lease:
        return TimedLease(self, name)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        opening = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {self._idle}"
        with self._transaction(lambda connection: connection.exec_driver_sql(opening)) as connection:
            yield connection

    @contextmanager
    def writing(self, *, flush: bool = False, turn: str | None = "memory") -> Iterator[Connection]:
        keys = {"everyone": self._key(""), "turn": self._key(turn) if turn else None}
        locks = self._alone if turn == "alone" else self._turn
        with self._transaction(lambda connection: connection.execute(locks, keys)) as connection:
            for lease in fences.get():
                if isinstance(lease, TimedLease):
                    lease.require_in(connection)
            yield connection

    def write(self, work: Callable[[Connection, bool], T], *, flush: bool = False, turn: str | None = None) -> T:
        def attempt(is_again: bool) -> T:
            with self.writing(turn=turn) as connection:
                return work(connection, is_again)

        return _retry_while_away(attempt)

    def _key(self, name: str) -> int:
        return int(digest(self._schema, name)[:15], 16)

    @contextmanager
    def _transaction(self, opening: Callable[[Connection], object]) -> Iterator[Connection]:
        """Opens a transaction with `opening`, whose statement also finds out whether the connection is still alive."""

        def begin(_: bool) -> Connection:
            with self._explained():
                connection = self._engine.connect()
                try:
                    opening(connection)
                except BaseException:
                    connection.close()
                    raise
            return connection

        with self._explained(), _retry_while_away(begin) as connection:
            yield connection
            connection.commit()

    def shrink(self) -> None:
        """Does nothing, since Postgres reclaims space by itself."""

    def scrub(self) -> None:
        """Does nothing, since Postgres's files, logs and backups are its administrator's."""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, PoolTimeout) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            message = f"{self.name} cannot be used: {shorten(str(cause), 300)}".rstrip(".")
            if _may_pass(cause, message):
                raise Unavailable(f"{message}. What was recorded is safe. Check that it is running.") from error
            raise StoreError(f"{message}. Check COGLOOM_DATABASE, and that user's rights.") from error


def _may_pass(cause: BaseException | None, message: str) -> bool:
    """Tells whether a failure may pass by itself, so that trying again is of use."""
    state: str | None = getattr(cause, "sqlstate", None)
    if state:
        return state.startswith(_PASSING)
    is_refused = any(words in message for words in ("authentication failed", "does not exist", "no password"))
    return not is_refused and type(cause).__name__ != "DataError"


def _retry_while_away(attempt: Callable[[bool], T]) -> T:
    """Calls `attempt` until the store is available, or `patience` runs out.

    The second try is at once, since a pooled connection may only have gone stale.
    """
    deadline = time.monotonic() + patience.get()
    tries = 0
    while True:
        try:
            return attempt(bool(tries))
        except Unavailable:
            if tries and time.monotonic() >= deadline:
                raise
            time.sleep(min(tries * 0.1, 1))
            tries += 1
