"""Leases in a shared database. Each runs out unless its process renews it, by the database's clock."""

import os
import secrets
import threading
import time
from contextlib import suppress
from functools import cache

from sqlalchemy import Connection, delete, func, select, text, update

from cogloom.stores.database import Database, insert_or_keep
from cogloom.stores.leases import Lease, LeaseLost, fences
from cogloom.stores.tables import leases
from cogloom.util.concurrency import set_during
from cogloom.util.errors import InputError, StoreError

_NOW = func.extract("epoch", func.clock_timestamp())
# By its full name, since a case's connection has another schema. The lock makes a taker wait for this write.
_FENCE = text("SELECT 1 FROM cogloom.leases WHERE name = :name AND token = :token FOR KEY SHARE")


def lease_seconds() -> float:
    with suppress(ValueError):
        seconds = float(os.environ.get("COGLOOM_LEASE_SECONDS") or 10)
        if 1 <= seconds <= 3600:
            return seconds
    raise InputError("COGLOOM_LEASE_SECONDS must be a number from 1 to 3600.")


class TimedLease(Lease):
    def __init__(self, database: Database, name: str) -> None:
        self.database = database
        self.name = name
        self.token: str | None = None

    def try_to_take(self, seconds: float = 0) -> bool:
        deadline = time.monotonic() + seconds
        token = secrets.token_hex(12)

        def take(connection: Connection, _: bool) -> bool:
            connection.execute(delete(leases).filter_by(name=self.name).where(leases.c.expires < _NOW))
            connection.execute(
                insert_or_keep(connection, leases).values(name=self.name, token=token, expires=_NOW + lease_seconds())
            )
            return bool(connection.scalar(select(leases.c.token).filter_by(name=self.name)) == token)

        while not self.token:
            if self.database.write(take):
                self.token = token
                _held(os.getpid())[token] = self
            elif time.monotonic() >= deadline:
                return False
            else:
                time.sleep(0.05)
        return True

    def release(self) -> None:
        token = self.token
        self.token = None
        if token:
            _held(os.getpid()).pop(token, None)
            removal = delete(leases).filter_by(name=self.name, token=token)
            with suppress(StoreError), set_during(fences, ()):  # Or else it runs out.
                self.database.write(lambda connection, _: connection.execute(removal))

    @property
    def is_held(self) -> bool:
        query = select(leases.c.token).filter_by(name=self.name).where(leases.c.expires >= _NOW)
        with self.database.reading() as connection:
            return bool(connection.scalar(query))

    def require_in(self, connection: Connection) -> None:
        if self.token and not connection.scalar(_FENCE, {"name": self.name, "token": self.token}):
            raise LeaseLost(f'"{self.name}" was taken over by another process, since this one had stopped answering.')


@cache
def _held(process: int) -> dict[str, TimedLease]:
    """Returns the leases that a process holds, by token, and starts renewing them.

    A thread renews them, so that a busy event loop does not look like a dead process.
    """
    held: dict[str, TimedLease] = {}

    def renew() -> None:
        while True:
            time.sleep(lease_seconds() / 4)
            ours = held.copy()
            for database in {lease.database for lease in ours.values()}:
                _renew(database, {lease.name: token for token, lease in ours.items() if lease.database is database})

    threading.Thread(target=renew, name="cogloom leases", daemon=True).start()
    return held


def _renew(database: Database, tokens: dict[str, str]) -> None:
    ours = leases.c.name.in_(tokens) & leases.c.token.in_(tokens.values())
    with suppress(StoreError), database.writing(turn=None) as connection:
        connection.execute(update(leases).where(ours).values(expires=_NOW + lease_seconds()))
