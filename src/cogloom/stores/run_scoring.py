"""Commits all that the scoring of one stored run has made, at once, and only if that run is still there.

The judge's runs, the scores and the eval's case all quote the run. Committed one by one, they could bring back the
words of a user who was erased in the meantime, and a judge's run that was going on would hold up the erasure.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, func, select

from cogloom.core.events import Event, RunFinished, RunStarted
from cogloom.core.scores import Score
from cogloom.core.state import Values
from cogloom.stores.blobs import Packer
from cogloom.stores.database import Database, insert_or_keep
from cogloom.stores.leases import Lease
from cogloom.stores.record import Record, event_rows, run_row
from cogloom.stores.scores import write_score
from cogloom.stores.tables import eval_cases, events, runs
from cogloom.stores.totals import store_totals


class _NoLease(Lease):
    """Stands for the lease of a run that no other process can see."""

    name = ""

    def try_to_take(self, seconds: float = 0) -> bool:
        return True

    def release(self) -> None:
        """Does nothing."""

    @property
    def is_held(self) -> bool:
        return False


class RunScoring(Record):
    """A record for the judge's runs on one stored run, which holds them in memory until `commit`."""

    def __init__(self, database: Database, run_id: str, owner: str) -> None:
        super().__init__(database)
        self._run_id = run_id
        self._owner = owner  # Another user may give a new run the id of one that was erased.
        self._held: dict[str, list[Event]] = {}  # By the judge's run.

    def lease(self, run_id: str) -> Lease:
        return _NoLease()

    def create(
        self, opening: Sequence[Event], tool_context: dict[str, Any], for_thread: Values, erasures: int | None = None
    ) -> None:
        assert isinstance(opening[0], RunStarted)
        self._held[opening[0].run_id] = list(opening)

    def append(self, start: RunStarted, new: Sequence[tuple[Event, Values]], packer: Packer | None = None) -> None:
        self._held[start.run_id] += [event for event, _ in new]

    def commit(self, scores: Sequence[Score], case_row: dict[str, str] | None) -> bool:
        """Stores the judge's runs, the scores and an eval's case. If the run is gone, it only returns False."""
        # The lock keeps the run from being pruned until this is committed.
        scored_run = select(runs.c.world).filter_by(run_id=self._run_id, owner=self._owner)
        scored_run = scored_run.with_for_update(read=True, key_share=True)

        def add(connection: Connection, _: bool) -> bool:
            found = connection.execute(scored_run).first()
            if found is None:
                return False
            for held in self._held.values():
                _add_run(connection, held, found.world)
            for score in scores:
                write_score(connection, score, self._owner)
            if case_row:
                connection.execute(insert_or_keep(connection, eval_cases, ("data",)), case_row)
            return True

        return self.database.write(add)


def _add_run(connection: Connection, held: Sequence[Event], world: str | None) -> None:
    """Adds a whole run, unless an earlier try did. It is put in `world`, to be erased with any user whom it quotes."""
    start = held[0]
    assert isinstance(start, RunStarted)
    row = run_row(held[:1], {}) | {"world": world}
    for event in held:
        if isinstance(event, RunFinished):
            row |= {"status": event.status, "updated": event.time}
    connection.execute(insert_or_keep(connection, runs), row)
    connection.execute(insert_or_keep(connection, events), event_rows(connection, start, held))
    store_totals(connection, [start.run_id])


def count_model_calls(database: Database, eval_id: str, since: float) -> int:
    """Returns how many model calls are in those of an eval's runs that began after an instant."""
    its_runs = select(runs.c.run_id).filter_by(eval_id=eval_id).where(runs.c.started > since)
    query = select(func.count()).select_from(events).filter_by(type="model_called").where(events.c.run_id.in_(its_runs))
    with database.reading() as connection:
        return connection.scalar(query) or 0
