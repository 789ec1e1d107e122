"""What a person keeps from a run: a label on it, or a scenario made from it."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cogloom.core.events import RunStarted
from cogloom.core.scores import LABEL, make_label
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.adding import add_scenarios
from cogloom.evals.suites.from_run import scenario_of
from cogloom.stores.connect import has_database, open_database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.stores.scores import Scores
from cogloom.util.errors import InputError
from cogloom.util.files import read_text, replace_file
from cogloom.util.frozen import Frozen
from cogloom.util.values import as_text
from cogloom.viewer.evals import read_cases, summary_in

_SCENARIOS = "scenarios.jsonl"
_EVALS_SEARCHED = 200
_MAX_BYTES = 2**28


class Marking(Frozen):
    is_right: bool | None  # None takes the label off.


class Adding(Frozen):
    file: str
    ground_truth: Any = None
    expects_the_same_calls: bool = False


class Curator:
    def __init__(self, labels: Path) -> None:
        self._labels = labels
        self.writing = threading.Lock()

    def labels(self) -> dict[str, Any]:
        """Returns the file's name and, by run, whether that run is right."""
        stored = Scores(open_database()).named(LABEL) if has_database() else []
        labels = self._labels_in_file() | {label.run_id: bool(label.passed) for label in stored}
        return {"file": str(self._labels), "labels": labels}

    def store_labels_of_file(self) -> None:
        """Keeps each of the file's labels with its run, if that run is here and has no label."""
        if not has_database():
            return
        scores = Scores(open_database())
        with suppress(InputError):  # The first click says what is wrong with the file.
            in_file = self._labels_in_file()
            for run_id, stored in scores.of_runs(in_file).items():
                if LABEL not in stored:
                    scores.save(make_label(run_id, is_right=in_file[run_id]))

    def _labels_in_file(self) -> dict[str, bool]:
        labels = {}
        for _, row in self._read_lines():
            if row.get("label") in ("pass", "fail") and "run_id" in row:
                labels[str(row["run_id"])] = row["label"] == "pass"
        return labels

    def mark(self, record: Record, name: str, asked: Marking) -> dict[str, Any]:
        """Sets or removes a run's label, and returns all the labels.

        A label is kept with its run, and is also written to the file that `eval --labels` takes. There,
        a case's label has its scenario's id and its output, so it holds in any eval that gives that output.
        """
        run_id = record.find(name)
        label = {}
        case = _find_case(record, run_id)
        if case:
            label["id"] = case.id
            label["output"] = "" if case.output is None else as_text(case.output)
        label["run_id"] = run_id
        label["label"] = "pass" if asked.is_right else "fail"
        with self.writing:
            lines = [line for line, row in self._read_lines() if row.get("run_id") != run_id]
            if asked.is_right is not None:
                lines.append(json.dumps(label, ensure_ascii=False))
            replace_file(self._labels, "".join(f"{line}\n" for line in lines))
            scores = Scores(record.database)
            if asked.is_right is None:
                scores.remove(run_id, LABEL)
            else:
                scores.save(make_label(run_id, is_right=asked.is_right))
            return self.labels()

    def _read_lines(self) -> Iterator[tuple[str, dict[str, Any]]]:
        text = read_text(self._labels, _MAX_BYTES) if self._labels.exists() else ""
        for number, line in enumerate(text.split("\n"), 1):
            if not line.strip():
                continue
            try:
                yield line, {**json.loads(line)}
            except (ValueError, TypeError):
                raise InputError(
                    f"{self._labels}:{number}: the viewer can add labels only to a file that has one JSON object "
                    "on each line. Start it with another file, as --labels FILE.jsonl."
                ) from None

    def draft(self, record: Record, name: str) -> dict[str, Any]:
        return {"scenario": scenario_of(record, record.find(name)), "files": list_suites(record, name)}

    def add(self, record: Record, name: str, asked: Adding) -> dict[str, Any]:
        if asked.file not in list_suites(record, name):
            raise InputError("The page can add only to a suite that was run here. Use `cogloom runs scenario RUN -o`.")
        scenario = scenario_of(record, record.find(name)) | {"ground_truth": asked.ground_truth}
        expect = scenario.pop("expect", {})
        if asked.ground_truth is not None:  # It says what is right, so no judge has to work that out.
            expect.pop("complaint", None)
        if not asked.expects_the_same_calls:
            expect = {name: expect[name] for name in ("completed", "complaint") if name in expect}
        scenario["expect"] = expect or None
        with self.writing:
            add_scenarios([{key: value for key, value in scenario.items() if value is not None}], Path(asked.file))
        return {"file": asked.file}


def _find_case(record: Record, run_id: str) -> Case | None:
    """Returns the case that ended with a run, if the run is an eval's."""
    start = record.events(run_id)[0]
    assert isinstance(start, RunStarted)
    if not start.eval_id:
        return None
    for cases in read_cases(StoredEval(record.database, start.eval_id), run_id).groups.values():
        for case in cases:
            if case.run_ids and case.run_ids[-1] == run_id:
                return case
    return None


def list_suites(record: Record, run: str) -> list[str]:
    """Lists the suites of a run's graph that were run here, since the page cannot name a path of its own."""
    listed = record.listing(record.find(run))
    rows, _ = StoredEval.newest(record.database, _EVALS_SEARCHED)
    files = []
    for row in rows:
        summary = summary_in(row)
        if not listed or not summary or summary.get("sketch", {}).get("name") != listed.graph:
            continue
        origin = summary.get("origin")
        if origin and Path(origin["file"]).is_file():
            files.append(os.path.relpath(origin["file"]))
    return list(dict.fromkeys([*files, _SCENARIOS]))
