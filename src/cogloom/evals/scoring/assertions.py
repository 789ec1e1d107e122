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
    for start in list(re.finditer(r"[{\[]", text))[:1000]:
        with suppress(ValueError, RecursionError):
            if _is_json(text[start.start() : json.JSONDecoder().raw_decode(text, start.start())[1]], schema):
                return True
    return False


def _equals(text: str, value: Any) -> bool:
    return (
        _is_json(text, None) and json.loads(text) == value if isinstance(value, dict | list) else text == as_text(value)
    )


def _contains(how_many: Callable[[Any], bool], fold: Callable[[str], str]) -> Callable[[str, Any], bool]:
    return lambda text, value: how_many(fold(as_text(each)) in fold(text) for each in as_list(value))


CHECKS: dict[str, Callable[[str, Any], bool]] = {
    "equals": _equals,
    **{
        f"{case}contains{kind}": _contains(how_many, fold)
        for case, fold in (("", str), ("i", str.casefold))
        for kind, how_many in (("", all), ("-all", all), ("-any", any))
    },
    "starts-with": lambda text, value: text.startswith(as_text(value)),
    "regex": lambda text, value: is_found(as_text(value), text),
    "is-json": _is_json,
    "contains-json": _has_json,
}


def _known(kind: str) -> str:
    if kind.removeprefix("not-") not in CHECKS:
        raise ValueError(f'no check "{kind}". {suggest(kind, CHECKS)}')
    return kind


class Check(Frozen):
    type: Annotated[str, AfterValidator(_known)]
    value: Any = None


def assertions(output: Any, checks: Annotated[list[Check], OneOrMore] = []) -> Any:  # noqa: B006
    said = text_of(output)
    broken = [
        f"{each.type} {shorten(text_of(each.value), 80)}".strip()
        for each in checks
        if CHECKS[each.type.removeprefix("not-")](said, each.value) == each.type.startswith("not-")
    ]
    return {"score": not broken, "reason": f"It fails: {'; '.join(broken)}" if broken else None} if checks else None
