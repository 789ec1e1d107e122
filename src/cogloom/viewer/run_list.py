"""The list of runs: which runs are on the page that was asked for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from cogloom.core.events import Status
from cogloom.stores import run_pages
from cogloom.stores.record import Record, RunFilter
from cogloom.stores.run_pages import BY_COLUMNS, BY_SCORE, BY_TOTALS, Order
from cogloom.stores.run_words import split_search, store_missing_words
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
    wanted = replace(asked.as_filter(), status=asked.status, is_failing=asked.failing, words=asked.q)
    wanted = replace(wanted, of_forks=not asked.without_forks)
    group_title = None
    if asked.like:
        group = groups.find(record.database, asked.like, Scope.from_query(asked.among))
        wanted = replace(wanted, run_ids=group.run_ids)
        group_title = group.title
    order = Order(asked.sort, is_rising=asked.order == "rising")
    progress = _catch_up(record, wanted, order, _LATER_SECONDS if asked.is_again else _FIRST_SECONDS)
    paging, run_ids = _read_page(record, wanted, order, asked.page)
    rows = describe_runs(record, run_ids, split_search(asked.q))
    return paging.as_json() | {"runs": rows, "group": group_title, "progress": progress}


def _catch_up(record: Record, wanted: RunFilter, order: Order, seconds: float) -> str | None:
    """Stores some of what the search or the order needs. If runs are left, it returns a sentence that says so."""
    has_words = bool(split_search(wanted.words))
    if not has_words and order.key not in BY_TOTALS:
        return None
    conditions = record.matching(replace(wanted, words=""))
    left = 0
    if has_words:
        left = store_missing_words(record.database, conditions, seconds)
    if not left and order.key in BY_TOTALS:
        left = store_missing_totals(record.database, conditions, seconds)
    return f"Reading {count(left, 'older run')} for the first time, so this list is not yet whole." if left else None


def _read_page(record: Record, wanted: RunFilter, order: Order, page: int) -> tuple[Paging, Sequence[str]]:
    conditions = record.matching(wanted)
    if wanted.words:  # A search reads every run's words, which is not to be done twice.
        found = run_pages.read_sorted_ids(record.database, conditions, order)
        paging = paged(page, len(found))
        return paging, paging.cut(found)
    paging = paged(page, run_pages.count_runs(record.database, conditions))
    return paging, run_pages.read_sorted_ids(record.database, conditions, order, paging.size, paging.skip)
