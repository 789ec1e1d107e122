"""The list of runs, and the turns of a thread."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from sqlalchemy import select

from cogloom.core.events import RunStarted
from cogloom.evals.playing.conversation import conversation_of
from cogloom.stores.record import Listed, Record, Wanted
from cogloom.stores.tables import events, runs
from cogloom.stores.threads import room_of
from cogloom.util.errors import InputError, StoreError
from cogloom.util.frozen import Frozen
from cogloom.util.values import digest
from cogloom.viewer.paging import paged

_TURNS = 20


class Search(Frozen):
    q: str = ""
    status: str | None = None
    graph: str | None = None
    user: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    page: int = 1


def runs_for(record: Record, asked: Search) -> dict[str, Any]:
    since, until = (each.timestamp() if each else 0 for each in (asked.since, asked.until))
    wanted = Wanted(asked.user, asked.status, [asked.graph] if asked.graph else (), None, asked.q, since, until)
    place = paged(asked.page, record.count(wanted))
    found = record.newest(place["size"], wanted, place["skip"])
    originals = _originals(record, found)
    with record.database.reading() as connection:
        graphs = sorted(connection.scalars(select(runs.c.graph).filter_by(eval_id=None).distinct()))
    return place | {"runs": [asdict(run) | {"fork_of": originals.get(run.run_id)} for run in found], "graphs": graphs}


def _originals(record: Record, listed: Sequence[Listed]) -> dict[str, str]:
    """By fork, the run that it was made from."""
    query = select(events.c.run_id, events.c.data).filter_by(seq=1)
    found = {}
    with record.database.reading() as connection:
        for run_id, data in connection.execute(query.where(events.c.run_id.in_([run.run_id for run in listed]))):
            with suppress(ValueError, LookupError, TypeError):
                found[run_id] = json.loads(data)["fork_of"]["run_id"]
    return found


def thread_for(
    record: Record, name: str, page: int = 0, known: str = "", *, ends_there: bool = False
) -> dict[str, Any]:
    """The turns of a run's thread, oldest first. With no page, the one that has that run. Nothing if it is `known`."""
    start = record.events(run_id := record.find(name))[0]
    if not isinstance(start, RunStarted) or start.thread is None:
        raise InputError("This run is in no thread. Give `cogloom run` a --thread, or use `cogloom chat`.")
    everything = record.newest(None, Wanted(room=room_of(start), of_evals=True))
    turns = [run for run in reversed(everything) if run.thread is not None]  # A fork is no part of it.
    at = [run.run_id for run in turns].index(run_id)
    turns = turns[: at + 1] if ends_there else turns
    place = paged(page or at // _TURNS + 1, len(turns), _TURNS)
    shown = turns[place["skip"] :][:_TURNS]
    if (
        stamp := digest(len(turns), [asdict(run) for run in shown], record.lengths([r.run_id for r in shown]))
    ) == known:
        return {"stamp": stamp}
    return place | {"stamp": stamp, "thread": start.thread, "turns": [_turn(record, run) for run in shown]}


def _turn(record: Record, listed: Listed) -> dict[str, Any]:
    try:
        run = record.run(listed.run_id)
    except StoreError as error:
        return asdict(listed) | {"said": [], "reason": str(error)}
    return asdict(replace(listed, status=run.status)) | {"said": conversation_of([run]), "reason": run.reason}
