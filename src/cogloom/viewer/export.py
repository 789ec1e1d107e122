"""Works out which view some names mean, and puts all that it needs into one file."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from cogloom.spec.bind_nodes import GRAPH_SUFFIXES
from cogloom.stores.connect import existing_database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.util.errors import InputError, StoreError
from cogloom.viewer.blocks import styled
from cogloom.viewer.decision_cards import cards_for
from cogloom.viewer.eval_pair import pair_for
from cogloom.viewer.eval_runs import rank_runs, rank_runs_of_changes
from cogloom.viewer.evals import MOST_CASES, eval_for
from cogloom.viewer.graph_file import WatchedFile
from cogloom.viewer.page import page
from cogloom.viewer.runs import run_for
from cogloom.viewer.threads import thread_for

MOST_RUNS = 50


@dataclass(frozen=True)
class View:
    kind: Literal["runs", "run", "compare", "eval", "compare-evals", "graph"]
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
        raise InputError("Name one run or eval, two runs or two evals to compare, or graph files.")
    record = Record(existing_database(names[0]))
    try:
        return View("run" if len(names) == 1 else "compare", [record.find(name) for name in names])
    except InputError as error:
        try:
            eval_ids = [StoredEval.find(record.database, name).eval_id for name in names]
        except InputError:
            others = "is there a single eval of that id" if len(names) == 1 else "are both the ids of evals"
            raise InputError(f"{error} Nor {others}.") from None
    return View("eval" if len(names) == 1 else "compare-evals", eval_ids)


def as_one_file(view: View) -> str:
    """Returns a page that needs no server.

    A run comes with its thread so far and any run that `blame` rescued, and an eval with some of its runs.
    """
    if view.kind == "graph":
        return page(view.address, {"graphs/0": WatchedFile(view.files[0]).now()})
    record = Record(existing_database(view.ids[0]))
    answers = {}
    run_ids = []  # Those that the page only links to.
    if view.kind == "eval":
        shown = eval_for(record.database, view.ids[0])
        answers[f"evals/{view.ids[0]}"] = shown
        run_ids = _choose_runs(record, rank_runs(shown), shown)
    elif view.kind == "compare-evals":
        shown = pair_for(record.database, view.ids[0], view.ids[1], size=MOST_CASES)
        answers[f"evals/{'/'.join(view.ids)}"] = shown
        run_ids = _choose_runs(record, rank_runs_of_changes(shown["rows"]), shown)
    else:
        for run_id in view.ids:
            _add_run(answers, record, run_id)
        cause = answers[f"runs/{view.ids[0]}"].get("blame")
        if view.kind == "run" and cause:
            run_ids = [cause["rescued_id"]]
    for run_id in run_ids:
        with suppress(InputError, StoreError):  # It has been pruned, or is damaged.
            _add_run(answers, record, run_id)
    return page(view.address, answers)


def _add_run(answers: dict[str, Any], record: Record, run_id: str) -> None:
    answers[f"runs/{run_id}"] = run_for(record, run_id, is_saved=True)
    with suppress(InputError, StoreError):  # It is in no thread, or is damaged.
        answers[f"runs/{run_id}/decisions"] = cards_for(record, run_id)
        answers[f"threads/{run_id}"] = thread_for(record, run_id, ends_there=True)


def _choose_runs(record: Record, ranked: Iterable[str | None], shown: dict[str, Any]) -> list[str]:
    """Returns the first runs that are still stored and fit in a page. If some do not fit, `shown` gets a notice."""
    stored = (run_id for run_id in dict.fromkeys(ranked) if run_id and record.has(run_id))
    run_ids = list(islice(stored, MOST_RUNS + 1))
    if len(run_ids) > MOST_RUNS:
        notice = f"This saved page has room for {MOST_RUNS} runs, so some cases have no link."
        shown["notices"].append(styled("notice", notice))
    return run_ids[:MOST_RUNS]
