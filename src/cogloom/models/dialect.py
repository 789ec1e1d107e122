"""Phrases a request in the terms that a particular model accepts."""

from __future__ import annotations

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cogloom.core.attachments import as_accepted
from cogloom.core.chat import Message, ToolInfo, text_of
from cogloom.core.schemas import Schema, subschemas
from cogloom.models.base import Abilities, Body


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    settings: Body = field(default_factory=dict)
    schema: Schema | None = None
    tools: Sequence[ToolInfo] = ()
    choice: str = "auto"
    stream: bool = False
    thinks: bool = False  # A JSON action begins with a sentence of reasoning.
    offered: Sequence[ToolInfo] = ()  # The tools, once they are described in the prompt instead.


def phrase(request: Request, abilities: Abilities) -> Body:
    """The request's body, but for its length limit, which the budget has a say in."""
    unsent = ["max_tokens", *([] if abilities.reasoning_effort else ["reasoning_effort"])]
    unsent += [] if abilities.logprobs else ["logprobs", "top_logprobs"]
    body = {key: value for key, value in request.settings.items() if key not in unsent}
    messages = [as_accepted(each, images=abilities.images, files=abilities.files) for each in request.messages]
    if schema := request.schema:
        if abilities.typed == "json_schema":
            body["response_format"] = {"type": "json_schema", "json_schema": _described(schema)}
        elif abilities.typed == "json_object":
            body["response_format"] = {"type": "json_object"}
        if abilities.typed != "json_schema" or not abilities.follows_schema:
            shape = json.dumps(schema.json, ensure_ascii=False)
            told = f"Reply with one JSON object that fits this JSON Schema ({schema.name}):\n{shape}"
            messages = [*messages, {"role": "system", "content": told}]
    if request.tools:
        body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
        if request.choice in ("none", "required") and abilities.tool_choice:
            body["tool_choice"] = request.choice
    if request.stream and abilities.stream:
        body["stream"] = True
        if abilities.stream_options:
            body["stream_options"] = {"include_usage": True}
    return {"messages": _alternating(messages, abilities.system), **body}


def _described(schema: Schema) -> dict[str, Any]:
    closed = copy.deepcopy(schema.json)
    objects = [part for part in subschemas(closed) if part.get("type") == "object"]
    # Strict mode wants every field required. Forcing that on an optional field would have it made up.
    strict = all(
        "properties" in part
        and set(part["properties"]) == set(part.get("required", ()))
        and not part.get("additionalProperties")
        for part in objects
    )
    for part in objects if strict else ():
        part["additionalProperties"] = False
    return {"name": schema.name, "schema": closed, "strict": strict}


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
