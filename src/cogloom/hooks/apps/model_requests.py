"""Reads a call of a LangChain chat model as a request of ours, and writes our reply as the message that it returns."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.output_parsers.openai_tools import make_invalid_tool_call
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool

from cogloom.core.messages import Reply, ToolInfo
from cogloom.models.langchain_messages import from_langchain
from cogloom.models.request import Request
from cogloom.util.schemas import Schema
from cogloom.util.values import to_json

_FINISH_REASONS = {"stop": "stop", "length": "length", "refusal": "content_filter"}


def read_request(messages: Sequence[BaseMessage], settings: Mapping[str, Any]) -> Request:
    """Returns what a call asks, whichever provider's form its tools and schema have been put in.

    A provider's own tools are left out, since no other model can run them.
    """
    tools = [tool for tool in map(_read_tool, settings.get("tools") or ()) if tool]
    choice, forced_name = _read_choice(settings.get("tool_choice"))
    forced = [tool for tool in tools if tool.name == forced_name]
    return Request(
        to_json(from_langchain(messages), str),
        tools=forced or tools,
        choice=choice,
        schema=_read_schema(settings, has_tools=bool(tools)),
    )


def _read_tool(tool: Any) -> ToolInfo | None:
    function = None
    with suppress(ValueError):
        function = convert_to_openai_tool(tool).get("function")
    if function is None or (isinstance(tool, dict) and tool.get("type", "function") not in ("function", "custom")):
        return None
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    return ToolInfo(function["name"], function.get("description") or "", to_json(parameters, str))


def _read_choice(choice: Any) -> tuple[str, str | None]:
    """Returns "auto", "none" or "required", and the name of the one tool that must be called, if there is one."""
    match choice:
        case None | False | "auto" | {"type": "auto"} | {"auto": _}:
            return "auto", None
        case "none" | {"type": "none"}:
            return "none", None
        case True | "any" | "required":
            return "required", None
        case str(name) | {"function": {"name": name}} | {"tool": {"name": name}} | {"name": name}:
            return "required", name
    return "required", None


def _read_schema(settings: Mapping[str, Any], *, has_tools: bool) -> Schema | None:
    """Returns the schema that the reply's text must fit. A schema that is asked for as a tool call is a tool."""
    source = settings.get("response_format")
    if source is None and not has_tools:  # `with_structured_output` leaves this, whatever the provider.
        source = (settings.get("ls_structured_output_format") or {}).get("schema")
    match source:
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return Schema({"type": "object"})
        case {"json_schema": {"schema": schema, **described}} | {"function": {"parameters": schema, **described}}:
            return Schema({"title": described.get("name"), **schema})
    return Schema(source if isinstance(source, dict) else convert_to_json_schema(source))


def write_message(reply: Reply, request: Request) -> AIMessage:
    """Returns a reply as the message that a LangChain model would have given, with what its parsers look for."""
    message = AIMessage(reply.text, id=f"lc_run--{uuid4()}")
    for call in reply.tool_calls:
        try:
            message.tool_calls.append({"type": "tool_call", "id": call.id, "name": call.name, "args": call.parsed()})
        except ValueError as error:
            message.invalid_tool_calls.append(make_invalid_tool_call(call.echoed(), str(error)))
    if reply.tokens:
        tokens = reply.tokens
        total = tokens.input + tokens.output
        message.usage_metadata = {"input_tokens": tokens.input, "output_tokens": tokens.output, "total_tokens": total}

    message = message.model_copy(update=to_json((reply.reasoning or {}).get("message", {})))
    message.response_metadata["finish_reason"] = "tool_calls" if reply.tool_calls else _FINISH_REASONS[reply.finish]
    if reply.finish == "refusal":
        message.additional_kwargs["refusal"] = reply.text
    elif request.schema and not reply.tool_calls:
        with suppress(ValueError):  # ChatOpenAI's parser reads this, and not the text.
            message.additional_kwargs["parsed"] = json.loads(reply.text)
    return message


def change_instructions(messages: Sequence[BaseMessage], change: Callable[[str], str]) -> list[BaseMessage]:
    """Returns the messages with `change` applied to each text of each system message."""

    def change_block(block: Any) -> Any:
        if isinstance(block, str):
            return change(block)
        if block.get("type") == "text":
            return block | {"text": change(block["text"])}
        return block

    changed = list(messages)
    for index, message in enumerate(messages):
        if isinstance(message, SystemMessage):
            content = message.content
            content = change(content) if isinstance(content, str) else list(map(change_block, content))
            changed[index] = message.model_copy(update={"content": content})
    return changed
