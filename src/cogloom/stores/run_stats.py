"""The queries behind `runs stats`, each of which reads a few columns of many runs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sqlalchemy import Executable, bindparam, case, func, select, update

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
    conversation: str | None  # The runs of one thread share it.


@dataclass
class StoredScores:
    """The scores of one name."""

    values: dict[str, float] = field(default_factory=dict)  # By run.
    stamps: dict[str, str] = field(default_factory=dict)  # By run: the fingerprint of its evaluator.
    higher_is_better: dict[str, bool] = field(default_factory=dict)  # By fingerprint.
    unscored: int = 0  # The runs that the evaluator tried, and could not score.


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
        self._wanted = wanted
        self._conditions = self._record.matching_for_figures(wanted)

    def read_runs(self, limit: int | None = None) -> list[RunRow]:
        """Returns the runs, newest first."""
        conversation = case((runs.c.thread.is_not(None), runs.c.room))
        columns = runs.c["run_id", "graph", "graph_version", "status", "started", "cost", "seconds"]
        query = select(*columns, conversation).where(*self._conditions)
        rows = list(map(RunRow._make, self._fetch(query.order_by(runs.c.started.desc()).limit(limit))))
        if not any(row.status == "running" for row in rows):
            return rows
        statuses = self._record.statuses_of_unfinished(self._conditions)
        return [row._replace(status=statuses[row.run_id]) if row.run_id in statuses else row for row in rows]

    def read_failing_versions(self) -> dict[str, str | None]:
        """Returns the graph's version for each of the runs that is failing."""
        conditions = self._record.matching(replace(self._wanted, is_failing=True, of_forks=False))
        return dict(self._fetch(select(runs.c.run_id, runs.c.graph_version).where(*conditions)))

    def read_tag(self, key: str) -> dict[str, str]:
        """Returns a tag's value for each run that has it, whether that run is chosen or not."""
        return dict(self._fetch(select(run_tags.c.run_id, run_tags.c.value).filter_by(key=key)))

    def read_scores(self) -> dict[str, StoredScores]:
        """Returns the runs' scores, by name."""
        fingerprint = case((scores.c.source == "evaluator", scores.c.stamp), else_="")
        query = select(scores.c.run_id, scores.c.name, scores.c.score, fingerprint, scores.c.higher_is_better)
        if self._wanted.is_failing:  # SQLite is quicker with this form for a few of the runs, and with a join for most.
            query = query.where(scores.c.run_id.in_(select(runs.c.run_id).where(*self._conditions)))
        else:
            query = query.join(runs, runs.c.run_id == scores.c.run_id).where(*self._conditions)
        by_name: dict[str, StoredScores] = defaultdict(StoredScores)
        for run_id, name, score, stamp, higher_is_better in self._fetch(query):
            stored = by_name[name]
            if score is None:
                stored.unscored += 1
                continue
            stored.values[run_id] = score
            stored.stamps[run_id] = stamp
            stored.higher_is_better[stamp] = bool(higher_is_better)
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

    def _fetch(self, query: Executable) -> Sequence[Any]:
        """Returns the driver's own rows, which are much quicker to make than SQLAlchemy's."""
        with self._database.reading() as connection, connection.execute(query) as result:
            rows: Sequence[Any] = result.cursor.fetchall()
            return rows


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
