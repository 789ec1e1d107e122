"""The texts that a teacher may rewrite."""

from collections.abc import Sequence
from dataclasses import dataclass

from cogloom.core.messages import text_of
from cogloom.evals.scoring.cases import Case
from cogloom.spec.program import BoundNode
from cogloom.tuning.candidates import Candidates
from cogloom.tuning.placeholders import Placeholders, find_in_template

# For each built-in node that asks a model, the setting that is tuned.
SETTINGS = dict.fromkeys(("plan", "execute", "evaluate", "respond", "classify"), "instructions") | {"prompt": "system"}


@dataclass(frozen=True)
class TunedText:
    key: str  # Its key among a candidate's changes.
    before: str
    placeholders: Placeholders
    nodes: Sequence[str]  # Those that tell it to a model.
    told_besides: str  # The rest of their system prompt.


def text_of_node(candidates: Candidates, name: str, node: BoundNode, cases: Sequence[Case]) -> TunedText:
    """Returns the tuned setting of one of a graph's nodes. `cases` show what the node is told besides."""
    setting = SETTINGS[node.spec.use]
    template = getattr(node.arguments["settings"], setting)
    before = str(template.source) if template else ""
    placeholders = find_in_template(before)
    told_besides = ""
    if setting != "system":  # That is the whole prompt. Shown as it was filled in, its values would invite copying.
        told_besides = _system_prompt_of(candidates, name, cases).replace(before.strip(), "").strip()
    return TunedText(f"nodes.{name}.with.{setting}", before, placeholders, [name], told_besides)


def _system_prompt_of(candidates: Candidates, node: str, cases: Sequence[Case]) -> str:
    """Returns the system prompt of the first call that a node made in any of the cases."""
    for case in cases:
        if calls := candidates.model_calls_in(case, [node]):
            first = calls[0].request["messages"][0]
            return text_of(first["content"]) if first.get("role") == "system" else ""
    return ""
