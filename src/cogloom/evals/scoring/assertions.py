"""`assertions`: literal checks of the output, under the names that promptfoo gives them."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from cogloom.evals.scoring.text_evaluators import text_of
from cogloom.util.errors import suggest
from cogloom.util.frozen import Frozen, OneOrMore, as_list
from cogloom.util.patterns import is_found
from cogloom.util.schemas import schema_of
from cogloom.util.values import as_text, shorten


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is Python's, and not JSON")


def _is_json(text: str, schema: Any) -> bool:
    with suppress(ValueError, RecursionError):
        data = json.loads(text, parse_constant=_refuse_constant)
        return schema is None or schema_of(schema).parse(data) == data
    return False


def _has_json(text: str, schema: Any) -> bool:
    opening = "{" if schema is None else r"[{\[]"  # Else a citation such as [1] would count.
    for bracket in list(re.finditer(opening, text))[:1000]:
        with suppress(ValueError, RecursionError):
            _, end = json.JSONDecoder().raw_decode(text, bracket.start())
            if _is_json(text[bracket.start() : end], schema):
                return True
    return False


def _equals(text: str, value: Any) -> bool:
    if isinstance(value, dict | list):
        return _is_json(text, None) and json.loads(text) == value
    return text == as_text(value)


def _contains(how_many: Callable[[Any], bool], fold: Callable[[str], str] = str) -> Callable[[str, Any], bool]:
    """Returns the check that a text has `all` or `any` of some values, when both are folded."""
    return lambda text, value: how_many(fold(as_text(part)) in fold(text) for part in as_list(value))


CHECKS: dict[str, Callable[[str, Any], bool]] = {
    "equals": _equals,
    "contains": _contains(all),
    "contains-all": _contains(all),
    "contains-any": _contains(any),
    "icontains": _contains(all, str.casefold),
    "icontains-all": _contains(all, str.casefold),
    "icontains-any": _contains(any, str.casefold),
    "starts-with": lambda text, value: text.startswith(as_text(value)),
    "regex": lambda text, value: is_found(as_text(value), text),
    "is-json": _is_json,
    "contains-json": _has_json,
}
SET = "assert-set"  # The type of a check whose value is a list of checks.


def _require_known(kind: str) -> str:
    if kind != SET and kind.removeprefix("not-") not in CHECKS:
        raise ValueError(f'no check "{kind}". {suggest(kind, CHECKS)}')
    return kind


class Check(Frozen):
    type: Annotated[str, AfterValidator(_require_known)]
    value: Any = Field(None, validate_default=True)
    weight: float = Field(1, ge=0)  # In the set that holds it.
    threshold: float | None = Field(None, ge=0, le=1)  # The share of a set's weight that must hold, if not all.

    @field_validator("value")
    @classmethod
    def _parse_members(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("type") != SET:
            return value
        if not isinstance(value, list):
            raise ValueError(f'the value of "{SET}" is a list of checks')
        return [cls.model_validate(member) for member in value]


def assertions(output: Any, checks: Annotated[list[Check], OneOrMore] = []) -> Any:  # noqa: B006
    text = text_of(output)
    if not checks:
        return None
    broken = [check for check in checks if not _holds(check, text)]
    if not broken:
        return {"score": True, "reason": None}
    return {"score": False, "reason": f"It fails: {'; '.join(_describe(check, text) for check in broken)}"}


def _holds(check: Check, text: str) -> bool:
    if check.type != SET:
        is_negated = check.type.startswith("not-")
        return CHECKS[check.type.removeprefix("not-")](text, check.value) != is_negated
    if check.threshold is None:
        return all(_holds(member, text) for member in check.value)
    return _score(check, text) >= check.threshold


def _score(check: Check, text: str) -> float:
    """Returns 1 or 0 for a single check, and for a set the weighted mean of its members' scores."""
    if check.type != SET:
        return float(_holds(check, text))
    members: list[Check] = check.value
    weight = sum(member.weight for member in members)
    return sum(member.weight * _score(member, text) for member in members) / weight if weight else 0


def _describe(broken: Check, text: str) -> str:
    if broken.type != SET:
        return f"{broken.type} {shorten(text_of(broken.value), 80)}".strip()
    members = "; ".join(_describe(member, text) for member in broken.value if not _holds(member, text))
    if broken.threshold is None:
        return members
    return f"{members} (the set scores {_score(broken, text):.2f}, under {broken.threshold:g})"
