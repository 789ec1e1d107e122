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
_WORDS = dict.fromkeys(("true", "yes", "y", "pass", "passed", "right", "correct", "good"), True) | dict.fromkeys(
    ("false", "no", "n", "fail", "failed", "wrong", "incorrect", "bad"), False
)


@dataclass(frozen=True)
class Label:
    id: str  # Of a scenario or a run.
    repeat: int | None
    output: str | None  # What was labelled, if the file says.
    values: dict[str, bool | float]  # By evaluator.

    def is_for(self, case: Case) -> bool:
        """A report for a spreadsheet puts ' before what could be a formula."""
        said = "" if case.output is None else as_text(case.output)
        return self.output is None or self.output.removeprefix("'").split() == said.removeprefix("'").split()


def read_labels(given: str | os.PathLike[str] | Mapping[str, Any], evaluators: Collection[str]) -> list[Label]:
    rows = [("labels", given)] if isinstance(given, Mapping) else rows_in(Path(given), _IDS, may_be_one=True)
    found = [label for placed in rows for each in _rows(*placed) if (label := _label(*each, evaluators))]
    if not found:
        raise InputError(f"{given} has no labels. Give each row an `id`, and a `label` such as pass or fail.")
    return found


def _rows(place: str, row: Any) -> Iterator[Placed]:
    if not isinstance(row, Mapping):
        raise InputError(f'{place}: a label is keys and values, such as {{"id": "refund", "label": "pass"}}.')
    if row.keys() & set(_IDS):
        yield place, row
    elif row.keys() & set(_COLUMNS):
        raise InputError(f"{place}: the label has no `id`. Give that of its scenario or its run.")
    else:  # From id to label.
        for id, value in row.items():
            yield place, {"id": id, **(value if isinstance(value, Mapping) else {"label": value})}


def _label(place: str, row: Mapping[str, Any], evaluators: Collection[str]) -> Label | None:
    # Our own report has a column for each evaluator, so one that a person added wins over those.
    general = next((name for name in _COLUMNS if name in row and name not in evaluators), None)
    if general is None and row.keys() >= {"status", "model_calls"}:
        raise InputError(f"{place}: this is an eval's report, with its own scores. Add yours in a column named label.")
    cells = {name: row.get(general or name, row.get(name.lower())) for name in evaluators}
    values = {name: _value(cell, place) for name, cell in cells.items() if cell not in (None, "")}
    id = next((str(row[key]) for key in ("id", *_IDS) if row.get(key) not in (None, "")), None)
    if values and id is None:
        raise InputError(f"{place}: the label has no `id`. Give that of its scenario or its run.")
    repeat = int(text) if (text := str(row.get("repeat"))).isdecimal() else None
    output = as_text(row["output"]) if row.get("output") is not None else None
    return Label(str(id).removeprefix("'"), repeat, output, values) if values else None


def _value(cell: Any, place: str) -> bool | float:
    if (text := str(cell).strip().lower().replace(",", ".")) in _WORDS:
        return _WORDS[text]
    if text.replace(".", "", 1).isdecimal() and float(text) <= 1:
        return float(text)
    raise InputError(f'{place}: "{cell}" is no label. Write pass or fail, or a number from 0 to 1.')


def agreement(
    labels: Sequence[Label], cases: Sequence[Case], figures: Mapping[str, Any], warnings: list[str]
) -> dict[str, Any]:
    """By evaluator. A number is held to the evaluator's own threshold."""
    by_id, used, found = defaultdict(list), set(), []
    for label in reversed(labels):  # Of several for one output, the last counts.
        by_id[label.id, label.repeat].append(label)
    for case in cases:
        names = [(name, repeat) for name in (*case.run_ids, case.id) for repeat in (case.repeat, None)]
        used |= set(names)
        if its := [label for name in names for label in by_id.get(name, ())]:
            found.append((case, next((label for label in its if label.is_for(case)), its[0])))
    pairs = [(case, label) for case, label in found if label.is_for(case)]
    if unused := len(by_id.keys() - used):
        warnings.append(f"{unused} of {len(by_id)} labels are for no case of this eval.")
    if len(pairs) < len(found):
        warnings.append(
            f"{len(found) - len(pairs)} labels were left out, since their cases now have another output. "
            "To keep the outputs that you labelled, add --resume EVAL."
        )
    return {name: each for name, figure in figures.items() if (each := _agreement(name, pairs, figure))}


def _agreement(name: str, pairs: Sequence[tuple[Case, Label]], figure: Mapping[str, Any]) -> dict[str, Any] | None:
    counts, differing = Counter[tuple[bool, bool]](), []
    for case, label in pairs:
        result = next(result for result in case.results if result.name == name)
        if result.passed is None or (given := label.values.get(name)) is None:
            continue
        is_high = given >= figure["threshold"] if figure["higher_is_better"] else given <= figure["threshold"]
        passes = given if isinstance(given, bool) else is_high
        counts[passes, result.passed] += 1
        if passes != result.passed:
            known = {key: getattr(case, key) for key in ("id", "repeat", "input", "output")}
            differing.append(known | {"label": passes, "score": result.score, "reason": result.reason})
    if not (total := counts.total()):
        return None
    share = 1 - len(differing) / total
    theirs, its = ((counts[True, True] + counts[side]) / total for side in ((True, False), (False, True)))
    chance = theirs * its + (1 - theirs) * (1 - its)
    cells = {"true_pass": (True, True), "false_pass": (False, True), "false_fail": (True, False)}
    return {
        "labelled": total,
        "share": round(share, 4),
        "kappa": round((share - chance) / (1 - chance), 4) if chance < 1 else None,  # Cohen's.
        "confusion": {key: counts[at] for key, at in (cells | {"true_fail": (False, False)}).items()},
        "disagreements": differing,
    }
