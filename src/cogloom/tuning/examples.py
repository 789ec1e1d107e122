"""Draws a node's examples from runs that scored well."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from cogloom.core.messages import text_of
from cogloom.evals.scoring.cases import Case, has_failed
from cogloom.models.parse import without_thinking
from cogloom.spec.program import BoundNode
from cogloom.tuning.candidates import Candidates
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text

TAKE_EXAMPLES = ("classify", "plan", "respond")
_SIZES = (4, 16, 48)  # Of the sets that are tried.
_LONGEST = 3000  # Characters in one example.
_MOST_CHARACTERS = 12_000  # In a set.
Example = dict[str, Any]


def example_sets(candidates: Candidates, name: str, node: BoundNode, cases: Sequence[Case]) -> list[list[Example]]:
    """Returns sets of examples for a node, smallest first.

    Each has as many kinds of reply as it can, and what the model got wrong before the rest.
    """
    by_reply = _examples_by_reply(candidates, name, node, cases)
    pool = []
    for one_of_each_reply in zip_longest(*by_reply.values()):
        pool += [example for example in one_of_each_reply if example]
    while len(as_text(pool)) > _MOST_CHARACTERS:
        pool.pop()
    smallest = len(by_reply) if node.spec.use == "classify" else 0
    sizes = {min(max(size, smallest), len(pool)) for size in _SIZES}
    return [pool[:size] for size in sorted(sizes) if size]


def _examples_by_reply(
    candidates: Candidates, name: str, node: BoundNode, cases: Sequence[Case]
) -> dict[str, list[Example]]:
    by_reply = defaultdict(list)
    asked = set()
    for case in sorted(cases, key=lambda case: not has_failed(case)):
        example = _example_from(candidates, name, node, case)
        if example is None or example["user"] in asked:
            continue
        text = as_text(example)
        if len(text) <= _LONGEST and MASK not in text:
            asked.add(example["user"])
            by_reply[as_text(example["assistant"])].append(example)
    return by_reply


def _example_from(candidates: Candidates, name: str, node: BoundNode, case: Case) -> Example | None:
    """Returns a node's first call in a case as an example, if the right reply to it is known.

    A route that is the ground truth is right, whatever the run chose.
    """
    is_labelled = (
        node.spec.use == "classify" and isinstance(case.ground_truth, str) and case.ground_truth in node.routes
    )
    if has_failed(case) and not is_labelled:
        return None
    calls = candidates.model_calls_in(case, [name])
    if not calls:
        return None
    reply = calls[0].reply
    assert reply
    last_message = calls[0].request["messages"][-1]
    if last_message["role"] != "user" or reply.tool_calls or reply.fault:
        return None
    answer: Any = without_thinking(reply.text)
    if node.spec.use != "respond":
        try:
            answer = json.loads(answer)
        except ValueError:
            return None
    if has_failed(case):
        answer = {"route": case.ground_truth}
    return {"user": text_of(last_message["content"]), "assistant": answer}
