"""Removes old runs, and the texts that only they used."""

from __future__ import annotations

from sqlalchemy import Connection, bindparam, delete, select

from cogloom.stores.database import Database
from cogloom.stores.evals import StoredEval
from cogloom.stores.packing import references
from cogloom.stores.record import Record
from cogloom.stores.tables import eval_cases, evals, events, jobs, messages, runs, texts, thread_values


def prune(database: Database, before: float, keep: int, user: str | None, dry_run: bool) -> list[str]:
    """Of the runs last active before then, all but the `keep` newest, those that wait and those being run."""
    query = select(runs).order_by(runs.c.updated.desc())
    with database.reading() as connection:
        rows = connection.execute(query if user is None else query.where(runs.c.owner == user)).all()
    if not dry_run:
        with database.writing() as connection:
            ended = delete(jobs).where(jobs.c.outcome.is_not(None), jobs.c.created < before)
            connection.execute(ended if user is None else ended.filter_by(owner=user))
    removed, owners = [], set()
    for row in rows[keep:]:
        lease = database.lease(row.run_id)
        if row.updated >= before or Record(database).undecided(row.run_id) or not lease.try_to_take():
            continue
        try:
            if dry_run or _remove(database, row.run_id, row.updated):
                removed.append(row.run_id)
                owners.add(row.owner)
        finally:
            lease.release()
    if not dry_run and user is None:
        _remove_evals(database, before)
    if removed and not dry_run:
        for owner in owners:
            with database.writing(turn="alone") as connection:
                sweep_texts(connection, owner)
        database.shrink()
    return removed


def _remove(database: Database, run_id: str, updated: float) -> bool:
    with database.writing() as connection:
        # It may have been resumed since it was listed.
        if not connection.execute(delete(runs).filter_by(run_id=run_id, updated=updated)).rowcount:
            return False
        connection.execute(delete(events).filter_by(run_id=run_id))
        return True


def _remove_evals(database: Database, before: float) -> None:
    """Those that have no run left."""
    with_runs = select(runs.c.eval_id).where(runs.c.eval_id.is_not(None))
    query = select(evals.c.eval_id).where(evals.c.started < before, evals.c.eval_id.not_in(with_runs))
    with database.reading() as connection:
        ids = connection.scalars(query).all()
    for eval_id in (each for each in ids if not StoredEval(database, each).lease().is_held):
        with database.writing() as connection:
            for table in (eval_cases, evals):
                connection.execute(delete(table).filter_by(eval_id=eval_id))


def sweep_texts(connection: Connection, owner: str) -> None:
    unused = set(connection.scalars(select(texts.c.digest).filter_by(owner=owner)))
    for table in (events, messages, thread_values):
        for data in connection.scalars(select(table.c.data).filter_by(owner=owner)):
            unused.difference_update(references(data))
    if unused:
        removal = delete(texts).where(texts.c.owner == owner, texts.c.digest == bindparam("unused"))
        connection.execute(removal, [{"unused": digest} for digest in unused])
