"""Which of an eval's runs a saved page needs most, since it has room for only some."""

from collections.abc import Iterator, Sequence
from typing import Any


def rank_runs(shown: dict[str, Any]) -> Iterator[str | None]:
    """Yields the runs that an eval's page links to. Those that were blamed or got worse come first."""
    blamed = [row["run_ids"] for row in shown["blame"]["rows"]] if shown.get("blame") else []
    report = shown.get("report") or {}
    comparisons = [comparison for kind in ("baselines", "ablations", "variants") for comparison in report.get(kind, ())]
    changes = [row for comparison in comparisons for row in comparison["rows"]]
    regressed = [row for row in changes if row["change"] == "regressed"]
    cases = [case for case_list in shown.get("lists", ()) for case in case_list["cases"]]

    yield from (run_ids[0] for run_ids in blamed if run_ids)
    yield from (row["after_run"] for row in regressed)
    # What explains those: the forks that rescued them, and their runs from before.
    yield from (run_id for run_ids in blamed for run_id in run_ids)
    yield from (row["before_run"] for row in regressed)
    if report:
        yield from report["labels"]["run_ids"]
    yield from (case["run_id"] for case in cases if case["falls_short"])
    yield from rank_runs_of_changes(changes)
    yield from (case["run_id"] for case in cases)


def rank_runs_of_changes(rows: Sequence[dict[str, Any]]) -> Iterator[str | None]:
    """Yields the runs that regressed, and then both runs of each row."""
    yield from (row["after_run"] for row in rows if row["change"] == "regressed")
    for row in rows:
        yield row["before_run"]
        yield row["after_run"]
