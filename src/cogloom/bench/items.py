"""What the benchmarks' items have in common. An item is one case, as a report's JSON holds it."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from cogloom.evals.reports.tables import Section
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.observations import TRUNCATED
from cogloom.util.values import shorten

Item = dict[str, Any]
_MOST_LISTED = 20


def find_trouble(case: Case) -> str | None:
    """Returns why a case says nothing of its subject, or None if it can be scored."""
    if case.error:
        return case.error
    for probe in case.probes:
        if probe["error"]:
            return str(probe["error"])
    if case.status not in ("completed", "escalated"):
        return f"The run ended as {case.status}."
    return None


def find_trouble_or_truncation(case: Case) -> str | None:
    if trouble := find_trouble(case):
        return trouble
    return TRUNCATED if case.truncated else None


def last_run_id(case: Case) -> str | None:
    return case.run_ids[-1] if case.run_ids else None


def keep_scored(items: Sequence[Item]) -> list[Item]:
    return [item for item in items if item["correct"] is not None]


def mean_tokens(items: Sequence[Item]) -> float | None:
    tokens = [item["tokens"] for item in items if item["tokens"] is not None]
    return fmean(tokens) if tokens else None


def count_errors(items: Sequence[Item]) -> Counter[str]:
    """Counts the items that are not scored, by the reason."""
    return Counter(item["reason"] for item in items if item["reason"])


def warn_of_errors(errors: Counter[str], items_name: str) -> list[str]:
    return [f"{count} {items_name} are not scored. {shorten(reason, 300)}" for reason, count in errors.most_common(5)]


def list_first_rows(title: str, head: list[str], rows: list[list[str]]) -> Section:
    """Returns a table of the first rows. Its title says so if some are left out."""
    if len(rows) > _MOST_LISTED:
        title = f"{title}: the first {_MOST_LISTED} of {len(rows)}"
    return title, [head, *rows[:_MOST_LISTED]]
