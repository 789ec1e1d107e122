"""Evaluators of the answer that need no model to judge it."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

from cogloom.util import matching
from cogloom.util.errors import InputError
from cogloom.util.frozen import OneOrMore
from cogloom.util.patterns import is_found
from cogloom.util.values import as_text

Texts = Annotated[list[str], OneOrMore]


def text_of(output: Any) -> str:
    return "" if output is None else as_text(output)


def _truths(ground_truth: Any, value: Any = None) -> list[str]:
    """A list is several right answers, of which any will do."""
    truth = ground_truth if value is None else value
    if truth is None or truth == []:
        raise InputError("The scenario has no ground truth.")
    return [as_text(each) for each in (truth if isinstance(truth, list) else [truth])]


def exact(output: Any, ground_truth: Any, value: Any = None, strict: bool = False) -> bool:
    truth, data = ground_truth if value is None else value, output
    if isinstance(truth, dict | list) and isinstance(output, str):
        with suppress(ValueError, RecursionError):
            data = json.loads(output)
    if isinstance(truth, dict) or (isinstance(truth, list) and isinstance(data, list)):
        return bool(data == truth)
    said = text_of(output).strip()
    return any(
        said == each.strip() or (not strict and matching.words_of(said) == matching.words_of(each) != [])
        for each in _truths(truth)
    )


def contains(output: Any, ground_truth: Any, value: Any = None, none_of: Texts = []) -> Any:  # noqa: B006
    said = text_of(output)
    if wrong := [each for each in none_of if matching.mentions(said, each)]:
        return {"score": 0, "reason": f'It also has "{wrong[0]}".'}
    if none_of and ground_truth is None and value is None:
        return True
    return any(
        matching.states(said, each) if matching.words_of(each) else each in said
        for each in _truths(ground_truth, value)
    )


def regex(output: Any, ground_truth: Any, pattern: re.Pattern[str] | None = None) -> bool:
    return any(is_found(each, text_of(output)) for each in ([pattern] if pattern else _truths(ground_truth)))


def f1(output: Any, ground_truth: Any, value: Any = None) -> float:
    return max(matching.f1(text_of(output), each) for each in _truths(ground_truth, value))


def similarity(output: Any, ground_truth: Any, value: Any = None, embedder: Any = None) -> float:
    from cogloom.models.embeddings import open_embedder
    from cogloom.models.factory import embedder_spec

    truths, embed = _truths(ground_truth, value), open_embedder(embedder_spec(embedder)).embed
    if not (said := text_of(output).strip()):
        return 0.0
    return round(min(max(0.0, *(float(embed([said])[0] @ embed([each])[0]) for each in truths)), 1.0), 3)
