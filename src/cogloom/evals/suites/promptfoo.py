"""Turns one of promptfoo's tests into a row with the keys of a scenario. What would be scored otherwise is refused."""

import csv
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic import ConfigDict, Field, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from cogloom.evals.scoring.assertions import CHECKS, SET
from cogloom.evals.suites.scenarios import COLUMN_SPELLINGS, Row, unwrap_input
from cogloom.util.errors import InputError, suggest
from cogloom.util.frozen import Frozen, summarise
from cogloom.util.values import as_text, shorten

_RUBRICS = ("llm-rubric", "grade", "model-graded-closedqa")
_FACTS = ("factuality", "model-graded-factuality")
_LIMITS = ("cost", "latency")
_TYPES = (*CHECKS, *(f"not-{kind}" for kind in CHECKS), SET, *_RUBRICS, *_FACTS, *_LIMITS, "similar")
_WITH_A_TRUTH = ("equals", "contains", "icontains", "similar", *_FACTS)  # Their value is the right answer.
_ALL_OR_NOTHING = "Score 1 if all this holds, and 0 if any of it does not:"
_SIMILAR_THRESHOLD = 0.75
# Keys of a test, of its `options` or of an assertion that change what is asked or scored.
_UNREAD = (
    *("transform", "postprocess", "transformVars", "storeOutputAs"),
    *("rubricPrompt", "factuality", "assertScoringFunction", "providerOutput"),
)
_VARIABLE = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")


class _Assertion(Frozen):
    model_config = ConfigDict(extra="allow")

    type: str
    value: Any = None
    threshold: float | None = Field(None, ge=0)
    weight: float = Field(1, ge=0)
    members: "list[_Assertion]" = Field([], alias="assert")  # Those of a set.


def translate_test(test: Row, place: str, keys: Collection[str], notes: dict[str, str]) -> Row:
    """Returns a test's input, ground truth, expectations and metadata. Its references must be filled in already.

    Raises InputError for whatever cannot be scored as promptfoo would. `notes` is told of each choice.
    """
    options = test.pop("options", None) or {}
    if not isinstance(options, dict):
        raise InputError(f"{place}: `options` should hold keys and values.")
    variables = test.pop("vars")
    declared = {"type": SET, "assert": test.pop("assert"), "threshold": test.pop("threshold", None)}
    try:
        _refuse_unread(test | options)
        variables = _read_variables(variables, keys, expands_lists=not options.get("disableVarExpansion"))
        assertions = list(_list_required(_fill_in(_Assertion.model_validate(declared), variables)))
        expect = _translate_assertions(assertions)
    except ValidationError as error:
        raise InputError(f"{place}: {summarise(error)}.") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{place}: {error}") from None
    if "similarity" in expect:
        notes.setdefault('"similar" is scored with our embedder, whose cosines may need another threshold.', place)
    truth = next((_as_truth(item.value) for item in assertions if item.type in _WITH_A_TRUTH), None)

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
        "input": _add_affixes(unwrap_input(variables, keys), options, place),
        "ground_truth": truth,
        "expect": expect,
        "metadata": {**metadata, **test},
    }


def _as_truth(value: Any) -> Any:
    """Returns an assertion's value as a ground truth, in which a list would be several right answers."""
    return as_text(value) if isinstance(value, list) else value


def _refuse_unread(settings: Mapping[str, Any]) -> None:
    for key in _UNREAD:
        if settings.get(key):
            raise ValueError(f"promptfoo's `{key}` is not read, so the score would differ. Remove it.")


def _add_affixes(message: Any, options: Row, place: str) -> Any:
    prefix = options.get("prefix") or ""
    suffix = options.get("suffix") or ""
    if not prefix and not suffix:
        return message
    if not isinstance(message, str):
        raise InputError(f"{place}: a `prefix` or a `suffix` needs an input that is one text. Remove it.")
    return f"{prefix}{message}{suffix}"


def _read_variables(variables: Row, keys: Collection[str], *, expands_lists: bool) -> Row:
    """Returns a test's variables, each with the others that it names filled in."""
    for name, value in variables.items():
        is_expanded = expands_lists and isinstance(value, list) and name not in (*keys, "messages")
        if is_expanded or re.search(r'(?:^|")file://', as_text(value)):
            raise ValueError(f'promptfoo expands "{name}", and we do not. Write one text for each test.')
    return {name: _fill_in_text(text, variables) if isinstance(text, str) else text for name, text in variables.items()}


def _fill_in(assertion: _Assertion, variables: Row) -> _Assertion:
    """Returns an assertion with each `{{ name }}` replaced, in its own value and in those of its members."""
    members = [_fill_in(member, variables) for member in assertion.members]
    return assertion.model_copy(update={"value": _fill_in_value(assertion.value, variables), "members": members})


def _fill_in_value(value: Any, variables: Row) -> Any:
    if isinstance(value, list):
        return [_fill_in_value(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    for tag in re.findall(r"\{\{.*?\}\}|\{%.*?%\}", value, re.S):
        if _fill_in_text(tag, variables) == tag:
            raise ValueError(f"{shorten(tag, 60)} is no plain variable of the test. Write its value under `vars`.")
    return _fill_in_text(value, variables)


def _fill_in_text(text: str, variables: Row) -> str:
    """Replaces each `{{ name }}` and `{{ name.key }}`. A name that is no variable stays."""

    def look_up(match: re.Match[str]) -> str:
        value: Any = variables
        for step in match[1].split("."):
            if not isinstance(value, dict) or value.keys().isdisjoint([step, step.lower()]):
                return match[0]
            value = value.get(step, value.get(step.lower()))  # A table's columns are in lower case.
        return as_text(value)

    return _VARIABLE.sub(look_up, text)


def _list_required(assertion: _Assertion) -> Iterator[_Assertion]:
    """Yields the assertions that must each pass. A set with a threshold is one of them, and any other is opened."""
    if assertion.type != SET:
        if assertion.weight:  # With no weight, it cannot fail.
            yield assertion
    elif assertion.threshold is None:
        _refuse_unread(assertion.model_extra or {})
        for member in assertion.members:
            yield from _list_required(member)
    elif assertion.members:
        yield assertion


def _translate_assertions(assertions: list[_Assertion]) -> Row:
    """Returns a scenario's `expect`."""
    for assertion in assertions:
        _require_readable(assertion)
    expect = {
        "assertions": _translate_checks([item for item in assertions if _is_a_check(item)]),
        "judge": _translate_rubrics([item for item in assertions if item.type in (*_RUBRICS, *_FACTS)]),
        "similarity": _translate_similar([item for item in assertions if item.type == "similar"]),
        "cost": _translate_limits([item for item in assertions if item.type in _LIMITS]),
    }
    return {name: settings for name, settings in expect.items() if settings}


def _require_readable(assertion: _Assertion) -> None:
    kind = assertion.type
    if kind not in _TYPES:
        otherwise = 'Remove it, and write an evaluator for it. In a table, put "equals: " before an expected text.'
        is_a_slip = not kind.startswith(("not-", "is-", "contains-"))  # Those are promptfoo's, and only look like ours.
        fix = suggest(kind, _TYPES if is_a_slip else (), otherwise)
        raise ValueError(f'assertions of the type "{kind}" cannot be scored. {fix}')
    _refuse_unread(assertion.model_extra or {})
    if kind in _LIMITS:
        if assertion.threshold is None:
            raise ValueError(f'"{kind}" needs a `threshold`. In a table, write {kind}(LIMIT).')
    elif assertion.value is None and kind != SET and not kind.endswith("-json"):
        raise ValueError(f'"{kind}" needs a `value`.')
    elif assertion.value in ("", []) and _is_a_check(assertion) and not kind.endswith(("equals", "-json")):
        raise ValueError(f'the value of "{kind}" is empty, so it checks nothing. Fill it in, or remove the assertion.')


def _is_a_check(assertion: _Assertion) -> bool:
    return assertion.type == SET or assertion.type.removeprefix("not-") in CHECKS


def _translate_checks(assertions: list[_Assertion]) -> Row | None:
    return {"checks": [_translate_check(assertion) for assertion in assertions]} if assertions else None


def _translate_check(assertion: _Assertion) -> Row:
    _require_readable(assertion)
    if not _is_a_check(assertion):
        raise ValueError(f'a `threshold` can weigh only checks of text, and not "{assertion.type}". Remove either.')
    check = {"type": assertion.type, "value": _parse_value(assertion)}
    if assertion.type == SET:
        members = [member for member in assertion.members if member.weight]
        check |= {"value": [_translate_check(member) for member in members], "threshold": assertion.threshold}
    if assertion.weight != 1:
        check["weight"] = assertion.weight
    return check


def _parse_value(assertion: _Assertion) -> Any:
    """Returns a check's value. A text stands for a list or for a schema where the check takes one."""
    value = assertion.value
    if not isinstance(value, str):
        return value
    if assertion.type.endswith(("-any", "-all")):
        parts = [part.strip() for line in csv.reader(value.splitlines(), skipinitialspace=True) for part in line]
        return [part for part in parts if part]
    if not assertion.type.endswith("-json"):
        return value
    try:
        schema = YAML(typ="safe", pure=True).load(value)
    except YAMLError:
        schema = None
    if not isinstance(schema, dict):
        raise ValueError(f'the value of "{assertion.type}" is no JSON Schema. Correct it, or leave it out.')
    return schema


def _translate_rubrics(assertions: list[_Assertion]) -> Row | None:
    """Returns the judge's settings. One judgement covers all of a test's rubrics, and a suite's `scale` does not."""
    rubrics = []
    for assertion in assertions:
        opening = "It agrees with this: " if assertion.type in _FACTS else ""
        rubrics.append(opening + as_text(assertion.value))
    if not rubrics:
        return None
    if all(assertion.threshold is None for assertion in assertions):
        return {"instructions": "\n".join([_ALL_OR_NOTHING, *rubrics]), "scale": None}
    if len(rubrics) > 1:
        raise ValueError("a rubric with a `threshold` must be its test's only rubric. Give it a test of its own.")
    return {
        "instructions": f"Score how far this holds:\n{rubrics[0]}",
        "scale": None,
        "at_least": assertions[0].threshold,
    }


def _translate_similar(assertions: list[_Assertion]) -> Row | None:
    if not assertions:
        return None
    if len(assertions) > 1:
        raise ValueError('only one "similar" can be scored in a test. Give each a test of its own.')
    threshold = assertions[0].threshold
    return {"value": assertions[0].value, "at_least": _SIMILAR_THRESHOLD if threshold is None else threshold}


def _translate_limits(assertions: list[_Assertion]) -> Row:
    """Returns the settings of `cost`. Of several limits on one thing, the lowest holds."""
    limits = {}
    if costs := [item.threshold or 0 for item in assertions if item.type == "cost"]:
        limits["max_cost"] = min(costs)
    if milliseconds := [item.threshold or 0 for item in assertions if item.type == "latency"]:
        limits["max_seconds"] = min(milliseconds) / 1000
    return limits
