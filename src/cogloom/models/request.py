"""Phrases a request in the terms that a particular model accepts."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from cogloom.compaction.transcripts import as_results, flatten_units, units_of
from cogloom.core.messages import REASONING, Message, ToolInfo, text_of
from cogloom.models import strict_schema
from cogloom.models.attachments import ReadFile, move_to_user_messages
from cogloom.models.base import Abilities, Body, Model
from cogloom.util.schemas import Schema
from cogloom.util.values import digest, to_json

_NOT_IN_A_NAME = re.compile(r"[\s<>|\\/]")


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    settings: Body = field(default_factory=dict)
    schema: Schema | None = None
    tools: Sequence[ToolInfo] = ()
    choice: str = "auto"
    stream: bool = False
    think: bool = False  # A JSON action begins with a sentence of reasoning.
    may_cut: bool = False  # A last message that is too long for the model is cut, and is no error.
    meant_for: str | None = None  # The name of the model that an app asked, whichever model answers.
    read_file: ReadFile | None = None  # For an attached file that the model does not take.


def phrase(request: Request, model: Model) -> Body:
    """Returns a request's body for one model. The length limit is left out, since the budget has a say in it."""
    abilities = model.abilities
    body = dict(request.settings)
    messages = request.messages
    if not _are_plain(messages):
        messages = _write_speakers(move_to_user_messages(messages), abilities)
        messages = [_adapt_message(message, model) for message in messages]
    if not abilities.bare_calls:
        messages = _rewrite_bare_calls(messages)
    if request.schema:
        response_format = _choose_response_format(request.schema, abilities)
        if response_format:
            body["response_format"] = response_format
        if "json_schema" not in response_format or not abilities.follows_schema:
            messages = [*messages, _describe_schema(request.schema)]
    if request.tools:
        body["tools"] = _declare_tools(request, abilities)
        if request.choice == "none" or (request.choice == "required" and abilities.choice_required):
            body["tool_choice"] = request.choice
    if request.stream and abilities.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    sent = {key: value for key, value in body.items() if key not in abilities.unsent and key != "max_tokens"}
    return {"messages": _alternate_roles(messages, abilities), **sent}


def _are_plain(messages: list[Message]) -> bool:
    """Tells whether messages have no parts, speakers or reasoning, so that every model takes them as they are."""
    has_parts = any(isinstance(message.get("content"), list) for message in messages)
    return not has_parts and set().union(*messages).isdisjoint(("name", REASONING))


def takes_tools(request: Request, abilities: Abilities) -> bool:
    """Tells whether a request's tools can be offered as the server's own kind."""
    if not abilities.tools:
        return False
    if request.tools and request.choice == "none" and not abilities.choice_none:
        return False
    return not abilities.unsent or digest(_declare_tools(request, abilities)) not in abilities.unsent


def _declare_tools(request: Request, abilities: Abilities) -> list[Body]:
    """Returns the graph's tools, and then any of the provider's own that the settings ask for."""
    declarations = []
    for tool in request.tools:
        parameters = _simplify_parameters(json.dumps(tool.parameters, default=to_json), abilities.bounds)
        declarations.append({"type": "function", "function": replace(tool, parameters=parameters).declaration})
    return [*declarations, *request.settings.get("tools", ())]


@lru_cache(maxsize=1024)
def _simplify_parameters(schema: str, bounds: bool) -> dict[str, Any]:
    """Returns a tool's simplified schema, from its JSON. Every request shares the result, so do not change it."""
    return strict_schema.simplify(json.loads(schema), bounds=bounds)


def _write_speakers(messages: list[Message], abilities: Abilities) -> list[Message]:
    """Writes each speaker's name before their text, wherever speakers could be confused.

    Most APIs and chat templates drop `name` without a word, and merged messages have only one. A lone assistant's
    name is not written, since a model would begin its own reply in the same way.
    """
    users = {str(message.get("name")) for message in messages if message["role"] == "user"}
    assistants = {str(each["name"]) for each in messages if each["role"] == "assistant" and each.get("name")}
    is_written = {"user": len(users) > 1 or not abilities.names, "assistant": len(assistants) > 1}
    return [_write_speaker(message) if is_written.get(message["role"]) else message for message in messages]


def _write_speaker(message: Message) -> Message:
    name = message.get("name")
    content = message.get("content")
    if not name or not content:
        return message
    if isinstance(content, list):
        return message | {"content": [{"type": "text", "text": f"{name}: "}, *content]}
    return message | {"content": f"{name}: {content}"}


def _adapt_message(message: Message, model: Model) -> Message:
    """Returns a message without what the model does not take. Reasoning goes back only to the model it came from."""
    abilities = model.abilities
    message = dict(message)
    content = message.get("content")
    if isinstance(content, list) and all(
        isinstance(part, dict) and part.keys() == {"type", "text"} for part in content
    ):
        message["content"] = text_of(content)
    if REASONING in message and not (abilities.reasoning and message[REASONING].get("model") == model.name):
        del message[REASONING]
    name = message.pop("name", None)
    if name and abilities.names:
        message["name"] = _NOT_IN_A_NAME.sub("_", str(name))[:64]
    return message


def _rewrite_bare_calls(messages: list[Message]) -> list[Message]:
    """Turns the tool calls that come without reasoning, and their results, into plain text."""
    return flatten_units(unit if REASONING in unit[0] else as_results(unit) for unit in units_of(messages))


def _describe_schema(schema: Schema) -> Message:
    shape = json.dumps(schema.json, ensure_ascii=False)
    instruction = f"Reply with one JSON object that fits this JSON Schema ({schema.name}):\n{shape}"
    return {"role": "system", "content": instruction}


def _choose_response_format(schema: Schema, abilities: Abilities) -> Body:
    """Returns the strictest `response_format` that the model takes, which is empty if it takes none."""
    if abilities.typed == "prompt":
        return {}
    if abilities.typed == "json_object":
        return {"type": "json_object"}
    described = strict_schema.describe(schema.name, schema.json, bounds=abilities.bounds, any_root=abilities.any_root)
    response_format = {"type": "json_schema", "json_schema": described}
    if abilities.unsent and digest(response_format) in abilities.unsent:
        return {}
    return response_format


def _alternate_roles(messages: list[Message], abilities: Abilities) -> list[Message]:
    """Puts one system message first, then the user, and no role twice in a row, as many chat templates demand."""
    instructions = []
    turns = []
    for message in messages:
        if message["role"] in ("system", "developer"):
            instructions.append(text_of(message.get("content")))
        else:
            turns.append(message)

    merged: list[Message] = []
    system = "\n\n".join(instructions)
    if system and abilities.system and turns:
        merged.append({"role": "system", "content": system})
    elif system:
        turns.insert(0, {"role": "user", "content": system})
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, {"role": "user", "content": "Begin."})

    for turn in turns:
        if merged and _can_merge(merged[-1], turn):
            merged[-1] = _merge(merged[-1], turn, keeps_parts=abilities.cache_mark is not None)
        else:
            merged.append(turn)
    return merged


def _can_merge(earlier: Message, later: Message) -> bool:
    return earlier["role"] == later["role"] and later["role"] != "tool" and not earlier.get("tool_calls")


def _merge(earlier: Message, later: Message, *, keeps_parts: bool) -> Message:
    join = _join_as_parts if keeps_parts and later["role"] == "user" else _join_contents
    merged = later | {"content": join(earlier.get("content"), later.get("content"))}
    if earlier.get("name") != later.get("name"):
        merged.pop("name", None)
    return merged


def _join_contents(*contents: Any) -> Any:
    """Joins messages' contents into one text, or into one list of parts if any of them is such a list."""
    if not any(isinstance(content, list) for content in contents):
        return "\n\n".join(content for content in contents if content)
    parts = []
    for content in contents:
        if isinstance(content, list):
            parts += content
        elif not _is_blank(content):
            parts.append({"type": "text", "text": content})
    return parts


def _is_blank(content: Any) -> bool:
    """Tells whether a content is empty or only white space. Claude refuses such a part."""
    return not (content.strip() if isinstance(content, str) else content)


def _join_as_parts(earlier: Any, later: Any) -> Any:
    """Joins two contents, and keeps each a part of its own, since a cached prefix can end only where a part does."""
    if _is_blank(earlier) or _is_blank(later):
        return _join_contents(earlier, later)
    if isinstance(later, str):
        later = [{"type": "text", "text": f"\n\n{later}"}]
    return _join_contents(earlier, later)
