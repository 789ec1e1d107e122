"""`assertions`: literal checks of the output, under the names that promptfoo gives them."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator

from cogloom.evals.scoring.text_evaluators import text_of
from cogloom.util.errors import suggest
from cogloom.util.frozen import Frozen, OneOrMore, as_list
from cogloom.util.patterns import is_found
from cogloom.util.schemas import schema_of
from cogloom.util.values import as_text, shorten


def _is_json(text: str, schema: Any) -> bool:
    with suppress(ValueError, RecursionError):
        data = json.loads(text)
        return schema is None or schema_of(schema).parse(data) == data
    return False


def _has_json(text: str, schema: Any) -> bool:
    for bracket in list(re.finditer(r"[{\[]", text))[:1000]:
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


def _require_known(kind: str) -> str:
    if kind.removeprefix("not-") not in CHECKS:
        raise ValueError(f'no check "{kind}". {suggest(kind, CHECKS)}')
    return kind


class Check(Frozen):
    type: Annotated[str, AfterValidator(_require_known)]
    value: Any = None


def assertions(output: Any, checks: Annotated[list[Check], OneOrMore] = []) -> Any:  # noqa: B006
    text = text_of(output)
    if not checks:
        return None
    broken = [check for check in checks if not _holds(check, text)]
    if not broken:
        return {"score": True, "reason": None}
    described = [f"{check.type} {shorten(text_of(check.value), 80)}".strip() for check in broken]
    return {"score": False, "reason": f"It fails: {'; '.join(described)}"}


def _holds(check: Check, text: str) -> bool:
    is_negated = check.type.startswith("not-")
    return CHECKS[check.type.removeprefix("not-")](text, check.value) != is_negated
