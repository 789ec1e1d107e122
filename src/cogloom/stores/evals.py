"""Evals and their cases, each saved as it ends."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import delete, func, insert, literal, select, update

from cogloom.stores.batch import Batch
from cogloom.stores.database import Database, insert_or_keep
from cogloom.stores.leases import Lease
from cogloom.stores.tables import eval_cases, evals
from cogloom.util.errors import InputError, suggest
from cogloom.util.values import well_formed

TUNING = "tune-"  # What the ids of `tune`'s own begin with.
FOLLOWING = "follow-"  # And those of `eval --follow`.


def _ids_meant_by(name: str, newest_first: list[str]) -> list[str]:
    if name == "last":
        return newest_first[:1]
    return [eval_id for eval_id in newest_first if name and eval_id.startswith(name)]


class StoredEval:
    def __init__(self, database: Database, eval_id: str) -> None:
        self.database = database
        self.eval_id = eval_id

    @classmethod
    def find(cls, database: Database, name: str, suite: str | None = None) -> StoredEval:
        """Finds an eval by its id, the start of its id, or "last". With a suite's name, only among that suite's."""
        is_tuning = evals.c.eval_id.startswith(TUNING)
        query = select(evals.c.eval_id).where(is_tuning if name.startswith(TUNING) else ~is_tuning)
        query = query.order_by(evals.c.started.desc())
        if suite is not None:
            query = query.filter_by(name=suite)
        with database.reading() as connection:
            ids = list(connection.scalars(query))
        found = _ids_meant_by(name, ids)
        if len(found) != 1:
            of_suite = f" of the suite {suite}" if suite else ""
            fix = suggest(name, found or ids, "" if ids else "None has been run here.")
            raise InputError(f'There is no single eval "{name}"{of_suite}. {fix}')
        return cls(database, found[0])

    @classmethod
    def of_suite(cls, database: Database, suite: str) -> list[StoredEval]:
        """Returns a suite's evals, newest first."""
        query = select(evals.c.eval_id).filter_by(name=suite).order_by(evals.c.started.desc())
        with database.reading() as connection:
            return [cls(database, eval_id) for eval_id in connection.scalars(query)]

    @classmethod
    def with_blame_of(cls, database: Database, key: str) -> list[StoredEval]:
        """Returns the evals in which `blame` has looked into the case with a key, newest first."""
        is_its_blame = (eval_cases.c.eval_id == evals.c.eval_id + " blame") & (eval_cases.c.key == key)
        query = select(evals.c.eval_id).where(select(eval_cases.c.key).where(is_its_blame).exists())
        with database.reading() as connection:
            return [cls(database, eval_id) for eval_id in connection.scalars(query.order_by(evals.c.started.desc()))]

    @property
    def has_ended(self) -> bool:
        return "scores" in (self.summary() or {})

    @staticmethod
    def newest(
        database: Database, limit: int, skip: int = 0, suite: str | None = None
    ) -> tuple[list[dict[str, Any]], int]:
        """Returns a page of all evals or of one suite's, newest first, and how many there are. Tunings count too."""
        wanted = [] if suite is None else [evals.c.name == suite]
        page = select(evals).where(*wanted).order_by(evals.c.started.desc()).limit(limit).offset(skip)
        with database.reading() as connection:
            rows = [row._asdict() for row in connection.execute(page)]
            return rows, connection.scalar(select(func.count()).select_from(evals).where(*wanted)) or 0

    @staticmethod
    def list_names(database: Database) -> list[str]:
        with database.reading() as connection:
            return sorted(connection.scalars(select(evals.c.name).distinct()))

    def find_previous(self) -> str | None:
        """Returns the id of the eval of the same suite that was started last before this one, if there is one."""
        row = self.row()
        earlier = select(evals.c.eval_id).filter_by(name=row["name"]).where(evals.c.started < row["started"])
        with self.database.reading() as connection:
            previous: str | None = connection.scalar(earlier.order_by(evals.c.started.desc()).limit(1))
        return previous

    @property
    def blame(self) -> StoredEval:
        """Where `blame` keeps its tries and findings, a row for each case."""
        return StoredEval(self.database, f"{self.eval_id} blame")

    @property
    def baseline(self) -> StoredEval:
        """Where the eval keeps the cases of its baseline. Format 2 kept only those that it did better or worse."""
        return StoredEval(self.database, f"{self.eval_id} baseline")

    @property
    def acting_runs(self) -> StoredEval:
        """Where the eval keeps, for each case that has not ended well, the runs in which that case made an action."""
        return StoredEval(self.database, f"{self.eval_id} actions")

    @property
    def diff(self) -> StoredEval:
        """Where a tuning keeps its diff, which quotes scenarios, and so needs an owner."""
        return StoredEval(self.database, f"{self.eval_id} diff")

    def size(self) -> tuple[int, int]:
        """Returns the number and the total length of the eval's cases, by which to notice a change."""
        query = select(func.count(), func.sum(func.length(eval_cases.c.data))).filter_by(eval_id=self.eval_id)
        with self.database.reading() as connection:
            count, length = connection.execute(query).one()
        return count, int(length or 0)

    def lease(self) -> Lease:
        return self.database.lease(f"eval {self.eval_id}")

    def row(self) -> dict[str, Any]:
        with self.database.reading() as connection:
            return connection.execute(select(evals).filter_by(eval_id=self.eval_id)).one()._asdict()

    def begin(self, name: str, asked: dict[str, Any] | None = None) -> None:
        """Stores the eval and how it was asked for.

        Any stored `settings` stay. Only a tuning is begun again once it has figures.
        """
        with self.database.writing() as connection:
            row = {"eval_id": self.eval_id, "name": name, "started": time.time()}
            connection.execute(insert_or_keep(connection, evals), row)
        kept = {key: value for key, value in (self.summary() or {}).items() if key in ("settings", "asked")}
        if asked:
            kept["asked"] = asked
        self.end(kept)

    def copy_cases_from(self, other: StoredEval) -> None:
        with self.database.writing() as connection:
            for source, target in ((other, self), (other.acting_runs, self.acting_runs), (other.blame, self.blame)):
                columns = [literal(target.eval_id), eval_cases.c.key, eval_cases.c.owner, eval_cases.c.data]
                rows = select(*columns).where(eval_cases.c.eval_id == source.eval_id)
                connection.execute(insert(eval_cases).from_select(["eval_id", "key", "owner", "data"], rows))
        if other.has_ended and other.folder.exists():  # Of the cases that wait for a person, and go on here.
            other.folder.rename(self.folder)

    async def save(self, key: str, owner: str, data: dict[str, Any], batch: Batch | None = None) -> None:
        if batch:
            await batch.save_case(self.case_row(key, owner, data))
        else:
            self.save_now(key, owner, data)

    def save_now(self, key: str, owner: str, data: dict[str, Any]) -> None:
        row = self.case_row(key, owner, data)
        self.database.write(
            lambda connection, _: connection.execute(insert_or_keep(connection, eval_cases, ("data",)), row)
        )

    def replace_cases(self, cases: Sequence[tuple[str, str, dict[str, Any]]]) -> None:
        """Replaces all of the eval's cases. Each new one is a key, an owner and data."""
        with self.database.writing() as connection:
            connection.execute(delete(eval_cases).filter_by(eval_id=self.eval_id))
            if cases:
                connection.execute(insert(eval_cases), [self.case_row(*case) for case in cases])

    def case_row(self, key: str, owner: str, data: dict[str, Any]) -> dict[str, str]:
        return {"eval_id": self.eval_id, "key": key, "owner": owner, "data": well_formed(json.dumps(data))}

    def cases(self) -> dict[str, dict[str, Any]]:
        return {key: json.loads(text) for key, text in self.case_texts().items()}

    def case_texts(self, holding: str | None = None) -> dict[str, str]:
        query = select(eval_cases.c.key, eval_cases.c.data).filter_by(eval_id=self.eval_id)
        if holding:
            query = query.where(eval_cases.c.data.contains(json.dumps(holding), autoescape=True))
        with self.database.reading() as connection:
            rows = connection.execute(query)
            return {key: data for key, data in rows}  # noqa: C416

    def drop(self, keys: list[str]) -> None:
        with self.database.writing() as connection:
            for key in keys:
                connection.execute(delete(eval_cases).filter_by(eval_id=self.eval_id, key=key))

    @cached_property
    def folder(self) -> Path:
        """The folder for the memory and the recorded calls of cases that have not ended."""
        return self.database.folder / "evals" / self.eval_id

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        ids = [part.eval_id for part in (self, self.blame, self.baseline, self.acting_runs, self.diff)]
        with self.database.writing() as connection:
            for table in (eval_cases, evals):
                connection.execute(delete(table).where(table.c.eval_id.in_(ids)))

    def summary(self) -> dict[str, Any] | None:
        with self.database.reading() as connection:
            text = connection.scalar(select(evals.c.summary).filter_by(eval_id=self.eval_id))
        return json.loads(text) if text else None

    def end(self, summary: dict[str, Any]) -> None:
        with self.database.writing() as connection:
            connection.execute(update(evals).filter_by(eval_id=self.eval_id).values(summary=json.dumps(summary)))
