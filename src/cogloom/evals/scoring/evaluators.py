"""What every evaluator takes and gives, and the rule that a score is from 0 to 1 or else no score."""

import inspect
import numbers
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, model_validator

from cogloom.core.context import Context
from cogloom.evals.scoring import graph_evaluators as graph
from cogloom.evals.scoring import judges
from cogloom.evals.scoring import text_evaluators as text
from cogloom.evals.scoring.assertions import assertions
from cogloom.evals.scoring.cases import Case, Result
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.scenarios import Scenario
from cogloom.util.concurrency import invoke, time_limit
from cogloom.util.errors import InputError, describe, suggest
from cogloom.util.frozen import Frozen, summarise
from cogloom.util.imports import load_object
from cogloom.util.signatures import arguments_of, model_of, parameters_of
from cogloom.util.values import shorten, to_json, well_formed

_QUICK = (text.exact, text.contains, text.f1, graph.path, graph.tool_calls, graph.verdicts, graph.cost)
_SLOW = (text.regex, assertions, text.similarity, judges.judge, judges.answer_relevancy, judges.faithfulness)
BUILT_IN: dict[str, Any] = {each.__name__: each for each in (*_QUICK, *_SLOW)}
_GIVEN = ("input", "output", "ground_truth", "case", "ctx")


class EvaluatorSpec(Frozen):
    use: Any
    name: str | None = None
    settings: dict[str, Any] = Field({}, alias="with")
    higher_is_better: bool | None = None
    threshold: float = Field(0.5, ge=0, le=1, description="Where a case begins to count as a pass.")

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping) else {"use": value}


class Evaluator:
    def __init__(
        self, spec: EvaluatorSpec, folder: Path, *, only_if_expected: bool = False, has_fixture: bool = False
    ) -> None:
        found, self.only_if_expected = spec.use, only_if_expected
        if isinstance(found, str) and ":" not in found and found.lower() not in BUILT_IN:
            raise InputError(f'no built-in evaluator "{found}". {suggest(found, BUILT_IN)}', "unknown-use")
        if isinstance(found, str):
            found = load_object(found, folder) if ":" in found else BUILT_IN[found.lower()]
        own_name = getattr(found, "name", None) or getattr(found, "__name__", type(found).__name__)
        self.name = spec.name or (
            spec.use.rpartition(":")[2] if isinstance(spec.use, str) and ":" in spec.use else str(own_name)
        )
        self.higher_is_better = (
            getattr(found, "higher_is_better", True) if spec.higher_is_better is None else spec.higher_is_better
        )
        self.threshold, self._settings = spec.threshold, dict(spec.settings)
        self._code = fingerprint(found)
        self._function = self._function_of(found)
        parameters = parameters_of(self._function)
        offered = (*_GIVEN, *["fixture"] * (has_fixture and "fixture" not in self._settings))
        self._given = [each.name for each in parameters if each.name in offered]
        self._own = [each for each in parameters if each.name not in offered]
        wants = any(each.name == "fixture" and each.default is each.empty for each in self._own)
        if wants and not self._given and "fixture" not in self._settings:
            raise InputError(f'the evaluator "{self.name}" takes a fixture. Name one under the suite\'s `fixture`.')
        if not self._given:
            raise InputError(f'the evaluator "{self.name}" must take some of {", ".join(_GIVEN)}, by those names.')
        self._arguments = model_of(self._own)
        self._usual = self._parsed({}, is_final=False)

    def _function_of(self, found: Any) -> Any:
        if inspect.isclass(found):
            if not hasattr(found, "evaluate") and "__call__" not in dir(found):
                raise InputError(f"the class {found.__name__} is not an evaluator. Give it an `evaluate` method.")
            takes = inspect.signature(found).parameters
            try:
                found = found(**{key: self._settings.pop(key) for key in list(self._settings) if key in takes})
            except Exception as error:
                raise InputError(f"making the evaluator {found.__name__} failed: {describe(error)}") from error
            self._code += fingerprint(getattr(found, "__dict__", {}))
        if not callable(function := getattr(found, "evaluate", found)):
            raise InputError(f"{shorten(repr(found), 60)} is not an evaluator. Give a name, a function or a class.")
        return function

    @cached_property
    def built_in(self) -> str | None:
        return next((name for name, function in BUILT_IN.items() if function is self._function), None)

    def needs_truth(self, scenarios: list[Scenario]) -> bool:
        is_given = self._settings.keys() & {"value", "pattern", "none_of"} or any(
            self.name in s.expect for s in scenarios
        )
        return self.built_in in ("exact", "contains", "f1", "similarity", "regex") and not is_given

    @property
    def is_quick(self) -> bool:
        return self._function in _QUICK

    @property
    def needs_judge(self) -> bool:
        return "ctx" in self._given

    @property
    def needs_fixture(self) -> bool:
        return "fixture" in self._given

    def arguments_for(self, scenario: Scenario) -> dict[str, Any]:
        """Raises InputError if the settings, with the scenario's own over them, do not fit."""
        expected = scenario.expect.get(self.name)
        if expected is None and self._usual is not None:
            return self._usual
        if not isinstance(expected, dict | None) and self._own:  # The short form is the first setting.
            expected = {self._own[0].name: expected}
        return self._parsed(expected if isinstance(expected, dict) else {}, is_final=True) or {}

    def _parsed(self, expected: dict[str, Any], *, is_final: bool) -> dict[str, Any] | None:
        settings, known = self._settings | expected, [each.name for each in self._own]
        for key in (key for key in settings if key not in known):
            fix = suggest(key, known, "" if known else "Remove it.")
            raise InputError(f'the evaluator "{self.name}" has no setting "{key}". {fix}', "unknown-key")
        try:
            return arguments_of(self._arguments.model_validate(settings))
        except ValidationError as error:
            if not is_final and all(detail["type"] == "missing" for detail in error.errors()):
                return None  # Scenarios may supply it.
            fix = " Name one under the suite's `fixture`." * (error.errors()[0]["loc"] == ("fixture",))
            message = f'the settings of the evaluator "{self.name}" are wrong: {summarise(error)}.{fix}'
            raise InputError(message) from None

    def fingerprint_for(self, scenario: Scenario, judge: str) -> str:
        parts = [self._code, self._settings, scenario.expect.get(self.name), scenario.ground_truth, scenario.metadata]
        return fingerprint([*parts, judge if self.needs_judge else None])

    async def score(self, case: Case, scenario: Scenario, fixture: Any, seconds: float, ctx: Context | None) -> Result:
        available = {
            "input": case.input,
            "output": case.output,
            "ground_truth": case.ground_truth,
            "case": case,
            "ctx": ctx,
            "fixture": fixture,
        }
        arguments = {name: available[name] for name in self._given} | self.arguments_for(scenario)
        try:
            if self.is_quick:
                return _result(self.name, self._function(**arguments))
            async with time_limit(seconds):
                return _result(self.name, await invoke(self._function, **arguments))
        except Exception as error:
            return Result(name=self.name, error=well_formed(describe(error)))

    def passes(self, score: float) -> bool:
        return score >= self.threshold if self.higher_is_better else score <= self.threshold


def _result(name: str, made: Any) -> Result:
    if made is None:
        return Result(name=name, applies=False)
    fields = made if isinstance(made, Mapping) else {key: getattr(made, key, None) for key in ("score", "reason")}
    score, reason = made if fields.get("score") is None else fields["score"], fields.get("reason")
    score = getattr(score, "item", lambda: score)()  # As numpy gives it.
    if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
        raise ValueError(f"a score is a number from 0 to 1, and this was {shorten(repr(score), 60)}")
    return Result(name=name, score=float(score), reason=None if reason is None else str(to_json(reason, str)))
