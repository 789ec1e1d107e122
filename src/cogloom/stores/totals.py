"""Keeps a run's cost, tokens, seconds and answer in its row, so that figures over many runs read no event."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, select, update

from cogloom.stores.blobs import unpack
from cogloom.stores.catching_up import catch_up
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


def store_missing_totals(
    database: Database, conditions: Sequence[ColumnElement[bool]], seconds: float = math.inf
) -> int:
    """Writes the totals of those chosen runs that stopped before format 4. Returns how many are left after `seconds`.

    An upgrade leaves this until they are needed, so that a large store opens at once.
    """
    lacking = select(runs.c.run_id).where(runs.c.seconds.is_(None), runs.c.status != "running")

    def store(connection: Connection, run_ids: Sequence[str]) -> None:
        # One of them may have been resumed since it was listed.
        store_totals(connection, connection.scalars(lacking.where(runs.c.run_id.in_(run_ids))).all())

    return catch_up(database, lacking.where(*conditions), store, seconds)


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
