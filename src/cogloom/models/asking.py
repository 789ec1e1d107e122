"""The two things that nodes ask of a model: a turn of conversation, and typed data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cogloom.core.chat import Message, Reply, ToolCall
from cogloom.core.errors import UnreadableReply
from cogloom.core.journal import Journal
from cogloom.core.schemas import Schema
from cogloom.core.values import shorten
from cogloom.models import json_tools
from cogloom.models.base import Model
from cogloom.models.dialect import Request
from cogloom.models.exchange import exchange
from cogloom.models.reading import final_object, whole_value

TYPED_ATTEMPTS = 3  # The first, and two repairs.


async def converse(models: Sequence[Model], request: Request, journal: Journal) -> Reply:
    """Here and below, the models after the first are its fallbacks."""
    answer = await exchange(models, request, journal)
    reply = answer.reply
    if request.tools and "tools" not in answer.sent and request.choice != "none":
        reply = json_tools.interpret(reply)
    elif request.choice != "none" and (written := json_tools.calls_left_in(reply, request.tools)):
        journal.note(f"The server of {answer.model.name} gave a tool call as text. Check its chat template.")
        reply = reply.model_copy(update={"text": "", "tool_calls": written})
    return reply.model_copy(update={"tool_calls": _with_own_ids(reply.tool_calls, request.messages)})


def _with_own_ids(calls: list[ToolCall], earlier: list[Message]) -> list[ToolCall]:
    """Servers omit ids and reuse them. Each call needs its own, or results could not be paired."""
    taken = {call["id"] for message in earlier for call in message.get("tool_calls") or ()}
    named: list[ToolCall] = []
    for index, call in enumerate(calls):
        if call.id and call in calls[:index]:
            continue  # The same id and the same content: one call, delivered twice.
        name, number = call.id, len(taken)
        while not name or name in taken:
            name, number = f"call{number:05}", number + 1  # Nine letters and digits, as Mistral demands.
        taken.add(name)
        named.append(call.model_copy(update={"id": name}))
    return named


async def chance(models: Sequence[Model], request: Request, journal: Journal) -> float | None:
    """The probability that the answer is yes. Without token probabilities it is 0 or 1, and None if it is neither."""
    asked = replace(request, settings={**request.settings, "max_tokens": 1, "logprobs": True, "top_logprobs": 10})
    reply = (await exchange(models, asked, journal)).reply
    odds = (reply.odds or {reply.text: 1}).items()
    yes, no = (sum(p for token, p in odds if token.strip(" \n.*").lower() == word) for word in ("yes", "no"))
    return yes / (yes + no) if yes + no else None


async def typed(
    models: Sequence[Model],
    request: Request,
    schema: Schema,
    journal: Journal,
    check: Callable[[Any], Any] | None = None,
) -> Any:
    is_object = schema.json.get("type") == "object" or "properties" in schema.json
    shape = schema if is_object else _boxed(schema)
    messages, fields = request.messages, list(shape.json.get("properties", ()))
    for _ in range(TYPED_ATTEMPTS):
        answer = await exchange(models, replace(request, messages=messages, schema=shape), journal)
        reply, model = answer.reply, answer.model
        data: dict[str, Any] = {}
        try:
            if reply.fault:
                raise ValueError(reply.fault)
            data = final_object(reply.text) if is_object else _box(reply.text, schema)
            if data and fields and not data.keys() & fields and not shape.json.get("additionalProperties"):
                raise ValueError(f"it has none of the fields {', '.join(fields)}")
            value = schema.parse(data if is_object else shape.parse(data)["value"])
            return check(value) if check else value
        except ValueError as error:
            fault = str(error)
        if reply.finish == "refusal" or (reply.finish == "length" and not reply.text.strip()):
            break  # It would only be paid for again.
        if not reply.fault and not data.keys() & fields:
            model.abilities.follows_schema = False
        journal.note(f"The reply is not a valid {schema.name}: {shorten(fault, 200)}")
        advice = "a shorter" if reply.finish == "length" else "the corrected"
        messages = [
            *request.messages,
            {"role": "assistant", "content": reply.text[:4000] or "(nothing)"},
            {"role": "user", "content": f"That cannot be used: {fault}\nReply with {advice} JSON object alone."},
        ]
    raise UnreadableReply(f"{model.name} gave no valid {schema.name}: {fault.rstrip('.')}.").of(reply.call)


def _box(text: str, schema: Schema) -> dict[str, Any]:
    """A server that ignores the schema gives the list, the number or the tree as it is."""
    with suppress(ValueError):
        if not isinstance(bare := whole_value(text), dict):
            return {"value": bare}
    found = final_object(text)
    return found if "value" in found or "type" in schema.json else {"value": found}


def _boxed(schema: Schema) -> Schema:
    """Servers constrain only objects, so a list or a number travels inside one."""
    inner = dict(schema.json)
    definitions = {key: inner.pop(key) for key in ("$defs", "definitions") if key in inner}
    properties = {"value": inner}
    return Schema(
        {"title": schema.name, "type": "object", "properties": properties, "required": ["value"], **definitions}
    )
