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
from cogloom.stores.record import Record, RunFilter, RunListing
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
    wanted = RunFilter(
        user=asked.user,
        status=asked.status,
        graphs=[asked.graph] if asked.graph else (),
        words=asked.q,
        since=_as_seconds(asked.since),
        until=_as_seconds(asked.until),
    )
    paging = paged(asked.page, record.count(wanted))
    listed = record.newest(paging.size, wanted, paging.skip)
    originals = _find_originals(record, listed)
    with record.database.reading() as connection:
        graphs = sorted(connection.scalars(select(runs.c.graph).filter_by(eval_id=None).distinct()))
    rows = [asdict(run) | {"fork_of": originals.get(run.run_id)} for run in listed]
    return paging.as_json() | {"runs": rows, "graphs": graphs}


def _as_seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0


def _find_originals(record: Record, listed: Sequence[RunListing]) -> dict[str, str]:
    """Returns, for each fork among some runs, the id of the run that it was made from."""
    run_ids = [run.run_id for run in listed]
    first_events = select(events.c.run_id, events.c.data).filter_by(seq=1).where(events.c.run_id.in_(run_ids))
    originals = {}
    with record.database.reading() as connection:
        for run_id, data in connection.execute(first_events):
            with suppress(ValueError, LookupError, TypeError):
                originals[run_id] = json.loads(data)["fork_of"]["run_id"]
    return originals


def thread_for(
    record: Record, name: str, page: int = 0, known_stamp: str = "", *, ends_there: bool = False
) -> dict[str, Any]:
    """Returns one page of the turns of a run's thread, oldest first.

    With no `page`, it is the page that has that run. If the caller has its stamp already, only the stamp is returned.
    """
    run_id = record.find(name)
    start = record.events(run_id)[0]
    if not isinstance(start, RunStarted) or start.thread is None:
        raise InputError("This run is in no thread. Give `cogloom run` a --thread, or use `cogloom chat`.")
    everything = record.newest(None, RunFilter(room=room_of(start), of_evals=True))
    turns = [run for run in reversed(everything) if run.thread is not None]  # A fork is no part of it.
    position = [run.run_id for run in turns].index(run_id)
    if ends_there:
        turns = turns[: position + 1]
    paging = paged(page or position // _TURNS + 1, len(turns), _TURNS)
    shown = paging.cut(turns)
    stamp = digest(len(turns), [asdict(run) for run in shown], record.lengths([run.run_id for run in shown]))
    if stamp == known_stamp:
        return {"stamp": stamp}
    read_turns = [_read_turn(record, run) for run in shown]
    return paging.as_json() | {"stamp": stamp, "thread": start.thread, "turns": read_turns}


def _read_turn(record: Record, listed: RunListing) -> dict[str, Any]:
    try:
        run = record.run(listed.run_id)
    except StoreError as error:
        return asdict(listed) | {"said": [], "reason": str(error)}
    return asdict(replace(listed, status=run.status)) | {"said": conversation_of([run]), "reason": run.reason}
