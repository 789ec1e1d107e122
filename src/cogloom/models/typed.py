"""Asks a model for data that fits a schema, and has it repair a reply that does not."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cogloom.core.journal import Journal
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.models.base import Model
from cogloom.models.call import exchange
from cogloom.models.parse import final_object, whole_value
from cogloom.models.request import Request
from cogloom.util.errors import UnreadableReply
from cogloom.util.schemas import Schema
from cogloom.util.values import shorten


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
