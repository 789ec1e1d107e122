"""The list of runs: which runs are on the page that was asked for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from cogloom.core.events import Status
from cogloom.stores import run_pages
from cogloom.stores.database import Database
from cogloom.stores.record import Record
from cogloom.stores.run_pages import BY_COLUMNS, BY_SCORE, BY_TOTALS, Conditions, Order
from cogloom.stores.run_words import find_runs_with, split_search, store_missing_words
from cogloom.stores.totals import store_missing_totals
from cogloom.viewer.blocks import count
from cogloom.viewer.failure_groups import FailureGroups
from cogloom.viewer.paging import Paging, paged
from cogloom.viewer.run_filters import Scope
from cogloom.viewer.run_rows import describe_runs

# How long one request reads runs for the first time. The page asks again at once for as long as any are left.
_FIRST_SECONDS = 0.2
_LATER_SECONDS = 1.5


class Search(Scope):
    q: str = Field("", max_length=2000)
    status: Status | None = None
    failing: bool = False
    without_forks: bool = False
    like: str | None = None  # A run, whose group of failures is wanted.
    among: str = ""  # The scope in which that group was found, as a query.
    sort: str = Field("started", pattern=f"^({'|'.join(BY_COLUMNS)}|{BY_SCORE}.+)$")
    order: Literal["rising", "falling"] = "falling"
    page: int = 1
    is_again: bool = False  # The page shows a part of this list already.


def runs_for(record: Record, asked: Search, groups: FailureGroups) -> dict[str, Any]:
    wanted = replace(asked.as_filter(), status=asked.status, is_failing=asked.failing, of_forks=not asked.without_forks)
    group_title = None
    if asked.like:
        group = groups.find(record.database, asked.like, Scope.from_query(asked.among))
        wanted = replace(wanted, run_ids=group.run_ids)
        group_title = group.title
    conditions = record.matching(wanted)
    words = split_search(asked.q)
    order = Order(asked.sort, is_rising=asked.order == "rising")

    seconds = _LATER_SECONDS if asked.is_again else _FIRST_SECONDS
    unread = store_missing_words(record.database, conditions, seconds) if words else 0
    if not unread and order.key in BY_TOTALS:
        unread = store_missing_totals(record.database, conditions, seconds)
    progress = f"Reading {count(unread, 'older run')} for the first time, so this list is not yet whole."

    paging, run_ids = _read_page(record.database, conditions, words, order, asked.page)
    rows = describe_runs(record, run_ids, words)
    return paging.as_json() | {"runs": rows, "group": group_title, "progress": progress if unread else None}


def _read_page(
    database: Database, conditions: Conditions, words: Sequence[str], order: Order, page: int
) -> tuple[Paging, Sequence[str]]:
    if not words:
        paging = paged(page, run_pages.count_runs(database, conditions))
        return paging, run_pages.read_sorted_ids(database, conditions, order, paging.size, paging.skip)
    # For a word that most runs have, this takes half as long as a join in the database.
    with_words = find_runs_with(database, words)
    found = [run_id for run_id in run_pages.read_sorted_ids(database, conditions, order) if run_id in with_words]
    paging = paged(page, len(found))
    return paging, paging.cut(found)
