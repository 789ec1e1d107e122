"""Draws a node's examples from runs that scored well."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any

from cogloom.blaming.inquiry import has_failed
from cogloom.core.events import ModelCalled
from cogloom.core.messages import text_of
from cogloom.evals.scoring.cases import Case
from cogloom.models.parse import without_thinking
from cogloom.spec.program import BoundNode
from cogloom.stores.record import Record
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text

TAKE_EXAMPLES = ("classify", "plan", "respond")
_SIZES, _LONGEST = (4, 16, 48), 3000
_MOST_CHARACTERS = 12_000
Example = dict[str, Any]


def calls_of(record: Record, case: Case, node: str) -> list[ModelCalled]:
    events = (event for run_id in case.run_ids for event in record.events(run_id))
    return [event for event in events if isinstance(event, ModelCalled) and event.node == node and event.reply]


def example_sets(record: Record, name: str, node: BoundNode, cases: Sequence[Case]) -> list[list[Example]]:
    """Smallest first. Each has as many kinds of reply as it can, and what the model got wrong before the rest."""
    by_reply, asked = defaultdict(list), set()
    for case in sorted(cases, key=lambda case: not has_failed(case)):
        for example in _examples(record, name, node, case):
            if example["user"] not in asked and len(text := as_text(example)) <= _LONGEST and MASK not in text:
                asked.add(example["user"])
                by_reply[as_text(example["assistant"])].append(example)
    pool = list(filter(None, chain(*zip_longest(*by_reply.values()))))
    while len(as_text(pool)) > _MOST_CHARACTERS:
        pool.pop()
    kinds = len(by_reply) if node.spec.use == "classify" else 0
    return [pool[:size] for size in sorted({min(max(size, kinds), len(pool)) for size in _SIZES} - {0})]


def _examples(record: Record, name: str, node: BoundNode, case: Case) -> Iterator[Example]:
    """A route that is the ground truth is right, whatever the run chose."""
    is_labelled = (
        node.spec.use == "classify" and isinstance(case.ground_truth, str) and case.ground_truth in node.routes
    )
    for call in calls_of(record, case, name)[:1] if is_labelled or not has_failed(case) else ():
        assert call.reply
        last, said = call.request["messages"][-1], without_thinking(call.reply.text)
        if last["role"] != "user" or call.reply.tool_calls or call.reply.fault:
            continue
        try:
            typed = json.loads(said) if node.spec.use != "respond" else said
        except ValueError:
            continue
        is_corrected = is_labelled and has_failed(case)
        yield {"user": text_of(last["content"]), "assistant": {"route": case.ground_truth} if is_corrected else typed}
