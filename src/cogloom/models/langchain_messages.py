"""LangChain's messages, to and from ours. A reply's own blocks and signatures go back as they came."""

import json
from collections.abc import Iterable
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages, convert_to_openai_messages

from cogloom.core.messages import REASONING, Message, Reply, Tokens, ToolCall
from cogloom.models.openai_chat import odds_in
from cogloom.util.values import to_json

_PLAIN_BLOCKS = ("text", "tool_use", "tool_call", "function_call")
_NOT_STATE = ("tool_calls", "function_call", "refusal", "parsed")
_ORIGIN = ("model_provider", "model_name", "output_version")  # By these an integration knows its own blocks.
_REFUSED = {"refusal", "content_filter", "content_filtered", "safety", "prohibited_content", "guardrail_intervened"}
_CUT_OFF = {"length", "max_tokens", "incomplete", "model_length", "model_context_window_exceeded"}


def as_langchain(message: Message) -> BaseMessage:
    (converted,) = convert_to_messages([{key: value for key, value in message.items() if key != REASONING}])
    return converted.model_copy(update=message.get(REASONING, {}).get("message", {}))


def from_langchain(messages: Iterable[Any]) -> list[Message]:
    found: list[Message] = []
    for message in messages:
        try:
            found += convert_to_openai_messages([message])
        except ValueError:  # It has a block that OpenAI's format cannot carry, which is kept as it is.
            (plain,) = convert_to_openai_messages([message.model_copy(update={"content": ""})])
            found.append(plain | {"content": message.content})
    return found


def reply_of(message: Any, *, is_typed: bool) -> Reply:
    calls = [
        ToolCall(id=call.get("id") or "", name=call.get("name") or "", arguments=arguments)
        for call, arguments in (
            *((call, json.dumps(call["args"])) for call in getattr(message, "tool_calls", ())),
            *((call, call.get("args") or "{}") for call in getattr(message, "invalid_tool_calls", ())),
        )
    ]
    text, about = str(message.text), message.response_metadata
    if is_typed and calls:  # Many providers give typed output as a forced tool call.
        text, calls = calls[-1].arguments, []
    tokens = None
    if (usage := getattr(message, "usage_metadata", None)) and usage["input_tokens"]:
        cached = usage.get("input_token_details", {}).get("cache_read")
        tokens = Tokens(input=usage["input_tokens"], output=usage["output_tokens"], cached=cached)
    reasons = [about.get(key) for key in ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")]
    ends = {str(reason).lower() for reason in (*reasons, (about.get("incomplete_details") or {}).get("reason"))}
    refusal = message.additional_kwargs.get("refusal") or "".join(b.get("refusal", "") for b in _blocks(message))
    if refusal or ends & _REFUSED:
        return Reply(text=refusal or text, finish="refusal", tokens=tokens)
    return Reply(
        text=text,
        tool_calls=calls,
        finish="length" if ends & _CUT_OFF else "stop",
        tokens=tokens,
        odds=odds_in(about["logprobs"]) if isinstance(about.get("logprobs"), dict) else None,
        reasoning=None if is_typed else _reasoning(message),
    )


def _blocks(message: Any) -> list[dict[str, Any]]:
    return [block for block in message.content if isinstance(block, dict)] if isinstance(message.content, list) else []


def _reasoning(message: Any) -> dict[str, Any] | None:
    own = {key: value for key, value in message.additional_kwargs.items() if value and key not in _NOT_STATE}
    if not own and all(block.get("type") in _PLAIN_BLOCKS and "extras" not in block for block in _blocks(message)):
        return None
    origin = {key: value for key, value in message.response_metadata.items() if key in _ORIGIN}
    fields = {"content": message.content, "additional_kwargs": own, "response_metadata": origin}
    return {"message": to_json(fields, fallback=str)}
