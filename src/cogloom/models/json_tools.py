"""Tool use for models that have no native tool calls: each turn is a schema-constrained JSON action."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cogloom.compaction.transcripts import as_results
from cogloom.core.attachments import attachments_in, with_parts
from cogloom.core.messages import Message, Reply, ToolCall, ToolInfo, text_of
from cogloom.models.parse import final_object
from cogloom.models.request import Request
from cogloom.models.strict_schema import BOX
from cogloom.util.schemas import Schema
from cogloom.util.values import as_text

_THOUGHT_LENGTH = 200
_CALL_TAG = re.compile(r"^\s*<\|?tool_call\|?>|</tool_call>\s*$")
_EXAMPLE = """

An example, with other tools:
Task: If bed B4 is drier than 30, give it twice its usual water. Also say what grows there.
{"thought": "I need the moisture and usual water of B4.", "tool": "get_bed", "arguments": {"bed": "B4"}}
Result: {"crop": "leeks", "moisture": 24, "usual_litres": 7}
{"thought": "24 < 30, so it is drier. 2 * 7 = 14.", "tool": "water", "arguments": {"bed": "B4", "litres": 14}}
Result: Watered.
{"thought": "Every part is done.", "answer": "I gave B4 14 litres. Leeks grow there."}"""


def emulated(request: Request) -> Request:
    """Returns the same request with its tools described in the prompt."""
    if request.choice == "none" or not request.tools:
        return replace(request, messages=as_results(request.messages), tools=())
    messages = [_rewrite_as_text(message, request.think) for message in request.messages]
    guide = _write_guide(request.tools, request.think)
    may_answer = request.choice == "auto"
    return replace(
        request,
        messages=[*messages, {"role": "system", "content": guide}],
        tools=(),
        schema=Schema(_action_schema(request.tools, may_answer, request.think)),
        stream=False,  # Its text is JSON, and not the answer.
    )


def _write_guide(tools: Sequence[ToolInfo], thinks: bool) -> str:
    lines = [f"- {tool.name}({tool.signature}): {tool.description}" for tool in tools]
    opening = '{"thought": TEXT, ' if thinks else "{"
    guide = "Tools:\n" + "\n".join(lines) + f'\nTo use one, reply {opening}"tool": NAME, "arguments": {{...}}}}.'
    guide += f' When you have the answer, reply {opening}"answer": TEXT}}.'
    if thinks:
        guide += _EXAMPLE
    return guide


def interpret(reply: Reply) -> Reply:
    """Returns a reply as a model with native tool calls would have given it."""
    if reply.fault:
        return reply
    try:
        action = final_object(reply.text)
    except ValueError:
        return reply
    if isinstance(action.get(BOX), dict):
        action = action[BOX]
    if "tool" in action:
        call = ToolCall(name=str(action["tool"]), arguments=as_text(action.get("arguments") or {}))
        return reply.model_copy(update={"text": as_text(action.get("thought", "")), "tool_calls": [call]})
    return reply.model_copy(update={"text": as_text(action.get("answer", reply.text))})


def find_calls_in_text(reply: Reply, tools: Sequence[ToolInfo]) -> list[ToolCall]:
    """Returns the tool calls that a reply's text consists of, or none if the text holds anything else.

    A server that does not know a model's form of tool calls passes them on as text.
    """
    if not tools or reply.tool_calls or reply.fault:
        return []
    try:
        calls = json.loads(_CALL_TAG.sub("", reply.text))
    except (ValueError, RecursionError):
        return []
    if not isinstance(calls, list):
        calls = [calls]
    names = [tool.name for tool in tools]
    for call in calls:
        if not isinstance(call, dict) or call.keys() != {"name", "arguments"} or call["name"] not in names:
            return []
    return [ToolCall(name=call["name"], arguments=as_text(call["arguments"])) for call in calls]


def _action_schema(tools: Sequence[ToolInfo], may_answer: bool, thinks: bool) -> dict[str, Any]:
    def object_with(**properties: Any) -> dict[str, Any]:
        if thinks:
            properties = {"thought": {"type": "string", "maxLength": _THOUGHT_LENGTH}, **properties}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    definitions: dict[str, Any] = {}
    actions = []
    for index, tool in enumerate(tools):
        # References start from the root, so each tool's definitions move there under names of their own.
        parameters = json.loads(json.dumps(tool.parameters).replace('"#/$defs/', f'"#/$defs/t{index}'))
        definitions |= {f"t{index}{name}": value for name, value in parameters.pop("$defs", {}).items()}
        actions.append(object_with(tool={"const": tool.name}, arguments=parameters))
    if may_answer:
        actions.append(object_with(answer={"type": "string"}))
    schema: dict[str, Any] = {"title": "Action", "anyOf": actions}
    if definitions:
        schema["$defs"] = definitions
    return schema


def _rewrite_as_text(message: Message, thinks: bool) -> Message:
    """Returns a message with its tool calls written as JSON actions, or its tool result as the user's text."""
    if message["role"] == "tool":
        return with_parts(
            {"role": "user", "content": f"Result:\n{text_of(message['content'])}"}, attachments_in(message)
        )
    if not message.get("tool_calls"):
        return message
    thought = ""
    if thinks:
        thought = f'"thought": {json.dumps(message.get("content") or "", ensure_ascii=False)}, '
    actions = []
    for call in message["tool_calls"]:
        function = call["function"]
        actions.append(f'{{{thought}"tool": {json.dumps(function["name"])}, "arguments": {function["arguments"]}}}')
    return {"role": "assistant", "content": "\n".join(actions)}
