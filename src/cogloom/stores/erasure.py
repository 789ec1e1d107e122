"""Removes a user's rows from every table, or single items from memory."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from sqlalchemy import ColumnElement, Connection, delete, false, func, select, tuple_, update

from cogloom.core.events import ENDED
from cogloom.core.items import Item, Scope
from cogloom.stores import tables
from cogloom.stores.database import Database
from cogloom.stores.evals import FOLLOWING
from cogloom.stores.memories import new_token
from cogloom.stores.retention import sweep_texts
from cogloom.stores.tables import (
    assessments,
    eval_cases,
    memories,
    messages,
    partitions,
    relationships,
    runs,
    thread_values,
)
from cogloom.util.errors import InputError

_MOST_LEASES = 200  # Each is an open file.


def forget_user(database: Database, user: str) -> dict[str, int]:
    """Erases a user from every table, and returns how many rows left each."""
    with _kept_from_resuming(database, user) as held, database.writing(turn="alone") as connection:
        touched = set(connection.scalars(select(memories.c.shelf).filter_by(owner=user).distinct()))
        quoting, reflecting = _in_shared_worlds(connection, user)
        quoting |= _leave_evals(connection, user, quoting)
        doomed = (runs.c.owner == user) | quoting
        rows = connection.execute(select(runs.c.run_id, runs.c.owner, runs.c.status).where(doomed)).all()
        for row in rows:
            if row.status not in ENDED and row.run_id not in held and database.lease(row.run_id).is_held:
                raise _going_on(row.run_id)
        for table in tables.PARTS_OF_RUNS:
            connection.execute(delete(table).where(table.c.run_id.in_(select(runs.c.run_id).where(doomed))))
        _leave_worlds(connection, user, touched, reflecting)
        their_rooms = messages.c.room.in_(select(messages.c.room).filter_by(owner=user))
        speakers = set(connection.scalars(select(messages.c.owner).where(their_rooms).distinct()))
        counts = _delete_rows(connection, user, touched, quoting)
        for other in ({row.owner for row in rows} | speakers) - {user}:
            sweep_texts(connection, other)
        _outdate(connection, touched)
        connection.execute(update(tables.store_format).values(erasures=tables.store_format.c.erasures + 1))
        connection.execute(delete(partitions).filter_by(name=Scope(user).partition))
    return counts


def _leave_evals(connection: Connection, user: str, quoting: ColumnElement[bool]) -> ColumnElement[bool]:
    """Deletes the cases that were made of others' runs which quote a user, since those cases quote the user too.

    Returns a condition for the runs that evals made of them, such as a judge's.
    """
    quoted = connection.execute(select(runs.c.run_id, runs.c.owner).where(quoting, runs.c.owner != user)).all()
    run_ids = {row.run_id for row in quoted}
    owners = {row.owner for row in quoted}
    listed = select(eval_cases.c.eval_id, eval_cases.c.key, eval_cases.c.owner).where(eval_cases.c.owner.in_(owners))
    cases = [case for case in connection.execute(listed).all() if case.key.partition(" #")[0] in run_ids]
    for case in cases:
        connection.execute(delete(eval_cases).filter_by(eval_id=case.eval_id, key=case.key))

    evals_and_owners = {(case.eval_id, case.owner) for case in cases}
    made: ColumnElement[bool] = tuple_(runs.c.eval_id, runs.c.owner).in_(evals_and_owners)
    made |= runs.c.eval_id.startswith(FOLLOWING) & runs.c.owner.in_(owners)  # Such an eval keeps no cases.
    rooms = select(runs.c.room).where(made, runs.c.thread.is_not(None))
    for table in (messages, thread_values):
        connection.execute(delete(table).where(table.c.room.in_(rooms)))
    return made


def _delete_rows(connection: Connection, user: str, touched: set[str], quoting: ColumnElement[bool]) -> dict[str, int]:
    """Deletes the rows that a user owns, and others' rows that quote or name them. Returns each table's count."""
    rooms = connection.scalars(select(messages.c.room).filter_by(owner=user).distinct()).all()
    names = [user, *connection.scalars(select(memories.c.speaker).filter_by(owner=user, role="user").distinct())]
    involved = relationships.c.source.in_(names) | relationships.c.target.in_(names)
    besides = {
        runs: quoting,
        messages: messages.c.room.in_(rooms) & messages.c.replaces.is_not(None),  # Others' compactions quote them.
        relationships: involved & relationships.c.shelf.in_(touched),
    }
    counts = {}
    for table in tables.metadata.sorted_tables:
        if "owner" in table.c:
            removal = delete(table).where((table.c.owner == user) | besides.get(table, false()))
            counts[table.name] = connection.execute(removal).rowcount
    return counts


@contextmanager
def _kept_from_resuming(database: Database, user: str) -> Iterator[set[str]]:
    """Holds the leases of the user's newest unended runs, since a resume would write their words back."""
    query = select(runs.c.run_id).filter_by(owner=user).where(runs.c.status.not_in(ENDED))
    with database.reading() as connection:
        ids = set(connection.scalars(query.order_by(runs.c.updated.desc()).limit(_MOST_LEASES)))
    with ExitStack() as stack:
        for lease in map(database.lease, ids):
            if not lease.try_to_take(0.2):
                raise _going_on(lease.name)
            stack.callback(lease.release)
        yield ids


def _going_on(run_id: str) -> InputError:
    return InputError(f'The run "{run_id}" is going on. Let it end, or stop it. Nothing was erased.')


def _leave_worlds(connection: Connection, user: str, touched: set[str], reflecting: ColumnElement[bool]) -> None:
    """Takes a user out of the worlds that they shared.

    What the others there depend on stays: assessors' cursors, their own relationships, and their own facts.
    """
    connection.execute(update(assessments).where(reflecting, assessments.c.error.is_(None)).values(result="null"))
    connection.execute(delete(assessments).where(reflecting, assessments.c.error.is_not(None)))
    worlds = touched - {Scope(user).partition}
    for table in (assessments, relationships):
        connection.execute(update(table).filter_by(owner=user).where(table.c.shelf.in_(worlds)).values(owner=""))
    for partition in worlds:
        theirs = select(memories.c.id, memories.c.superseded_by).filter_by(shelf=partition, owner=user)
        for (id,) in connection.execute(theirs.with_only_columns(memories.c.id).filter_by(kind="fact")).all():
            successor = connection.execute(theirs.filter_by(id=id)).one().superseded_by
            connection.execute(
                update(memories).filter_by(shelf=partition, superseded_by=id).values(superseded_by=successor)
            )


def forget_items(database: Database, scope: Scope, items: Sequence[Item]) -> int:
    """Erases items, the messages that they came from, and what assessors concluded about those.

    Returns how many rows left memory.
    """
    ids = {item.id for item in items}
    sources = memories.c.id.in_({item.source for item in items if item.source}) & (memories.c.kind == "message")
    with database.writing() as connection:
        removal = delete(memories).filter_by(shelf=scope.partition).where(memories.c.id.in_(ids) | sources)
        count = connection.execute(removal).rowcount
        if scope.user:
            for item in items:
                _blank_assessments_quoting(connection, scope, item.text)
        _outdate(connection, [scope.partition])
    return count


def _blank_assessments_quoting(connection: Connection, scope: Scope, text: str) -> None:
    as_in_json = json.dumps(text, ensure_ascii=False)[1:-1]
    quoting = assessments.c.result.contains(as_in_json, autoescape=True)
    connection.execute(update(assessments).filter_by(shelf=scope.partition).where(quoting).values(result="null"))


def _in_shared_worlds(connection: Connection, user: str) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
    """Returns conditions for the runs, and for the assessments, of other users that can quote this user.

    They are those in a world, from when this user came into it.
    """
    arrivals = connection.execute(
        select(runs.c.world, func.min(runs.c.started)).filter_by(owner=user).group_by(runs.c.world)
    ).all()
    added = connection.execute(
        select(memories.c.shelf, func.min(memories.c.time)).filter_by(owner=user).group_by(memories.c.shelf)
    ).all()
    worlds = [(partition.removeprefix("world:"), since) for partition, since in added if partition.startswith("world:")]
    quoting: ColumnElement[bool] = false()
    reflecting: ColumnElement[bool] = false()
    for world, since in [*arrivals, *worlds]:
        if world is not None:
            quoting |= (runs.c.world == world) & ((runs.c.updated >= since) | (runs.c.status == "running"))
            reflecting |= (assessments.c.shelf == Scope(user, world).partition) & (assessments.c.time >= since)
    return quoting, reflecting


def _outdate(connection: Connection, names: Iterable[str]) -> None:
    for name in names:
        connection.execute(update(partitions).filter_by(name=name).values(token=new_token()))
