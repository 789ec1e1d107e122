"""Runs an assessor's examples as tests."""

import re
from dataclasses import dataclass, replace
from typing import Any

from cogloom.api.graph import Graph
from cogloom.core.assessor import Assessor, Example
from cogloom.core.events import Assessed
from cogloom.engine.options import Options
from cogloom.engine.run import run_until_stop, start_run
from cogloom.memory.memory import Memory
from cogloom.nodes.memory.assess import Entry
from cogloom.stores.connect import scratch_folder
from cogloom.util.concurrency import run_blocking
from cogloom.util.errors import InputError
from cogloom.util.values import as_text
from cogloom.util.words import share, terms

_TOLERANCE = 0.3
_ENOUGH_WORDS = 0.6
_FREE_TEXT = ("thought", "reason")  # No two models word these alike.


@dataclass(frozen=True)
class ExampleResult:
    expected: Any
    result: Any
    error: str | None
    passed: bool


def run_examples(assessor: Assessor | str, *, model: Any = None) -> list[ExampleResult]:
    """Runs each of an assessor's examples, and returns their results. Raises InputError if it has none.

    Each example runs in a memory of its own, past the gates, and with itself left out of the prompt. Text passes if
    it has 60% of the expected words, and a number if it is within 0.3. Two dicts are compared on the keys that both
    have, except `thought` and `reason`.
    """
    found = Entry.model_validate(assessor).use
    if not found.examples:
        raise InputError(f'The assessor "{found.name}" has no examples to run.')
    return [_run_example(found, example, model) for example in found.examples]


def _run_example(assessor: Assessor, example: Example, model: Any) -> ExampleResult:
    others = [other for other in assessor.examples if other is not example]
    tested = replace(assessor, examples=others, always_run=True, every_messages=1, every_seconds=None)
    graph = Graph(start="assess", nodes={"assess": {"use": "assess", "with": {"assessors": [tested]}, "next": "end"}})
    messages = _messages_of(example)
    with scratch_folder() as folder, Memory.open(folder) as memory:
        memory.add(re.findall(r"^Known fact: (.+)", example.prompt, re.M))
        options = Options(model=model).with_host(folder=folder)
        frame = run_blocking(start_run(graph._program, {"messages": messages}, options))
        run = run_blocking(run_until_stop(frame))
    assessed = next((event for event in run.events if isinstance(event, Assessed)), None)
    result = assessed.result if assessed else None
    error = assessed.error if assessed else run.reason
    passed = error is None and _fits(example.outcome, result)
    return ExampleResult(example.outcome, result, error, passed)


def _messages_of(example: Example) -> list[dict[str, str]]:
    """Returns an example's lines as messages. The agent's are known by the name that its prompt gives."""
    named = re.search(r"^(?:Agent Name: |You are )([^,.\n]+)", example.prompt, re.M)
    agent_names = {"assistant", "agent", named[1].casefold() if named else ""}
    messages = []
    for line in example.messages:
        role = "assistant" if line.name.casefold() in agent_names else "user"
        messages.append({"role": role, "name": line.name, "content": line.text})
    return messages


def _fits(expected: Any, found: Any) -> bool:
    """Tells whether a result is near enough to an example's outcome."""
    if not found and not isinstance(found, int | float):
        if isinstance(expected, dict):
            return not any(expected.values())
        return not expected
    if isinstance(expected, dict):
        if not isinstance(found, dict):
            return False
        shared = expected.keys() & (found.keys() - set(_FREE_TEXT))
        return bool(shared) and all(_fits(expected[key], found[key]) for key in shared)
    if isinstance(expected, list):
        is_as_empty = isinstance(found, list) and bool(found) == bool(expected)
        return is_as_empty and all(any(_fits(wanted, item) for item in found) for wanted in expected)
    if isinstance(expected, str):
        wanted = set(terms(expected))
        if not wanted:
            return bool(expected == found)
        return share(wanted, set(terms(as_text(found)))) >= _ENOUGH_WORDS
    if isinstance(expected, int | float) and not isinstance(expected, bool) and isinstance(found, int | float):
        return abs(expected - found) <= _TOLERANCE
    return bool(expected == found)
