"""What a person keeps from a run: a label on it, or a scenario made from it."""

import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cogloom.core.events import RunStarted
from cogloom.evals.suites.from_run import add_scenario, scenario_of
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.util.errors import InputError
from cogloom.util.files import read_text, replace_file
from cogloom.util.frozen import Frozen
from cogloom.util.values import as_text
from cogloom.viewer.evals import cases_of, summary_in

_SCENARIOS, _EVALS_SEARCHED, _MAX_BYTES = "scenarios.jsonl", 200, 2**28


class Marking(Frozen):
    is_right: bool | None  # None takes the label off.


class Adding(Frozen):
    file: str
    ground_truth: Any = None
    expects_the_same_calls: bool = False


class Curator:
    def __init__(self, labels: Path) -> None:
        self._labels, self._writing = labels, threading.Lock()

    def labels(self) -> dict[str, Any]:
        """By run, whether it is right."""
        rows = (row for _, row in self._lines() if row.get("label") in ("pass", "fail") and "run_id" in row)
        return {"file": str(self._labels), "labels": {str(row["run_id"]): row["label"] == "pass" for row in rows}}

    def mark(self, record: Record, name: str, asked: Marking) -> dict[str, Any]:
        """A case's label has its scenario's id and its output, so it holds in any eval that gives that output."""
        start = record.events(run_id := record.find(name))[0]
        assert isinstance(start, RunStarted)
        groups = cases_of(StoredEval(record.database, start.eval_id), run_id)[0] if start.eval_id else {}
        case = next((case for cases in groups.values() for case in cases if run_id in case.run_ids[-1:]), None)
        row = {"id": case.id, "output": "" if case.output is None else as_text(case.output)} if case else {}
        row |= {"run_id": run_id, "label": "pass" if asked.is_right else "fail"}
        with self._writing:
            others = [line for line, other in self._lines() if other.get("run_id") != run_id]
            lines = [*others, *[json.dumps(row, ensure_ascii=False)] * (asked.is_right is not None)]
            replace_file(self._labels, "".join(f"{line}\n" for line in lines))
            return self.labels()

    def _lines(self) -> Iterator[tuple[str, dict[str, Any]]]:
        text = read_text(self._labels, _MAX_BYTES) if self._labels.exists() else ""
        for number, line in ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()):
            try:
                yield line, {**json.loads(line)}
            except (ValueError, TypeError):
                raise InputError(
                    f"{self._labels}:{number}: the viewer can add labels only to a file that has one JSON object "
                    "on each line. Start it with another file, as --labels FILE.jsonl."
                ) from None

    def draft(self, record: Record, name: str) -> dict[str, Any]:
        return {"scenario": scenario_of(record, record.find(name)), "files": _suites(record, name)}

    def add(self, record: Record, name: str, asked: Adding) -> dict[str, Any]:
        if asked.file not in _suites(record, name):
            raise InputError("The page can add only to a suite that was run here. Use `cogloom runs scenario RUN -o`.")
        scenario = scenario_of(record, record.find(name)) | {"ground_truth": asked.ground_truth}
        scenario["expect"] = scenario["expect"] if asked.expects_the_same_calls else None
        with self._writing:
            add_scenario({key: value for key, value in scenario.items() if value is not None}, Path(asked.file))
        return {"file": asked.file}


def _suites(record: Record, run: str) -> list[str]:
    """Those of the run's graph that were run here, since the page cannot name a path of its own."""
    listed = record.listing(record.find(run))
    summaries = filter(None, map(summary_in, StoredEval.newest(record.database, _EVALS_SEARCHED)[0]))
    origins = [
        each.get("origin") for each in summaries if listed and each.get("sketch", {}).get("name") == listed.graph
    ]
    files = [os.path.relpath(origin["file"]) for origin in origins if origin and Path(origin["file"]).is_file()]
    return list(dict.fromkeys([*files, _SCENARIOS]))
