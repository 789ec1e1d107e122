"""The user's side of a drift conversation. It is the same for every strategy."""

import json
from dataclasses import dataclass, field
from typing import Any

from cogloom.bench.benchmark import material
from cogloom.bench.drift.facts import TOOL_CALL, VALUES, Fact, code
from cogloom.bench.invented_text import Inventor
from cogloom.core.messages import Message, ToolCall

TOOL_EVERY = 5


@dataclass
class Line:
    turn: int
    text: str
    fact: Fact | None = None
    before: list[Message] = field(default_factory=list)  # A tool's call and its result,
    tool_fact: Fact | None = None  # and what that returned.


def script(seed: int, turns: int, facts: int, last_compaction: int, with_tool_calls: bool) -> list[Line]:
    """Facts are spread over the turns that a compaction will see, if those are enough."""
    data, inventor = material("drift/conversation.yaml"), Inventor(seed)
    talker = Inventor(seed, "talk", is_filler=True)
    lines = [
        Line(turn, talker.filled(talker.choice(data["small_talk"]), data["words"])) for turn in range(1, turns + 1)
    ]
    kinds, span = inventor.sample(list(VALUES), len(VALUES)), last_compaction if last_compaction >= facts else turns
    taken = set[str]()
    for number in range(facts):
        kind, line = kinds[number % len(kinds)], lines[number * span // facts]
        (says, asks), owner = inventor.choice(data["facts"][kind]), inventor.name()
        while (forms := VALUES[kind](inventor))[0] in taken:
            pass
        taken.add(forms[0])
        line.text = says.format(owner, forms[0])
        line.fact = Fact(id=f"fact_{number + 1}", kind=kind, turn=line.turn, question=asks.format(owner), forms=forms)
    for number, line in enumerate(lines[TOOL_EVERY - 1 :: TOOL_EVERY] if with_tool_calls else ()):
        tool, value = data["tools"][number % len(data["tools"])], code(inventor)
        call = ToolCall(id=f"call_{number + 1}", name=tool, arguments=json.dumps({"turn": line.turn}))
        result = json.dumps({"tool": tool, "turn": line.turn, "result": value})
        line.before = [
            {"role": "assistant", "content": None, "tool_calls": [call.echoed()]},
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]
        question = f"What did the {tool} tool return when it was called at turn {line.turn}?"
        line.tool_fact = Fact(id=f"tool_{number + 1}", kind=TOOL_CALL, turn=line.turn, question=question, forms=[value])
    return lines


def system_prompt(is_realistic: bool) -> str:
    data = material("drift/conversation.yaml")
    if not is_realistic:
        return str(data["system"])
    parts: dict[str, Any] = data["character"]
    actions = [parts["action"].format(verb=verb, noun=noun) for noun in parts["nouns"] for verb in parts["verbs"]]
    plugins = [parts["plugin"].format(noun=noun) for noun in parts["nouns"]]
    return "\n".join([parts["opening"], "", "# Actions", *actions, "", "# Plugins", *plugins])
