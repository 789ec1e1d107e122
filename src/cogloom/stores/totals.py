"""Keeps a run's cost, tokens, seconds and answer in its row, so that figures over many runs read no event."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, select, update

from cogloom.stores.blobs import unpack
from cogloom.stores.database import Database, pages_of
from cogloom.stores.tables import events, runs

_ANSWER_KEPT = 200  # Characters.
_IS_COUNTED = events.c.type.in_(["model_called", "inner_call", "run_finished"])
_IS_PROBE = (events.c.type == "visit_started") & events.c.data.contains('"probe":"')
_FIND_EVENTS = (
    select(events.c.run_id, events.c.owner, events.c.type, events.c.data)
    .where(events.c.run_id.in_(bindparam("ids", expanding=True)), _IS_COUNTED | _IS_PROBE)
    .order_by(events.c.run_id, events.c.seq)
)
_UPDATE_RUN = update(runs).where(runs.c.run_id == bindparam("id"))


def store_totals(connection: Connection, run_ids: Sequence[str]) -> None:
    """Writes the totals of runs that have stopped, from their stored events."""
    for page in pages_of(run_ids):
        by_run = defaultdict(list)
        for row in connection.execute(_FIND_EVENTS, {"ids": page}).all():
            by_run[row.run_id].append(row)
        changes = []
        for run_id, rows in by_run.items():
            try:
                changes.append({"id": run_id, **_add_up(connection, rows)})
            except (ValueError, LookupError, TypeError):  # Its record is damaged, so its totals stay unknown.
                continue
        if changes:
            connection.execute(_UPDATE_RUN, changes)


def store_missing_totals(database: Database, conditions: Sequence[ColumnElement[bool]]) -> None:
    """Writes the totals of those chosen runs that stopped before format 4.

    An upgrade leaves this until they are needed, so that a large store opens at once. Other writers get their turn
    between the pages.
    """
    lacking = select(runs.c.run_id).where(runs.c.seconds.is_(None), runs.c.status != "running")
    with database.reading() as connection:
        run_ids = sorted(connection.scalars(lacking.where(*conditions)))
    for page in pages_of(run_ids):
        with database.writing(turn=None) as connection:
            # One of them may have been resumed since it was listed.
            still_lacking = lacking.where(runs.c.run_id.in_(page)).with_for_update(skip_locked=True)
            store_totals(connection, connection.scalars(still_lacking).all())


def _add_up(connection: Connection, rows: Sequence[Any]) -> dict[str, Any]:
    """Returns a run's totals, which agree with its `usage`. The events' prompts are never unpacked."""
    parsed = [(row.type, json.loads(row.data)) for row in rows]
    probes = {data["node"] for kind, data in parsed if kind == "visit_started"}
    tokens = 0
    costs = []
    for kind, data in parsed:
        counts = _token_counts(kind, data)
        if counts and data["node"] not in probes:
            tokens += counts["input"] + counts["output"]
            costs.append(data.get("cost"))
    ending = [data for kind, data in parsed if kind == "run_finished"][-1]
    [answer] = unpack(connection, rows[0].owner, [json.dumps(ending["answer"] or "")])
    return {
        "cost": None if None in costs else round(sum(costs), 9),
        "tokens": tokens,
        "seconds": round(ending["seconds"], 3),
        "answer": " ".join(answer[:_ANSWER_KEPT].split()),
    }


def _token_counts(kind: str, data: dict[str, Any]) -> dict[str, int] | None:
    call = data["reply"] if kind == "model_called" else data
    return call.get("tokens") if call else None
