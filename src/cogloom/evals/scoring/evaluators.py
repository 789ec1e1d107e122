"""What every evaluator takes and gives, and the rule that a score is from 0 to 1 or else no score."""

import inspect
import numbers
from collections.abc import Mapping, Sequence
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
from cogloom.evals.scoring.expectations import Expectation
from cogloom.evals.scoring.text_evaluators import NoGroundTruth
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.util.concurrency import invoke, time_limit
from cogloom.util.errors import InputError, closest, describe, suggest
from cogloom.util.frozen import Frozen, summarise
from cogloom.util.imports import load_object
from cogloom.util.signatures import arguments_of, model_of, parameters_of
from cogloom.util.values import shorten, to_json, well_formed

_QUICK = (text.exact, text.contains, text.f1, graph.path, graph.tool_calls, graph.verdicts, graph.cost, graph.completed)
_SLOW = (
    text.regex,
    assertions,
    text.similarity,
    judges.judge,
    judges.answer_relevancy,
    judges.faithfulness,
    judges.complaint,
)
BUILT_IN: dict[str, Any] = {function.__name__: function for function in (*_QUICK, *_SLOW)}
_GIVEN = ("input", "output", "ground_truth", "case", "ctx")  # What an evaluator may take, besides its settings.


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
    """A built-in evaluator, or a user's function or class, with its settings."""

    def __init__(
        self, spec: EvaluatorSpec, folder: Path, *, only_if_expected: bool = False, has_fixture: bool = False
    ) -> None:
        """Raises InputError if `spec` names no evaluator, or has settings that do not fit.

        With `only_if_expected`, it applies only to cases that name it under `expect`.
        """
        found = _load_evaluator(spec.use, folder)
        self.name = name_evaluator(spec, found)
        self.only_if_expected = only_if_expected
        self.threshold = spec.threshold
        self.higher_is_better: bool = getattr(found, "higher_is_better", True)
        if spec.higher_is_better is not None:
            self.higher_is_better = spec.higher_is_better
        self._settings = dict(spec.settings)
        self._code = fingerprint(found)
        self._function = self._function_of(found)

        offered = list(_GIVEN)
        if has_fixture and "fixture" not in self._settings:
            offered.append("fixture")
        parameters = parameters_of(self._function)
        self._given = [parameter.name for parameter in parameters if parameter.name in offered]
        self._setting_parameters = [parameter for parameter in parameters if parameter.name not in offered]
        self._require_something_given()
        self._settings_model = model_of(self._setting_parameters)
        self._usual_arguments = self._parse_settings({}, is_final=False)

    def _require_something_given(self) -> None:
        if self._given:
            return
        for parameter in self._setting_parameters:
            if parameter.name == "fixture" and parameter.default is parameter.empty and "fixture" not in self._settings:
                raise InputError(f'the evaluator "{self.name}" takes a fixture. Name one under the suite\'s `fixture`.')
        raise InputError(f'the evaluator "{self.name}" must take some of {", ".join(_GIVEN)}, by those names.')

    def _function_of(self, found: Any) -> Any:
        """Returns the function to call. A class is made first, and takes from the settings those that it names."""
        if inspect.isclass(found):
            if not hasattr(found, "evaluate") and "__call__" not in dir(found):
                raise InputError(f"the class {found.__name__} is not an evaluator. Give it an `evaluate` method.")
            takes = inspect.signature(found).parameters
            arguments = {key: self._settings.pop(key) for key in list(self._settings) if key in takes}
            try:
                found = found(**arguments)
            except Exception as error:
                raise InputError(f"making the evaluator {found.__name__} failed: {describe(error)}") from error
            self._code += fingerprint(getattr(found, "__dict__", {}))
        function = getattr(found, "evaluate", found)
        if not callable(function):
            raise InputError(f"{shorten(repr(found), 60)} is not an evaluator. Give a name, a function or a class.")
        return function

    @cached_property
    def built_in(self) -> str | None:
        return next((name for name, function in BUILT_IN.items() if function is self._function), None)

    def needs_truth(self, expectations: Sequence[Expectation]) -> bool:
        """Tells whether the evaluator can score nothing without a ground truth."""
        if self.built_in not in ("exact", "contains", "f1", "similarity", "regex"):
            return False
        if self._settings.keys() & {"value", "pattern", "none_of"}:
            return False
        return not any(self.name in expectation.expect for expectation in expectations)

    @property
    def is_quick(self) -> bool:
        return self._function in _QUICK

    @property
    def needs_judge(self) -> bool:
        return "ctx" in self._given

    @property
    def needs_fixture(self) -> bool:
        return "fixture" in self._given

    @property
    def reads_ground_truth(self) -> bool:
        return "ground_truth" in self._given

    def arguments_for(self, expectation: Expectation) -> dict[str, Any]:
        """Returns the evaluator's settings, with one case's own over them. Raises InputError if they do not fit."""
        expected = expectation.expect.get(self.name)
        if expected is None and self._usual_arguments is not None:
            return self._usual_arguments
        overrides = {}
        if isinstance(expected, dict):
            overrides = expected
        elif expected is not None and self._setting_parameters:  # The short form is the first setting.
            overrides = {self._setting_parameters[0].name: expected}
        return self._parse_settings(overrides, is_final=True) or {}

    def _parse_settings(self, overrides: dict[str, Any], *, is_final: bool) -> dict[str, Any] | None:
        """Returns the settings as arguments. Unless `is_final`, it returns None if some are missing."""
        settings = self._settings | overrides
        known = [parameter.name for parameter in self._setting_parameters]
        for key in settings:
            if key not in known:
                fix = suggest(key, known, "" if known else "Remove it.")
                if is_final and known and not settings.keys() & known and not closest(key, known):
                    fix += f" If the mapping is itself the value, write `{self.name}: {{{known[0]}: {{...}}}}`."
                raise InputError(f'the evaluator "{self.name}" has no setting "{key}". {fix}', "unknown-key")
        try:
            return arguments_of(self._settings_model.model_validate(settings))
        except ValidationError as error:
            if not is_final and all(detail["type"] == "missing" for detail in error.errors()):
                return None  # Scenarios may supply it.
            message = f'the settings of the evaluator "{self.name}" are wrong: {summarise(error)}.'
            if error.errors()[0]["loc"] == ("fixture",):
                message += " Name one under the suite's `fixture`."
            elif error.errors()[0]["type"] == "missing":
                message += f" Give it under `{self.name}` in the scenario's `expect`, or in the evaluator's `with`."
            raise InputError(message) from None

    def fingerprint_for(self, expectation: Expectation, judge: str) -> str:
        """Returns a digest of all that a score depends on, but for the case. `judge` is the judge's fingerprint."""
        expected = [expectation.expect.get(self.name), expectation.ground_truth, expectation.metadata]
        judged_by = judge if self.needs_judge else None
        return fingerprint([self._code, self._settings, *expected, judged_by])

    async def score(
        self, case: Case, expectation: Expectation, fixture: Any, seconds: float, ctx: Context | None
    ) -> Result:
        """Scores a case. If the evaluator raises or takes over `seconds`, the result has an error and no score."""
        available = {
            "input": case.input,
            "output": case.output,
            "ground_truth": case.ground_truth,
            "case": case,
            "ctx": ctx,
            "fixture": fixture,
        }
        arguments = {name: available[name] for name in self._given} | self.arguments_for(expectation)
        try:
            if self.is_quick:
                return _read_result(self.name, self._function(**arguments))
            async with time_limit(seconds):
                return _read_result(self.name, await invoke(self._function, **arguments))
        except Exception as error:
            is_of_a_failing_run = "complaint" in expectation.expect or "completed" in expectation.expect
            if isinstance(error, NoGroundTruth) and is_of_a_failing_run:  # Nobody knows its right answer.
                return Result(name=self.name, applies=False)
            return Result(name=self.name, error=well_formed(describe(error)))

    def passes(self, score: float) -> bool:
        return score >= self.threshold if self.higher_is_better else score <= self.threshold


def _load_evaluator(use: Any, folder: Path) -> Any:
    if not isinstance(use, str):
        return use
    if ":" in use:
        return load_object(use, folder)
    if use.lower() not in BUILT_IN:
        raise InputError(f'no built-in evaluator "{use}". {suggest(use, BUILT_IN)}', "unknown-use")
    return BUILT_IN[use.lower()]


def name_evaluator(spec: EvaluatorSpec, found: Any) -> str:
    if spec.name:
        return spec.name
    if isinstance(spec.use, str) and ":" in spec.use:
        return spec.use.rpartition(":")[2]
    if isinstance(spec.use, str):
        return spec.use.lower()
    return str(getattr(found, "name", None) or getattr(found, "__name__", type(found).__name__))


def _read_result(name: str, returned: Any) -> Result:
    """Reads what an evaluator returned: None, a score, or a mapping or an object with `score` and `reason`."""
    if returned is None:
        return Result(name=name, applies=False)
    if isinstance(returned, Mapping):
        score = returned.get("score")
        reason = returned.get("reason")
    else:
        score = getattr(returned, "score", None)
        reason = getattr(returned, "reason", None)
    if score is None:
        score = returned
    if hasattr(score, "item"):  # As numpy gives it.
        score = score.item()
    if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
        raise ValueError(f"a score is a number from 0 to 1, and this was {shorten(repr(score), 60)}")
    if reason is not None:
        reason = str(to_json(reason, str))
    return Result(name=name, score=float(score), reason=reason)
