"""The user's side of a drift conversation. It is the same for every strategy."""

import json
from dataclasses import dataclass, field
from typing import Any

from cogloom.bench.benchmark import read_bench_file
from cogloom.bench.drift.facts import TOOL_CALL, VALUES, Fact, invent_code
from cogloom.bench.invented_text import Inventor
from cogloom.core.messages import Message, ToolCall

TOOL_EVERY = 5


@dataclass
class Turn:
    number: int
    text: str
    fact: Fact | None = None
    before: list[Message] = field(default_factory=list)  # A tool's call and its result,
    tool_fact: Fact | None = None  # and what that returned.


def write_script(seed: int, turns: int, facts: int, last_compaction: int, with_tool_calls: bool) -> list[Turn]:
    """Writes the user's turns: small talk, with facts planted in it.

    The facts are spread over the turns that a compaction will see, if those are enough.
    """
    script = _write_small_talk(seed, turns)
    inventor = Inventor(seed)
    span = last_compaction if last_compaction >= facts else turns
    _plant_facts([script[number * span // facts] for number in range(facts)], inventor)
    if with_tool_calls:
        _plant_tool_calls(script[TOOL_EVERY - 1 :: TOOL_EVERY], inventor)
    return script


def _write_small_talk(seed: int, turns: int) -> list[Turn]:
    data = read_bench_file("drift/conversation.yaml")
    talker = Inventor(seed, "talk", is_filler=True)
    script = []
    for number in range(1, turns + 1):
        template = talker.choice(data["small_talk"])
        script.append(Turn(number, talker.fill_template(template, data["words"])))
    return script


def _plant_facts(turns: list[Turn], inventor: Inventor) -> None:
    wordings = read_bench_file("drift/conversation.yaml")["facts"]
    kinds = inventor.sample(list(VALUES), len(VALUES))
    values: set[str] = set()
    for index, turn in enumerate(turns):
        kind = kinds[index % len(kinds)]
        statement, question = inventor.choice(wordings[kind])
        owner = inventor.name()
        forms = VALUES[kind](inventor)
        while forms[0] in values:
            forms = VALUES[kind](inventor)
        values.add(forms[0])
        turn.text = statement.format(owner, forms[0])
        turn.fact = Fact(
            id=f"fact_{index + 1}", kind=kind, turn=turn.number, question=question.format(owner), forms=forms
        )


def _plant_tool_calls(turns: list[Turn], inventor: Inventor) -> None:
    tools = read_bench_file("drift/conversation.yaml")["tools"]
    for index, turn in enumerate(turns):
        tool = tools[index % len(tools)]
        value = invent_code(inventor)
        call = ToolCall(id=f"call_{index + 1}", name=tool, arguments=json.dumps({"turn": turn.number}))
        result = json.dumps({"tool": tool, "turn": turn.number, "result": value})
        turn.before = [
            {"role": "assistant", "content": None, "tool_calls": [call.echoed()]},
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]
        question = f"What did the {tool} tool return when it was called at turn {turn.number}?"
        turn.tool_fact = Fact(
            id=f"tool_{index + 1}", kind=TOOL_CALL, turn=turn.number, question=question, forms=[value]
        )


def system_prompt(is_realistic: bool) -> str:
    data = read_bench_file("drift/conversation.yaml")
    if not is_realistic:
        return str(data["system"])
    parts: dict[str, Any] = data["character"]
    actions = [parts["action"].format(verb=verb, noun=noun) for noun in parts["nouns"] for verb in parts["verbs"]]
    plugins = [parts["plugin"].format(noun=noun) for noun in parts["nouns"]]
    return "\n".join([parts["opening"], "", "# Actions", *actions, "", "# Plugins", *plugins])
