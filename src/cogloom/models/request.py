"""Phrases a request in the terms that a particular model accepts."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cogloom.compaction.transcripts import as_results, flattened, units_of
from cogloom.core.attachments import as_accepted
from cogloom.core.messages import REASONING, Message, ToolInfo, text_of
from cogloom.models import strict_schema
from cogloom.models.base import Abilities, Body, Model
from cogloom.util.schemas import Schema
from cogloom.util.values import digest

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


def phrase(request: Request, model: Model) -> Body:
    """The request's body, but for its length limit, which the budget has a say in."""
    abilities, body = model.abilities, dict(request.settings)
    messages = [_as_taken(message, model) for message in request.messages]
    if not abilities.bare_calls:
        messages = flattened(unit if REASONING in unit[0] else as_results(unit) for unit in units_of(messages))
    if schema := request.schema:
        if form := _response_format(schema, abilities):
            body["response_format"] = form
        if "json_schema" not in form or not abilities.follows_schema:
            shape = json.dumps(schema.json, ensure_ascii=False)
            told = f"Reply with one JSON object that fits this JSON Schema ({schema.name}):\n{shape}"
            messages = [*messages, {"role": "system", "content": told}]
    if request.tools:
        body["tools"] = _tools(request, abilities)
        if request.choice in ("none", "required"):
            body["tool_choice"] = request.choice
    if request.stream and abilities.stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    sent = {key: value for key, value in body.items() if key not in abilities.unsent and key != "max_tokens"}
    return {"messages": _alternating(messages, abilities.system), **sent}


def takes_tools(request: Request, abilities: Abilities) -> bool:
    """Whether these tools can be offered as the server's own kind."""
    return abilities.tools and not (abilities.unsent and digest(_tools(request, abilities)) in abilities.unsent)


def _tools(request: Request, abilities: Abilities) -> list[Body]:
    functions = (
        replace(t, parameters=strict_schema.plain(t.parameters, bounds=abilities.bounds)) for t in request.tools
    )
    return [{"type": "function", "function": function.declaration} for function in functions]


def _as_taken(message: Message, model: Model) -> Message:
    """Reasoning goes back only to the model that it came from."""
    abilities = model.abilities
    message = dict(as_accepted(message, images=abilities.images, files=abilities.files))
    if REASONING in message and not (abilities.reasoning and message[REASONING].get("model") == model.name):
        del message[REASONING]
    if (name := message.pop("name", None)) and abilities.names:
        message["name"] = _NOT_IN_A_NAME.sub("_", str(name))[:64]
    return message


def _response_format(schema: Schema, abilities: Abilities) -> Body:
    if abilities.typed != "json_schema":
        return {"type": "json_object"} if abilities.typed == "json_object" else {}
    described = strict_schema.described(schema.name, schema.json, bounds=abilities.bounds, any_root=abilities.any_root)
    form = {"type": "json_schema", "json_schema": described}
    return {} if abilities.unsent and digest(form) in abilities.unsent else form


def _alternating(messages: list[Message], has_system_role: bool) -> list[Message]:
    """One system message first, then the user, and no role twice in a row, as many chat templates demand."""
    is_system = [message["role"] in ("system", "developer") for message in messages]
    system = "\n\n".join(text_of(m.get("content")) for m, yes in zip(messages, is_system, strict=True) if yes)
    turns = [message for message, yes in zip(messages, is_system, strict=True) if not yes]
    if system and not (has_system_role and turns):
        turns, system = [{"role": "user", "content": system}, *turns], ""
    if not turns or turns[0]["role"] != "user":
        turns = [{"role": "user", "content": "Begin."}, *turns]
    merged: list[Message] = [{"role": "system", "content": system}] if system else []
    for turn in turns:
        if merged and merged[-1]["role"] == turn["role"] != "tool" and not merged[-1].get("tool_calls"):
            merged[-1] = {**turn, "content": _joined(merged[-1].get("content"), turn.get("content"))}
        else:
            merged.append(turn)
    return merged


def _joined(*contents: Any) -> Any:
    if not any(isinstance(content, list) for content in contents):
        return "\n\n".join(content for content in contents if content)
    return [
        part
        for content in contents
        for part in (content if isinstance(content, list) else [{"type": "text", "text": content or ""}])
    ]
