"""The queries behind `runs stats`, each of which reads a few columns of many runs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, case, func, null, select, update

from cogloom.stores.blobs import unpack
from cogloom.stores.database import Database, pages_of
from cogloom.stores.record import Record, RunFilter
from cogloom.stores.tables import events, run_tags, runs, scores


class RunRow(NamedTuple):
    run_id: str
    graph: str
    version: str | None
    status: str
    started: float
    cost: float | None
    seconds: float | None
    conversation: str  # The runs of one thread share it.
    tag: str | None  # The value of the tag that was asked for.


class ScoreRow(NamedTuple):
    run_id: str
    name: str
    score: float | None
    stamp: str
    higher_is_better: bool


class FailedScore(NamedTuple):
    run_id: str
    name: str
    source: str
    reason: str
    embedding: bytes | None
    embedding_key: str | None


class StoredEvent(NamedTuple):
    type: str
    fields: dict[str, Any]


class ChosenRuns:
    """Reads the runs that a filter chooses, without forks."""

    def __init__(self, database: Database, wanted: RunFilter) -> None:
        self._database = database
        self._record = Record(database)
        self._conditions = self._record.matching_for_figures(wanted)

    def read_runs(self, tag: str | None = None, limit: int | None = None) -> list[RunRow]:
        """Returns the runs, newest first."""
        conversation = case((runs.c.thread.is_(None), runs.c.run_id), else_=runs.c.room)
        tag_value: ColumnElement[Any] = null()
        if tag is not None:
            of_run = select(run_tags.c.value).where(run_tags.c.run_id == runs.c.run_id, run_tags.c.key == tag)
            tag_value = of_run.scalar_subquery()
        columns = runs.c["run_id", "graph", "graph_version", "status", "started", "cost", "seconds"]
        query = select(*columns, conversation, tag_value).where(*self._conditions)
        with self._database.reading() as connection:
            found = connection.execute(query.order_by(runs.c.started.desc()).limit(limit)).all()
        rows = list(map(RunRow._make, found))
        if not any(row.status == "running" for row in rows):
            return rows
        statuses = self._record.statuses_of_unfinished(self._conditions)
        return [row._replace(status=statuses[row.run_id]) if row.run_id in statuses else row for row in rows]

    def read_scores(self) -> dict[str, dict[str, ScoreRow]]:
        """Returns the runs' scores, by name and then by run."""
        query = select(*scores.c[ScoreRow._fields]).join(runs, runs.c.run_id == scores.c.run_id)
        with self._database.reading() as connection:
            rows = connection.execute(query.where(*self._conditions)).all()
        by_name: dict[str, dict[str, ScoreRow]] = defaultdict(dict)
        for score in map(ScoreRow._make, rows):
            by_name[score.name][score.run_id] = score
        return dict(sorted(by_name.items()))

    def read_failed_scores(self) -> dict[str, list[FailedScore]]:
        """Returns the scores that did not pass, by run."""
        query = select(*scores.c[FailedScore._fields]).filter_by(passed=False)
        query = query.join(runs, runs.c.run_id == scores.c.run_id).where(*self._conditions)
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
        by_run = defaultdict(list)
        for score in map(FailedScore._make, rows):
            by_run[score.run_id].append(score)
        return dict(by_run)


def read_first_starts(database: Database) -> dict[tuple[str, str], float]:
    """Returns when each version of each graph first ran, by the graph's name and the version."""
    query = select(runs.c.graph, runs.c.graph_version, func.min(runs.c.started))
    query = query.where(runs.c.eval_id.is_(None), ~runs.c.is_fork).group_by(runs.c.graph, runs.c.graph_version)
    with database.reading() as connection:
        rows = connection.execute(query).all()
    return {(graph, name): started for graph, name, started in rows}


def read_events(database: Database, run_ids: Collection[str], kinds: Mapping[str, str]) -> dict[str, list[StoredEvent]]:
    """Returns some events of each run, in order and unchecked. A run whose record is damaged has none.

    `kinds` maps each type that is wanted to a piece of JSON that the stored event must contain, which may be empty.
    """
    is_wanted = case({kind: events.c.data.contains(piece) for kind, piece in kinds.items()}, value=events.c.type)
    query = select(*events.c["run_id", "owner", "type", "data"]).order_by(events.c.run_id, events.c.seq)
    query = query.where(events.c.run_id.in_(bindparam("ids", expanding=True)), is_wanted)
    found: dict[str, list[StoredEvent]] = {run_id: [] for run_id in run_ids}
    for page in pages_of(run_ids):
        with database.reading() as connection:
            by_run = defaultdict(list)
            for run_id, owner, kind, data in connection.execute(query, {"ids": page}).all():
                by_run[run_id, owner].append((kind, data))
            for (run_id, owner), rows in by_run.items():
                types, stored = zip(*rows, strict=True)
                try:
                    found[run_id] = list(map(StoredEvent, types, unpack(connection, owner, stored)))
                except (ValueError, LookupError, TypeError):
                    continue
    return found


def save_embeddings(database: Database, embedded: Sequence[FailedScore]) -> None:
    """Keeps each embedding with its score, unless the score's reason has changed meanwhile."""
    statement = update(scores).where(
        scores.c.run_id == bindparam("of_run"),
        scores.c.name == bindparam("named"),
        scores.c.reason == bindparam("text"),
    )
    for score in embedded:
        place = {"of_run": score.run_id, "named": score.name, "text": score.reason}
        # One row at a time, so that this never holds one score's lock while it waits for a prune's.
        with database.writing(turn=None) as connection:
            connection.execute(statement, place | {"embedding": score.embedding, "embedding_key": score.embedding_key})
