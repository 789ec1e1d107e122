"""Asks a model for data that fits a schema, and has it repair a reply that does not."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cogloom.core.journal import Journal
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.messages import Message, Reply
from cogloom.models.base import Model
from cogloom.models.call import call_model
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
    """Asks a model for a value that fits a schema. Raises UnreadableReply if no attempt gives one.

    `check` returns the value to use, or raises ValueError to have the model correct it.
    """
    is_object = schema.json.get("type") == "object" or "properties" in schema.json
    sent_schema = schema if is_object else _box_schema(schema)
    fields = list(sent_schema.json.get("properties", ()))
    messages = request.messages
    for _ in range(TYPED_ATTEMPTS):
        answer = await call_model(models, replace(request, messages=messages, schema=sent_schema), journal)
        reply = answer.reply
        data: dict[str, Any] = {}
        try:
            if reply.fault:
                raise ValueError(reply.fault)
            if is_object:
                data = final_object(reply.text)
                _require_a_field(data, fields, sent_schema)
                value = schema.parse(data)
            else:
                data = _read_as_box(reply.text, schema)
                _require_a_field(data, fields, sent_schema)
                value = schema.parse(sent_schema.parse(data)["value"])
            return check(value) if check else value
        except ValueError as error:
            fault = str(error)

        if reply.finish == "refusal" or (reply.finish == "length" and not reply.text.strip()):
            break  # It would only be paid for again.
        if not reply.fault and not data.keys() & fields:
            answer.model.abilities.follows_schema = False
        journal.note(f"The reply is not a valid {schema.name}: {shorten(fault, 200)}")
        messages = [*request.messages, *_write_correction(reply, fault)]
    raise UnreadableReply(f"{answer.model.name} gave no valid {schema.name}: {fault.rstrip('.')}.").of(reply.call)


def _require_a_field(data: dict[str, Any], fields: list[str], schema: Schema) -> None:
    if data and fields and not data.keys() & fields and not schema.json.get("additionalProperties"):
        raise ValueError(f"it has none of the fields {', '.join(fields)}")


def _write_correction(reply: Reply, fault: str) -> list[Message]:
    """Returns the messages that show a model its reply and ask for a better one."""
    advice = "a shorter" if reply.finish == "length" else "the corrected"
    return [
        {"role": "assistant", "content": reply.text[:4000] or "(nothing)"},
        {"role": "user", "content": f"That cannot be used: {fault}\nReply with {advice} JSON object alone."},
    ]


def _read_as_box(text: str, schema: Schema) -> dict[str, Any]:
    """Reads a reply as {"value": ...}. A server that ignores the schema gives the list, number or tree unboxed."""
    with suppress(ValueError):
        bare = whole_value(text)
        if not isinstance(bare, dict):
            return {"value": bare}
    data = final_object(text)
    if "value" in data or "type" in schema.json:
        return data
    return {"value": data}


def _box_schema(schema: Schema) -> Schema:
    """Returns the schema of an object that holds a list or a number, since servers constrain only objects."""
    inner = dict(schema.json)
    definitions = {key: inner.pop(key) for key in ("$defs", "definitions") if key in inner}
    properties = {"value": inner}
    return Schema(
        {"title": schema.name, "type": "object", "properties": properties, "required": ["value"], **definitions}
    )
