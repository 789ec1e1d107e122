"""Evaluators of the answer that need no model to judge it."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field

from cogloom.util import matching
from cogloom.util.errors import InputError
from cogloom.util.frozen import OneOrMore
from cogloom.util.patterns import is_found
from cogloom.util.values import as_text

Texts = Annotated[list[str], OneOrMore]
Share = Annotated[float, Field(ge=0, le=1)]


class NoGroundTruth(InputError):
    """An evaluator compares with a ground truth, and the case has none."""


def text_of(output: Any) -> str:
    return "" if output is None else as_text(output)


def _right_answers(ground_truth: Any, value: Any = None) -> list[str]:
    """Returns the answers of which any will do. `value` takes the place of the ground truth, and a list is several."""
    truth = ground_truth if value is None else value
    if truth is None or truth == []:
        raise NoGroundTruth("The scenario has no ground truth.")
    if isinstance(truth, list):
        return [as_text(answer) for answer in truth]
    return [as_text(truth)]


def exact(output: Any, ground_truth: Any, value: Any = None, strict: bool = False, input: Any = None) -> bool:
    truth = ground_truth if value is None else value
    data = output
    if isinstance(truth, dict | list) and isinstance(output, str):
        with suppress(ValueError, RecursionError):
            data = json.loads(output)
    if isinstance(truth, dict) or (isinstance(truth, list) and isinstance(data, list)):
        return bool(data == truth)
    text = text_of(output).strip()
    for answer in _right_answers(truth):
        if text == answer.strip() or (not strict and matching.has_same_words(text, answer, text_of(input))):
            return True
    return False


def contains(output: Any, ground_truth: Any, value: Any = None, none_of: Texts = [], input: Any = None) -> Any:  # noqa: B006
    text = text_of(output)
    for forbidden in none_of:
        if matching.mentions(text, forbidden):
            return {"score": 0, "reason": f'It also has "{forbidden}".'}
    if none_of and ground_truth is None and value is None:
        return True
    return any(_states(text, answer, text_of(input)) for answer in _right_answers(ground_truth, value))


def _states(text: str, answer: str, question: str) -> bool:
    if matching.words_of(answer):
        return matching.states(text, answer, question)
    return answer in text


def regex(output: Any, ground_truth: Any, pattern: re.Pattern[str] | None = None) -> bool:
    text = text_of(output)
    if pattern:
        return is_found(pattern, text)
    return any(is_found(answer, text) for answer in _right_answers(ground_truth))


def f1(output: Any, ground_truth: Any, value: Any = None, input: Any = None) -> float:
    answers = _right_answers(ground_truth, value)
    return max(matching.f1(text_of(output), answer, text_of(input)) for answer in answers)


def similarity(
    output: Any, ground_truth: Any, value: Any = None, embedder: Any = None, at_least: Share | None = None
) -> Any:
    from cogloom.models.embeddings import open_embedder
    from cogloom.models.factory import embedder_spec

    answers = _right_answers(ground_truth, value)
    embed = open_embedder(embedder_spec(embedder)).embed
    text = text_of(output).strip()
    if not text:
        return 0.0
    cosines = [float(embed([text])[0] @ embed([answer])[0]) for answer in answers]
    cosine = round(min(max(0.0, *cosines), 1.0), 3)
    if at_least is None:
        return cosine
    return {"score": cosine >= at_least, "reason": f"The cosine is {cosine:g}, and {at_least:g} is needed."}
