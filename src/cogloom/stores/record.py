"""The record: each run's events, in order."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import BindParameter, ColumnElement, Connection, bindparam, func, insert, select, update

from cogloom.core.approvals import Decision, Pending
from cogloom.core.events import (
    ENDED,
    Checkpointed,
    Event,
    ModelCalled,
    PassStart,
    RunFinished,
    RunResumed,
    RunStarted,
    ToolStarted,
    parse_event,
)
from cogloom.core.replay import ReplayIndex
from cogloom.core.run import Run, starting_values
from cogloom.core.scores import Score
from cogloom.core.state import Values
from cogloom.core.stored_thread import StoredThread
from cogloom.stores import threads
from cogloom.stores.blobs import Packer, texts_in, unpack
from cogloom.stores.database import Database, pages_of
from cogloom.stores.leases import Lease
from cogloom.stores.scores import Scores
from cogloom.stores.tables import events, run_tags, runs, scores, store_format
from cogloom.stores.totals import store_missing_totals, store_totals
from cogloom.util.errors import InputError, StoreError, describe, suggest
from cogloom.util.values import as_text, shorten

# Building a statement costs more than running it, so those of every run are built once.
ADD_RUN = insert(runs)
ADD_EVENT = insert(events)
ADD_TAG = insert(run_tags)
_FIND_RUN = select(runs.c.run_id).where(runs.c.run_id == bindparam("id"))
UPDATE_RUN = update(runs).where(runs.c.run_id == bindparam("id"))
_ERASURES = select(store_format.c.erasures)
# The fields of events that hold state, or a conversation.
_GROWING = frozenset(["values", "update", "output", "entry", "request", "earlier", "began_with"])
_UNENDED = runs.c.status.not_in(ENDED)
_UNENDED_IN_ROOM = (
    select(runs.c.run_id)
    .where(runs.c.owner == bindparam("of"), runs.c.room == bindparam("in"), *(runs.c.status != each for each in ENDED))
    .order_by(runs.c.started)
)
FAILING = ("failed", "limit", "escalated", "interrupted", "cancelled")  # A run that waits may yet complete.
_SEARCHED = 1000  # Characters of a run's input.


class Erased(InputError):
    """What a run was about to build on may have been erased."""


@dataclass(frozen=True)
class RunListing:
    run_id: str
    user: str
    thread: str | None
    graph: str
    input: str
    status: str
    started: float
    graph_version: str | None


@dataclass(frozen=True)
class DetailedListing(RunListing):
    tags: Mapping[str, str]
    scores: Mapping[str, Score]

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"scores": {name: score.as_json() for name, score in self.scores.items()}}


@dataclass(frozen=True)
class RunFilter:
    """Which runs to list."""

    user: str | None = None
    status: str | None = None
    graphs: Collection[str] = ()
    room: str | None = None
    since: float = 0
    until: float = 0
    of_evals: bool = False
    of_forks: bool = True
    tags: Mapping[str, str] = field(default_factory=dict)  # It has all of them.
    graph_version: str | None = None
    is_failing: bool = False  # It ended without completing, or one of its scores failed.
    only_score: str | None = None  # The one score that counts for `is_failing`.
    after: tuple[float, str] | None = None  # It comes after the run with this start and id, when the newest is first.
    run_ids: Collection[str] | None = None  # It is one of these.


class Record:
    def __init__(self, database: Database) -> None:
        self.database = database

    def lease(self, run_id: str) -> Lease:
        return self.database.lease(run_id)

    def erasures(self) -> int:
        with self.database.reading() as connection:
            return int(connection.scalar(_ERASURES) or 0)

    def create(
        self, opening: Sequence[Event], tool_context: dict[str, Any], for_thread: Values, erasures: int | None = None
    ) -> None:
        """Adds a run with its first events, all at once. Raises Erased if `erasures` has changed since it was read."""
        start = opening[0]
        assert isinstance(start, RunStarted)

        def add(connection: Connection, is_again: bool) -> None:
            if is_again and _is_stored(connection, start, start):
                return
            if erasures is not None and connection.scalar(_ERASURES) != erasures:
                raise Erased("A user was erased while the run was starting. Start it again.")
            if connection.scalar(_FIND_RUN, {"id": start.run_id}):
                raise InputError(f'There is already a run "{start.run_id}". Resume it, or choose another id.')
            connection.execute(ADD_RUN, run_row(opening, tool_context))
            if start.tags:
                connection.execute(ADD_TAG, tag_rows(start))
            _add_events(connection, start, opening, [for_thread])

        self.database.write(add, turn=_turn_of(start, bool(for_thread)))

    def append(self, start: RunStarted, new: Sequence[tuple[Event, Values]], packer: Packer | None = None) -> None:
        """Adds events to the run that `start` began and, at the same instant, each one's values to its thread.

        With one `packer` for a run, the messages that its requests or checkpoints share are worked through only once.
        """

        def add(connection: Connection, is_again: bool) -> None:
            if is_again and _is_stored(connection, start, new[0][0]):
                return
            for event, _ in new:
                if isinstance(event, RunFinished | RunResumed):
                    status = event.status if isinstance(event, RunFinished) else "running"
                    change = {"id": start.run_id, "status": status, "updated": event.time}
                    if not connection.execute(UPDATE_RUN, change).rowcount:
                        raise Erased(f'The run "{start.run_id}" has been erased.')
            _add_events(connection, start, [event for event, _ in new], [for_thread for _, for_thread in new], packer)
            if any(isinstance(event, RunFinished) for event, _ in new):
                store_totals(connection, [start.run_id])

        # Any commit survives a kill. The one before a side effect must survive a power cut too.
        is_risky = any(isinstance(event, ToolStarted) and not event.idempotent for event, _ in new)
        has_thread_values = any(for_thread for _, for_thread in new)
        self.database.write(add, flush=is_risky, turn=_turn_of(start, has_thread_values))

    def add_together(
        self, start: RunStarted, new: Sequence[Event], packer: Packer, tool_context: dict[str, Any]
    ) -> None:
        """Adds events that hold only plain JSON to a run that keeps no thread, and the run too if they begin it.

        With one packer for all of a run's events, a list that they share is worked through only once.
        """
        rows = [_row_of_plain_event(start, event, packer) for event in new]
        last = new[-1]
        status = last.status if isinstance(last, RunFinished) else "running"

        def add(connection: Connection, is_again: bool) -> None:
            if is_again and _is_stored(connection, start, new[0]):
                return
            if new[0] is start:
                connection.execute(ADD_RUN, run_row(new, tool_context))
                if start.tags:
                    connection.execute(ADD_TAG, tag_rows(start))
            change = {"id": start.run_id, "status": status, "updated": last.time}
            if not connection.execute(UPDATE_RUN, change).rowcount:
                raise Erased(f'The run "{start.run_id}" has been erased.')
            packer.store_texts(connection, start.user, [row["data"] for row in rows])
            connection.execute(ADD_EVENT, rows)
            if isinstance(last, RunFinished):
                store_totals(connection, [start.run_id])

        self.database.write(add)

    def has(self, run_id: str) -> bool:
        return self.listing(run_id) is not None

    def listing(self, run_id: str) -> RunListing | None:
        with self.database.reading() as connection:
            row = connection.execute(select(runs).filter_by(run_id=run_id)).first()
        return self._listed(row) if row else None

    def is_an_experiment(self, run_id: str) -> bool:
        """Tells whether a run is a fork or an eval's, and so none that its user started."""
        query = select(runs.c.run_id).filter_by(run_id=run_id).where(runs.c.is_fork | runs.c.eval_id.is_not(None))
        with self.database.reading() as connection:
            return connection.scalar(query) is not None

    def lengths(self, run_ids: Collection[str]) -> dict[str, int]:
        last = select(func.max(events.c.seq)).where(events.c.run_id == runs.c.run_id).scalar_subquery()
        with self.database.reading() as connection:
            rows = connection.execute(select(runs.c.run_id, last).where(runs.c.run_id.in_(run_ids)))
            return {run_id: int(length or 0) for run_id, length in rows}

    def conversation(self, room: str, upto: int | None = None, budget: int | None = None) -> StoredThread:
        with self.database.reading() as connection:
            return threads.conversation(connection, room, upto, budget)

    def original_messages(self, room: str, upto: int) -> dict[str, list[Any]]:
        with self.database.reading() as connection:
            return threads.original_messages(connection, room, upto)

    def thread_values(self, user: str, room: str) -> Values:
        with self.database.reading() as connection:
            return threads.values(connection, user, room)

    def waiting_in(self, user: str, room: str) -> list[Pending]:
        with self.database.reading() as connection:
            unended = connection.scalars(_UNENDED_IN_ROOM, {"of": user, "in": room}).all()
        return [pending for run_id in unended for pending in self.undecided(run_id)]

    def undecided(self, run_id: str) -> list[Pending]:
        """Returns what a run has asked and nobody has decided, even if it then met a limit or was killed."""
        asking = select(events.c.seq).filter_by(run_id=run_id, type="asked")
        asking = asking.join(runs, runs.c.run_id == events.c.run_id)
        with self.database.reading() as connection:
            has_asked = connection.scalar(asking.where(_UNENDED).limit(1))
        return ReplayIndex(self.events(run_id)).undecided if has_asked else []

    def decisions(self, run_id: str) -> dict[str, Decision]:
        """Returns what people have decided in a run, by pending id."""
        return ReplayIndex(self.events_of_types(run_id, ["run_resumed"])).decided

    def keep_tool_context(self, run_id: str, tool_context: dict[str, Any]) -> None:
        with self.database.writing() as connection:
            connection.execute(update(runs).filter_by(run_id=run_id).values(tool_context=json.dumps(tool_context)))

    def tool_context(self, run_id: str) -> dict[str, Any]:
        with self.database.reading() as connection:
            return dict(json.loads(connection.scalar(select(runs.c.tool_context).filter_by(run_id=run_id)) or "{}"))

    def events(self, run_id: str, after: int = 0) -> list[Event]:
        with self.database.reading() as connection:
            later = select(events).filter_by(run_id=run_id).where(events.c.seq > after)
            rows = connection.execute(later.order_by(events.c.seq)).all()
            if after and not rows:
                return []
            try:
                if (not after and rows[0].type != "run_started") or rows[-1].seq != after + len(rows):
                    raise ValueError("some of its events are missing")
                return _parse_events(connection, rows)
            except (ValueError, LookupError, TypeError) as error:
                reason = shorten(describe(error), 120)
                raise StoreError(
                    f"The record of run {run_id} is damaged ({reason}). Restore it from a backup."
                ) from error

    def events_of_types(self, run_id: str, types: Collection[str]) -> list[Event]:
        query = select(events).filter_by(run_id=run_id).where(events.c.type.in_(types)).order_by(events.c.seq)
        with self.database.reading() as connection:
            rows = connection.execute(query).all()
            return _parse_events(connection, rows) if rows else []

    def as_stored(self, run_id: str, after: int) -> tuple[RunListing, list[tuple[int, str, str]], dict[str, str]]:
        """Returns a run, each later event's number, type and JSON, and the texts that those refer to, all unchecked."""
        later = select(events.c.seq, events.c.type, events.c.data).filter_by(run_id=run_id).where(events.c.seq > after)
        with self.database.reading() as connection:
            row = connection.execute(select(runs).filter_by(run_id=run_id)).one()
        listed = self._listed(row)  # First, so that a run which is said to have ended comes with all of its events.
        with self.database.reading() as connection:
            rows = [(seq, kind, str(data)) for seq, kind, data in connection.execute(later.order_by(events.c.seq))]
            return listed, rows, texts_in(connection, row.owner, [data for _, _, data in rows])

    def run(self, run_id: str) -> Run:
        is_alive = self.lease(run_id).is_held  # Asked first, so that a run which ends now is not taken for dead.
        run = Run.of(self.events(run_id))
        run = run.model_copy(update={"scores": Scores(self.database).of_runs([run_id])[run_id]})
        if run.status == "running" and not is_alive:
            return run.model_copy(update={"status": "interrupted", "reason": "Its process ended before it did."})
        return run

    def find(self, name: str) -> str:
        """Returns the id of the run that `name` means: its id, the start of its id, or "last"."""
        with self.database.reading() as connection:
            newest = select(runs.c.run_id).order_by(runs.c.started.desc())
            if connection.scalar(newest.where(runs.c.run_id == name)):
                return name
            if name == "last":
                query = newest.filter_by(eval_id=None).limit(1)
            else:
                query = newest.where(runs.c.run_id.startswith(name, autoescape=True)).limit(5)
            found = list(connection.scalars(query))
            if len(found) == 1 and name:
                return str(found[0])
            if found:
                raise InputError(f'"{name}" could be any of {", ".join(found)}. Give more of the id.')
            fix = suggest(name, connection.scalars(newest.limit(200)), "See `cogloom runs list`.")
        raise InputError(f'There is no run "{name}" in {self.database.name}. {fix}')

    def newest(self, limit: int | None, wanted: RunFilter, skip: int = 0) -> list[RunListing]:
        query = select(runs).where(*self.matching(wanted)).order_by(runs.c.started.desc(), runs.c.run_id)
        with self.database.reading() as connection:
            rows = connection.execute(query.limit(limit).offset(skip)).all()
        return list(map(self._listed, rows))

    def unended(self) -> list[RunListing]:
        """Returns the runs that are going on or could be resumed, newest first. Evals' runs are left out."""
        query = select(runs).filter_by(eval_id=None).where(_UNENDED).order_by(runs.c.started.desc())
        with self.database.reading() as connection:
            rows = connection.execute(query).all()
        return list(map(self._listed, rows))

    def add_details(self, listed: Sequence[RunListing]) -> list[DetailedListing]:
        """Returns some listed runs with their tags and their scores."""
        run_ids = [run.run_id for run in listed]
        tags = self.tags_of(run_ids)
        scored = Scores(self.database).of_runs(run_ids)
        return [DetailedListing(**vars(run), tags=tags[run.run_id], scores=scored[run.run_id]) for run in listed]

    def tags_of(self, run_ids: Collection[str]) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {run_id: {} for run_id in run_ids}
        with self.database.reading() as connection:
            for page in pages_of(run_ids):
                query = select(run_tags).where(run_tags.c.run_id.in_(page)).order_by(run_tags.c.key)
                for row in connection.execute(query):
                    found[row.run_id][row.key] = row.value
        return found

    def stopped_since(self, instant: float, wanted: RunFilter) -> dict[str, float]:
        """Returns when each wanted run stopped, if that was after an instant and it does not wait, oldest first."""
        query = select(runs.c.run_id, runs.c.updated).where(*self.matching(wanted), runs.c.updated > instant)
        query = query.where(runs.c.status.not_in(("running", "waiting"))).order_by(runs.c.updated)
        with self.database.reading() as connection:
            return {row.run_id: row.updated for row in connection.execute(query)}

    def count(self, wanted: RunFilter) -> int:
        query = select(func.count()).select_from(runs).where(*self.matching(wanted))
        with self.database.reading() as connection:
            return connection.scalar(query) or 0

    def matching(self, wanted: RunFilter) -> list[ColumnElement[bool]]:
        """Returns the conditions on the table `runs` that choose the wanted runs."""
        conditions = _conditions_besides_status(wanted)
        if wanted.status is None and not wanted.is_failing:
            return conditions
        statuses = self.statuses_of_unfinished(conditions)
        if wanted.status is not None:
            conditions.append(_has_status([wanted.status], statuses))
        if wanted.is_failing:
            with_failed_score = select(scores.c.run_id).filter_by(passed=False)
            if wanted.only_score:
                with_failed_score = with_failed_score.filter_by(name=wanted.only_score)
            conditions.append(_has_status(FAILING, statuses) | runs.c.run_id.in_(with_failed_score))
        return conditions

    def matching_for_figures(self, wanted: RunFilter) -> list[ColumnElement[bool]]:
        """Returns what `matching` does, without forks, and sees to it that those runs' rows have their totals."""
        conditions = self.matching(replace(wanted, of_forks=False))
        store_missing_totals(self.database, conditions)
        return conditions

    def statuses_of_unfinished(self, conditions: Sequence[ColumnElement[bool]]) -> dict[str, str]:
        """Returns the true status of each chosen run whose row says "running", which only its lease can tell."""
        query = select(runs.c.run_id, runs.c.status).filter_by(status="running").where(*conditions)
        with self.database.reading() as connection:
            rows = connection.execute(query).all()
        return {row.run_id: self._status(row) for row in rows}

    def _listed(self, row: Any) -> RunListing:
        opening = shorten(row.input, 100)
        status = self._status(row)
        return RunListing(row.run_id, row.owner, row.thread, row.graph, opening, status, row.started, row.graph_version)

    def _status(self, row: Any) -> str:
        if row.status != "running" or self.lease(row.run_id).is_held:
            return str(row.status)
        with self.database.reading() as connection:
            now = connection.scalar(select(runs.c.status).filter_by(run_id=row.run_id))
        return "interrupted" if now == "running" else str(now)


def _has_status(wanted: Collection[str], of_unfinished: Mapping[str, str]) -> ColumnElement[bool]:
    run_ids = [run_id for run_id, status in of_unfinished.items() if status in wanted]
    return runs.c.run_id.in_(run_ids) | runs.c.status.in_([status for status in wanted if status != "running"])


def _conditions_besides_status(wanted: RunFilter) -> list[ColumnElement[bool]]:
    conditions = []
    if wanted.user is not None:
        conditions.append(runs.c.owner == wanted.user)
    if wanted.room is not None:
        conditions.append(runs.c.room == wanted.room)
    if wanted.graphs:
        conditions.append(runs.c.graph.in_(wanted.graphs))
    if wanted.since:
        conditions.append(runs.c.started >= wanted.since)
    if wanted.until:
        conditions.append(runs.c.started < wanted.until)
    if wanted.after:
        started, run_id = wanted.after
        conditions.append(runs.c.started <= started)
        conditions.append((runs.c.started < started) | (runs.c.run_id > run_id))
    if not wanted.of_evals:
        conditions.append(runs.c.eval_id.is_(None))
    if not wanted.of_forks:
        conditions.append(~runs.c.is_fork)
    if wanted.run_ids is not None:  # Written into the statement, since there may be more than it can have parameters.
        run_ids: BindParameter[Any] = bindparam(None, list(wanted.run_ids), expanding=True, literal_execute=True)
        conditions.append(runs.c.run_id.in_(run_ids))
    if wanted.graph_version is not None:
        conditions.append(runs.c.graph_version == wanted.graph_version)
    for key, value in wanted.tags.items():
        conditions.append(runs.c.run_id.in_(select(run_tags.c.run_id).filter_by(key=key, value=value)))
    return conditions


def _parse_events(connection: Connection, rows: Sequence[Any]) -> list[Event]:
    pairs = zip(rows, unpack(connection, rows[0].owner, [row.data for row in rows]), strict=True)
    return [parse_event({**data, "seq": row.seq, "type": row.type}) for row, data in pairs]


def _turn_of(start: RunStarted, has_thread_values: bool) -> str | None:
    """Returns the turn that a write takes, since a thread's rows must be committed in the order of their numbers."""
    if has_thread_values and start.thread is not None:
        return threads.room_of(start)
    return None


def _is_stored(connection: Connection, start: RunStarted, event: Event) -> bool:
    data = connection.scalar(select(events.c.data).filter_by(run_id=start.run_id, seq=event.seq))
    return data is not None and json.loads(data)["time"] == event.time


def _add_events(
    connection: Connection,
    start: RunStarted,
    new: Sequence[Event],
    for_thread: Sequence[Values],
    packer: Packer | None = None,
) -> None:
    connection.execute(ADD_EVENT, event_rows(connection, start, new, packer))
    for update_of_thread in for_thread:
        if update_of_thread and start.thread is not None:
            threads.save(connection, start, update_of_thread)


def event_rows(
    connection: Connection,
    start: RunStarted,
    new: Sequence[Event],
    of_run: Packer | None = None,
) -> list[dict[str, Any]]:
    """Returns the rows of a run's events. Their long texts are stored on the way."""
    packer = Packer()
    rows = []
    for event in new:
        if of_run and isinstance(event, ModelCalled | Checkpointed):
            rows.append(_row_of_plain_event(start, event, of_run))
            of_run.store_texts(connection, start.user, [rows[-1]["data"]])
            continue
        fields = event.model_dump(exclude={"seq", "type"})
        rows.append(_row_for(start, event, packer.make_row(fields, _GROWING.intersection(fields))))
    packer.store_texts(connection, start.user, [row["data"] for row in rows])
    return rows


def _row_of_plain_event(start: RunStarted, event: Event, packer: Packer) -> dict[str, Any]:
    """Returns the same row as `event_rows`. A field that grows is not copied, so the packer knows its items."""
    uncopied = {name: value for name, value in event if name in _GROWING and not isinstance(value, PassStart)}
    fields = event.model_dump(exclude={"seq", "type", *uncopied}) | uncopied
    return _row_for(start, event, packer.make_row(fields, _GROWING.intersection(fields)))


def _row_for(start: RunStarted, event: Event, data: str) -> dict[str, Any]:
    return {"run_id": start.run_id, "seq": event.seq, "owner": start.user, "type": event.type, "data": data}


def tag_rows(start: RunStarted) -> list[dict[str, str]]:
    run = {"run_id": start.run_id, "owner": start.user}
    return [run | {"key": key, "value": value} for key, value in start.tags.items()]


def run_row(opening: Sequence[Event], tool_context: dict[str, Any]) -> dict[str, Any]:
    start = opening[0]
    given = starting_values(opening)
    assert isinstance(start, RunStarted)
    text = as_text(given.get("input") or {key: value for key, value in given.items() if key != "input"} or "")
    return {
        "run_id": start.run_id,
        "owner": start.user,
        "thread": start.thread,
        "room": threads.room_of(start),
        "world": start.world,
        "eval_id": start.eval_id,
        "graph": start.graph,
        "graph_version": start.graph_version,
        "is_fork": start.fork_of is not None,
        "input": " ".join(text[:_SEARCHED].replace("\0", "").split()),
        "status": "running",
        "started": start.time,
        "updated": start.time,
        "tool_context": json.dumps(tool_context),
    }
