"""Removes a user's rows from every table, or single items from memory."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack

from sqlalchemy import ColumnElement, Connection, delete, false, func, select, update

from cogloom.core.errors import InputError
from cogloom.core.items import Scope
from cogloom.stores import tables
from cogloom.stores.database import Database
from cogloom.stores.leases import Lease
from cogloom.stores.memories import new_token
from cogloom.stores.pruning import sweep_texts
from cogloom.stores.tables import assessments, events, memories, relationships, runs, shelves


def forget_user(database: Database, user: str) -> dict[str, int]:
    """How many rows left each table."""
    with ExitStack() as leases, database.writing() as connection:
        touched = set(connection.scalars(select(memories.c.shelf).filter_by(owner=user).distinct()))
        quoting, reflecting = _in_shared_worlds(connection, user)
        doomed = (runs.c.owner == user) | quoting
        rows = connection.execute(select(runs.c.run_id, runs.c.owner, runs.c.status).where(doomed)).all()
        for row in rows:
            lease = Lease(database.path.parent, row.run_id)
            if row.status == "running" and not lease.try_to_take():
                raise InputError(f'The run "{row.run_id}" is going on. Let it end, or stop it. Nothing was erased.')
            leases.callback(lease.release)
        connection.execute(delete(events).where(events.c.run_id.in_(select(runs.c.run_id).where(doomed))))
        names = [user, *connection.scalars(select(memories.c.speaker).filter_by(owner=user, role="user").distinct())]
        involved = relationships.c.source.in_(names) | relationships.c.target.in_(names)
        besides = {
            runs: quoting,
            assessments: reflecting,
            relationships: involved & relationships.c.shelf.in_(touched),
        }
        counts = {
            table.name: connection.execute(
                delete(table).where((table.c.owner == user) | besides.get(table, false()))
            ).rowcount
            for table in tables.metadata.sorted_tables
            if "owner" in table.c
        }
        for other in {row.owner for row in rows} - {user}:
            sweep_texts(connection, other)
        _outdate(connection, touched)
        connection.execute(delete(shelves).filter_by(name=Scope(user).shelf))
    return counts


def forget_items(database: Database, scope: Scope, ids: Iterable[str]) -> int:
    with database.writing() as connection:
        removal = delete(memories).filter_by(shelf=scope.shelf).where(memories.c.id.in_(ids))
        count = connection.execute(removal).rowcount
        _outdate(connection, [scope.shelf])
    return count


def _in_shared_worlds(connection: Connection, user: str) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
    """Other users' runs and assessments that can quote this user: those in a world, from when they came into it."""
    arrivals = connection.execute(
        select(runs.c.world, func.min(runs.c.started)).filter_by(owner=user).group_by(runs.c.world)
    ).all()
    added = connection.execute(
        select(memories.c.shelf, func.min(memories.c.time)).filter_by(owner=user).group_by(memories.c.shelf)
    ).all()
    worlds = [(shelf.removeprefix("world:"), since) for shelf, since in added if shelf.startswith("world:")]
    quoting: ColumnElement[bool] = false()
    reflecting: ColumnElement[bool] = false()
    for world, since in [*arrivals, *worlds]:
        if world is not None:
            quoting |= (runs.c.world == world) & ((runs.c.updated >= since) | (runs.c.status == "running"))
            reflecting |= (assessments.c.shelf == Scope(user, world).shelf) & (assessments.c.time >= since)
    return quoting, reflecting


def _outdate(connection: Connection, names: Iterable[str]) -> None:
    for name in names:
        connection.execute(update(shelves).filter_by(name=name).values(token=new_token()))
