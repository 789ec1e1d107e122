"""Turns one of promptfoo's tests into a row with the keys of a scenario."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from cogloom.evals.scoring.assertions import CHECKS
from cogloom.evals.suites.scenarios import COLUMN_SPELLINGS, Row, unwrap_input
from cogloom.util.errors import InputError

_RUBRICS = ("llm-rubric", "grade", "model-graded-closedqa")
_FACTS = ("factuality", "model-graded-factuality")
# Those that promptfoo knows in a cell and that we cannot check. A cell that names no type is the expected text.
_OTHERS = (
    r"javascript|fn|eval|python|ruby|file|webhook|levenshtein|rouge-n|bleu|gleu|meteor|perplexity[\w-]*|classifier"
    r"|moderation|g-eval|answer-relevance|context-[\w-]+|(?:is|contains)-[\w-]+|similar|cost|latency"
)
_ASSERTION = re.compile(
    rf"((?:not-)?(?:{'|'.join([*CHECKS, *_RUBRICS, *_FACTS])}|{_OTHERS}))(?:\(([\d.]+)\))?(?::\s*(.*))?", re.S
)
_WITH_A_TRUTH = ("equals", "contains", "icontains", "similar", *_FACTS)  # Their value is the right answer.


@dataclass(frozen=True)
class _Assertion:
    kind: str
    value: Any
    threshold: Any
    needs_promptfoo: bool  # It reads a file, or has a transform.


def is_table_row(row: Row) -> bool:
    return any(key.startswith("__expected") for key in row) or ("__description" in row and "expected" in row)


def gather_cells(row: Row) -> Row:
    """Turns a row of one of promptfoo's tables into a test as its YAML files have them."""
    assertions = []
    metadata = {}
    variables = {}
    for key, cell in row.items():
        if key.startswith("__expected") or key == "expected":
            if cell:
                assertions.append(_parse_cell(str(cell)))
        elif key.startswith("__"):
            metadata[key.removeprefix("__").removeprefix("metadata:")] = cell
        else:
            variables[key] = cell
    return {"vars": variables, "assert": assertions, "metadata": metadata}


def _parse_cell(cell: str) -> Row:
    match = _ASSERTION.fullmatch(cell)
    if not match:
        return {"type": "equals", "value": cell}
    kind, threshold, value = match.groups()
    return {"type": kind, "value": value, "threshold": threshold and float(threshold)}


def translate_test(test: Row, place: str, keys: Collection[str], notes: dict[str, str]) -> Row:
    """Returns a test's input, ground truth, expectations and metadata. `notes` is told of all that is left out."""
    declared = test.pop("assert", None) or []
    if not isinstance(declared, list) or not all(isinstance(item, dict) for item in declared):
        raise InputError(f"{place}: `assert` is a list, as in [{{type: contains, value: Lima}}].")
    variables = test.pop("vars")
    for name, value in variables.items():
        if str(value).startswith("file://") or (isinstance(value, list) and name not in (*keys, "messages")):
            raise InputError(f'{place}: promptfoo expands "{name}", and we do not. Write one text for each test.')

    assertions = [_read_assertion(item, variables, test) for item in declared]
    expect = _translate_assertions(assertions, place, notes)
    truth = next((assertion.value for assertion in assertions if assertion.kind in _WITH_A_TRUTH), None)

    # Other variables are often there only for the assertions, and would give the answer away.
    input_names = [name for name in COLUMN_SPELLINGS["input"] if name in variables]
    others = {name: value for name, value in variables.items() if name not in input_names}
    if len(input_names) == 1 and others and others.keys().isdisjoint(keys):
        name = input_names[0]
        notes.setdefault(f'only "{name}" is the input. To pass another variable, declare it under `state`.', place)
        test |= others
        variables = {name: variables[name]}
    metadata = test.pop("metadata", None) or {}
    return {
        "input": unwrap_input(variables, keys),
        "ground_truth": truth,
        "expect": expect,
        "metadata": {**metadata, **test},
    }


def _read_assertion(declared: Row, variables: Mapping[str, Any], test: Row) -> _Assertion:
    kind = str(declared.get("type") or declared.get("$ref"))
    value = _fill_in(declared.get("value"), variables)
    if isinstance(value, str) and kind.endswith(("-any", "-all")):
        value = [part.strip() for part in value.split(",")]
    options = test.get("options") or ()
    needs_promptfoo = str(value).startswith("file://") or "transform" in declared or "transform" in options
    return _Assertion(kind, value, declared.get("threshold"), needs_promptfoo)


def _fill_in(value: Any, variables: Mapping[str, Any]) -> Any:
    """Replaces each `{{ name }}` in a text or a list of texts. A name that is no variable stays."""
    if isinstance(value, list):
        return [_fill_in(item, variables) for item in value]
    if isinstance(value, str):
        return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda match: str(variables.get(match[1], match[0])), value)
    return value


def _translate_assertions(assertions: list[_Assertion], place: str, notes: dict[str, str]) -> Row:
    """Returns a scenario's `expect`."""
    expect: Row = {}
    checks = []
    rubrics = []
    for assertion in assertions:
        kind = assertion.kind
        has_a_limit = isinstance(assertion.threshold, int | float)
        if assertion.needs_promptfoo:
            notes.setdefault("an assertion that reads a file or has a transform is left out.", place)
        elif kind.removeprefix("not-") in CHECKS:
            checks.append({"type": kind, "value": assertion.value})
        elif kind in _RUBRICS:
            rubrics.append(str(assertion.value))
        elif kind in _FACTS:
            rubrics.append(f"It agrees with this: {assertion.value}")
        elif kind == "similar":
            expect["similarity"] = {"value": assertion.value}
            notes.setdefault('"similar" is scored by `similarity`, whose own `threshold` holds.', place)
        elif kind == "cost" and has_a_limit:
            expect.setdefault("cost", {})["max_cost"] = assertion.threshold
        elif kind == "latency" and has_a_limit:
            expect.setdefault("cost", {})["max_seconds"] = assertion.threshold / 1000
        else:
            notes.setdefault(f'assertions of the type "{kind}" are left out. Write an evaluator for them.', place)
    if checks:
        expect["assertions"] = {"checks": checks}
    if rubrics:
        expect["judge"] = {"instructions": "\n".join(["Score 1 only if all this holds:", *rubrics])}
    return expect
