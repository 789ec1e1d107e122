"""LangChain's messages, to and from ours. A reply's own blocks and signatures go back as they came."""

import json
from collections.abc import Iterable
from typing import Any, Literal

from langchain_core.messages import BaseMessage, convert_to_messages, convert_to_openai_messages
from langchain_core.messages.ai import add_usage

from cogloom.core.messages import REASONING, Message, Reply, Tokens, ToolCall, sum_known
from cogloom.models.openai_chat import odds_in
from cogloom.models.parse import without_thinking
from cogloom.models.stop_reasons import Ending, classify_ending
from cogloom.util.values import to_json

_PLAIN_BLOCKS = ("text", "tool_use", "tool_call", "function_call")
_NOT_STATE = ("tool_calls", "function_call", "refusal", "parsed")
_ORIGIN = ("model_provider", "model_name", "output_version")  # By these an integration knows its own blocks.


def as_langchain(message: Message) -> BaseMessage:
    (converted,) = convert_to_messages([{key: value for key, value in message.items() if key != REASONING}])
    return converted.model_copy(update=message.get(REASONING, {}).get("message", {}))


def from_langchain(messages: Iterable[Any]) -> list[Message]:
    converted: list[Message] = []
    for message in messages:
        try:
            converted += convert_to_openai_messages([message])
        except ValueError:  # It has a block that OpenAI's format cannot carry, which is kept as it is.
            (plain,) = convert_to_openai_messages([message.model_copy(update={"content": ""})])
            converted.append(plain | {"content": message.content})
    return converted


def reply_of(message: Any, *, is_typed: bool) -> Reply:
    """Reads a LangChain model's message as a Reply. `is_typed` says that the request had a schema."""
    calls = _read_calls(message)
    text = str(message.text)
    metadata = message.response_metadata
    if is_typed and calls:  # Many providers give typed output as a forced tool call.
        text = calls[-1].arguments
        calls = []
    tokens = _read_usage(message)
    ending = read_ending(message)
    refusal = _read_refusal(message)
    if refusal or ending == "refusal":
        return Reply(text=refusal or text, finish="refusal", tokens=tokens)

    logprobs = metadata.get("logprobs")
    odds = odds_in(logprobs) if isinstance(logprobs, dict) else None
    reasoning = None if is_typed else _gather_reasoning(message)
    finish: Literal["length", "stop"] = "length" if ending in ("length", "paused") else "stop"
    return Reply(text=text, tool_calls=calls, finish=finish, tokens=tokens, odds=odds, reasoning=reasoning)


def reply_of_app(message: Any) -> Reply:
    """Reads the message that an app's own model gave, and keeps what is needed to give the app the same one again."""
    reply = reply_of(message, is_typed=False)
    if message.content == without_thinking(reply.text):
        return reply
    return reply.model_copy(update={"reasoning": _fields_to_send_back(message)})


def _read_calls(message: Any) -> list[ToolCall]:
    """Returns a message's tool calls, and then those whose arguments LangChain could not parse."""
    valid = [_to_tool_call(call, json.dumps(call["args"])) for call in getattr(message, "tool_calls", ())]
    invalid = [_to_tool_call(call, call.get("args") or "{}") for call in getattr(message, "invalid_tool_calls", ())]
    return valid + invalid


def _to_tool_call(call: dict[str, Any], arguments: str) -> ToolCall:
    return ToolCall(id=call.get("id") or "", name=call.get("name") or "", arguments=arguments)


def _read_usage(message: Any) -> Tokens | None:
    usage = getattr(message, "usage_metadata", None)
    if not usage or not usage["input_tokens"]:
        return None
    details = usage.get("input_token_details", {})
    written_1h = _count_input(details, "ephemeral_1h_input_tokens")
    # Where the writes are told by their lifetime, `cache_creation` is 0.
    written = [_count_input(details, "cache_creation"), _count_input(details, "ephemeral_5m_input_tokens"), written_1h]
    return Tokens(
        input=usage["input_tokens"],
        output=usage["output_tokens"],
        cached=_count_input(details, "cache_read"),
        cache_written=sum_known(written),
        cache_written_1h=written_1h,
    )


def _count_input(details: dict[str, int], kind: str) -> int | None:
    """Returns how many input tokens were of one kind. OpenAI's integration puts the service tier before the kind."""
    return sum_known(count for key, count in details.items() if key.endswith(kind))


def read_ending(message: Any) -> Ending:
    """Returns why a reply ended, from each place where some provider says so."""
    metadata = message.response_metadata
    if (metadata.get("prompt_feedback") or {}).get("block_reason"):  # Gemini refused the prompt itself.
        return "refusal"
    reasons = [metadata.get(key) for key in ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")]
    reasons.append((metadata.get("incomplete_details") or {}).get("reason"))
    return classify_ending(reasons)


def join_pieces(paused: Any, rest: Any) -> Any:
    """Returns one message for a turn that the provider paused, and its continuation."""
    content = [*_as_blocks(paused.content), *_as_blocks(rest.content)]
    usage = add_usage(paused.usage_metadata, rest.usage_metadata)
    return rest.model_copy(update={"content": content, "usage_metadata": usage})


def _as_blocks(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _read_refusal(message: Any) -> Any:
    return message.additional_kwargs.get("refusal") or "".join(block.get("refusal", "") for block in _blocks(message))


def _blocks(message: Any) -> list[dict[str, Any]]:
    if not isinstance(message.content, list):
        return []
    return [block for block in message.content if isinstance(block, dict)]


def _gather_reasoning(message: Any) -> dict[str, Any] | None:
    """Returns the fields to send back with a reply, or None if its text and calls say everything."""
    is_plain = all(block.get("type") in _PLAIN_BLOCKS and "extras" not in block for block in _blocks(message))
    if is_plain and not _find_state(message):
        return None
    return _fields_to_send_back(message)


def _find_state(message: Any) -> dict[str, Any]:
    return {key: value for key, value in message.additional_kwargs.items() if value and key not in _NOT_STATE}


def _fields_to_send_back(message: Any) -> dict[str, Any]:
    origin = {key: value for key, value in message.response_metadata.items() if key in _ORIGIN}
    fields = {"content": message.content, "additional_kwargs": _find_state(message), "response_metadata": origin}
    return {"message": to_json(fields, fallback=str)}
