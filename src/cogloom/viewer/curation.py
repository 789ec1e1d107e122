"""What a person keeps from a run: a label on it, or a scenario made from it."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from cogloom.core.events import RunStarted
from cogloom.core.scores import LABEL, make_label
from cogloom.evals.regressions import draft_addition
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.from_run import scenario_of
from cogloom.evals.suites.scenarios import Row
from cogloom.stores.connect import has_database, open_database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.stores.scores import Scores
from cogloom.util.errors import InputError
from cogloom.util.files import read_text, replace_file
from cogloom.util.frozen import Frozen
from cogloom.util.values import as_text
from cogloom.viewer.eval_heading import summary_in
from cogloom.viewer.evals import read_cases
from cogloom.viewer.form_values import read_value, show_value

_SCENARIOS = "scenarios.jsonl"
_OF_A_FAILURE = ("completed", "complaint")  # What the scenario of a failing run expects.
_EVALS_SEARCHED = 200
_MAX_BYTES = 2**28


class Marking(Frozen):
    is_right: bool | None  # None takes the label off.


class Adding(Frozen):
    file: str
    expected: str = ""  # The output, as it was typed.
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
                    "on each line. Mend that line, or start the viewer with another file of labels."
                ) from None

    def draft(self, record: Record, name: str) -> dict[str, Any]:
        """Returns what the form that adds a run to a suite begins with."""
        scenario = scenario_of(record, record.find(name))
        is_failing = _is_of_a_failing_run(scenario)
        note = "Check it: this is just what the run answered."
        if is_failing:
            note = "If you leave it blank, the scenario expects only that the run does not fail in this way again."
        return {
            "files": list_suites(record, name),
            "expected": show_value(scenario.get("ground_truth")),
            "note": note,
            "offers_its_calls": not is_failing,
        }

    def add(self, record: Record, name: str, asked: Adding) -> dict[str, Any]:
        """Adds a run to a suite as `cogloom runs scenario` does, but with the output that a person expects."""
        if asked.file not in list_suites(record, name):
            raise InputError("The page can add only to a suite that was run here. Run yours once first.")
        run_id = record.find(name)
        truth = _read_truth(record, run_id, asked.expected)
        revise = partial(_with_expectations, truth=truth, keeps_calls=asked.expects_the_same_calls)
        with self.writing:
            addition = draft_addition(record, [run_id], Path(asked.file), revise=revise)
            addition.edits.save()
        sentences = [f"Added to {asked.file}."]
        if addition.gated:
            sentences.append(f"Its gate now also has {', '.join(addition.gated)}.")
        if addition.ungated:
            sentences.append(f"It has no gate for {', '.join(addition.ungated)}.")
        return {"message": " ".join(sentences)}


def _is_of_a_failing_run(scenario: Row) -> bool:
    return any(name in scenario.get("expect", ()) for name in _OF_A_FAILURE)


def _read_truth(record: Record, run_id: str, typed: str) -> Any:
    """Returns a typed ground truth, which is text unless the run's output was data. Only a failing run needs none."""
    if typed.strip():
        output = record.run(run_id).output
        truth = typed if output is None else read_value("Expected output", typed, output)
        if truth not in (None, "", [], {}):
            return truth
    if not _is_of_a_failing_run(scenario_of(record, run_id)):
        raise InputError("Give the output that you expect, or nothing could score it. If the run is wrong, mark it so.")
    return None


def _with_expectations(scenario: Row, *, truth: Any, keeps_calls: bool) -> Row:
    expect = dict(scenario.get("expect", {}))
    if not keeps_calls:
        expect = {name: expect[name] for name in _OF_A_FAILURE if name in expect}
    if truth is not None:  # It says what is right, so no judge has to work that out.
        expect.pop("complaint", None)
    revised = scenario | {"ground_truth": truth, "expect": expect or None}
    return {key: value for key, value in revised.items() if value is not None}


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
