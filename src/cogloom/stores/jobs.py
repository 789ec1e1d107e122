"""Work that has been accepted and is not done yet. It is stored first, so that no crash loses it."""

import json
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from sqlalchemy import Connection, delete, func, select, update

from cogloom.core.approvals import Decision
from cogloom.stores.database import Database, insert_or_keep
from cogloom.stores.leases import Lease
from cogloom.stores.tables import jobs, leases
from cogloom.util.values import well_formed

Kind = Literal["start", "resume", "case"]
_LEASE = "job "
_OPEN = jobs.c.outcome.is_(None)


@dataclass(frozen=True)
class Job:
    id: str  # The run's, or the case's.
    owner: str
    graph: str
    kind: Kind
    request: dict[str, Any]
    ticket: str = field(default_factory=lambda: secrets.token_hex(8))  # Tells it from a later job of the same run.
    created: float = field(default_factory=time.time)
    takeovers: int = 0
    is_cancelled: bool = False
    outcome: dict[str, Any] | None = None  # What a case did, or why a run did not get under way.

    @property
    def decisions(self) -> dict[str, Decision]:
        """What a person has decided in a job that resumes a run, by pending id."""
        return {fields["id"]: Decision(**fields) for fields in self.request.get("decisions", ())}


def _job_of(row: Any) -> Job:
    return Job(**row._asdict() | {"request": json.loads(row.request), "outcome": json.loads(row.outcome or "null")})


def find(connection: Connection, id: str) -> Job | None:
    row = connection.execute(select(jobs).filter_by(id=id)).first()
    return _job_of(row) if row else None


def add(connection: Connection, job: Job) -> None:
    """Stores a job. One that is there already stays, and is wanted again if it was cancelled."""
    row = vars(job) | {"request": well_formed(json.dumps(job.request))}
    connection.execute(insert_or_keep(connection, jobs, ("is_cancelled",)), row)


def count_open(connection: Connection, graphs: Collection[str], owner: str | None = None) -> int:
    query = select(func.count()).select_from(jobs).where(_OPEN, jobs.c.kind != "case", jobs.c.graph.in_(list(graphs)))
    if owner is not None:
        query = query.filter_by(owner=owner)
    return connection.scalar(query) or 0


class Jobs:
    def __init__(self, database: Database) -> None:
        self.database = database

    def lease(self, id: str) -> Lease:
        return self.database.lease(_LEASE + id)

    def get(self, id: str) -> Job | None:
        with self.database.reading() as connection:
            return find(connection, id)

    def accepted_decisions(self, run_id: str) -> dict[str, Decision]:
        """Returns the decisions in a run's open job. A server has accepted them, but the record may lack them yet."""
        job = self.get(run_id)
        if job is None or job.outcome or job.is_cancelled:
            return {}
        return job.decisions

    def open_runs(self, graphs: Collection[str], age: float) -> list[tuple[str, str, str]]:
        """Returns the id, ticket and graph of each run's job that is still to be done, oldest first.

        Those younger than `age` seconds are left to whoever has just accepted them.
        """
        query = select(jobs.c.id, jobs.c.ticket, jobs.c.graph)
        query = query.where(_OPEN, jobs.c.kind != "case", jobs.c.graph.in_(graphs))
        held = select(leases.c.name).where(leases.c.expires > time.time())
        query = query.where((_LEASE + jobs.c.id).not_in(held))
        with self.database.reading() as connection:
            rows = connection.execute(query.where(jobs.c.created < time.time() - age).order_by(jobs.c.created))
            return [(id, ticket, graph) for id, ticket, graph in rows]

    def cancelled_among(self, ids: Collection[str]) -> list[str]:
        with self.database.reading() as connection:
            return list(connection.scalars(select(jobs.c.id).filter_by(is_cancelled=True).where(jobs.c.id.in_(ids))))

    def open_among(self, ids: Collection[str]) -> set[str]:
        with self.database.reading() as connection:
            return set(connection.scalars(select(jobs.c.id).where(_OPEN, jobs.c.id.in_(ids))))

    def change(self, job: Job, **values: Any) -> None:
        if "outcome" in values:
            values["outcome"] = well_formed(json.dumps(values["outcome"]))
        change = update(jobs).filter_by(id=job.id, ticket=job.ticket).where(_OPEN).values(values)
        self.database.write(lambda connection, _: connection.execute(change))

    def remove(self, job: Job) -> None:
        removal = delete(jobs).filter_by(id=job.id, ticket=job.ticket)
        self.database.write(lambda connection, _: connection.execute(removal))
