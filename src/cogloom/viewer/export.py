"""Works out which view some names mean, and puts all that it needs into one file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cogloom.spec.bind_nodes import GRAPH_SUFFIXES
from cogloom.stores.connect import existing_database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.util.errors import InputError, StoreError
from cogloom.viewer.decision_cards import cards_for
from cogloom.viewer.evals import eval_for
from cogloom.viewer.graph_file import WatchedFile
from cogloom.viewer.page import page
from cogloom.viewer.runs import run_for
from cogloom.viewer.threads import thread_for

MOST_RUNS = 50


@dataclass(frozen=True)
class View:
    kind: Literal["runs", "run", "compare", "eval", "graph"]
    ids: Sequence[str] = ()
    files: Sequence[Path] = ()

    @property
    def address(self) -> str:
        return "/".join([self.kind, *self.ids])


def view_of(names: Sequence[str]) -> View:
    if not names:
        return View("runs")
    if all(name.lower().endswith(GRAPH_SUFFIXES) for name in names):
        for name in names:
            if not Path(name).is_file():
                raise InputError(f"There is no file {name}. Check the path.", "no-file")
        return View("graph", ["0"], [Path(name) for name in names])
    if len(names) > 2:
        raise InputError("Name one run or eval, two runs to compare, or graph files.")
    record = Record(existing_database(names[0]))
    if len(names) == 2:
        return View("compare", [record.find(name) for name in names])
    try:
        return View("run", [record.find(names[0])])
    except InputError as error:
        try:
            return View("eval", [StoredEval.find(record.database, names[0]).eval_id])
        except InputError:
            raise InputError(f"{error} Nor is there a single eval of that id.") from None


def as_one_file(view: View) -> str:
    """Returns a page that needs no server.

    A run comes with its thread so far and any run that `blame` rescued, and an eval with some of its runs.
    """
    if view.kind == "graph":
        return page(view.address, {"graphs/0": WatchedFile(view.files[0]).now()})
    record = Record(existing_database(view.ids[0]))
    answers = {}
    run_ids = view.ids
    if view.kind == "eval":
        shown = eval_for(record.database, view.ids[0])
        answers[f"evals/{view.ids[0]}"] = shown
        run_ids = list(dict.fromkeys(run_id for run_id in _rank_runs(shown) if run_id))[:MOST_RUNS]
    for run_id in run_ids:
        _add_run(answers, record, run_id)
    cause = answers.get(f"runs/{view.ids[0]}", {}).get("blame")
    if view.kind == "run" and cause:
        _add_run(answers, record, cause["rescued_id"])
    return page(view.address, answers)


def _add_run(answers: dict[str, Any], record: Record, run_id: str) -> None:
    with suppress(InputError, StoreError):  # It has been pruned, is in no thread, or is damaged.
        answers[f"runs/{run_id}"] = run_for(record, run_id, is_saved=True)
        answers[f"runs/{run_id}/decisions"] = cards_for(record, run_id)
        answers[f"threads/{run_id}"] = thread_for(record, run_id, ends_there=True)


def _rank_runs(shown: dict[str, Any]) -> Iterator[str | None]:
    """Yields the runs that an eval's page links to, those that most need looking at first."""
    if blame := shown.get("blame"):
        for row in blame["rows"]:
            yield from row["run_ids"]
    if report := shown.get("report"):
        comparisons = report["baselines"] + report["ablations"] + report["variants"]
        changes = [change for comparison in comparisons for change in comparison["changes"]]
        changes.sort(key=lambda change: change["change"] != "regressed")
        for change in changes[: MOST_RUNS // 4]:
            yield change["before"]["run_id"]
            yield change["after"]["run_id"]
    for case_list in shown.get("lists", ()):
        for case in case_list["cases"]:
            if case["run_ids"]:
                yield case["run_ids"][-1]
