"""The queries behind the viewer's list: a page of runs in some order, and what there is to filter them by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, func, select

from cogloom.stores.database import Database
from cogloom.stores.tables import run_tags, runs, scores

BY_SCORE = "score:"  # An order by a score is this and the score's name.
BY_TOTALS = ("cost", "tokens", "seconds")
BY_COLUMNS = ("started", "status", *BY_TOTALS)
_MOST_TAGS = 200
Conditions = Sequence[ColumnElement[bool]]


@dataclass(frozen=True)
class Order:
    """How runs are sorted. Those that lack the figure come last either way, and among equals the newest is first."""

    key: str = "started"
    is_rising: bool = False


class Totals(NamedTuple):
    input: str
    is_fork: bool
    cost: float | None
    tokens: int | None
    seconds: float | None


class GraphVersion(NamedTuple):
    graph: str
    version: str | None
    last_started: float


def read_sorted_ids(
    database: Database, conditions: Conditions, order: Order, limit: int | None = None, skip: int = 0
) -> Sequence[str]:
    query = _sort(select(runs.c.run_id).where(*conditions), order).limit(limit).offset(skip or None)
    with database.reading() as connection, connection.execute(query) as result:
        return [run_id for (run_id,) in result.cursor.fetchall()]  # The driver's own rows are much quicker to make.


def _sort(query: Select[str], order: Order) -> Select[str]:
    if order.key == "started":
        return query.order_by(runs.c.started if order.is_rising else runs.c.started.desc(), runs.c.run_id)
    column: ColumnElement[Any]
    if order.key.startswith(BY_SCORE):
        name = order.key.removeprefix(BY_SCORE)
        sorting = scores.alias()  # The conditions may look at other scores.
        query = query.outerjoin(sorting, (sorting.c.run_id == runs.c.run_id) & (sorting.c.name == name))
        column = sorting.c.score
    else:
        column = runs.c[order.key]
    directed = column.asc() if order.is_rising else column.desc()
    return query.order_by(directed.nulls_last(), runs.c.started.desc(), runs.c.run_id)


def count_runs(database: Database, conditions: Conditions) -> int:
    with database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(runs).where(*conditions)) or 0


def read_totals(database: Database, run_ids: Sequence[str]) -> dict[str, Totals]:
    query = select(runs.c.run_id, *runs.c[Totals._fields]).where(runs.c.run_id.in_(run_ids))
    with database.reading() as connection:
        return {run_id: Totals(*totals) for run_id, *totals in connection.execute(query)}


def read_versions(database: Database) -> list[GraphVersion]:
    """Returns each version of each graph that has run outside an eval, the one that ran last first."""
    last_started = func.max(runs.c.started)
    query = select(runs.c.graph, runs.c.graph_version, last_started).filter_by(eval_id=None)
    query = query.group_by(runs.c.graph, runs.c.graph_version).order_by(last_started.desc())
    with database.reading() as connection:
        return list(map(GraphVersion._make, connection.execute(query)))


def read_score_names(database: Database) -> list[str]:
    with database.reading() as connection:
        return sorted(connection.scalars(select(scores.c.name).distinct()))


def read_some_tags(database: Database) -> list[str]:
    """Returns the first of the tags that runs have, as KEY=VALUE."""
    query = select(run_tags.c.key, run_tags.c.value).distinct().order_by(run_tags.c.key, run_tags.c.value)
    with database.reading() as connection:
        return [f"{key}={value}" for key, value in connection.execute(query.limit(_MOST_TAGS))]
