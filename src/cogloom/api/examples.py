"""Runs an assessor's examples as tests."""

import re
from dataclasses import dataclass, replace
from typing import Any

from cogloom.api.graph import Graph
from cogloom.core.assessor import Assessor, Example
from cogloom.core.events import Assessed
from cogloom.engine.options import Options
from cogloom.engine.run import begin, carry_on
from cogloom.memory.memory import Memory
from cogloom.nodes.memory.assess import Entry
from cogloom.stores.connect import scratch_folder
from cogloom.util.concurrency import blocking
from cogloom.util.errors import InputError
from cogloom.util.values import as_text
from cogloom.util.words import share, terms

_TOLERANCE, _ENOUGH_WORDS = 0.3, 0.6
_FREE_TEXT = ("thought", "reason")  # No two models word these alike.


@dataclass(frozen=True)
class ExampleResult:
    expected: Any
    result: Any
    error: str | None
    passed: bool


def run_examples(assessor: Assessor | str, *, model: Any = None) -> list[ExampleResult]:
    """Each example runs in a memory of its own, past the gates, and with itself left out of the prompt."""
    found = Entry.model_validate(assessor).use
    if not found.examples:
        raise InputError(f'The assessor "{found.name}" has no examples to run.')
    return [_tried(found, example, model) for example in found.examples]


def _tried(assessor: Assessor, example: Example, model: Any) -> ExampleResult:
    others = [other for other in assessor.examples if other is not example]
    tested = replace(assessor, examples=others, always_run=True, every_messages=1, every_seconds=None)
    graph = Graph(start="assess", nodes={"assess": {"use": "assess", "with": {"assessors": [tested]}, "next": "end"}})
    agent = re.search(r"^(?:Agent Name: |You are )([^,.\n]+)", example.prompt, re.M)
    ours = {"assistant", "agent", agent[1].casefold() if agent else ""}
    messages = [
        {"role": "assistant" if line.name.casefold() in ours else "user", "name": line.name, "content": line.text}
        for line in example.messages
    ]
    with scratch_folder() as folder, Memory.open(folder) as memory:
        memory.add(re.findall(r"^Known fact: (.+)", example.prompt, re.M))
        options = Options(model=model).with_host(folder=folder)
        run = blocking(carry_on(blocking(begin(graph._program, {"messages": messages}, options))))
    made = next((event for event in run.events if isinstance(event, Assessed)), None)
    result, error = (made.result, made.error) if made else (None, run.reason)
    return ExampleResult(example.outcome, result, error, error is None and _fits(example.outcome, result))


def _fits(expected: Any, found: Any) -> bool:
    if not found and not isinstance(found, int | float):
        return not (any(expected.values()) if isinstance(expected, dict) else expected)
    if isinstance(expected, dict):
        shared = expected.keys() & found.keys() - set(_FREE_TEXT) if isinstance(found, dict) else ()
        return bool(shared) and all(_fits(expected[key], found[key]) for key in shared)
    if isinstance(expected, list):
        is_as_empty = isinstance(found, list) and bool(found) == bool(expected)
        return is_as_empty and all(any(_fits(wanted, item) for item in found) for wanted in expected)
    if isinstance(expected, str):
        wanted = set(terms(expected))
        return share(wanted, set(terms(as_text(found)))) >= _ENOUGH_WORDS if wanted else expected == found
    if isinstance(expected, int | float) and not isinstance(expected, bool) and isinstance(found, int | float):
        return abs(expected - found) <= _TOLERANCE
    return bool(expected == found)
