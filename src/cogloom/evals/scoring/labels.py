"""Checks the evaluators against a person's own labels."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.scenario_files import rows_in
from cogloom.util.errors import InputError
from cogloom.util.tabular import Placed
from cogloom.util.values import as_text

_IDS = ("run_id", "id", "case_id", "scenario")
_COLUMNS = ("label", "labels", "human", "human_label", "correct", "passed", "score")
_PASS_WORDS = ("true", "yes", "y", "pass", "passed", "right", "correct", "good")
_FAIL_WORDS = ("false", "no", "n", "fail", "failed", "wrong", "incorrect", "bad")
_FOR_NO_CASE = "{count} of {total} labels are for no case of this eval."
_OUTDATED = (
    "{count} labels were left out, since their cases now have another output. "
    "To keep the outputs that you labelled, resume the eval that gave them."
)
_AMBIGUOUS = (
    "{count} labels were left out, since the repeats of their scenarios have different outputs. "
    "Give each label its `repeat`, `run_id` or `output`."
)


@dataclass(frozen=True)
class Label:
    id: str  # Of a scenario or a run.
    run_id: str | None
    repeat: int | None
    output: str | None  # What was labelled, if the file says.
    values: dict[str, bool | float]  # By evaluator.

    @property
    def key(self) -> tuple[Any, ...]:
        """What it says of its case. Two labels with the same key are for the same case."""
        if self.run_id:
            return (self.run_id,)
        return self.id, self.repeat, self.output

    def is_for(self, case: Case) -> bool:
        """Tells whether the case has the output that was labelled.

        A report for a spreadsheet puts ' before what could be a formula, so that is ignored.
        """
        if self.output is None:
            return True
        output = "" if case.output is None else as_text(case.output)
        return self.output.removeprefix("'").split() == output.removeprefix("'").split()


def read_labels(given: str | os.PathLike[str] | Mapping[str, Any], evaluators: Collection[str]) -> list[Label]:
    """Reads labels from a file, or from a mapping by id. Raises InputError if one is wrong or there are none."""
    entries = [("labels", given)] if isinstance(given, Mapping) else rows_in(Path(given), _IDS, may_be_one=True)
    labels = []
    for entry in entries:
        for place, row in _rows_in_entry(*entry):
            if label := _read_label(place, row, evaluators):
                labels.append(label)
    if not labels:
        raise InputError(f"{given} has no labels. Give each row an `id`, and a `label` such as pass or fail.")
    return labels


def _rows_in_entry(place: str, entry: Any) -> Iterator[Placed]:
    """Yields an entry that is one row, or a row for each item of one that maps ids to labels."""
    if not isinstance(entry, Mapping):
        raise InputError(f'{place}: a label is keys and values, such as {{"id": "refund", "label": "pass"}}.')
    if entry.keys() & set(_IDS):
        yield place, entry
    elif entry.keys() & set(_COLUMNS):
        raise InputError(f"{place}: the label has no `id`. Give that of its scenario or its run.")
    else:
        for id, value in entry.items():
            cells = value if isinstance(value, Mapping) else {"label": value}
            yield place, {"id": id, **cells}


def _read_label(place: str, row: Mapping[str, Any], evaluators: Collection[str]) -> Label | None:
    # Our own report has a column for each evaluator, so one that a person added wins over those.
    general = next((name for name in _COLUMNS if name in row and name not in evaluators), None)
    if general is None and row.keys() >= {"status", "model_calls"}:
        raise InputError(f"{place}: this is an eval's report, with its own scores. Add yours in a column named label.")
    cells = {name: row.get(general or name, row.get(name.lower())) for name in evaluators}
    values = {name: _read_value(cell, place) for name, cell in cells.items() if cell not in (None, "")}
    if not values:
        return None
    ids = [str(row[key]) for key in ("id", *_IDS) if row.get(key) not in (None, "")]
    if not ids:
        raise InputError(f"{place}: the label has no `id`. Give that of its scenario or its run.")
    repeat_cell = str(row.get("repeat"))
    repeat = int(repeat_cell) if repeat_cell.isdecimal() else None
    output = None if row.get("output") is None else as_text(row["output"])
    run_id = str(row.get("run_id") or "").removeprefix("'") or None
    return Label(ids[0].removeprefix("'"), run_id, repeat, output, values)


def _read_value(cell: Any, place: str) -> bool | float:
    text = str(cell).strip().lower().replace(",", ".")
    if text in _PASS_WORDS:
        return True
    if text in _FAIL_WORDS:
        return False
    if text.replace(".", "", 1).isdecimal() and float(text) <= 1:
        return float(text)
    raise InputError(f'{place}: "{cell}" is no label. Write pass or fail, or a number from 0 to 1.')


def agreement(
    labels: Sequence[Label], cases: Sequence[Case], figures: Mapping[str, Any], warnings: list[str]
) -> dict[str, Any]:
    """Returns, by evaluator, how far it agrees with the labels. A number is held to the evaluator's own threshold."""
    pairs = _pair_with_cases(labels, cases, warnings)
    agreements = {name: _agreement_of(name, pairs, figure) for name, figure in figures.items()}
    return {name: found for name, found in agreements.items() if found}


def pin_to_runs(labels: Sequence[Label], cases: Sequence[Case]) -> dict[str, dict[str, bool | float]]:
    """Returns each label's values, by the last run of its case. Unlike the labels, that quotes no output."""
    return {case.run_ids[-1]: label.values for case, label in _pair_with_cases(labels, cases, []) if case.run_ids}


def _pair_with_cases(labels: Sequence[Label], cases: Sequence[Case], warnings: list[str]) -> list[tuple[Case, Label]]:
    """Gives each label to one case, and each case at most one label. `warnings` is told of those that are left out."""
    by_run = {run_id: index for index, case in enumerate(cases) for run_id in case.run_ids}
    by_id = defaultdict(list)
    for index, case in enumerate(cases):
        by_id[case.id].append(index)
    latest = list({label.key: label for label in labels}.values())[::-1]
    labels_by_case: dict[int, Label] = {}
    left_out = Counter[str]()

    # A label that names a run chooses first, and then one that names a repeat. Of equals, the last does.
    for label in sorted(latest, key=lambda label: (label.run_id not in by_run, label.repeat is None)):
        run_index = by_run.get(label.run_id or label.id)
        named = by_id[label.id] if run_index is None else [run_index]
        named = [index for index in named if label.repeat in (None, cases[index].repeat)]
        if run_index is None and label.output is None:  # Nothing tells the variants apart, so it is for the first.
            named = [index for index in named if cases[index].is_main]
        fitting = [index for index in named if label.is_for(cases[index])]
        free = [index for index in fitting if index not in labels_by_case]
        if not named:
            left_out[_FOR_NO_CASE] += 1
        elif not fitting:
            left_out[_OUTDATED] += 1
        elif label.output is None and any(cases[index].output != cases[free[0]].output for index in free):
            left_out[_AMBIGUOUS] += 1
        elif free:
            labels_by_case[min(free, key=lambda index: not cases[index].is_main)] = label

    warnings += [warning.format(count=count, total=len(latest)) for warning, count in left_out.items()]
    return [(cases[index], labels_by_case[index]) for index in sorted(labels_by_case)]


def _agreement_of(name: str, pairs: Sequence[tuple[Case, Label]], figure: Mapping[str, Any]) -> dict[str, Any] | None:
    counts = Counter[tuple[bool, bool]]()  # By whether the label passes the case, and whether the evaluator does.
    disagreements = []
    for case, label in pairs:
        result = next((result for result in case.results if result.name == name), None)
        if result is None or result.passed is None or name not in label.values:
            continue
        label_passes = _is_a_pass(label.values[name], figure)
        counts[label_passes, result.passed] += 1
        if label_passes != result.passed:
            shown = {key: getattr(case, key) for key in ("id", "repeat", "variant", "without", "input", "output")}
            disagreements.append(shown | {"label": label_passes, "score": result.score, "reason": result.reason})
    total = counts.total()
    if not total:
        return None

    share = 1 - len(disagreements) / total
    passed_by_labels = (counts[True, True] + counts[True, False]) / total
    passed_by_evaluator = (counts[True, True] + counts[False, True]) / total
    chance = passed_by_labels * passed_by_evaluator + (1 - passed_by_labels) * (1 - passed_by_evaluator)
    return {
        "labelled": total,
        "share": round(share, 4),
        "kappa": round((share - chance) / (1 - chance), 4) if chance < 1 else None,  # Cohen's.
        "confusion": {
            "true_pass": counts[True, True],
            "false_pass": counts[False, True],
            "false_fail": counts[True, False],
            "true_fail": counts[False, False],
        },
        "disagreements": disagreements,
    }


def _is_a_pass(value: bool | float, figure: Mapping[str, Any]) -> bool:
    if isinstance(value, bool):
        return value
    if figure["higher_is_better"]:
        return bool(value >= figure["threshold"])
    return bool(value <= figure["threshold"])
