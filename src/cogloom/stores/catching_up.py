"""Fills in what is worked out from runs' events when it is first needed, and not while the runs go on."""

import math
import time
from collections.abc import Callable, Sequence

from sqlalchemy import Connection, Select, select

from cogloom.stores.database import Database, pages_of
from cogloom.stores.tables import runs

Store = Callable[[Connection, Sequence[str]], None]


def catch_up(database: Database, lacking: Select[str], store: Store, seconds: float = math.inf) -> int:
    """Calls `store` with the runs that `lacking` selects, newest first. Returns how many are left after `seconds`.

    Each page of runs is locked while it is stored, so nothing is written for a run that is being pruned or erased.
    Other writers get their turn between the pages.
    """
    deadline = time.monotonic() + seconds
    with database.reading() as connection:
        run_ids = connection.scalars(lacking.order_by(runs.c.started.desc())).all()
    left = len(run_ids)
    for page in pages_of(run_ids):
        still_there = select(runs.c.run_id).where(runs.c.run_id.in_(page)).with_for_update(skip_locked=True)
        with database.writing(turn=None) as connection:
            store(connection, connection.scalars(still_there).all())
        left -= len(page)
        if time.monotonic() > deadline:
            break
    return left
