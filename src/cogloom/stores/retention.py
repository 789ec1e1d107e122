"""Removes old runs and evals, and the texts that only they used."""

from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, delete, select

from cogloom.stores.blobs import references
from cogloom.stores.database import Database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.stores.tables import PARTS_OF_RUNS, chat_turns, evals, events, jobs, messages, runs, texts, thread_values


@dataclass
class Pruned:
    runs: list[str] = field(default_factory=list)
    evals: list[str] = field(default_factory=list)


def prune(database: Database, before: float, keep: int, user: str | None, dry_run: bool) -> Pruned:
    """Removes the runs that were last active before a time, and old evals that have no run left.

    The `keep` newest runs stay, and so do those that wait and those being run.
    """
    query = select(runs).order_by(runs.c.updated.desc())
    if user is not None:
        query = query.where(runs.c.owner == user)
    with database.reading() as connection:
        rows = connection.execute(query).all()
    pruned = Pruned()
    for row in rows[keep:]:
        lease = database.lease(row.run_id)
        if row.updated >= before or Record(database).undecided(row.run_id) or not lease.try_to_take():
            continue
        try:
            if dry_run or _remove_run(database, row.run_id, row.updated):
                pruned.runs.append(row.run_id)
        finally:
            lease.release()
    if keep:  # What is no run stays if it is newer than a run that stays.
        oldest_kept = rows[keep - 1].updated if len(rows) >= keep else 0
        before = min(before, oldest_kept)
    if user is None:
        gone = set(pruned.runs)
        pruned.evals = _old_evals(database, before, {row.eval_id for row in rows if row.run_id not in gone})
    if not dry_run:
        for eval_id in pruned.evals:
            StoredEval(database, eval_id).remove()
        _tidy(database, before, user)
    return pruned


def _remove_run(database: Database, run_id: str, updated: float) -> bool:
    with database.writing() as connection:
        # It may have been resumed since it was listed.
        if not connection.execute(delete(runs).filter_by(run_id=run_id, updated=updated)).rowcount:
            return False
        for table in PARTS_OF_RUNS:
            connection.execute(delete(table).filter_by(run_id=run_id))
        return True


def _old_evals(database: Database, before: float, with_runs: set[str]) -> list[str]:
    with database.reading() as connection:
        ids = connection.scalars(select(evals.c.eval_id).where(evals.c.started < before)).all()
    return [id for id in ids if id not in with_runs and not StoredEval(database, id).lease().is_held]


def _tidy(database: Database, before: float, user: str | None) -> None:
    """Removes old jobs that have ended, chat turns that have no run, and texts that nothing uses.

    It covers every owner, and not only those whose runs went just now, since an earlier prune may have been killed.
    """
    with database.writing() as connection:
        ended = delete(jobs).where(jobs.c.outcome.is_not(None), jobs.c.created < before)
        if user is not None:
            ended = ended.filter_by(owner=user)
        connection.execute(ended)
        has_no_run = chat_turns.c.run_id.not_in(select(runs.c.run_id).union(select(jobs.c.id)))
        connection.execute(delete(chat_turns).where(has_no_run, chat_turns.c.created < before))
        owners = [user] if user is not None else connection.scalars(select(texts.c.owner).distinct()).all()
    for owner in owners:
        with database.writing(turn="alone") as connection:
            sweep_texts(connection, owner)
    database.shrink()


def sweep_texts(connection: Connection, owner: str) -> None:
    """Removes those of an owner's texts that no event, message or thread's value refers to."""
    unused = set(connection.scalars(select(texts.c.digest).filter_by(owner=owner)))
    parts = select(texts.c.digest, texts.c.text).filter_by(owner=owner).where(~texts.c.text.startswith('"'))
    within = {digest: references(text) for digest, text in connection.execute(parts)}
    for query in (
        select(events.c.data).where(events.c.run_id.in_(select(runs.c.run_id).filter_by(owner=owner))),
        *(select(table.c.data).filter_by(owner=owner) for table in (messages, thread_values)),
    ):
        for data in connection.scalars(query):
            used = references(data)
            while used:
                digest = used.pop()
                if digest in unused:
                    unused.remove(digest)
                    used += within.get(digest, ())
    if unused:
        removal = delete(texts).where(texts.c.owner == owner, texts.c.digest == bindparam("unused"))
        connection.execute(removal, [{"unused": digest} for digest in unused])
